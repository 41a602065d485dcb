package main

import (
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models/modeltest"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
)

func TestTheAgentUsesItsCalculatorAndThePlanner(t *testing.T) {
	server := modeltest.New(t, runtimetest.New(t,
		runtimetest.Reply(runtime.Reply{Calls: []runtime.ToolCall{
			{Name: "calculator", Arguments: `{"__arg1":"120*35"}`}, {Name: "plan", Arguments: `{"__arg1":"Move 120 seats"}`},
		}}),
		runtimetest.Think("HIDDEN-41", "1. Export."), runtimetest.Say("Export first.")))
	answer, err := ask(t.Context(), server.Config(), "Plan the move.")
	want.NoError(t, err)
	want.Equal(t, "answer", answer, "Export first.")
	want.In(t, server.Bodies()[2], "4200", "1. Export.")
	want.NotIn(t, server.Bodies()[2], "HIDDEN-41")
}
