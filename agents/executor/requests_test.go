package executor_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/approval"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	rt "github.com/deputy/deputy/runtime/runtimetest"
)

func confirmed(tool *runtime.Tool) { tool.Approval = runtime.ApprovalUser }

func waitingFor(t *testing.T, inbox approval.Inbox, user string) []approval.Request {
	t.Helper()
	page, err := inbox.List(as(t, user), approval.Query{})
	want.NoError(t, err)
	return page.Requests
}

func TestEachCallIsARequestOfItsOwn(t *testing.T) {
	var s shop
	e := build(t, executor.Config{Approvers: everyone, Tools: []runtime.Tool{s.tool("refund", gives("ok"), gated)}})
	inbox := approval.Inbox{e.Approvals()}
	x := run(t, e, executor.Request{Steps: steps(t, `{"id":"a","tool":"refund","params":{"order":"A"}},{"id":"b","tool":"refund","params":{"order":"B"},"dependsOn":[]}`)})
	open := waitingFor(t, inbox, "")
	want.Equal(t, "requests", fmt.Sprintf("%d %s %s", len(open), open[0].Arguments, open[0].Role), `2 {"order":"A"} operator`)
	want.Equal(t, "bob's requests", len(waitingFor(t, inbox, "bob")), 0)

	want.Error(t, inbox.Approve(as(t, "bob"), open[0].ID, open[0].Version, ""), journal.ErrNotFound)
	want.Error(t, inbox.Approve(as(t, "ann"), open[0].ID, open[0].Version, ""), approval.ErrForbidden)
	want.Error(t, inbox.Approve(as(t, ""), open[0].ID, open[0].Version+1, ""), journal.ErrConflict)
	want.NoError(t, inbox.Approve(as(t, ""), open[0].ID, open[0].Version, ""))
	want.Error(t, inbox.Approve(as(t, ""), open[0].ID, open[0].Version, ""), journal.ErrConflict)
	want.Equal(t, "statuses", statuses(wait(t, e, x.ID)), "waiting: a=completed b=pending")
	want.NoError(t, inbox.Reject(as(t, ""), open[1].ID, open[1].Version, "no"))
	want.Equal(t, "statuses", statuses(wait(t, e, x.ID)), "failed: a=completed b=failed")
	want.Equal(t, "calls", s.log(), `refund{"order":"A"}`)
	want.Equal(t, "requests left", len(waitingFor(t, inbox, "")), 0)
}

func TestTheInboxPagesOverAllKindsAndForgetsWhatIsErased(t *testing.T) {
	var s shop
	log := new(journal.Memory)
	store := plans.NewStore(log)
	e := build(t, executor.Config{Queue: log, Approvers: everyone, Tools: []runtime.Tool{
		s.tool("refund", gives("ok"), gated), s.tool("pay", fails(1, runtime.ErrOutcomeUnknown)),
	}})
	inbox := approval.Inbox{e.Approvals(), store.Approvals()}
	_, err := store.Create(as(t, "ann"), plans.Draft{Title: "Move", Metadata: plans.Metadata{plans.ApprovalKey: plans.Text(plans.Pending)}})
	want.NoError(t, err)
	live := run(t, e, executor.Request{Steps: many(3, "refund", false)})
	run(t, e, executor.Request{Steps: many(1, "pay", false)})
	for range 4 {
		_, err := e.Run(as(t, "bob"), executor.Request{Steps: many(1, "refund", false)})
		want.NoError(t, err)
	}
	want.Equal(t, "requests", len(waitingFor(t, inbox, "")), 9)
	want.NoError(t, log.Erase(t.Context(), journal.Scope{User: "bob"}.Owned("")))

	first, err := e.List(as(t, ""), executor.Query{AwaitsApproval: true, Limit: 4})
	want.NoError(t, err)
	want.Equal(t, "the first page", first.Executions[0].ID+first.Next, live.ID)
	for limit := 1; limit <= 6; limit++ {
		var kinds []string
		for query, more := (approval.Query{Limit: limit}), true; more; {
			page, err := inbox.List(as(t, ""), query)
			want.NoError(t, err)
			for _, request := range page.Requests {
				kinds = append(kinds, string(request.Kind))
			}
			query.Cursor, more = page.Next, page.Next != ""
		}
		want.Equal(t, fmt.Sprint("pages of ", limit), strings.Join(kinds, " "), "outcome call call call plan")
	}
	for _, request := range waitingFor(t, inbox, "") {
		want.NoError(t, inbox.Approve(as(t, ""), request.ID, request.Version, ""))
	}
	want.Equal(t, "requests left", len(waitingFor(t, inbox, "")), 0)
}

func TestACustomersRequestExpiresAfterADayAndAnOperatorsAfterAWeek(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s shop
		e := build(t, executor.Config{Approvers: everyone, Tools: []runtime.Tool{s.tool("refund", gives("ok"), gated), s.tool("cancel", gives("ok"), confirmed)}})
		customers, operators := run(t, e, executor.Request{Steps: many(1, "cancel", false)}), run(t, e, executor.Request{Steps: many(1, "refund", false)})
		time.Sleep(24 * time.Hour)
		want.Equal(t, "requests after a day", len(waitingFor(t, approval.Inbox{e.Approvals()}, "")), 1)
		_, err := e.Approve(as(t, "ann"), customers.ID, customers.Version, "")
		want.Error(t, err, journal.ErrConflict)
		want.In(t, wait(t, e, customers.ID).FinalAnswer, "expired")

		time.Sleep(6*24*time.Hour - time.Minute)
		ctx, stop := context.WithCancel(t.Context())
		var worker sync.WaitGroup
		worker.Go(func() { _ = e.Work(ctx) })
		want.Equal(t, "status just before", wait(t, e, operators.ID).Status, executor.Waiting)
		time.Sleep(3 * time.Minute)
		stop()
		worker.Wait()
		want.In(t, wait(t, e, operators.ID).FinalAnswer, "expired")
		want.Equal(t, "calls", s.log(), "")
	})
}

func TestAChargeThatDidNotHappenIsSentAgainOnlyIfAPersonSaysSo(t *testing.T) {
	for _, again := range []string{`{"cents":20}`, `{"cents":20,"memo":"retry"}`} {
		var s shop
		charge := func(params string) rt.Step {
			return plan(`{"id":"a","description":"Charge","tool":"charge","params":` + params + `}`)
		}
		model := script{"plan": {charge(`{"cents":20}`), charge(again)}}.model(t)
		e := build(t, executor.Config{Model: model, Approvers: everyone, Tools: []runtime.Tool{s.tool("charge", fails(1, runtime.ErrOutcomeUnknown))}})
		x := run(t, e, executor.Request{})
		_, err := e.Resolve(as(t, ""), x.ID, "a", executor.Resolution{Status: executor.StepFailed, Error: "paid cash"})
		want.NoError(t, err)
		x = wait(t, e, x.ID)
		want.Equal(t, "obstacle", x.WaitingFor, executor.ForApproval)
		want.Equal(t, "charges", s.count("charge"), 1)
		approve(t, e, x)
		want.Equal(t, "charges once approved", s.count("charge"), 2)
	}
}

func specialist(t *testing.T, model runtime.Model, tools ...runtime.Tool) runtime.Tool {
	agent, err := runtime.New(runtime.Config{Name: "billing", Model: model, Tools: tools})
	want.NoError(t, err)
	return agent.AsTool(runtime.NoHistory)
}

func talk(t *testing.T, config runtime.Config) *runtime.Result {
	t.Helper()
	agent, err := runtime.New(config)
	want.NoError(t, err)
	result, err := agent.Run(as(t, "ann"), runtime.User("Refund A7"))
	want.NoError(t, err)
	return result
}

var delegation = rt.Call("billing", `{"task":"Refund A7"}`)

func TestBothAgentsAreToldWhatAFailedDelegationDid(t *testing.T) {
	var s shop
	refund := rt.Call("refund", `{"order":"A7"}`)
	billing := rt.New(t, refund, rt.Fail(runtime.ErrUnavailable), rt.Call("refund", `{"order":"a7"}`), refund, rt.Say("Refunded."))
	e := build(t, executor.Config{Tools: []runtime.Tool{specialist(t, billing, s.tool("refund", gives("receipt 9")))}})
	result := talk(t, runtime.Config{Model: rt.New(t, delegation, delegation, rt.Say("OK.")), Tools: e.Tools()})
	want.Equal(t, "refunds", s.count("refund"), 1)
	want.In(t, result.Messages[1].Text, "unavailable", "must not be done again", "receipt 9")
	want.In(t, textOf(billing.Requests()[4]), "not run", "receipt 9", "was not repeated")
}

func TestASubAgentAsksForEachOfItsCallsAndWaitsOnAnUnknownOne(t *testing.T) {
	var s shop
	both := rt.Reply(runtime.Reply{Calls: []runtime.ToolCall{{Name: "refund", Arguments: `{"order":"A"}`}, {Name: "refund", Arguments: `{"order":"B"}`}}})
	billing := rt.New(t, both, rt.Call("email", `{}`), rt.Say("All paid."))
	tool := specialist(t, billing, s.tool("refund", gives("ok"), gated), s.tool("email", fails(1, runtime.ErrOutcomeUnknown)))
	gated(&tool)
	e := build(t, executor.Config{Approvers: everyone, Tools: []runtime.Tool{tool}})
	talk(t, runtime.Config{Model: rt.New(t, delegation, rt.Say("OK.")), Tools: e.Tools()})
	inbox := approval.Inbox{e.Approvals()}
	var x executor.Execution
	for _, asked := range []string{`call billing{"task":"Refund A7"}`, `call refund{"order":"A"}`, `call refund{"order":"B"}`, `outcome email{}`} {
		request := waitingFor(t, inbox, "")[0]
		want.Equal(t, "request", fmt.Sprintf("%s %s%s", request.Kind, request.Tool, request.Arguments), asked)
		want.NoError(t, inbox.Approve(as(t, ""), request.ID, request.Version, ""))
		x = wait(t, e, request.Execution)
	}
	want.In(t, x.FinalAnswer, "All paid.")
	want.Equal(t, "calls", s.log(), `refund{"order":"A"} refund{"order":"B"} email{}`)
}

func TestAnExecutionInheritsItsTurnsMiddlewareOrDoesNotRun(t *testing.T) {
	var s shop
	block := &runtime.Middleware{Tool: func(ctx context.Context, call runtime.Invocation, next runtime.ToolHandler) (string, error) {
		if call.Tool.Name == "wipe" {
			return "", errors.New("blocked")
		}
		return next(ctx, call)
	}}
	model := script{"plan": {plan(`{"id":"a","description":"Wipe","tool":"wipe","params":{}}`)}}.model(t)
	config := executor.Config{Model: model, Queue: new(journal.Memory), MaxReplans: new(0), Approvers: everyone,
		Tools: []runtime.Tool{s.tool("wipe", gives("ok")), s.tool("refund", gives("ok"), gated)}}
	first := build(t, config)
	front := rt.New(t, rt.Call("execute", `{"goal":"Wipe"}`), rt.Call("refund", `{}`), rt.Say("OK."))
	want.In(t, talk(t, runtime.Config{Model: front, Tools: first.Tools(), Middleware: []*runtime.Middleware{block}}).Messages[1].Text, "blocked")
	first.Close()

	second := build(t, config)
	waiting := wait(t, second, waitingFor(t, approval.Inbox{second.Approvals()}, "")[0].Execution)
	want.In(t, approve(t, second, waiting).Error, "executor.Config.Middleware")
	want.Equal(t, "calls", s.log(), "")
}
