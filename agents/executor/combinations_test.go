package executor_test

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/approval"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	rt "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/tools"
)

const orderA = `{"order":"A"}`

func denying(tool string) *tools.Guard {
	return &tools.Guard{Authorize: func(_ context.Context, call tools.Request) (runtime.Approval, error) {
		return "", map[string]error{tool: errors.New("not today")}[call.Tool.Name]
	}}
}

// approveAll approves as an operator until nothing waits, and returns how often it was asked.
func approveAll(t *testing.T, e *executor.Executor) (asked int) {
	t.Helper()
	inbox := approval.Inbox{e.Approvals()}
	for open := waitingFor(t, inbox, ""); len(open) > 0 && asked < 5; open = waitingFor(t, inbox, "") {
		want.NoError(t, inbox.Approve(as(t, ""), open[0].ID, open[0].Version, ""))
		wait(t, e, open[0].Execution)
		asked++
	}
	return asked
}

func TestAStepIsAuthorisedByItsToolsOwnGuardToo(t *testing.T) {
	var s shop
	e := build(t, executor.Config{Tools: denying("refund").Protect(nil, s.tool("refund", gives("ok")))})
	want.In(t, run(t, e, executor.Request{Steps: many(1, "refund", false)}).FinalAnswer, "not today")
	want.Equal(t, "calls", s.log(), "")
}

func TestAToolThatIsGatedWhileItsExecutionRunsWaits(t *testing.T) {
	var s shop
	e := build(t, executor.Config{Approvers: everyone, Toolset: func(context.Context) ([]runtime.Tool, error) {
		refund := s.tool("refund", gives("ok"))
		if s.count("restart") > 0 {
			gated(&refund)
		}
		return []runtime.Tool{s.tool("restart", gives("ok")), refund}, nil
	}})
	x := run(t, e, executor.Request{Steps: steps(t, `{"id":"a","tool":"restart","params":{}},{"id":"b","tool":"refund","params":{}}`)})
	want.Equal(t, "statuses", statuses(x), "waiting: a=completed b=pending")
	want.Equal(t, "requests", approveAll(t, e), 1)
	want.Equal(t, "refunds", s.count("refund"), 1)
}

func TestAToolInsideOneOfTheSameNameKeepsItsGuardAndApproval(t *testing.T) {
	var s shop
	around := func(inner runtime.Tool) runtime.Tool {
		return runtime.Tool{Name: inner.Name, Parameters: object, Call: inner.Invoke}
	}
	e := build(t, executor.Config{Approvers: everyone, Tools: []runtime.Tool{
		around(denying("close").Protect(nil, s.tool("close", gives("ok")))[0]), around(s.tool("refund", gives("ok"), gated)),
	}})
	talk(t, runtime.Config{Model: rt.New(t, rt.Call("close", orderA), rt.Call("refund", orderA), rt.Say("OK.")), Tools: e.Tools()})
	want.Equal(t, "calls", s.log(), "")
	want.Equal(t, "requests", approveAll(t, e), 1)
	want.Equal(t, "calls once approved", s.log(), "refund"+orderA)
}

func TestWhatMiddlewareBehindTheGuardCallsIsGuarded(t *testing.T) {
	var s shop
	notify := &runtime.Middleware{Tool: func(ctx context.Context, call runtime.Invocation, next runtime.ToolHandler) (string, error) {
		if call.Tool.Name == "refund" {
			_, err := s.tool("mail", gives("ok")).Invoke(ctx, jsontext.Value(orderA))
			want.Error(t, err, tools.ErrDenied)
		}
		return next(ctx, call)
	}}
	talk(t, runtime.Config{
		Model: rt.New(t, rt.Call("refund", orderA), rt.Say("OK.")), Tools: []runtime.Tool{s.tool("refund", gives("ok"))},
		Middleware: []*runtime.Middleware{denying("mail").Middleware(nil), notify},
	})
	want.Equal(t, "calls", s.log(), "refund"+orderA)
}

// prefixing changes a call again each time that it sees it.
var prefixing = []*runtime.Middleware{{Tool: func(ctx context.Context, call runtime.Invocation, next runtime.ToolHandler) (string, error) {
	call.Arguments = bytes.Replace(call.Arguments, []byte(`"order":"`), []byte(`"order":"EU-`), 1)
	return next(ctx, call)
}}}

func TestMiddlewareChangesAStoredCallOnce(t *testing.T) {
	const changed, planned, delegated = `refund{"order":"EU-A"}`, `{"id":"a","tool":"refund","params":` + orderA + `}`, `{"id":"a","description":"Refund","tool":"refund"}`
	for name, test := range map[string]struct {
		step     string // none for the root's own call
		unknown  bool
		requests int
	}{
		"the root's, approved":  {"", false, 1},
		"a step's, approved":    {planned, false, 2},
		"a worker's, approved":  {delegated, false, 1},
		"a step's, which ran":   {planned, true, 1},
		"a worker's, which ran": {delegated, true, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var s shop
			refund := s.tool("refund", gives("ok"), gated)
			if test.unknown {
				refund = s.tool("refund", fails(1, runtime.ErrOutcomeUnknown))
			}
			model := script{"execute": {rt.Call("refund", orderA), rt.Say("Done.")}}.model(t)
			e := build(t, executor.Config{Model: model, Approvers: everyone, Middleware: prefixing, Tools: []runtime.Tool{refund}})
			if test.step == "" {
				talk(t, runtime.Config{Model: rt.New(t, rt.Call("refund", orderA), rt.Say("OK.")), Tools: e.Tools(), Middleware: prefixing})
			} else {
				run(t, e, executor.Request{Steps: steps(t, test.step)})
			}
			want.Equal(t, "requests", approveAll(t, e), test.requests)
			want.Equal(t, "calls", s.log(), changed)
		})
	}
}

func TestASubAgentsApprovedCallRunsAfterItsTurnWasRetried(t *testing.T) {
	var s shop
	billing := specialist(t, rt.New(t, rt.Call("refund", orderA), rt.Call("refund", orderA), rt.Say("Done.")), s.tool("refund", gives("ok"), gated))
	e := build(t, executor.Config{Approvers: everyone, Tools: []runtime.Tool{billing}})
	for range 2 {
		talk(t, runtime.Config{Model: rt.New(t, delegation, rt.Say("It waits.")), Tools: e.Tools()})
	}
	want.Equal(t, "requests", approveAll(t, e), 1)
	want.Equal(t, "calls", s.log(), "refund"+orderA)
}

func TestAStepIsNotHeldBackByAnotherThatPausedOrByARetriedTurn(t *testing.T) {
	var s shop
	model := script{
		"plan":    {plan(`{"id":"a","description":"Refund","tool":"refund"},{"id":"b","description":"Mail","tool":"mail"}`)},
		"execute": {rt.Call("refund", orderA), rt.Say("Done."), rt.Call("mail", orderA), rt.Say("Done.")},
	}.model(t)
	e := build(t, executor.Config{Model: model, Approvers: everyone, MaxReplans: new(0), Tools: []runtime.Tool{s.tool("refund", gives("ok"), gated), s.tool("mail", gives("ok"))}})
	for range 2 {
		talk(t, runtime.Config{Model: rt.New(t, rt.Call("execute", `{"goal":"Refund A"}`), rt.Say("It waits.")), Tools: e.Tools()})
	}
	want.Equal(t, "requests", approveAll(t, e), 1)
	want.Equal(t, "calls", s.log(), "refund"+orderA+" mail"+orderA)
}

func TestAStepDoesNotTakeAWorkersOutdatedResultForItsOwn(t *testing.T) {
	var s shop
	model := script{"execute": {rt.Call("lock", orderA), rt.Say("Done.")}}.model(t)
	e := build(t, executor.Config{Model: model, Tools: []runtime.Tool{s.tool("lock", gives("ok"), idempotent), s.tool("unlock", gives("ok"))}})
	run(t, e, executor.Request{Steps: steps(t, `{"id":"a","description":"Lock","tool":"lock"},{"id":"b","tool":"unlock","params":{}},{"id":"c","tool":"lock","params":`+orderA+`}`)})
	want.Equal(t, "calls", s.log(), "lock"+orderA+" unlock{} lock"+orderA)
}

func TestAnExecutionsOutdatedResultDoesNotPassForANewOne(t *testing.T) {
	var s shop
	model := script{"plan": {plan(`{"id":"a","description":"Lock","tool":"lock","params":{}}`)}}.model(t)
	e := build(t, executor.Config{Model: model, Tools: []runtime.Tool{s.tool("lock", gives("ok"), idempotent), s.tool("unlock", gives("ok"))}})
	lock := rt.Call("execute", `{"goal":"Lock it"}`)
	result := talk(t, runtime.Config{Tools: e.Tools(), Model: rt.New(t, lock, rt.Call("unlock", `{}`), lock, rt.Call("lock", `{}`), rt.Say("OK."))})
	want.NotIn(t, result.Messages[1].Text, "out of date")
	want.In(t, result.Messages[5].Text, "out of date", "unlock")
	want.Equal(t, "calls", s.log(), "lock{} unlock{} lock{}")
}

func TestWhatASubAgentDidBeforeItPausedIsToldAndNotDoneAgain(t *testing.T) {
	var s shop
	model := rt.New(t, rt.Call("credit", orderA), rt.Call("refund", orderA), rt.Call("credit", `{"order":"order A"}`), rt.Say("It was credited."), rt.Call("mail", orderA), rt.Say("Done."))
	billing := specialist(t, model, s.tool("credit", gives("receipt 9")), s.tool("refund", gives("ok"), gated), s.tool("mail", gives("ok")))
	e := build(t, executor.Config{Approvers: everyone, Tools: []runtime.Tool{billing}})
	result := talk(t, runtime.Config{Model: rt.New(t, delegation, delegation, rt.Say("It waits.")), Tools: e.Tools()})
	want.In(t, result.Messages[1].Text, "NOT run yet", "receipt 9")
	want.Equal(t, "requests", approveAll(t, e), 1)
	want.Equal(t, "calls", s.log(), "credit"+orderA+" refund"+orderA+" mail"+orderA)
}

// inATool runs a sub-agent from an ordinary tool.
func inATool(specialist runtime.Tool) runtime.Tool {
	specialist.Delegates = false
	return specialist
}

func TestASubAgentInAnOrdinaryToolPausesAndGoesOn(t *testing.T) {
	var s shop
	model := rt.New(t, rt.Call("credit", orderA), rt.Call("refund", orderA), rt.Call("mail", orderA), rt.Say("Done."))
	billing := specialist(t, model, s.tool("credit", gives("ok")), s.tool("refund", gives("ok"), gated), s.tool("mail", gives("ok"), gated))
	e := build(t, executor.Config{Approvers: everyone, Tools: []runtime.Tool{inATool(billing)}})
	talk(t, runtime.Config{Model: rt.New(t, delegation, rt.Say("It waits.")), Tools: e.Tools()})
	want.Equal(t, "requests", approveAll(t, e), 2)
	want.Equal(t, "calls", s.log(), "credit"+orderA+" refund"+orderA+" mail"+orderA)
}

func TestAToolIsNotOutdatedByItsOwnSubAgent(t *testing.T) {
	var s shop
	billing := specialist(t, rt.New(t, rt.Call("refund", orderA), rt.Say("Done.")), s.tool("refund", gives("ok")))
	e := build(t, executor.Config{Approvers: everyone, Tools: []runtime.Tool{inATool(billing)}})
	result := talk(t, runtime.Config{Model: rt.New(t, delegation, delegation, rt.Say("OK.")), Tools: e.Tools()})
	want.In(t, result.Messages[3].Text, "was not repeated")
	want.Equal(t, "requests", approveAll(t, e), 0)
}

func TestAResumedRunIsNoRetryButResumingItAgainIs(t *testing.T) {
	var s shop
	answered := false
	asks := &runtime.Middleware{Tool: func(ctx context.Context, call runtime.Invocation, next runtime.ToolHandler) (string, error) {
		if call.Tool.Name == "refund" && !answered {
			return "", runtime.Suspend(call.Arguments)
		}
		return next(ctx, call)
	}}
	model := rt.New(t, rt.Call("credit", orderA), rt.Call("refund", orderA),
		rt.Call("mail", orderA), rt.Fail(runtime.ErrRejected), rt.Say("Done."))
	agent, err := runtime.New(runtime.Config{Model: model, Middleware: []*runtime.Middleware{asks},
		Tools: new(tools.Guard).Protect(nil, s.tool("credit", gives("ok")), s.tool("refund", gives("ok")), s.tool("mail", gives("ok")))})
	want.NoError(t, err)
	_, err = agent.Run(as(t, "ann"), runtime.User("Refund A"))
	suspension, _ := errors.AsType[*runtime.Suspension](err)
	answered = true
	_, err = agent.Run(runtime.Resume(as(t, "ann"), suspension), runtime.User("Refund A"))
	want.Error(t, err, runtime.ErrRejected)
	want.Equal(t, "calls", s.log(), "credit"+orderA+" refund"+orderA+" mail"+orderA)
	result, err := agent.Run(runtime.Resume(as(t, "ann"), suspension), runtime.User("Refund A"))
	want.NoError(t, err)
	want.In(t, result.Messages[3].Text, "was not repeated", "mail")
	want.Equal(t, "refunds", s.count("refund"), 1)
}

func TestEachUsersApprovedCallRunsTheToolThatTheyWereOffered(t *testing.T) {
	var s shop
	e := build(t, executor.Config{Approvers: everyone})
	for _, user := range []string{"ann", "bob"} {
		refund := s.tool(user, gives("ok"), gated)
		refund.Name = "refund"
		agent, err := runtime.New(runtime.Config{Model: rt.New(t, rt.Call("refund", orderA), rt.Say("It waits.")), Tools: e.Protect(refund)})
		want.NoError(t, err)
		_, err = agent.Run(as(t, user), runtime.User("Refund A"))
		want.NoError(t, err)
	}
	want.Equal(t, "requests", approveAll(t, e), 2)
	want.Equal(t, "calls", s.log(), "bob"+orderA+" ann"+orderA)
}

func TestAChangedCallIsKnownToTheRootAndToItsExecution(t *testing.T) {
	var s shop
	model := script{"plan": {plan(`{"id":"a","description":"Refund","tool":"refund","params":` + orderA + `}`)}}.model(t)
	e := build(t, executor.Config{Model: model, Tools: []runtime.Tool{s.tool("refund", gives("ok"))}})
	talk(t, runtime.Config{Model: rt.New(t, rt.Call("refund", orderA), rt.Call("execute", `{"goal":"Refund A"}`), rt.Say("OK.")), Tools: e.Tools(), Middleware: prefixing})
	want.Equal(t, "calls", s.log(), `refund{"order":"EU-A"}`)
}
