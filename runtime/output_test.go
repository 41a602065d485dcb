package runtime_test

import (
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

type checklist struct {
	Reasoning string   `json:"reasoning"`
	Title     string   `json:"title"`
	Steps     []string `json:"steps"`
}

func TestReasoningComesFirstInTheSchemaUnlessTheModelThinksNatively(t *testing.T) {
	model := script.New(t, script.Think("", "Go."), script.Think("", "Go."))
	config := runtime.Config{Model: model, Output: chainOfThought}
	mustRun(t, config)
	schema := string(model.Requests()[0].Format.Schema)
	want.In(t, schema, `"properties":{"reasoning":`)
	want.In(t, model.Requests()[0].System, schema)

	model.ModelInfo.ThinksNatively = true
	mustRun(t, config)
	want.NotIn(t, encode(t, model.Requests()[1]), "reasoning")
}

func TestAnInvalidObjectIsSentBackOnceWithItsPath(t *testing.T) {
	model := script.New(t,
		script.Say(`{"reasoning":"`+secret+`","title":"Move","steps":[7]}`),
		script.Say(`{"title":"Move {{.x}}","steps":"[\"Export\",\"Import\"]"}`))
	o := mustRun(t, runtime.Config{Model: model, Output: &runtime.Output{Schema: runtime.SchemaFor[checklist](), Template: "# {{.title}}\n{{.steps}}"}})
	want.In(t, lastText(model.Requests()[1]), "at /steps")
	want.Equal(t, "text", o.streamed, "# Move {{.x}}\n- Export\n- Import")
	want.Equal(t, "output", string(o.Output), `{"title":"Move {{.x}}","steps":["Export","Import"]}`)
	want.NotIn(t, o.dump(), secret)
}

func TestAnAnswerThatBreaksOffAfterBeingShownFails(t *testing.T) {
	for _, text := range []string{`{"final_answer":"Step 1: delete the old`, `{"final_answer":"Step 1: say "hi" twice"}`} {
		o := stream(t.Context(), newAgent(t, runtime.Config{Model: script.New(t, script.Say(text)), Output: chainOfThought}))
		want.Error(t, o.err, runtime.ErrNoAnswer)
		want.Equal(t, "times shown", strings.Count(o.streamed, "Step 1"), 1)
	}
}

func TestToolTurnsGoWithoutTheSchemaWhereBothAreRefused(t *testing.T) {
	model := script.New(t, script.Call("get_seat_count", "{}"), script.Say("There are 63."), script.Think("", "Move 63 seats."))
	o := mustRun(t, runtime.Config{Model: model, Output: chainOfThought, Tools: []runtime.Tool{fixedTool("get_seat_count", "63")}})
	want.Equal(t, "text", o.streamed, "Move 63 seats.")
	last := model.Requests()[2]
	want.Equal(t, "the last call has the schema", last.Format != nil, true)
	want.In(t, allText(last), "[Tool result] 63")
}

func TestFreeTextCutAtTheTokenLimitSaysSo(t *testing.T) {
	o := mustRun(t, runtime.Config{Model: script.New(t, script.Reply(runtime.Reply{Text: "It goes", Truncated: true}))})
	want.Equal(t, "stop", o.Stop, runtime.StopTruncated)
}

func TestASchemaErrorNamesEveryPathThatFailed(t *testing.T) {
	schema, err := runtime.ParseSchema([]byte(`{"type":"object","required":["title"],"additionalProperties":false,
		"properties":{"title":{},"steps":{"type":"array","items":{"$ref":"#/$defs/step"}}},
		"$defs":{"step":{"type":"object","required":["id"],"properties":{"id":{"type":"string"},"days":{"minimum":1}}}}}`))
	want.NoError(t, err)
	_, err = schema.Check([]byte(`{"steps":[{"id":1,"days":0},{"id":"fine"},{}]}`))
	want.In(t, err.Error(), "at /: required", "at /steps/0/id: type", "at /steps/0/days: minimum", "at /steps/2: required")
	want.NotIn(t, err.Error(), "/steps/1")
}
