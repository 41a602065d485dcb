package plans_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
)

func prompt(ctx context.Context, c contexts.Context, budget int) contexts.Prompt {
	return must(contexts.Assemble(must(contexts.Resolve(ctx, c)), budget, nil))
}

func TestAPlanContextIsReadAtGenerationTime(t *testing.T) {
	s, ctx := newStore(), as(t, "ann", "")
	h := must(s.New(ctx, plans.Draft{Title: "Move", Content: "old"}))
	full := h.AsContext(plans.ContextOptions{})
	equal(t, full.Priority, 80)
	equal(t, prompt(ctx, full, contexts.Unlimited).Stable, "## Plan: Move (v1)\nold")

	must(h.Update(ctx, content(strings.Repeat("計", 900))))
	const reference = "## Plan: Move (v2)\nUse the `getPlan` tool to read the full content."
	equal(t, prompt(ctx, full, 300).Stable, reference)
	equal(t, prompt(ctx, s.Handle(h.ID).AsContext(plans.ContextOptions{Render: plans.Reference}), contexts.Unlimited).Stable, reference)
	custom := h.AsContext(plans.ContextOptions{Priority: 95, Render: func(p plans.Plan) string { return "# " + p.Title }})
	equal(t, fmt.Sprint(prompt(ctx, custom, 300).Stable, custom.Priority), "# Move95")
	equal(t, fmt.Sprint(h.Version, must(h.Get(ctx)).Version), "1 2")

	foreign := prompt(asOperator(t), full, contexts.Unlimited)
	if strings.Contains(foreign.Stable, "Move") || foreign.Report[0].Outcome != contexts.Failed {
		t.Fatalf("another's plan: %+v", foreign)
	}
	equal(t, s.Delete(ctx, h.ID, 0), nil)
	equal(t, len(prompt(ctx, full, contexts.Unlimited).Report), 0)
}

func TestParallelUpdatesByAModelAllHold(t *testing.T) {
	onBoth(t, func(t *testing.T, s *plans.Store, _ journal.Log) {
		h := must(s.New(t.Context(), plans.Draft{Title: "Old", Content: "old"}))
		var calls []runtime.ToolCall
		for i, arguments := range []string{`{"title":"New","content":null}`, `{"content":"new"}`, `{"metadata":{"status":"done"}}`} {
			calls = append(calls, runtime.ToolCall{ID: fmt.Sprint("c", i), Name: "updatePlan", Arguments: arguments})
		}
		model := runtimetest.New(t, runtimetest.Reply(runtime.Reply{Calls: calls}), runtimetest.Call("getPlan", ""), runtimetest.Say("Done."))
		result := must(must(runtime.New(runtime.Config{Model: model, Tools: h.AsTools()})).Run(t.Context(), runtime.User("Edit it.")))
		equal(t, result.Messages[len(result.Messages)-2].Text,
			`{"id":"`+h.ID+`","title":"New","version":3,"metadata":{"status":"done"},"content":"new"}`)
		_, err := h.UpdateTool().Invoke(t.Context(), jsontext.Value(`{"content":"late","version":1}`))
		wantError(t, err, plans.ErrConflict)
	})
}

func TestModelToolsCannotTouchApprovalOrOthersPlans(t *testing.T) {
	s, operator := newStore(), asOperator(t)
	own := s.Handle(upsert(operator, s, "own", meta("approval", "pending")).ID)
	for _, metadata := range []string{`{"approval":"approved"}`, `{"approval":null}`, `{"approvedBy":"manager"}`} {
		_, err := own.UpdateTool().Invoke(operator, jsontext.Value(`{"metadata":`+metadata+`}`))
		wantError(t, err, plans.ErrForbidden)
	}
	_, err := s.CreateTool(plans.CreateOptions{}).Invoke(operator, jsontext.Value(`{"title":"T","content":"","metadata":{"approval":"approved"}}`))
	wantError(t, err, plans.ErrForbidden)

	for _, tool := range s.Handle(upsert(as(t, "ann", ""), s, "hers", content("x")).ID).AsTools() {
		_, err := tool.Invoke(operator, nil)
		wantError(t, err, plans.ErrNotFound)
	}
}

func TestACreatedPlanGoesToItsOwnRun(t *testing.T) {
	s := newStore()
	tool := s.CreateTool(plans.CreateOptions{Template: "## Goal", OnCreated: func(ctx context.Context, h plans.Handle) {
		must(h.Update(ctx, meta("approval", "pending")))
	}})
	equal(t, strings.HasSuffix(tool.Description, "## Goal"), true)
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() {
			word := fmt.Sprint("word-", i)
			ctx, created := plans.Capture(as(t, word, ""))
			must(tool.Invoke(ctx, jsontext.Value(`{"title":"T","content":"`+word+`"}`)))
			handles := created()
			if len(handles) != 1 || handles[0].Content != word || handles[0].Author != "model" ||
				must(handles[0].Get(ctx)).Metadata.Text("approval") != plans.Pending {
				t.Errorf("%s got %+v", word, handles)
			}
		})
	}
	wg.Wait()
}
