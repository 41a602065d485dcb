package runtime_test

import (
	"context"
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func TestEachFamilysWrittenCallIsReadOrAskedForAgain(t *testing.T) {
	for written, read := range map[string]bool{
		`<function=weather>{"city":"Rome"}</function>`:                                                                  true,
		`<|python_tag|>{"name":"weather","parameters":{"city":"Rome"}}`:                                                 true,
		"<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>Rome</arg_value>\n</tool_call>":                        true,
		`<tool_call>weather<arg_key>city</arg_key><arg_value>{"city":"Rome"}</tool_call>`:                               false,
		`<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>weather<｜tool▁sep｜>{"city":"Rome"}<｜tool▁call▁end｜>`:                    false,
		`<|tool_calls_section_begin|><|tool_call_begin|>functions.weather:0<|tool_call_argument_begin|>{"city":"Rome"}`: false,
		`<function_calls><invoke name="weather"><parameter name="city">Rome</parameter></invoke></function_calls>`:      false,
	} {
		model := script.New(t, script.Say(strings.Split(written, "")...), script.Say("Sunny."))
		want.Equal(t, written, mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{forecast}}).streamed, "Sunny.")
		want.Equal(t, written+" ran", lastText(model.Requests()[1]) == "Sunny in Rome", read)
	}
}

func TestAWrittenCallIsNotShownWhileAToolsetIsEmpty(t *testing.T) {
	model := script.New(t, script.Say(`<tool_call>{"name":"weather","arguments":{}}</tool_call>`), script.Say("I cannot look."))
	down := func(context.Context) ([]runtime.Tool, error) { return nil, nil }
	want.Equal(t, "shown", mustRun(t, runtime.Config{Model: model, Toolsets: []runtime.Toolset{down}}).streamed, "I cannot look.")
}

func TestMendingOneBadEscapeBreaksNoOther(t *testing.T) {
	for text, expected := range map[string]string{
		`1. Back up user\_roles\n2. Import it`:   "1. Back up user\\_roles\n2. Import it",
		`1. Match \d+\n2. Say \"it\'s\"\tnow`:    "1. Match \\d+\n2. Say \"it's\"\tnow",
		`1. Open C:\data\new\temp\n2. Import it`: "1. Open C:\\data\\new\\temp\n2. Import it",
		`Open C:\users\n`:                        "Open C:\\users\n",
		`Open C:\users\n\nthen \u00e9`:           "Open C:\\users\n\nthen é",
	} {
		everySplit(t, chainOfThought, `{"reasoning":"HIDDEN-41","final_answer":"`+text+`"}`, expected)
	}
}

func TestProseAboutTheObjectIsPassedOverAndAThoughtInsideItHidden(t *testing.T) {
	const object = `{"reasoning":"HIDDEN-41","final_answer":"Go."}`
	for reply, expected := range map[string]string{
		`I will use {"reasoning", "final_answer"}: ` + object:                                     "Go.",
		`As {"final_answer"} asks: ` + object:                                                     "Go.",
		`The form is {"reasoning": ..., "final_answer": <text>}. ` + object:                       "Go.",
		`{"final_answer":{"thinking":"HIDDEN-41","steps":[{"Thoughts":"HIDDEN-41","do":"Go."}]}}`: "- steps:\n  - do: Go.",
	} {
		everySplit(t, chainOfThought, reply, expected)
	}
}
