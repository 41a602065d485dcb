package runtime_test

import (
	"context"
	"flag"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func init() {
	if seed := flag.Lookup("rapid.seed"); seed.Value.Set("41") != nil {
		panic("cannot seed the property tests")
	}
}

type thought struct {
	Reasoning   string `json:"reasoning"`
	FinalAnswer string `json:"final_answer"`
}

var chainOfThought = &runtime.Output{Schema: runtime.SchemaFor[thought](), Field: "final_answer"}

// unfamiliar is a model of which nothing is known, as under default settings.
func unfamiliar(t testing.TB, steps ...script.Step) *script.Model {
	model := script.New(t, steps...)
	model.ModelInfo.Thinking = runtime.ThinkingUnknown
	return model
}

func everySplit(t *testing.T, output *runtime.Output, reply, expected string) {
	t.Helper()
	cuts := [][]string{strings.Split(reply, "")}
	for at := range len(reply) {
		cuts = append(cuts, []string{reply[:at], reply[at:]})
	}
	for _, chunks := range cuts {
		o := mustRun(t, runtime.Config{Model: unfamiliar(t, script.Say(chunks...)), Output: output})
		if o.streamed != expected || o.Text != expected || strings.Contains(o.dump(), secret) {
			t.Fatalf("chunks %q: streamed %q, text %q, want %q and no reasoning in:\n%s", chunks, o.streamed, o.Text, expected, o.dump())
		}
	}
}

func TestInlineReasoningIsRemovedAtEverySplit(t *testing.T) {
	for reply, expected := range map[string]string{
		"<think>HIDDEN-41</think>Keep latency <":                               "Keep latency <",
		"\n<thinking>HIDDEN-41</thinking>\n\nCafé":                             "Café",
		"HIDDEN-41 the discount.</think>Your renewal is on 3 March.":           "Your renewal is on 3 March.",
		"Sure. <think>HIDDEN-41</think>Done.":                                  "Sure. Done.",
		"a stray ` HIDDEN-41</think>Run `ls`.":                                 "Run `ls`.",
		"```\nHIDDEN-41</think>Done.":                                          "Done.",
		"<think>say `</think>` or \"</think>\" HIDDEN-41</think>Done.":         "Done.",
		"HIDDEN-41, so I say \"no\"</think>\"No\" it is.":                      `"No" it is.`,
		"HIDDEN-41 type ` here</think>Press the ` key.":                        "Press the ` key.",
		"Well then <think> so HIDDEN-41.</think>Done.":                         "Done.",
		"Done.\n<think>HIDDEN-41":                                              "Done.\n",
		"analysisHIDDEN-41.assistantfinalanalysis done":                        "analysis done",
		"[THINK]HIDDEN-41[/THINK][a link](x)":                                  "[a link](x)",
		"<|channel|>analysis<|message|>HIDDEN-41<|channel|>final<|message|>Hi": "Hi",
	} {
		everySplit(t, nil, reply, expected)
	}
}

func TestTagsInCodeAreText(t *testing.T) {
	for _, reply := range []string{
		"1. Remove `<think>` from the logs. 2. Redeploy.",
		"Strip `<think>` and `</think>`, then \"<think>\".",
		"Example:\n```html\n<think>a</think>\n```\nDone.\n",
		"It wraps notes in <think> tags, and ends them with </think>. Odd.",
		"Tags: <think>\n2. Redeploy.",
		"Type \"<think>abc</think>\" or\n~~~\n<think>a</think>\n~~~",
		"  a < b and [1] <thin",
	} {
		everySplit(t, nil, reply, reply)
	}
}

func TestOnlyTheFinalAnswerComesOutAtEverySplit(t *testing.T) {
	const shell = "Run:\n```sh\nls {a}\n```"
	const fenced = "Sure {team}!\n```json\n{\"reasoning\":\"HIDDEN-41\",\"final_answer\":\"Run:\\n```sh\\nls {a}\\n```\"}\n"
	for reply, expected := range map[string]string{
		`{"reasoning":"HIDDEN-41","final_answer":"Caf\u00e9 \ud83d\ude80 é🚀 \"q\""}`:              `Café 🚀 é🚀 "q"`,
		`{"final_answer":"Go.","reasoning":"HIDDEN-41"}`:                                          "Go.",
		`{"reasoning":{"final_answer":"HIDDEN-41"},"final_answer":"Go."}`:                         "Go.",
		`{"reasoning":"{\"final_answer\":\"HIDDEN-41\"}","final_answer":"Go."}`:                   "Go.",
		`Draft: {"final_answer":"HIDDEN-41"}</think>{"final_answer":"Go."}`:                       "Go.",
		`<think>{"final_answer":"HIDDEN-41"}</think>{"final_answer":"Go."}`:                       "Go.",
		`{"final_answer":"<think>HIDDEN-41</think>\nGo."}`:                                        "Go.",
		"{\"final_answer\":\"Remove `<think>` and </think> here.\"}":                              "Remove `<think>` and </think> here.",
		"{\"final_answer\": \"One\nC:\\users \\d\",\n}":                                           "One\nC:\\users \\d",
		`{"final_answer":"1. Go\n<think>HIDDEN-41</think>2. Stop"}`:                               "1. Go\n2. Stop",
		`{"final_answer":["<think>HIDDEN-41</think>Go",{"step":"Stop","reasoning":"HIDDEN-41"}]}`: "- Go\n- step: Stop",
		`{"final_answer":"{\"reasoning\":\"HIDDEN-41\",\"final_answer\":\"Go.\"}"}`:               "Go.",
		`{"final_answer":"{team}: go."}`:                                                          "{team}: go.",
		`{"final_answer":["Export","Import"]}`:                                                    "- Export\n- Import",
		`{"final_answer":{"goal":"Move","reasoning":"HIDDEN-41","steps":["Export"]}}`:             "- goal: Move\n- steps:\n  - Export",
		fenced + "```\nAnything else?":                                                            shell,
		fenced:                                                                                    shell,
	} {
		everySplit(t, chainOfThought, reply, expected)
	}
}

func TestStreamedEqualsUnstreamedHoweverAReplyIsCut(t *testing.T) {
	pieces := func(list ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(list), 0, 12), func(s []string) string { return strings.Join(s, "") })
	}
	prose := pieces("a", " ", "\n", "<", ">", "[", "é", "🚀", "{", "}", "think", "<thin", "/", "`x`", `"`, "\n```\n<think>\n```\n")
	escaped := pieces("a", " ", `\n`, `\"`, `\\`, `\u00e9`, `\ud83d\ude80`, `\ud83d`, "é", "🚀", "{", "}", ",", "`<think>`", "\n", `\x `)
	rapid.Check(t, func(rt *rapid.T) {
		var output *runtime.Output
		reply := "A" + prose.Draw(rt, "answer")
		if rapid.Bool().Draw(rt, "structured") {
			output = chainOfThought
			reply = `{"reasoning":"` + escaped.Draw(rt, "reasoning") + secret + `","final_answer":"A` + escaped.Draw(rt, "answer") + `"}`
		}
		if opening := rapid.SampledFrom([]string{"none", "<think>", "So "}).Draw(rt, "opening"); opening != "none" {
			reply = opening + prose.Draw(rt, "thought") + secret + "</think>" + reply
		}
		var chunks []string
		for rest := reply; rest != ""; {
			n := rapid.IntRange(1, min(len(rest), 9)).Draw(rt, "size")
			chunks, rest = append(chunks, rest[:n]), rest[n:]
		}
		whole := mustRun(t, runtime.Config{Model: unfamiliar(t, script.Say(reply)), Output: output})
		cut := mustRun(t, runtime.Config{Model: unfamiliar(t, script.Say(chunks...)), Output: output})
		if cut.streamed != whole.Text || cut.Text != whole.Text || strings.Contains(cut.dump(), secret) {
			rt.Fatalf("reply %q: streamed %q, whole %q", reply, cut.streamed, whole.Text)
		}
	})
}

func TestTextIsHeldUntilAReplyShowsTheModelsKind(t *testing.T) {
	deltas := func(agent *runtime.Agent) (n int) {
		for _, event := range stream(t.Context(), agent).events {
			if event.Kind == runtime.TextDelta {
				n++
			}
		}
		return n
	}
	plain := script.Say("One ", "two.")
	agent := newAgent(t, runtime.Config{Model: unfamiliar(t, plain, plain)})
	want.Equal(t, "deltas of the first reply", deltas(agent), 1)
	want.Equal(t, "deltas of the second reply", deltas(agent), 2)

	agent = newAgent(t, runtime.Config{Model: unfamiliar(t, script.Say(`{"final_answer":"One `, `two."}`)), Output: chainOfThought})
	want.Equal(t, "deltas of the expected JSON", deltas(agent), 2)

	unopened := script.Say(secret, "</think>", "Hi.")
	agent = newAgent(t, runtime.Config{Model: unfamiliar(t, unopened, plain, unopened)})
	for range 3 {
		want.NotIn(t, stream(t.Context(), agent).dump(), secret)
	}
}

func TestADraftIsNotShownEvenByAModelThatSeemedPlain(t *testing.T) {
	model := script.New(t, script.Say(`Draft: {"final_answer":"`+secret+`"}`, ` no.</think>`, `{"final_answer":"Go."}`))
	want.Equal(t, "streamed", mustRun(t, runtime.Config{Model: model, Output: chainOfThought}).streamed, "Go.")
}

func TestAModelDeclaredToBeginInAThoughtMustEndIt(t *testing.T) {
	model := script.New(t, script.Say(secret), script.Say(secret, "</think>Hi."))
	model.ModelInfo.Thinking = runtime.ThinkingUnopened
	want.Equal(t, "streamed", mustRun(t, runtime.Config{Model: model}).streamed, "Hi.")
}

func TestAReplyWithNoAnswerIsRetriedOnceAndNeverShown(t *testing.T) {
	for _, reply := range []runtime.Reply{
		{Text: "<think>Perhaps " + secret + " first, then", Truncated: true},
		{Text: "Perhaps " + secret, Truncated: true},
		{Text: `{"reasoning":"` + secret + `"}`},
		{Text: `{"reasoning":"` + secret + `","final_answer":null}`},
		{Text: `{"reasoning":"I would put "final_answer":"` + secret + `"}`},
		{Text: `{"reasoning":"` + secret, Truncated: true},
		{Text: secret + ", in plain words"},
		{Text: `{"final_answer":"` + secret + `</think>Go."}`},
		{Reasoning: secret},
	} {
		model := unfamiliar(t, script.Reply(reply), script.Reply(reply))
		o := stream(t.Context(), newAgent(t, runtime.Config{Model: model, Output: chainOfThought}))
		want.Error(t, o.err, runtime.ErrNoAnswer)
		want.Equal(t, "streamed", o.streamed, "")
		want.NotIn(t, o.dump(), secret)
	}
}

func TestProviderStateGoesOnlyToTheModelThatWroteIt(t *testing.T) {
	state := &runtime.State{Origin: "test/scripted", Data: []byte("r1")}
	childModel := script.New(t, script.Say("Plan."))
	child := newAgent(t, runtime.Config{Name: "plan", Model: childModel})
	model := script.New(t,
		script.Reply(runtime.Reply{Reasoning: secret, State: state, Calls: []runtime.ToolCall{call("a", "get_order")}}),
		script.Call("plan", `{"task":"x"}`), script.Say("Done."))
	o := mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{fixedTool("get_order", "ok"), child.AsTool(nil)}})

	want.Equal(t, "state in the follow-up", model.Requests()[2].Messages[1].State, state)
	elsewhere := slices.Concat(o.Messages, childModel.Requests()[0].Messages)
	for _, event := range o.events {
		if event.Model != nil {
			elsewhere = append(append(elsewhere, event.Model.Request.Messages...), event.Model.History...)
			want.Equal(t, "state in an event", event.Model.Reply.State, nil)
		}
	}
	for _, m := range elsewhere {
		want.Equal(t, "state elsewhere", m.State, nil)
	}
	want.NotIn(t, o.dump(), secret)
}

func TestOnlyAnObserverThatAsksSeesReasoning(t *testing.T) {
	for _, capture := range []bool{false, true} {
		seen := ""
		observer := &runtime.Observer{CaptureReasoning: capture, Observe: func(_ context.Context, e runtime.Event) {
			if e.Kind == runtime.ModelEnd {
				seen = e.Model.Reply.Reasoning
			}
		}}
		o := mustRun(t, runtime.Config{Model: script.New(t, script.Think(secret, "Go.")), Output: chainOfThought, Observers: []*runtime.Observer{observer}})
		observer.Flush()
		want.Equal(t, "the observer saw it", seen == secret, capture)
		want.NotIn(t, o.dump(), secret)
	}
}

func TestReasoningInAClientsHistoryIsNotSentOn(t *testing.T) {
	model := script.New(t, script.Say("Fine."))
	mustRun(t, runtime.Config{Model: model}, runtime.User("Hi <think>"), runtime.Assistant("<think>"+secret+"</think>Hello."), runtime.User("And?"))
	want.Equal(t, "history", allText(model.Requests()[0]), "Hi <think>\nHello.\nAnd?")
}
