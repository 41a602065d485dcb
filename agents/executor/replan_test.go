package executor_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	rt "github.com/deputy/deputy/runtime/runtimetest"
)

var errRefused = errors.New("refused")

func echo(_ context.Context, arguments jsontext.Value) (string, error) { return string(arguments), nil }

// inTurn gives each call the next of these outcomes, and the last one from then on.
func inTurn(outcomes ...error) call {
	var calls atomic.Int32
	return func(context.Context, jsontext.Value) (string, error) {
		return "ok", outcomes[min(int(calls.Add(1)), len(outcomes))-1]
	}
}

func TestAReplanThatCorrectsAnEarlyStepRedoesAllThatBuildsOnIt(t *testing.T) {
	graph := func(order string) rt.Step {
		return plan(`{"id":"a","description":"A","tool":"read","params":{"order":"` + order + `"}},
			{"id":"b","description":"B","tool":"read","params":{"order":"${a.order}!"}},
			{"id":"c","description":"C","tool":"read","params":{"order":"${b.order}!"}},
			{"id":"d","description":"Draft a note"},
			{"id":"e","description":"E","tool":"send","params":{"order":"${c.order} ${d}"}}`)
	}
	var s shop
	model := script{"plan": {graph("wrong"), graph("right")}, "execute": {rt.Say("stale"), rt.Say("fresh")}}.model(t)
	e := build(t, executor.Config{Model: model, Tools: []runtime.Tool{s.tool("read", echo, readOnly), s.tool("send", fails(1, errRefused))}})
	want.Equal(t, "status", run(t, e, executor.Request{}).Status, executor.Completed)
	want.In(t, s.log(), `send{"order":"right!! fresh"}`)
}

func TestAReplanStillOwesTheSecondOfTwoEqualCalls(t *testing.T) {
	pay := func(id string) string { return `{"id":"` + id + `","description":"Pay","tool":"pay","params":{}}` }
	for _, again := range []string{pay("c"), pay("a") + "," + pay("b"), pay("c") + "," + pay("d")} {
		var s shop
		model := script{"plan": {plan(pay("a") + "," + pay("b")), plan(again)}}.model(t)
		e := build(t, executor.Config{Model: model, Tools: []runtime.Tool{s.tool("pay", inTurn(nil, errRefused, nil))}})
		want.Equal(t, "status", run(t, e, executor.Request{}).Status, executor.Completed)
		want.Equal(t, "two payments and the refused one", s.count("pay"), 3)
	}
}

func TestAReplanThatOnlyDropsTheFailedStepIsNoSuccess(t *testing.T) {
	var s shop
	model := script{"plan": {
		plan(`{"id":"a","description":"Credit","tool":"credit","params":{}},{"id":"b","description":"Notify","tool":"notify","params":{}}`),
		plan(`{"id":"c","description":"Credit","tool":"credit","params":{}}`),
	}}.model(t)
	e := build(t, executor.Config{Model: model, Tools: []runtime.Tool{s.tool("credit", gives("ok")), s.tool("notify", inTurn(errRefused))}})
	x := run(t, e, executor.Request{})
	want.Equal(t, "status", x.Status, executor.Failed)
	want.In(t, x.FinalAnswer, "no progress", "Not done:\n- b")
}

func TestAWorkerHearsWhatAFailedStepHadAlreadyDone(t *testing.T) {
	var s shop
	model := script{
		"plan":    {plan(`{"id":"a","description":"Refund and notify"}`), plan(`{"id":"b","description":"Finish the job"}`)},
		"execute": {rt.Call("refund", `{"order":"A7"}`), rt.Call("notify", `{}`), rt.Say("No luck."), rt.Say("Done.")},
	}.model(t)
	e := build(t, executor.Config{Model: model, Tools: []runtime.Tool{s.tool("refund", gives("receipt 9")), s.tool("notify", inTurn(errRefused))}})
	run(t, e, executor.Request{})
	want.In(t, requests(model, "execute")[3], "receipt 9")
	want.In(t, requests(model, "answer")[0], "receipt 9")
}

func TestARefusedResendLeavesTheFirstAttemptUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s shop
		e := build(t, executor.Config{Tools: []runtime.Tool{s.tool("refund", inTurn(runtime.ErrOutcomeUnknown, errRefused), idempotent)}})
		x := run(t, e, executor.Request{Steps: steps(t, `{"id":"a","tool":"refund","params":{}}`)})
		want.Equal(t, "statuses", statuses(x), "waiting: a=unknown")
	})
}

func TestAKeyCannotBeUsedForAnotherRequest(t *testing.T) {
	var s shop
	e := build(t, executor.Config{Tools: []runtime.Tool{s.tool("refund", gives("ok"))}})
	start := func(params string) error {
		_, err := e.Run(as(t, "ann"), executor.Request{Key: "k", Steps: steps(t, `{"id":"a","tool":"refund","params":`+params+`}`)})
		return err
	}
	want.NoError(t, start(`{"order":"A7","cents":5}`))
	want.NoError(t, start(`{"cents":5, "order":"A7"}`))
	want.Error(t, start(`{"order":"B2","cents":5}`), journal.ErrConflict)
	want.Equal(t, "refunds", s.count("refund"), 1)
}

func TestTheRootAndTheExecutionsOfATurnShareTheirActions(t *testing.T) {
	direct, execute, again := rt.Call("refund", `{"order":"A7"}`), rt.Call("execute", `{"goal":"Refund A7"}`), rt.Call("execute", `{"goal":"Try again"}`)
	for name, calls := range map[string][]rt.Step{"root first": {direct, execute}, "root last": {execute, direct}, "two executions": {execute, again}} {
		for told, outcome := range map[string]error{"": nil, "May or may not have happened": runtime.ErrOutcomeUnknown} {
			var s shop
			model := script{"plan": {plan(`{"id":"a","description":"Refund","tool":"refund","params":{"order":"A7"}}`)}}.model(t)
			e := build(t, executor.Config{Model: model, Tools: []runtime.Tool{s.tool("refund", inTurn(outcome))}})
			root, err := runtime.New(runtime.Config{Model: rt.New(t, calls[0], calls[1], rt.Say("OK.")), Tools: e.Tools()})
			want.NoError(t, err)
			result, err := root.Run(as(t, "ann"), runtime.User("Refund A7"))
			want.NoError(t, err)
			want.Equal(t, "refunds with "+name, s.count("refund"), 1)
			heard := textOf(&runtime.Request{Messages: result.Messages})
			want.In(t, heard, told)
			want.Equal(t, "an error in "+heard, outcome == nil && strings.Contains(heard, "Error"), false)
		}
	}
}

func TestAStepNeverHasTheReachOfTheOperatorWhoStartedIt(t *testing.T) {
	var s shop
	e := build(t, executor.Config{Tools: []runtime.Tool{s.tool("look", func(ctx context.Context, _ jsontext.Value) (string, error) {
		want.Equal(t, "operator", journal.ScopeOf(ctx).Operator, false)
		return "ok", nil
	})}})
	x, err := e.Run(as(t, ""), executor.Request{Steps: steps(t, `{"id":"a","tool":"look","params":{}}`)})
	want.NoError(t, err)
	want.Equal(t, "status", x.Status, executor.Completed)
}

func TestAResultThatWasCutIsNotPassedOn(t *testing.T) {
	var s shop
	small := func(tool *runtime.Tool) { tool.MaxResult = 4 }
	e := build(t, executor.Config{Tools: []runtime.Tool{s.tool("read", gives("a whole document"), readOnly, small), s.tool("write", gives("ok"))}})
	x := run(t, e, executor.Request{Steps: steps(t, `{"id":"a","tool":"read","params":{}},{"id":"b","tool":"write","params":{"order":"${a}"}}`)})
	want.In(t, x.Error, "step b failed", "max_result")
	want.Equal(t, "writes", s.count("write"), 0)
}

func TestAReplanThatRewordsAFinishedActionIsAskedAgain(t *testing.T) {
	refund := func(id, why string) string {
		return `{"id":"` + id + `","description":"Refund","tool":"refund","params":{"order":"A7","why":"` + why + `"}},`
	}
	const notify = `{"id":"n","description":"Notify","tool":"notify","params":{}}`
	reworded := plan(refund("b", "it came late") + notify)
	for refunds, answer := range map[int]rt.Step{1: plan(notify), 2: reworded} {
		var s shop
		model := script{"plan": {plan(refund("a", "late") + notify), reworded, answer}}.model(t)
		e := build(t, executor.Config{Model: model, Tools: []runtime.Tool{s.tool("refund", gives("ok")), s.tool("notify", fails(1, errRefused))}})
		want.Equal(t, "status", run(t, e, executor.Request{}).Status, executor.Completed)
		want.Equal(t, "refunds", s.count("refund"), refunds)
	}
}

func TestAGuidedModelPlansOnlyToolsAndFillsThemInFromResults(t *testing.T) {
	var s shop
	done := rt.Say(`{"tool":"no tool"}`)
	model := script{
		"plan": {plan(`{"id":"s1","description":"Find it","tool":"find"},{"id":"s2","description":"Refund it","tool":"refund"}`)},
		"execute": {
			rt.Say(`{"tool":"find"}`), rt.Say(`{"order":"A7"}`), done, rt.Say("Found."),
			rt.Say(`{"tool":"refund"}`), rt.Say(`{"order":"X-99"}`), done, rt.Say("Refunded."),
		},
	}.model(t)
	model.ModelInfo.Guided = true
	x := run(t, build(t, executor.Config{Model: model, Tools: []runtime.Tool{s.tool("find", gives("It is now X-99."), readOnly), s.tool("refund", gives("ok"))}}), executor.Request{})
	want.Equal(t, "status", x.Status, executor.Completed)
	want.Equal(t, "calls", s.log(), `find{"order":"A7"} refund{"order":"X-99"}`)
	schema := string(model.Requests()[0].Format.Schema)
	want.In(t, schema, `"find","refund"`, `"maxItems":8`)
	want.NotIn(t, schema, "params")
}
