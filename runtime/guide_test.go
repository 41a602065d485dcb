package runtime_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

type city struct {
	City string `json:"city"`
}

var forecast = runtime.NewTool("weather", "Get the weather.", func(_ context.Context, in city) (string, error) { return "Sunny in " + in.City, nil })

func guided(t *testing.T, steps ...script.Step) *script.Model {
	model := script.New(t, steps...)
	model.ModelInfo.Guided = true
	return model
}

func TestAGuidedModelChoosesAToolAndThenItsArguments(t *testing.T) {
	choose, fill := script.Say(`{"tool":"weather"}`), script.Say(`{"city":"Rome"}`)
	for name, ending := range map[string][]script.Step{
		"it is done": {script.Say(`{"tool":"no tool"}`)}, "it repeats itself": {choose, fill}, "it disobeys": {script.Say(`{"tool":"rm"}`)},
	} {
		model := guided(t, append(append([]script.Step{choose, fill}, ending...), script.Say("Sunny."))...)
		o := mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{forecast}})
		want.Equal(t, name, o.streamed, "Sunny.")
		want.Equal(t, "one round and the answer", len(o.Messages), 3)
		requests := model.Requests()
		want.In(t, allText(requests[len(requests)-1]), "Sunny in Rome")
		for _, request := range requests {
			want.Equal(t, "tools offered", len(request.Tools), 0)
		}
	}
}

func TestAGuidedModelCannotActOnAnIDThatNobodyGave(t *testing.T) {
	for argument, runs := range map[string]bool{"a17": true, "12345": false, "order_id": false, "2031-05-04": true, "a free text of 5 words": true} {
		model := guided(t, script.Say(`{"tool":"weather"}`), script.Say(`{"city":"`+argument+`"}`))
		model.Otherwise = script.Say("Which one?")
		o := mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{forecast}}, runtime.User("It is A-17."))
		want.Equal(t, argument, len(o.Messages) > 1, runs)
	}
}

func TestAGuidedModelLooksUpAnAmountThatItMadeUp(t *testing.T) {
	var paid []float64
	refund := runtime.NewTool("refund", "", func(_ context.Context, in struct {
		Amount float64 `json:"amount"`
	}) (string, error) {
		paid = append(paid, in.Amount)
		return "Paid.", nil
	})
	total := runtime.NewTool("total", "", func(context.Context, struct{}) (string, error) { return "1.083,50 €", nil })
	total.ReadOnly = true
	choose := script.Say(`{"tool":"refund"}`)
	model := guided(t, choose, script.Say(`{"amount":100}`), script.Say(`{"tool":"total"}`), choose, script.Say(`{"amount":1083.5}`),
		choose, script.Say(`{"amount":20}`), script.Say(`{"tool":"total"}`), script.Say("How much more?"))
	o := mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{refund, total}}, runtime.User("Refund all of order R100, from box A-20."))
	want.Equal(t, "paid", fmt.Sprint(paid), "[1083.5]")
	want.Equal(t, "reply", o.streamed, "How much more?")
}

func TestACueReadsAFollowUpInItsContext(t *testing.T) {
	for verdict, reply := range map[string]string{"\nYes": "1. Pack", "no": "Hello."} {
		model := guided(t, script.Say(verdict), script.Say(reply))
		tool := newAgent(t, runtime.Config{Name: "lister", Model: model}).AsTool(nil)
		tool.Show, tool.Cue = true, &runtime.Cue{Question: "Is a list wanted?"}
		o := mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{tool}}, runtime.User("We move."), runtime.Assistant("Want a list?"), runtime.User("yes please"))
		want.Equal(t, "reply", o.streamed, reply)
		want.Equal(t, "question", lastText(model.Requests()[0]), "Assistant: Want a list?\nUser: yes please")
		want.Equal(t, "delegated", len(o.ByAgent) == 2, verdict != "no")
	}
}

func TestAPlainToolsCueComesBeforeASubAgents(t *testing.T) {
	model := guided(t, script.Say("yes"), script.Say(`{"city":"Rome"}`), script.Say("Sunny."))
	lister, weather := newAgent(t, runtime.Config{Name: "lister", Model: model}).AsTool(nil), forecast
	lister.Cue, weather.Cue = &runtime.Cue{Question: "Is a list wanted?"}, &runtime.Cue{Question: "Is it about the weather?"}
	o := mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{lister, weather}}, runtime.User("Is it hot in Rome?"))
	want.In(t, allText(model.Requests()[2]), "Sunny in Rome")
	want.Equal(t, "reply", o.streamed, "Sunny.")
}

func TestACallWrittenAsTextIsRunAndNeverShown(t *testing.T) {
	for _, written := range []string{
		`<tool_call>{"name":"weather","arguments":{"city":"Rome"}}</tool_call>`,
		"```json\n{\"name\": \"weather\", \"parameters\": {\"city\": \"Rome\"}}\n```",
		`{"type":"function","function":{"name":"weather","arguments":"{\"city\":\"Rome\"}"}}`,
		"<tool_call><function=weather><parameter=city>\nRome\n</parameter></function></tool_call>",
		`[TOOL_CALLS]weather[ARGS]{"city":"Rome"}`,
	} {
		model := script.New(t, script.Say(strings.Split(written, "")...), script.Say("Sunny."))
		want.Equal(t, written, mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{forecast}}).streamed, "Sunny.")
		want.Equal(t, "result", lastText(model.Requests()[1]), "Sunny in Rome")
	}
}

func TestAnUnreadableCallIsSentBack(t *testing.T) {
	for _, reply := range []runtime.Reply{
		{Text: `{'type': 'function', 'name': 'weather', 'city': 'Rome'}</tool_call>`},
		{Text: "<tool_call><function=weather><parameter=city>Rome</parameter>", Truncated: true},
		{Text: `<tool_call>{"name":"weather","arguments":{"city":"Rome"}}</tool_call> is what your log says.`},
		{Text: "Sure.\n```json\n" + `{"name":"weather","arguments":{"city":"Rome"}}` + "\n```"},
	} {
		model := script.New(t, script.Reply(reply), script.Say("Sorry."))
		want.NotIn(t, mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{forecast}}).streamed, "Rome")
		want.In(t, lastText(model.Requests()[1]), "send the whole call again")
	}
}

func TestAGuidedModelsWrittenCallIsRun(t *testing.T) {
	done := script.Say(`{"tool":"no tool"}`)
	model := guided(t, done, script.Say(`Looking. <tool_call>{"name":"weather","arguments":{"city":"Rome"}}</tool_call>`), done, script.Say("Sunny."))
	want.Equal(t, "shown", mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{forecast}}).streamed, "Looking. \n\nSunny.")
	want.In(t, lastText(model.Requests()[3]), "Sunny in Rome")
}

func TestTextThatOnlyLooksLikeACallIsShown(t *testing.T) {
	for _, text := range []string{`{"name": "Ann", "age": 3}`, "Models write `<tool_call>` tags.", "[1] a < b", "{", "Log:\n> [Tool call] weather {}", "Code:\n```go\n{x}\n```"} {
		model := script.New(t, script.Say(strings.Split(text, "")...))
		want.Equal(t, "shown", mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{forecast}}).streamed, text)
	}
}

func TestEveryAgentIsToldTheDateOnce(t *testing.T) {
	for zone, own := range map[string][]contexts.Context{"Time zone: ": nil, "Time zone: Kathmandu, UTC+05:45": {contexts.Date(time.FixedZone("Kathmandu", 345*60))}} {
		model := script.New(t, script.Call("helper", `{"task":"Help."}`), script.Say("Done."), script.Say("Done."))
		mustRun(t, runtime.Config{Model: model, Contexts: own, Tools: []runtime.Tool{newAgent(t, runtime.Config{Name: "helper", Model: model}).AsTool(nil)}})
		for _, request := range model.Requests() {
			want.Equal(t, zone, strings.Count(encode(t, request), zone), 1)
			want.NotIn(t, request.System, "today")
		}
	}
}
