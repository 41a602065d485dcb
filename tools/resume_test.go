package tools_test

import (
	"context"
	"errors"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/tools"
)

func TestACallOfAToolThatWasFoundBySearchResumes(t *testing.T) {
	approved := false
	refund := runtime.NewTool("refund", "Pay an order back.", func(context.Context, struct{}) (string, error) {
		if !approved {
			return "", runtime.Suspend([]byte(`"May I?"`))
		}
		return "Refunded.", nil
	})
	model := script.New(t, script.Call("search_tools", `{"query":"pay back"}`), script.Call("refund", `{}`), script.Say("Done."))
	agent, err := runtime.New(runtime.Config{Model: model, Toolsets: []runtime.Toolset{new(tools.Shortlist).Toolset(fixed(manyTools(refund)))}})
	want.NoError(t, err)
	_, err = agent.Run(t.Context(), runtime.User("Mein Geld bitte"))
	suspension, _ := errors.AsType[*runtime.Suspension](err)
	approved = true
	result, err := agent.Run(runtime.Resume(t.Context(), suspension), runtime.User("Mein Geld bitte"))
	want.NoError(t, err)
	want.Equal(t, "result", result.Messages[3].Text, "Refunded.")
}
