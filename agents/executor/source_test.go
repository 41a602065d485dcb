package executor_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	rt "github.com/deputy/deputy/runtime/runtimetest"
)

const twoRefunds = "1. Refund order 7\n2. Get a signature\n3. Refund order 8"

func refundFor(planStep, order int) string {
	return fmt.Sprintf(`{"id":"r%d","description":"Refund","planStep":%d,"tool":"refund","params":{"order":%[1]d}}`, order, planStep)
}

var bothRefunds = plan(refundFor(1, 7) + "," + refundFor(3, 8))

// office has one stored plan, of Ann's, and an executor that runs no sweep.
type office struct {
	*executor.Executor
	shop
	t     testing.TB
	store *plans.Store
	id    string
}

func openOffice(t testing.TB, content string, replies script) *office {
	log := new(journal.Memory)
	o := &office{t: t, store: plans.NewStore(log)}
	o.Executor = build(t, executor.Config{
		Model: replies.model(t), Queue: log, Plans: o.store, Approvers: everyone, Verify: new(false), MaxReplans: new(0),
		Tools: []runtime.Tool{
			o.tool("refund", gives("ok")), o.tool("notify", fails(1, errors.New("no line"))), o.tool("wire", fails(1, runtime.ErrOutcomeUnknown)),
		},
	})
	o.id = o.write(content).ID
	return o
}

func (o *office) must(plan plans.Plan, err error) plans.Plan {
	o.t.Helper()
	want.NoError(o.t, err)
	return plan
}

func (o *office) write(content string) plans.Plan {
	plan, _, err := o.store.Upsert(as(o.t, "ann"), "Refunds", plans.Patch{Content: &content})
	return o.must(plan, err)
}

func (o *office) tick(step string, status plans.Status) {
	o.must(o.store.SetStep(as(o.t, "ann"), o.id, step, status))
}

func (o *office) run(version int) executor.Execution {
	o.t.Helper()
	return run(o.t, o.Executor, executor.Request{PlanID: o.id, Version: version})
}

func TestAnExecutionStopsOnceItsPlanIsHeldChangedOrDeleted(t *testing.T) {
	for why, change := range map[string]func(*office){
		"was rejected": func(o *office) { o.must(o.store.Reject(as(t, ""), o.id, 1, "")) },
		"is waiting for approval": func(o *office) {
			o.must(o.store.Update(as(t, ""), o.id, plans.Patch{Metadata: plans.Metadata{"approval": plans.Text("pending")}}))
		},
		"was changed": func(o *office) { o.write(strings.Replace(twoRefunds, "order 8", "order 9", 1)) },
	} {
		o := openOffice(t, twoRefunds, script{"plan": {bothRefunds}})
		x := o.run(1)
		change(o)
		o.tick("2", plans.Done)
		want.In(t, wait(t, o.Executor, x.ID).FinalAnswer, "the plan "+why)
		want.Equal(t, "calls once the plan "+why, o.log(), `refund{"order":7}`)
	}

	o := openOffice(t, "1. Refund order 7", script{"plan": {plan(refundFor(1, 7))}})
	o.must(o.store.Approve(as(t, ""), o.id, 1, ""))
	x := o.run(1)
	want.NoError(t, o.store.Delete(as(t, "ann"), o.id, 0))
	want.In(t, approve(t, o.Executor, x).FinalAnswer, "the plan was deleted")
	want.Equal(t, "calls", o.log(), "")
}

func TestABoxTickedInTheTextLetsTheOneExecutionGoOn(t *testing.T) {
	o := openOffice(t, twoRefunds+"\n4. File it", script{"plan": {bothRefunds, plan(refundFor(3, 8))}})
	x := o.run(1)
	o.write(strings.Replace(twoRefunds, "2. ", "2. [x] ", 1) + "\n4. File it")
	_, err := o.Start(as(t, "ann"), executor.Request{PlanID: o.id, Version: 2})
	want.Error(t, err, journal.ErrConflict)
	want.Equal(t, "it waits for the last step", wait(t, o.Executor, x.ID).WaitingFor, executor.ForPerson)
	want.Equal(t, "calls", o.log(), `refund{"order":7} refund{"order":8}`)
}

func TestAWriteThatAPersonHasTickedMeanwhileIsNotMade(t *testing.T) {
	for _, status := range []plans.Status{plans.Done, plans.Skipped} {
		o := openOffice(t, twoRefunds, script{"plan": {bothRefunds}})
		x := o.run(1)
		o.tick("3", status)
		o.tick("2", plans.Done)
		want.Equal(t, "status", wait(t, o.Executor, x.ID).Status, executor.Completed)
		want.Equal(t, "calls", o.log(), `refund{"order":7}`)
	}
}

func TestAnAgentIsNotSetToWriteForAFinishedStep(t *testing.T) {
	o := openOffice(t, "1. [x] Refund order 7\n2. Refund order 8", script{
		"plan":    {plan(`{"id":"r7","planStep":1,"description":"Refund order 7","tool":"refund"},` + refundFor(2, 8))},
		"execute": {rt.Call("refund", `{"order":7}`), rt.Say("Done.")},
	})
	want.Equal(t, "status", o.run(1).Status, executor.Completed)
	want.Equal(t, "calls", o.log(), `refund{"order":8}`)
}

func TestALaterVersionRepeatsNoWriteOfAFailedRun(t *testing.T) {
	o := openOffice(t, "1. Refund order 7 and say so", script{"plan": {plan(refundFor(1, 7) + `,{"id":"n","description":"Do it","planStep":1,"tool":"notify","params":{}}`)}})
	want.Equal(t, "the first run", o.run(1).Status, executor.Failed)
	o.write("1. Refund order 7 and say so, by mail")
	want.Equal(t, "the second", o.run(2).Status, executor.Completed)
	want.Equal(t, "calls", o.log(), `refund{"order":7} notify{} notify{}`)
}

func TestALaterVersionWaitsForAnUnknownWriteToBeResolved(t *testing.T) {
	o := openOffice(t, "1. Wire it\n2. File it", script{"plan": {plan(`{"id":"w","description":"Do it","planStep":1,"tool":"wire","params":{}}`)}})
	x := o.run(1)
	o.write("1. Wire it\n2. File it\n\nToday, please.")
	_, err := o.Run(as(t, "ann"), executor.Request{PlanID: o.id, Version: 2})
	want.Error(t, err, journal.ErrConflict)
	_, err = o.Resolve(as(t, ""), x.ID, "w", executor.Resolution{Status: executor.StepCompleted})
	want.NoError(t, err)
	o.run(2)
	want.Equal(t, "calls", o.log(), "wire{}")
}

func TestAFinishedWriteUnderAnotherStepsNumberNeedsApproval(t *testing.T) {
	o := openOffice(t, "1. Refund order 7", script{"plan": {plan(refundFor(1, 7)), plan(refundFor(2, 8)), plan(refundFor(3, 7))}})
	o.run(1)
	o.write("1. Refund order 7\n2. Refund order 8")
	o.run(2)
	o.write("1. Refund order 7\n2. Refund order 8\n3. Refund order 9")
	want.Equal(t, "it waits for", o.run(3).WaitingFor, executor.ForApproval)
	want.Equal(t, "calls", o.log(), `refund{"order":7} refund{"order":8}`)
}

func TestAWriteForNoStepIsSentBackToThePlanner(t *testing.T) {
	o := openOffice(t, twoRefunds, script{"plan": {plan(refundFor(0, 7) + "," + refundFor(0, 8)), bothRefunds}})
	want.Equal(t, "it waits for", o.run(1).WaitingFor, executor.ForPerson)
	want.Equal(t, "calls", o.log(), `refund{"order":7}`)
}

func TestAPlanWithNothingLeftToDoSaysSo(t *testing.T) {
	o := openOffice(t, "- [x] Refund order 7", script{"plan": {plan("")}})
	_, err := o.Run(as(t, "ann"), executor.Request{PlanID: o.id, Version: 1})
	want.Error(t, err, journal.ErrConflict)
}

func TestAPlanWithNoOwnerRunsOnceWhoeverAsks(t *testing.T) {
	o := openOffice(t, "", script{"plan": {plan(refundFor(0, 7))}})
	request := executor.Request{PlanID: o.must(o.store.Create(as(t, ""), plans.Draft{Title: "Refund", Content: "Refund order 7."})).ID, Version: 1}
	in := func(conversation string) context.Context {
		return journal.WithScope(t.Context(), journal.Scope{Operator: true, Conversation: conversation})
	}
	_, err := o.Run(in("c1"), request)
	want.NoError(t, err)
	_, err = o.Run(in("c2"), request)
	want.Error(t, err, journal.ErrConflict)
	want.Equal(t, "calls", o.log(), `refund{"order":7}`)
}

func TestANewPlanUnderAnErasedNameRuns(t *testing.T) {
	o := openOffice(t, "1. Refund order 7", script{"plan": {plan(refundFor(1, 7)), plan(refundFor(1, 8))}})
	o.run(1)
	want.NoError(t, o.store.Erase(as(t, "ann"), o.id))
	o.write("1. Refund order 8")
	o.run(1)
	want.Equal(t, "calls", o.log(), `refund{"order":7} refund{"order":8}`)
}

func TestAnEndedExecutionDoesNotReportOverTheNext(t *testing.T) {
	o := openOffice(t, twoRefunds, script{"plan": {bothRefunds}})
	x := o.run(1)
	late := o.must(o.store.Report(as(t, ""), o.id, plans.Execution{ID: "earlier", Version: 1, Status: "cancelled"}, map[string]plans.Status{"s3": plans.Done}))
	want.Equal(t, "the link", late.Execution.ID, x.ID)
	want.Equal(t, "the last step", late.Steps[2].Status, plans.Todo)
}

func TestASubAgentsWriteWaitsWhileAPlanOfItsConversationIsRejected(t *testing.T) {
	log, s := new(journal.Memory), new(shop)
	store, ctx := plans.NewStore(log), journal.WithScope(t.Context(), journal.Scope{User: "ann", Conversation: "c1"})
	stored, err := store.Save(ctx, plans.Origin{}, 0, "Refund", "1. Refund order 7")
	want.NoError(t, err)
	_, err = store.Reject(as(t, ""), stored.ID, 1, "")
	want.NoError(t, err)
	clerk, err := runtime.New(runtime.Config{
		Name: "clerk", Description: "Refunds.", Model: rt.New(t, rt.Call("refund", `{"order":7}`)), Tools: []runtime.Tool{s.tool("refund", gives("ok"))},
	})
	want.NoError(t, err)
	e := build(t, executor.Config{Queue: log, Plans: store, Approvers: everyone, Tools: []runtime.Tool{clerk.AsTool(runtime.NoHistory)}})
	result, err := e.Tools()[0].Invoke(ctx, []byte(`{"task":"Refund order 7"}`))
	want.NoError(t, err)
	want.In(t, result, "refund has NOT run")
	want.Equal(t, "calls", s.log(), "")
}

func BenchmarkStoredPlan(b *testing.B) {
	for _, size := range []int{250, 1000} {
		var content, calls []string
		for i := 1; i <= size; i++ {
			content, calls = append(content, fmt.Sprintf("%d. Refund order %[1]d", i)), append(calls, refundFor(i, i))
		}
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				o := openOffice(b, strings.Join(content, "\n"), script{"plan": {plan(strings.Join(calls, ","))}})
				want.Equal(b, "error", o.run(1).Error, "")
			}
		})
	}
}
