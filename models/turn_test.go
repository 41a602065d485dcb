package models_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
)

// delegation is a signed thought and a call of the plan tool, in each format.
var delegation = map[string]string{
	"chat": events(delta(`{"reasoning_details":[{"type":"reasoning.text","text":"ROOT-THOUGHT","signature":"SIGNED"}]}`), piece(`"index":0,"id":"a"`, "plan", `{"task":"Move the desk"}`)),
	"responses": events(`{"type":"response.output_item.done","item":{"type":"reasoning","encrypted_content":"SIGNED","summary":[{"text":"ROOT-THOUGHT"}]}}`,
		`{"type":"response.output_item.done","item":{"type":"function_call","call_id":"a","name":"plan","arguments":"{\"task\":\"Move the desk\"}"}}`),
	"messages": events(`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":"ROOT-THOUGHT","signature":"SIGNED"}}`,
		`{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"a","name":"plan","input":{"task":"Move the desk"}}}`),
}

var nativeThought = map[string]string{
	"chat":      events(delta(`{"reasoning_content":"PLANNER-THOUGHT"}`)),
	"responses": events(`{"type":"response.reasoning_summary_text.delta","delta":"PLANNER-THOUGHT"}`),
	"messages":  events(`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":"PLANNER-THOUGHT","signature":"s"}}`),
}

func TestAPlanTurnKeepsItsPromisesInEveryFormat(t *testing.T) {
	for _, wire := range wires {
		for _, delivery := range []root.Delivery{root.Show, root.Relay} {
			for _, thinking := range []models.Thinking{models.ThinkingTagged, models.ThinkingNative} {
				t.Run(fmt.Sprint(wire, "/", delivery, "/", thinking), func(t *testing.T) { checkPlanTurn(t, wire, delivery, thinking) })
			}
		}
	}
}

func checkPlanTurn(t *testing.T, wire string, delivery root.Delivery, thinking models.Thinking) {
	p, native := phrasebook[wire], thinking == models.ThinkingNative
	opening := p.say(`{"reasoning":"PLANNER-THOUGHT",`)
	if native {
		opening = nativeThought[wire] + p.say(`{`)
	}
	server := serve(t, wire, stream(delegation[wire]+p.done),
		stream(opening+p.say(`"final_answer":"1. Export. `)+p.say(`2. Import."}`)+p.done), stream(p.say("Export, then import.")+p.done))
	server.config.Thinking = thinking
	var observed strings.Builder
	observer := &runtime.Observer{Observe: func(_ context.Context, e runtime.Event) {
		fmt.Fprintf(&observed, "%+v %+v %+v %+v", e, e.Model, e.Tool, e.Result)
		if e.Kind == runtime.ModelEnd {
			observed.Write(e.Model.Reply.Body())
		}
	}}
	agent, err := root.New(root.Config{Model: open(t, server.config), Instructions: "ROOT-PROMPT", Delivery: delivery, Observers: []*runtime.Observer{observer}})
	want.NoError(t, err)
	var shown string
	for event, err := range agent.Stream(t.Context(), runtime.User("We have 120 seats."), runtime.Assistant("Noted."), runtime.User("Plan it for 3 March.")) {
		want.NoError(t, err)
		if event.Kind == runtime.TextDelta {
			shown += event.Text
		}
	}
	observer.Flush()
	want.In(t, observed.String(), "1. Export. 2. Import.")
	want.NotIn(t, observed.String(), "-THOUGHT", "SIGNED", secretKey)

	sent := server.sent()
	want.In(t, sent[1], "120 seats", "Noted.", "3 March", "Move the desk", `"final_answer":{`)
	want.NotIn(t, sent[1], "ROOT-PROMPT", "ROOT-THOUGHT", "SIGNED", `"a"`)
	want.Equal(t, "a reasoning field is asked for", strings.Contains(sent[1], `"properties":{"reasoning"`), !native)
	if delivery == root.Show {
		want.Equal(t, "shown", shown, "1. Export. 2. Import.")
		want.Equal(t, "calls", len(sent), 2)
		return
	}
	want.Equal(t, "shown", shown, "Export, then import.")
	want.In(t, sent[2], "ROOT-PROMPT", "ROOT-THOUGHT", "SIGNED", "1. Export. 2. Import.")
	want.NotIn(t, sent[2], "PLANNER-THOUGHT")
}

func TestAFallbackInMidTurnGetsNoneOfTheFirstModelsReasoning(t *testing.T) {
	for _, from := range wires {
		for _, to := range wires {
			first := serve(t, from, stream(delegation[from]+phrasebook[from].done), fail(401, "", "no"))
			second := serve(t, to, stream(phrasebook[to].say("Done.")+phrasebook[to].done))
			specialist := serve(t, to, stream(phrasebook[to].say(`{"final_answer":"1. Export."}`)+phrasebook[to].done))
			first.config.Fallback = models.Chain{second.config}
			agent, err := root.New(root.Config{Model: open(t, first.config), Delivery: root.Relay, Planner: planner.Config{Model: open(t, specialist.config)}})
			want.NoError(t, err)
			_, err = agent.Run(t.Context(), runtime.User("Plan it."))
			want.NoError(t, err)
			want.In(t, second.sent()[0], "Move the desk", "1. Export.")
			want.NotIn(t, second.sent()[0]+specialist.sent()[0], "ROOT-THOUGHT", "SIGNED")
		}
	}
}
