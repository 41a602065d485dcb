package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/corpus"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

// fitted returns the request that a history gives under a budget. The scripted model checks its shape.
func fitted(t testing.TB, budget runtime.Budget, history []runtime.Message) (*runtime.Request, error) {
	model := script.New(t)
	model.Otherwise = script.Say("OK.")
	agent := newAgent(t, runtime.Config{Model: model, Budget: budget, Tools: []runtime.Tool{fixedTool("lookup", "")}})
	if _, err := agent.Run(t.Context(), history...); err != nil {
		return nil, err
	}
	return model.Requests()[0], nil
}

func size(history []runtime.Message) (tokens int) {
	for _, m := range history {
		tokens += m.Tokens(contexts.Estimate)
	}
	return tokens
}

func TestAFittedHistoryIsValidAtEveryBudget(t *testing.T) {
	text := rapid.SampledFrom([]string{"", " ", "ok", "Ship 40 units on Friday.", strings.Repeat("long result ", 12)})
	id := rapid.SampledFrom([]string{"", "a", "b", "call_2"})
	toolCall := rapid.Custom(func(rt *rapid.T) runtime.ToolCall {
		return runtime.ToolCall{ID: id.Draw(rt, "id"), Name: "look.up", Arguments: rapid.SampledFrom([]string{"", "{}", `{"a":`, "[]"}).Draw(rt, "arguments")}
	})
	message := rapid.Custom(func(rt *rapid.T) runtime.Message {
		return []runtime.Message{
			runtime.User(text.Draw(rt, "text")), runtime.System("Be brief."), runtime.ToolResult(id.Draw(rt, "id"), text.Draw(rt, "text")),
			runtime.Assistant(text.Draw(rt, "text"), rapid.SliceOfN(toolCall, 0, 2).Draw(rt, "calls")...),
		}[rapid.IntRange(0, 3).Draw(rt, "role")]
	})
	rapid.Check(t, func(rt *rapid.T) {
		history := append(rapid.SliceOfN(message, 0, 8).Draw(rt, "before"), runtime.User("NEWEST"))
		history = append(history, rapid.SliceOfN(message.Filter(func(m runtime.Message) bool { return m.Role != runtime.RoleUser }), 0, 3).Draw(rt, "after")...)
		brief, err := runtime.Brief(history, "plan it", nil)
		want.NoError(t, err)
		for _, history := range [][]runtime.Message{history, brief} {
			fits := false
			for budget := 1; budget < size(history)+200; budget += 1 + budget/40 {
				request, err := fitted(t, runtime.Budget{History: budget}, history)
				if !fits && errors.Is(err, runtime.ErrDoesNotFit) {
					continue
				}
				if fits = true; err != nil || !strings.Contains(allText(request), "NEWEST") {
					rt.Fatalf("budget %d: error %v, request %+v", budget, err, request)
				}
				// Joining neighbours and opening or closing the transcript add a few tokens. The date is a context.
				for i, m := range request.Messages {
					request.Messages[i].Text = want.Undated(m.Text)
				}
				if used := size(request.Messages); used > budget+20 {
					rt.Fatalf("budget %d: %d tokens were sent", budget, used)
				}
			}
			want.Equal(t, "fits an ample budget", fits, true)
		}
	})
}

func TestToolResultsGoFirstThenAssistantTurnsThenVagueUserTurns(t *testing.T) {
	history := []runtime.Message{
		runtime.User("We have 63 seats, and nothing may change on a Friday."),
		runtime.Assistant("", call("a", "lookup"), call("b", "lookup")),
		runtime.ToolResult("a", "result a"), runtime.ToolResult("b", "result b"),
		runtime.Assistant("Noted."), runtime.User("Thanks, that is all fine by me."), runtime.Assistant("Welcome."),
		runtime.User("Make me a plan."),
	}
	var order []string
	for budget := size(history); budget > 0; budget-- {
		request, err := fitted(t, runtime.Budget{History: budget}, history)
		if err != nil {
			want.Error(t, err, runtime.ErrDoesNotFit)
			break
		}
		want.Equal(t, "the prompt says that turns were left out", strings.Contains(request.System, "left out"), budget < size(history))
		want.Equal(t, "results stay together", strings.Contains(allText(request), "result a"), strings.Contains(allText(request), "result b"))
		for _, part := range []string{"result a", "Noted.", "Welcome.", "Thanks", "63 seats", "Make me"} {
			if !strings.Contains(allText(request), part) && !slices.Contains(order, part) {
				order = append(order, part)
			}
		}
	}
	want.Equal(t, "order of loss", strings.Join(order, "|"), "result a|Noted.|Welcome.|Thanks|63 seats")
}

func TestConcreteTurnsOutlastVagueOnesInJapanese(t *testing.T) {
	history := []runtime.Message{runtime.User("金曜日に四十人を移行します。"), runtime.User("ありがとうございます、助かります。"), runtime.User("計画を。")}
	request, err := fitted(t, runtime.Budget{History: size(history) - 1}, history)
	want.NoError(t, err)
	want.In(t, allText(request), "四十人")
}

func TestAHugeNewResultIsShortenedRatherThanLost(t *testing.T) {
	request, err := fitted(t, runtime.Budget{History: 200}, []runtime.Message{
		runtime.User("We have 63 seats."), runtime.Assistant("Noted."), runtime.User("Look it up."),
		runtime.Assistant("", call("a", "lookup")), runtime.ToolResult("a", "START "+strings.Repeat("é row ", 5000)),
	})
	want.NoError(t, err)
	want.In(t, allText(request), "63 seats", "START", "left out")
}

func TestAnOverflowErrorTightensTheBudget(t *testing.T) {
	for _, window := range []int{0, 1500} {
		history := []runtime.Message{runtime.User("We have 63 seats.")}
		for range 100 {
			history = append(history, runtime.Assistant(strings.Repeat("words ", 30)), runtime.User("go on"))
		}
		model := script.New(t)
		model.Otherwise = func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
			if size(request.Messages) > 1500 {
				return runtime.Reply{}, &runtime.ModelError{Kind: runtime.ErrOverflow, Window: window}
			}
			return script.Say("OK.")(ctx, request, stream)
		}
		mustRun(t, runtime.Config{Model: model}, history...)
		requests := model.Requests()
		want.In(t, allText(requests[len(requests)-1]), "63 seats")
		want.Equal(t, "one retry is enough when the error names the window", len(requests) == 2, window > 0)
	}
}

func TestContextsAndHistoryShareAKnownWindow(t *testing.T) {
	model := script.New(t, script.Say("OK."))
	model.ModelInfo.ContextWindow = 1000
	o := mustRun(t, runtime.Config{Model: model, Contexts: []contexts.Context{
		{Name: "rules", Text: "No refunds.", Required: true}, {Name: "faq", Text: strings.Repeat("answer ", 400), Short: "See the FAQ."},
	}}, runtime.User("We have 63 seats."), runtime.Assistant(strings.Repeat("words ", 600)), runtime.User("Plan."))
	want.In(t, encode(t, model.Requests()[0]), "No refunds.", "See the FAQ.", "63 seats")
	want.Equal(t, "cuts", fmt.Sprint(o.events[1].Model.Cuts), "[kept dropped kept]")
}

func TestRequestsAreIdenticalUpToVolatileText(t *testing.T) {
	clock := "09:00"
	config := runtime.Config{Instructions: "Help.", Contexts: []contexts.Context{
		contexts.Static("a", "A"), contexts.Static("b", "B"),
		{Name: "clock", Volatile: true, Compute: func(context.Context) (string, string, error) { return clock, "", nil }},
	}}
	for i := range 8 {
		config.Tools = append(config.Tools, runtime.NewTool(fmt.Sprint("tool", i), "", func(context.Context, checklist) (string, error) { return "", nil }))
	}
	build := func() string {
		model := script.New(t, script.Say("OK."))
		config.Model = model
		mustRun(t, config, runtime.User("One"), runtime.Assistant("Two"), runtime.User("Three"))
		return encode(t, model.Requests()[0])
	}
	first := build()
	for range 100 {
		want.Equal(t, "request", build(), first)
	}
	clock = "09:01"
	want.Equal(t, "request", build(), strings.Replace(first, `Three\n\n09:00`, `Three\n\n09:01`, 1))
}

func TestMostOfTheUsersFactsSurviveACutHistory(t *testing.T) {
	type dialogue struct {
		Messages []runtime.Message `json:"messages"`
		Facts    []struct {
			Value string `json:"value"`
			Final bool   `json:"final"`
		} `json:"facts"`
	}
	dialogues := corpus.Lines[dialogue](t, "conversations/conversations.jsonl")
	for part, target := range map[int]float64{4: 0.85, 2: 0.99} {
		var kept, all, keptBytes, allBytes float64
		for _, d := range dialogues {
			request, err := fitted(t, runtime.Budget{History: size(d.Messages) / part}, d.Messages)
			want.NoError(t, err)
			text := strings.ToLower(allText(request))
			keptBytes, allBytes = keptBytes+float64(len(text)), allBytes+float64(len(allText(&runtime.Request{Messages: d.Messages})))
			for _, fact := range d.Facts {
				if fact.Final {
					if all++; strings.Contains(text, strings.ToLower(fact.Value)) {
						kept++
					}
				}
			}
		}
		t.Logf("1/%d of the tokens (%.1f%% of the bytes) keeps %.1f%% of %.0f facts", part, 100*keptBytes/allBytes, 100*kept/all, all)
		if kept/all < target {
			t.Errorf("want at least %.0f%%", 100*target)
		}
	}
}

func TestMessagesRoundTripInOpenAIsFormat(t *testing.T) {
	const wire = `[{"role":"user","content":[{"type":"text","text":"See"},{"type":"image_url","image_url":{"url":"data:image/png;base64,AQ=="}}]},` +
		`{"role":"assistant","content":"","tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":"{\"x\":1}"}}]},` +
		`{"role":"tool","content":"no","tool_call_id":"a","is_error":true}]`
	var messages []runtime.Message
	want.NoError(t, json.Unmarshal([]byte(wire), &messages))
	want.Equal(t, "image", messages[0].Images[0], runtime.ImageData("image/png", []byte{1}))
	again, err := json.Marshal(messages)
	want.NoError(t, err)
	want.Equal(t, "JSON", string(again), wire)
	want.In(t, fmt.Sprint(json.Unmarshal([]byte(`[{"role":"wizard"}]`), &messages)), `unknown role "wizard"`)
}
