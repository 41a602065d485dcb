package tools_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/corpus"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/tools"
)

func described(name, description string) runtime.Tool {
	return runtime.NewTool(name, description, func(context.Context, struct{}) (string, error) { return "ran " + name, nil })
}

func fixed(all []runtime.Tool) runtime.Toolset {
	return func(context.Context) ([]runtime.Tool, error) { return all, nil }
}

func manyTools(last ...runtime.Tool) (all []runtime.Tool) {
	for i := range 500 {
		all = append(all, described(fmt.Sprint("report_", i), fmt.Sprintf("Read the figures of warehouse %d.", i)))
	}
	return append(all, last...)
}

// offeredFor returns the names of the tools in each request of a turn.
func offeredFor(t *testing.T, toolset runtime.Toolset, history []runtime.Message, steps ...script.Step) (offers [][]string, result *runtime.Result) {
	t.Helper()
	model := script.New(t, append(steps, script.Say("Done."))...)
	agent, err := runtime.New(runtime.Config{Model: model, Toolsets: []runtime.Toolset{toolset}})
	want.NoError(t, err)
	result, err = agent.Run(t.Context(), history...)
	want.NoError(t, err)
	for i, request := range model.Requests() {
		offers = append(offers, nil)
		for _, spec := range request.Tools {
			offers[i] = append(offers[i], spec.Name)
		}
	}
	return offers, result
}

func TestFewToolsAreAllOffered(t *testing.T) {
	offers, _ := offeredFor(t, new(tools.Shortlist).Toolset(fixed(manyTools()[:2])), []runtime.Message{runtime.User("Hi")})
	want.Equal(t, "tools", fmt.Sprint(offers), "[[report_0 report_1]]")
}

func TestTheListFollowsTheConversationAndOtherwiseStaysTheSame(t *testing.T) {
	all := manyTools(described("refund", "Refund an order."), described("reset", "重置用户的密码"), described("close", "Close an account for good."))
	var history []runtime.Message
	var before []string
	for _, turn := range []struct{ user, assistant, wanted string }{
		{"I want a refund", "For which one?", "refund"},
		{"A7, thanks", "Done.", ""},
		{"我忘记密码了,请重置", "Done. Shall I close your account for good?", "reset"},
		{"Yes", "Done.", "close"},
		{"Thanks, bye", "Bye.", ""},
	} {
		// Each turn is answered by another process.
		history = append(history, runtime.User(turn.user))
		offers, _ := offeredFor(t, new(tools.Shortlist).Toolset(fixed(all)), history)
		want.Equal(t, turn.user+" changes the list", !slices.Equal(offers[0], before), turn.wanted != "")
		want.In(t, fmt.Sprint(offers[0]), turn.wanted, "refund", "search_tools")
		want.Equal(t, "OpenAI takes that many", len(offers[0]) < 120, true)
		history, before = append(history, runtime.Assistant(turn.assistant)), offers[0]
	}
}

func TestAToolThatWasLeftOutIsReachedBySearchOrByName(t *testing.T) {
	all := manyTools(described("shop.refund", "Pay an order back."), described("huge", strings.Repeat("Long. ", 20_000)), described("search_tools", "Search the hardware shop."))
	toolset, hello := new(tools.Shortlist).Toolset(fixed(all)), []runtime.Message{runtime.User("Mein Geld bitte")}
	for tool, first := range map[string]script.Step{
		"shop_refund":  script.Call("more_search_tools", `{"query":"pay back"}`),
		"huge":         script.Call("more_search_tools", `{"query":"huge"}`),
		"search_tools": script.Call("search_tools", `{}`),
	} {
		offers, result := offeredFor(t, toolset, hello, first, script.Call(tool, `{}`))
		want.Equal(t, tool+" is offered at first", slices.Contains(offers[0], tool), false)
		want.In(t, result.Messages[3].Text, "ran ")
	}
}

// publicTools are the corpus's 163 tools, after as many of its government rules, dressed as tools, as make size.
func publicTools(t testing.TB, size int) (all []runtime.Tool) {
	type definition struct {
		Name, Description string
		Parameters        jsontext.Value
	}
	decode := func(name string, into any) {
		want.NoError(t, json.Unmarshal(corpus.Read(t, name), into, json.MatchCaseInsensitiveNames(true)))
	}
	var catalogs map[string][]definition
	decode("plans/catalogs.json", &catalogs)
	for _, shop := range []string{"airline", "retail"} {
		var file []struct{ Function definition }
		decode("transcripts/"+shop+"_tools.json", &file)
		for _, entry := range file {
			if shop == "retail" {
				entry.Function.Name = "retail_" + entry.Function.Name
			}
			catalogs[shop] = append(catalogs[shop], entry.Function)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(catalogs)) {
		for _, d := range catalogs[name] {
			tool := described(d.Name, d.Description)
			tool.Parameters, _ = runtime.ParseSchema(d.Parameters)
			all = append(all, tool)
		}
	}
	type rule struct {
		Text string `json:"text"`
	}
	var filler []runtime.Tool
	for i, r := range corpus.Lines[rule](t, "knowledge/rules.jsonl")[:size-len(all)] {
		filler = append(filler, described(fmt.Sprint("rule_", i), r.Text))
	}
	return append(filler, all...)
}

func bytesOf(offered []runtime.Tool) (size int) {
	for _, tool := range offered {
		size += len(`{"type":"function","function":{"name":"","description":"","parameters":}},`+tool.Name+tool.Description) + len(tool.Parameters.JSON())
	}
	return size
}

func has(offered []runtime.Tool, name string) bool {
	return slices.ContainsFunc(offered, func(tool runtime.Tool) bool { return tool.Name == name })
}

func TestTheToolsOfGoldPlansAreOfferedForTheirGoals(t *testing.T) {
	type plan struct {
		Goal  string `json:"goal"`
		Steps []struct {
			Tool string `json:"tool"`
		} `json:"steps"`
	}
	all, plans, shortlist := publicTools(t, 500), corpus.Lines[plan](t, "plans/plans.jsonl"), new(tools.Shortlist)
	var steps, found, whole, size int
	for _, p := range plans {
		offered, before := shortlist.ForGoal(all, p.Goal), found
		for _, step := range p.Steps {
			if steps++; has(offered, step.Tool) {
				found++
			}
		}
		if size += bytesOf(offered); found-before == len(p.Steps) {
			whole++
		}
	}
	t.Logf("%d of %d steps' tools; all of them for %d of %d goals; %d of %d bytes", found, steps, whole, len(plans), size/len(plans), bytesOf(all))
	want.Equal(t, "nine in ten", found*10 >= steps*9, true)
}

func TestTheToolsThatASupportAgentCalledAreOffered(t *testing.T) {
	type transcript struct {
		Messages []runtime.Message `json:"messages"`
	}
	all := publicTools(t, 500)
	toolset := new(tools.Shortlist).Toolset(fixed(all))
	var calls, found, requests, changes, size int
	transcripts := corpus.Lines[transcript](t, "transcripts/transcripts.jsonl")
	for i := 0; i < len(transcripts); i += 4 { // one trial of each task
		var before []runtime.Tool
		for at, m := range transcripts[i].Messages {
			if m.Role != runtime.RoleAssistant {
				continue
			}
			offered, err := toolset(runtime.WithTurn(t.Context(), runtime.Turn{History: transcripts[i].Messages[:at]}))
			want.NoError(t, err)
			if requests++; before != nil && !slices.EqualFunc(before, offered, func(a, b runtime.Tool) bool { return a.Name == b.Name }) {
				changes++
			}
			before, size = offered, size+bytesOf(offered)
			for _, call := range m.Calls {
				if calls++; has(offered, call.Name) {
					found++
				}
			}
		}
	}
	t.Logf("%d of %d calls; the list changed for %d of %d requests; %d of %d bytes", found, calls, changes, requests, size/requests, bytesOf(all))
	want.Equal(t, "four in five", found*5 >= calls*4, true)
}
