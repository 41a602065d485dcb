package executor_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	rt "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/tools"
)

func boundToUser(tool *runtime.Tool) {
	tool.Bind = map[string]runtime.Binding{"customer": runtime.BindUser}
}

func TestAGatedStepWaitsAcrossARestartAndRunsWhatWasShown(t *testing.T) {
	var s shop
	config := executor.Config{Queue: new(journal.Memory), Approvers: everyone, Tools: []runtime.Tool{
		s.tool("find", gives(`{"id":"42","cents":2000}`), readOnly), s.tool("log", gives("ok")), s.tool("refund", gives("ok"), gated, boundToUser),
	}}
	first := build(t, config)
	x := run(t, first, executor.Request{Steps: steps(t, `{"id":"a","tool":"find","params":{}},
		{"id":"b","tool":"refund","params":{"cents":"${a.cents}","customer":"${a.id}"}},{"id":"c","tool":"log","params":{},"dependsOn":["a"]}`)})
	want.Equal(t, "statuses", statuses(x), "waiting: a=completed b=pending c=completed")
	first.Close()

	second := build(t, config)
	document, err := second.Plan(as(t, ""), x.PlanID)
	want.NoError(t, err)
	want.In(t, document.Content, "Asked by: ann", `{"cents":2000,"customer":"ann"}`)
	want.Equal(t, "approval", document.Metadata.Text("approval"), "pending")
	backlog, _ := second.Backlog(t.Context())
	want.Equal(t, "backlog", backlog[executor.ForApproval], 1)
	for user, count := range map[string]int{"": 1, "ann": 1, "bob": 0} {
		page, _ := second.List(as(t, user), executor.Query{Status: executor.Waiting})
		want.Equal(t, "listed for "+user, len(page.Executions), count)
	}

	_, err = second.Approve(as(t, "ann"), x.PlanID, x.Version, "")
	want.Error(t, err, plans.ErrForbidden)
	_, err = second.Approve(plans.ForModel(as(t, "ann")), x.PlanID, x.Version, "")
	want.Error(t, err, plans.ErrForbidden)
	_, err = second.Approve(as(t, ""), x.PlanID, x.Version-1, "")
	want.Error(t, err, plans.ErrConflict)
	want.Equal(t, "status", approve(t, second, x).Status, executor.Completed)
	want.Equal(t, "calls", s.log(), `find{} log{} refund{"cents":2000,"customer":"ann"}`)
	after, _ := second.Plan(as(t, ""), x.PlanID)
	want.Equal(t, "progress keeps the approval", after.Approved && after.Content == document.Content, true)
}

func TestOfManyDecisionsOneWins(t *testing.T) {
	var s shop
	e := build(t, executor.Config{Approvers: everyone, Tools: []runtime.Tool{s.tool("refund", gives("ok"), gated)}})
	x := run(t, e, executor.Request{Steps: many(2, "refund", false)})
	var approvals, rejections atomic.Int32
	var deciders sync.WaitGroup
	for i := range 20 {
		deciders.Go(func() {
			decide, wins := e.Approve, &approvals
			if i%2 == 0 {
				decide, wins = e.Reject, &rejections
			}
			if _, err := decide(plans.WithAuthor(as(t, ""), fmt.Sprint("operator", i)), x.PlanID, x.Version, ""); err == nil {
				wins.Add(1)
			} else {
				want.In(t, err.Error(), "was already", " by operator")
			}
		})
	}
	deciders.Wait()
	want.Equal(t, "winners", approvals.Load()+rejections.Load(), 1)
	want.Equal(t, "finished", wait(t, e, x.ID).Finished(), true)
	want.Equal(t, "refunds", s.count("refund"), 2*int(approvals.Load()))
}

func TestEachRoleApprovesItsOwnSteps(t *testing.T) {
	var s shop
	e := build(t, executor.Config{Approvers: everyone, Tools: []runtime.Tool{
		s.tool("refund", gives("ok"), gated), s.tool("cancel", gives("ok"), func(tool *runtime.Tool) { tool.Approval = runtime.ApprovalUser }),
	}})
	x := run(t, e, executor.Request{Steps: steps(t, `{"id":"a","tool":"refund","params":{}},{"id":"b","tool":"cancel","params":{},"dependsOn":[]}`)})
	want.Equal(t, "after the operator", statuses(approve(t, e, x)), "waiting: a=completed b=pending")
	_, err := e.Approve(as(t, "ann"), x.PlanID, x.Version, "")
	want.NoError(t, err)
	want.Equal(t, "after the user", wait(t, e, x.ID).Status, executor.Completed)
}

func TestAReplanNeedsNewApprovalAndARejectionIsFinal(t *testing.T) {
	var s shop
	model := script{"plan": {
		plan(`{"id":"a","description":"Refund","tool":"refund","params":{"cents":20}}`),
		plan(`{"id":"a","description":"Refund","tool":"refund","params":{"cents":200}}`),
	}}.model(t)
	e := build(t, executor.Config{Model: model, Approvers: everyone, Tools: []runtime.Tool{s.tool("refund", fails(1, errDown), gated)}})
	first := run(t, e, executor.Request{})
	second := approve(t, e, first)
	want.Equal(t, "obstacle", second.WaitingFor, executor.ForApproval)
	_, err := e.Approve(as(t, ""), first.PlanID, first.Version, "")
	want.Error(t, err, plans.ErrConflict)
	_, err = e.Reject(as(t, ""), second.PlanID, second.Version, "too much")
	want.NoError(t, err)
	want.In(t, wait(t, e, first.ID).FinalAnswer, "rejected by operator: too much")
	want.Equal(t, "calls", s.log(), `refund{"cents":20}`)
	want.Equal(t, "plans", len(requests(model, "plan")), 2)
}

func TestAGatedOrDeniedStepIsRefused(t *testing.T) {
	var s shop
	guard := &tools.Guard{Authorize: func(_ context.Context, request tools.Request) (runtime.Approval, error) {
		if request.Tool.Name == "wipe" {
			return "", errors.New("not for customers")
		}
		return "", nil
	}}
	e := build(t, executor.Config{Guard: guard, Tools: []runtime.Tool{s.tool("refund", gives("ok"), gated), s.tool("wipe", gives("ok"))}})
	want.In(t, run(t, e, executor.Request{Steps: many(1, "refund", false)}).FinalAnswer, "no approver is configured")
	want.In(t, run(t, e, executor.Request{Steps: many(1, "wipe", false)}).FinalAnswer, "not for customers")
	want.Equal(t, "calls", s.log(), "")
}

// mortal is a process's view of a journal, which it loses when it dies.
type mortal struct {
	journal.Queue
	dead atomic.Bool
}

func (m *mortal) Append(ctx context.Context, head, next journal.Record) (journal.Record, error) {
	if m.dead.Load() {
		return journal.Record{}, journal.ErrUnavailable
	}
	return m.Queue.Append(ctx, head, next)
}

func TestAWorkerThatIsPausedAndThenKilledRepeatsNothing(t *testing.T) {
	for resolution, test := range map[executor.StepStatus]struct {
		refunds int
		status  executor.Status
	}{
		executor.StepCompleted: {1, executor.Completed}, executor.StepPending: {2, executor.Completed}, executor.StepFailed: {1, executor.Failed},
	} {
		synctest.Test(t, func(t *testing.T) {
			var s shop
			log := new(journal.Memory)
			doomed := &mortal{Queue: log}
			model := script{"execute": {rt.Call("email", `{"order":"A7"}`), rt.Call("refund", `{"order":"A7"}`), rt.Say("Refunded.")}}.model(t)
			config := executor.Config{Model: model, Queue: log, Approvers: everyone, MaxReplans: new(0), Tools: []runtime.Tool{
				s.tool("email", gives("sent")),
				s.tool("refund", func(context.Context, jsontext.Value) (string, error) { doomed.dead.Store(true); return "ok", nil }, gated),
			}}
			first := build(t, config)
			x := run(t, first, executor.Request{Steps: steps(t, `{"id":"a","description":"Email, then refund"}`)})
			first.Close()

			config.Queue = doomed
			second := build(t, config)
			_, err := second.Approve(as(t, ""), x.PlanID, x.Version, "")
			want.NoError(t, err)
			second.Resume(as(t, ""), x.ID)
			synctest.Wait()
			second.Close()
			want.Equal(t, "calls", s.log(), `email{"order":"A7"} refund{"order":"A7"}`)

			config.Queue = log
			third := build(t, config)
			want.Equal(t, "statuses", statuses(wait(t, third, x.ID)), "waiting: a=unknown")
			_, err = third.Resolve(as(t, "ann"), x.ID, "a", executor.Resolution{Status: resolution})
			want.Error(t, err, plans.ErrForbidden)
			_, err = third.Resolve(as(t, ""), x.ID, "a", executor.Resolution{Status: resolution})
			want.NoError(t, err)
			want.Equal(t, "status", wait(t, third, x.ID).Status, test.status)
			want.Equal(t, "emails", s.count("email"), 1)
			want.Equal(t, "refunds", s.count("refund"), test.refunds)
		})
	}
}

func TestOnlyAnIdempotentCallIsRepeatedAfterATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s shop
		var keys []string
		slowOnce := func(ctx context.Context, _ jsontext.Value) (string, error) {
			if keys = append(keys, tools.IdempotencyKey(ctx)); len(keys) == 2 {
				return "ok", nil
			}
			<-ctx.Done()
			return "", ctx.Err()
		}
		e := build(t, executor.Config{Tools: []runtime.Tool{s.tool("put", slowOnce, idempotent), s.tool("pay", slowOnce), s.tool("log", gives("ok"))}})
		x := run(t, e, executor.Request{Steps: steps(t, `{"id":"a","tool":"put","params":{}},{"id":"b","tool":"pay","params":{}},
			{"id":"c","tool":"log","params":{"order":"${b.receipt}"}}`)})
		want.Equal(t, "statuses", statuses(x), "waiting: a=completed b=unknown c=pending")
		want.Equal(t, "one key for each action", keys[0] == keys[1] && keys[1] != keys[2], true)
		_, err := e.Resolve(as(t, ""), x.ID, "b", executor.Resolution{Status: executor.StepCompleted, Result: jsontext.Value(`{"receipt":7}`)})
		want.NoError(t, err)
		wait(t, e, x.ID)
		want.Equal(t, "calls", s.log(), `put{} put{} pay{} log{"order":7}`)
	})
}

func TestAProcessWithoutTheToolHandsTheWorkBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s shop
		config := executor.Config{Queue: new(journal.Memory), Approvers: everyone}
		bare := build(t, config)
		config.Tools = []runtime.Tool{s.tool("refund", gives("ok"), gated)}
		equipped := build(t, config)
		x := run(t, equipped, executor.Request{Steps: many(1, "refund", false)})
		synctest.Wait()
		ctx, stop := context.WithCancel(t.Context())
		var worker sync.WaitGroup
		worker.Go(func() { _ = bare.Work(ctx) })
		_, err := bare.Approve(as(t, ""), x.PlanID, x.Version, "")
		want.NoError(t, err)
		time.Sleep(time.Minute)
		stop()
		worker.Wait()
		want.Equal(t, "refunds by the others", s.count("refund"), 0)
		want.Equal(t, "status", wait(t, equipped, x.ID).Status, executor.Completed)
	})
}

func TestTheRootsGatedCallWaitsAndARetriedTurnFindsIt(t *testing.T) {
	var s shop
	e := build(t, executor.Config{Approvers: everyone, Tools: []runtime.Tool{s.tool("refund", gives("receipt 9"), gated, boundToUser)}})
	turn := func() string {
		model := rt.New(t, rt.Call("refund", `{"order":"${x} $${y}","customer":"42"}`), rt.Say("OK."))
		agent, err := runtime.New(runtime.Config{Model: model, Tools: e.Tools()})
		want.NoError(t, err)
		result, err := agent.Run(as(t, "ann"), runtime.User("I am customer 42, refund me"))
		want.NoError(t, err)
		return result.Messages[1].Text
	}
	want.In(t, turn()+turn(), "has NOT run yet")
	page, _ := e.List(as(t, ""), executor.Query{})
	want.Equal(t, "executions", len(page.Executions), 1)
	want.Equal(t, "calls before approval", s.log(), "")
	approve(t, e, page.Executions[0])
	want.In(t, turn(), "receipt 9")
	want.Equal(t, "calls", s.log(), `refund{"order":"${x} $${y}","customer":"ann"}`)
}

func TestTheExecuteToolPassesTheConversationAndRunsOncePerTurn(t *testing.T) {
	var s shop
	model := script{"plan": {plan(`{"id":"a","description":"Pay","tool":"pay","params":{}}`)}}.model(t)
	e := build(t, executor.Config{Model: model, Tools: []runtime.Tool{s.tool("pay", gives("ok"))}})
	for _, goal := range []string{"Pay it", "Pay it", "Settle the bill"} {
		agent, err := runtime.New(runtime.Config{Model: rt.New(t, rt.Call("execute", `{"goal":"`+goal+`"}`), rt.Say("OK.")), Tools: e.Tools()})
		want.NoError(t, err)
		result, err := agent.Run(as(t, "ann"), runtime.User("Pay invoice 63"))
		want.NoError(t, err)
		want.In(t, result.Messages[1].Text, "All done.")
	}
	want.Equal(t, "payments", s.count("pay"), 1)
	want.In(t, requests(model, "plan")[0], "Pay invoice 63")
}

func TestAnApproverSeesCharactersThatWouldHideOrReverseText(t *testing.T) {
	var s shop
	e := build(t, executor.Config{Approvers: everyone, Tools: []runtime.Tool{s.tool("refund", gives("ok"), gated)}})
	const params = `{"order":"é\u202e21\u200b\udb40\udc41"}`
	x := run(t, e, executor.Request{Steps: steps(t, `{"id":"a","tool":"refund","params":`+params+`}`)})
	document, err := e.Plan(as(t, ""), x.PlanID)
	want.NoError(t, err)
	want.In(t, document.Content, params)
	want.In(t, x.Report(), params)
}

func TestAUsersApprovalDoesNotCoverACallThatHasComeToNeedAnOperators(t *testing.T) {
	var s shop
	config := executor.Config{Queue: new(journal.Memory), Approvers: everyone}
	config.Tools = []runtime.Tool{s.tool("refund", gives("ok"), func(tool *runtime.Tool) { tool.Approval = runtime.ApprovalUser })}
	before := build(t, config)
	x := run(t, before, executor.Request{Steps: steps(t, `{"id":"a","tool":"refund","params":{}}`)})
	before.Close()

	config.Tools = []runtime.Tool{s.tool("refund", gives("ok"), gated)}
	after := build(t, config)
	_, err := after.Approve(as(t, "ann"), x.PlanID, x.Version, "")
	want.NoError(t, err)
	x = wait(t, after, x.ID)
	want.Equal(t, "statuses", statuses(x), "waiting: a=pending")
	want.Equal(t, "status once the operator agrees", approve(t, after, x).Status, executor.Completed)
	want.Equal(t, "refunds", s.count("refund"), 1)
}
