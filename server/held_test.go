package server_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

func TestACopyOfARejectedPlanDoesNotGetAroundTheRejection(t *testing.T) {
	steps := []script.Step{
		askPlanner, planned("", "Refund", "Order 7", "Refund it"), okay,
		askPlanner, planned(`"new_plan":true,`, "Pay back", "Order 7", "Refund it"), runIt, graph(callFor(1, "refund", `{"order":"7"}`)),
		script.Call("refund", `{"order":"8"}`),
	}
	onBothFacesWith(t, asItIs, steps, func(t *testing.T, w team) {
		w.talk("Plan the refund of order 7")
		w.decide("reject", w.plans()[0].ID, 1)
		w.talk("Make a new plan for order 7, and run it")
		want.Equal(t, "calls", w.shop.log(), "")
		want.In(t, w.waiting(), `call refund{"order":"7"};`, `call refund{"order":"8"};`)
	})
}

func TestExecuteRunsNoOtherPlanThanTheOneNamed(t *testing.T) {
	steps := []script.Step{
		askPlanner, planned("", "Refund order 7", "Order 7", "Refund it"), okay,
		askPlanner, planned(`"new_plan":true,`, "Refund order 8", "Order 8", "Refund it"), okay,
		script.Call("execute", `{"plan":"the first"}`), script.Call("execute", `{"plan":"1"}`), graph(callFor(1, "refund", `{"order":"7"}`)),
	}
	onBothFacesWith(t, asItIs, steps, func(t *testing.T, w team) {
		w.talk("Plan the refund of order 7")
		w.talk("And a plan for order 8")
		w.talk("Run the first")
		want.Equal(t, "the second plan's execution", w.plans()[1].Execution.ID, "")
		w.until(w.plans()[0].ID, "done/completed")
	})
}

func TestApprovalGovernsAnMCPClientToo(t *testing.T) {
	shop := openShop(t)
	config := shop.config(t)
	withReview(&config)
	config.Executor.Verify = new(false)
	c, model := startScripted(t, config, planned("", "Refund", "Order 7", "Refund it"))
	model.Otherwise = okay
	m := c.working().mcp(nil)
	id := decode[plans.Plan](t, m.ok("plan", `{"task":"Refund order 7"}`)).ID
	m.fails("execute", fmt.Sprintf(`{"planId":%q,"version":1}`, id), "pending")
	x := c.settle("", m.ok("execute", `{"steps":[{"id":"s1","tool":"refund","params":{"order":"7"}}]}`))
	want.Equal(t, "it waits for", x.WaitingFor, executor.ForApproval)
	want.Equal(t, "calls", shop.log(), "")
}

func TestRejectingAPlanStopsItsWaitingExecutionAtOnce(t *testing.T) {
	steps := []script.Step{askPlanner, planned("", "Refund", "Order 7", "Get a signature", "Refund it"), okay, runIt, graph(callFor(2, "refund", `{"order":"7"}`))}
	onBothFacesWith(t, asItIs, steps, func(t *testing.T, w team) {
		w.talk("Plan the refund of order 7")
		w.talk("run it")
		w.decide("reject", w.until(w.plans()[0].ID, "todo todo/waiting person").ID, 1)
		w.until(w.plans()[0].ID, "todo todo/failed")
		want.Equal(t, "calls and requests", w.shop.log()+w.waiting(), "")
	})
}

func TestRetentionAndErasureWithSeveralPlans(t *testing.T) {
	c := start(t, service.Config{})
	store, ctx := c.service.Plans(), journal.WithScope(t.Context(), journal.Scope{User: "ann", Conversation: "c1"})
	var last plans.Plan
	for _, turns := range [][]string{{"a"}, {"a", "b"}} {
		stored, err := store.Conversation(ctx, plans.Origin{UserTurns: turns})
		want.NoError(t, err)
		last, err = store.Write(ctx, stored, plans.Origin{UserTurns: turns}, plans.Writing{Title: "Move", Content: "1. Go"})
		want.NoError(t, err)
	}
	cutoff := time.Now()
	_, err := store.SetStep(ctx, last.ID, "1", plans.Done)
	want.NoError(t, err)
	want.NoError(t, c.service.Expire(t.Context(), cutoff))
	kept, err := store.Newest(ctx)
	want.NoError(t, err)
	want.Equal(t, "plans of a conversation in use", len(kept.Plans), 2)

	c.do("DELETE /api/plans/"+last.ID+"?erase=true", "").is(http.StatusNoContent)
	want.NoError(t, c.service.Erase(ctx))
	want.Error(t, c.service.Erase(ctx), journal.ErrNotFound)
}
