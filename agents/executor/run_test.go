package executor_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	rt "github.com/deputy/deputy/runtime/runtimetest"
)

var errDown = errors.New("mail server down")

func TestAGoalIsPlannedRunVerifiedAndAnswered(t *testing.T) {
	var s shop
	var tied atomic.Int32
	observer := &runtime.Observer{Observe: func(ctx context.Context, event runtime.Event) {
		if event.Kind == runtime.ModelEnd && executor.OriginOf(ctx).Execution != "" && journal.ScopeOf(ctx).User == "ann" {
			tied.Add(1)
		}
	}}
	model := script{"plan": {plan(`{"id":"a","description":"Find it","tool":"find","params":{},"doneWhen":"it has a total"},
		{"id":"b","description":"Refund","tool":"refund","params":{"cents":"${a.total}","memo":"for ${a.items[0].unit name}"}}`)}}.model(t)
	e := build(t, executor.Config{
		Model: model, Observers: []*runtime.Observer{observer}, Contexts: []contexts.Context{contexts.Static("memory", "Ann is vegan.")},
		Tools: []runtime.Tool{
			s.tool("find", gives(`{"total": 9007199254740993, "items": [{"unit name": "${b}"}]}`), readOnly), s.tool("refund", gives("sent")),
		},
	})
	x := run(t, e, executor.Request{History: []runtime.Message{runtime.User("Never on a Friday.")}})
	want.Equal(t, "statuses", statuses(x), "completed: a=completed b=completed")
	want.Equal(t, "calls", s.log(), `find{} refund{"cents":9007199254740993,"memo":"for ${b}"}`)
	want.Equal(t, "answer", x.FinalAnswer, "All done.")
	want.Equal(t, "temperature", *model.Requests()[0].Temperature, 0.5)
	want.In(t, requests(model, "plan")[0], "Never on a Friday.", "Ann is vegan.", "at most 15")
	want.In(t, requests(model, "verify")[0], "it has a total", "9007199254740993")
	observer.Flush()
	want.Equal(t, "model calls tied to the execution", tied.Load(), 4)
}

func TestABadPlanIsSentBackBeforeAnythingRuns(t *testing.T) {
	step := func(id, needs string) string {
		return fmt.Sprintf(`{"id":%q,"description":"x","tool":"do","params":{"order":%[1]q},"dependsOn":[%s]}`, id, needs)
	}
	for flaw, bad := range map[string]string{
		`unknown step \"zz\"`: step("b", `"zz"`),
		"a needs b needs a":   step("a", `"b"`) + "," + step("b", `"a"`),
		"duplicate":           step("a", "") + "," + step("a", ""),
		"no steps":            "",
		"the limit is 2":      step("a", "") + "," + step("b", "") + "," + step("c", ""),
	} {
		var s shop
		model := script{"plan": {plan(bad), plan(step("y", `"x"`) + "," + step("x", ""))}}.model(t)
		x := run(t, build(t, executor.Config{Model: model, MaxIterations: 2, Tools: []runtime.Tool{s.tool("do", gives("ok"))}}), executor.Request{})
		want.In(t, requests(model, "plan")[1], strings.ReplaceAll(flaw, `\`, ""))
		want.Equal(t, "calls", s.log(), `do{"order":"x"} do{"order":"y"}`)
		want.Equal(t, "status", x.Status, executor.Completed)
	}
}

func TestAReplanNeverRepeatsAFinishedAction(t *testing.T) {
	both := func(a, b string) rt.Step {
		return plan(fmt.Sprintf(`{"id":%q,"description":"Credit","tool":"credit","params":{"order":"A7","cents":5}},
			{"id":%q,"description":"Notify","tool":"notify","params":{"text":"${%[1]s}"}}`, a, b))
	}
	for name, test := range map[string]struct {
		replan   rt.Step
		failures int
		want     string
	}{
		"new ids":     {both("c", "d"), 1, "completed: a=completed b=failed c=completed d=completed"},
		"same ids":    {both("a", "b"), 1, "completed: a=completed b'=failed b=completed"},
		"swapped ids": {both("b", "a"), 1, "completed: a'=completed b'=failed b=completed a=completed"},
		"no progress": {both("c", "d"), 9, "failed: a=completed b=failed c=completed d=failed"},
	} {
		t.Run(name, func(t *testing.T) {
			var s shop
			model := script{"plan": {both("a", "b"), test.replan}}.model(t)
			x := run(t, build(t, executor.Config{Model: model, Tools: []runtime.Tool{
				s.tool("credit", gives("receipt")), s.tool("notify", fails(test.failures, errDown)),
			}}), executor.Request{})
			want.Equal(t, "statuses", statuses(x), test.want)
			want.Equal(t, "calls", s.log(), `credit{"order":"A7","cents":5} notify{"text":"receipt"} notify{"text":"receipt"}`)
			want.In(t, requests(model, "plan")[1], "mail server down", "receipt")
			if x.Status == executor.Failed {
				want.In(t, x.FinalAnswer, "no progress", "Done:\n- a: Credit", "Not done:\n- b: Notify")
			}
		})
	}
}

func TestAReplanReadsAgainOnlyAfterAChange(t *testing.T) {
	var s shop
	const look = `"description":"Look","tool":"look","params":{}`
	model := script{"plan": {
		plan(`{"id":"a",` + look + `},{"id":"b","description":"Fix","tool":"fix","params":{}}`),
		plan(`{"id":"c",` + look + `},{"id":"d","description":"Fix","tool":"fix","params":{}},{"id":"e",` + look + `}`),
	}}.model(t)
	run(t, build(t, executor.Config{Model: model, Tools: []runtime.Tool{
		s.tool("look", gives("state"), readOnly), s.tool("fix", fails(1, errDown)),
	}}), executor.Request{})
	want.Equal(t, "calls", s.log(), "look{} fix{} fix{} look{}")
}

func TestEqualStepsOfOnePlanEachRun(t *testing.T) {
	var s shop
	e := build(t, executor.Config{Tools: []runtime.Tool{s.tool("add", gives("ok"))}})
	run(t, e, executor.Request{Steps: steps(t, `{"id":"a","tool":"add","params":{}},{"id":"b","tool":"add","params":{}},{"id":"c","tool":"add","params":{},"dependsOn":[]}`)})
	want.Equal(t, "calls", s.count("add"), 3)
}

func TestLimitsStopAnExecutionWithAnAccount(t *testing.T) {
	attempt := func(n int) rt.Step {
		return plan(fmt.Sprintf(`{"id":"t%d","description":"Try","tool":"try","params":{"order":%[1]d}},{"id":"z%[1]d","description":"Tell"}`, n))
	}
	for limit, request := range map[string]executor.Request{
		"limit of 3 replans": {},
		"the limit is 1":     {MaxIterations: 2},
	} {
		var s shop
		model := script{"plan": {attempt(1), attempt(2), attempt(3), attempt(4)}}.model(t)
		x := run(t, build(t, executor.Config{Model: model, Tools: []runtime.Tool{s.tool("try", fails(9, errDown))}}), request)
		want.Equal(t, "status", x.Status, executor.Failed)
		want.In(t, x.FinalAnswer, limit, "Not done:", "mail server down", "Tell (skipped)")
	}
}

func TestVerification(t *testing.T) {
	two := `{"id":"a","tool":"first","params":{}},{"id":"b","tool":"write","params":{}}`
	news := rt.Say(`{"reason":"it has shipped","passed":true,"replan":true}`)
	for name, test := range map[string]struct {
		verdicts  []rt.Step
		first     func(*runtime.Tool)
		replans   int
		want, log string
	}{
		"a rejected reading fails":           {[]rt.Step{refuse}, readOnly, 0, "failed: a=failed b=skipped", "first{}"},
		"a rejected action stays done":       {[]rt.Step{refuse}, idempotent, 0, "failed: a=completed b=skipped", "first{}"},
		"no verdict retries only the check":  {[]rt.Step{rt.Say(""), rt.Say("hm"), pass}, idempotent, 0, "completed: a=completed b=completed", "first{} write{}"},
		"no verdict is never taken for pass": {[]rt.Step{rt.Say("")}, idempotent, 0, "failed: a=completed b=skipped", "first{}"},
		"new information brings a replan":    {[]rt.Step{news, pass}, readOnly, 1, "completed: a=completed c=completed", `first{} write{"order":"recall"}`},
	} {
		t.Run(name, func(t *testing.T) {
			var s shop
			model := script{"verify": test.verdicts, "plan": {plan(`{"id":"c","description":"Recall","tool":"write","params":{"order":"recall"}}`)}}.model(t)
			e := build(t, executor.Config{Model: model, Tools: []runtime.Tool{s.tool("first", gives("1"), test.first), s.tool("write", gives("2"))}})
			x := run(t, e, executor.Request{Steps: steps(t, two), MaxReplans: &test.replans})
			want.Equal(t, "statuses", statuses(x), test.want)
			want.Equal(t, "calls", s.log(), test.log)
		})
	}
}

func TestAReadingStartsBeforeItsDependencyIsVerifiedAndIsDiscardedWithIt(t *testing.T) {
	var s shop
	read := make(chan struct{})
	judge := func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		if !strings.Contains(textOf(request), "Step a:") {
			return pass(ctx, request, stream)
		}
		<-read
		return refuse(ctx, request, stream)
	}
	e := build(t, executor.Config{Model: script{"verify": {judge}}.model(t), MaxReplans: new(0), Tools: []runtime.Tool{
		s.tool("read", gives("1"), readOnly), s.tool("write", gives("2")),
		s.tool("last", func(context.Context, jsontext.Value) (string, error) { close(read); return "3", nil }, readOnly),
	}})
	x := run(t, e, executor.Request{Steps: steps(t, `{"id":"a","tool":"read","params":{}},{"id":"b","tool":"read","params":{}},
		{"id":"c","tool":"last","params":{}},{"id":"d","tool":"write","params":{},"dependsOn":["b"]}`)})
	want.Equal(t, "statuses", statuses(x), "failed: a=failed b=skipped c=skipped d=skipped")
	want.Equal(t, "calls", s.log(), "read{} read{} last{}")
	want.Equal(t, "discarded result", string(stepOf(x, "b").Result), "")
}

func TestStepsRunSideBySideUpToTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s shop
		var running atomic.Int32
		release := make(chan struct{})
		e := build(t, executor.Config{Tools: []runtime.Tool{s.tool("slow", func(context.Context, jsontext.Value) (string, error) {
			running.Add(1)
			<-release
			return "ok", nil
		})}})
		x, err := e.Start(as(t, "ann"), executor.Request{Steps: many(20, "slow", false)})
		want.NoError(t, err)
		synctest.Wait()
		want.Equal(t, "steps at once", running.Load(), 8)
		x, _ = e.Get(as(t, "ann"), x.ID)
		want.In(t, statuses(x), "running: s0=running", "s7=running s8=pending")
		close(release)
		want.Equal(t, "status", wait(t, e, x.ID).Status, executor.Completed)
	})
}

func many(n int, tool string, chained bool) []planner.Step {
	steps := make([]planner.Step, n)
	for i := range steps {
		if steps[i] = (planner.Step{ID: fmt.Sprint("s", i), Tool: tool, Params: jsontext.Value("{}")}); !chained {
			steps[i].DependsOn = []string{}
		}
	}
	return steps
}

func TestAWorkerSeesThePlanAndItsAssignmentAndReportsProgress(t *testing.T) {
	var s shop
	model := script{"execute": {rt.Call("report_progress", `{"note":"halfway"}`), rt.Say("Dear Ann")}}.model(t)
	e := build(t, executor.Config{Model: model, Tools: []runtime.Tool{s.tool("find", gives("order A7"), readOnly), s.tool("send", gives("ok"))}})
	x := run(t, e, executor.Request{Steps: steps(t, `{"id":"a","tool":"find","params":{}},{"id":"b","description":"Draft a letter"},
		{"id":"c","description":"Post it","tool":"send","params":{"body":"${b}"}}`)})
	want.Equal(t, "calls", s.log(), `find{} send{"body":"Dear Ann"}`)
	want.Equal(t, "note", stepOf(x, "b").Note, "halfway")
	prompt := requests(model, "execute")[0]
	want.In(t, prompt, "order A7", "c: Post it")
	want.Equal(t, "the assignment comes before the plan", strings.Index(prompt, "## Your assignment") < strings.Index(prompt, "## Plan"), true)
}

func TestAWorkersClaimCannotCoverAToolError(t *testing.T) {
	for _, step := range []string{`{"id":"a","description":"Open a ticket"}`, `{"id":"a","tool":"ticket"}`} {
		var s shop
		model := script{"execute": {rt.Call("ticket", `{}`), rt.Say("Ticket created")}}.model(t)
		e := build(t, executor.Config{Model: model, MaxReplans: new(0), Tools: []runtime.Tool{s.tool("ticket", fails(1, errDown))}})
		x := run(t, e, executor.Request{Steps: steps(t, step)})
		want.Equal(t, "statuses", statuses(x), "failed: a=failed")
		want.In(t, x.Steps[0].Error, "mail server down")
	}
}

func TestAnExecutionWaitsOutAModelOutageAndSpendsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s shop
		down := rt.Fail(&runtime.ModelError{Kind: runtime.ErrUnavailable})
		model := script{
			"plan":    {down, down, plan(`{"id":"a","description":"Pay"}`)},
			"execute": {rt.Call("pay", "{}"), down, rt.Say("paid")}, "verify": {down, pass}, "answer": {down, rt.Say("Paid.")},
		}.model(t)
		e := build(t, executor.Config{Model: model, MaxIterations: 1, MaxReplans: new(0), Tools: []runtime.Tool{s.tool("pay", gives("receipt"))}})
		x, err := e.Start(as(t, "ann"), executor.Request{Goal: "Pay"})
		want.NoError(t, err)
		synctest.Wait()
		x, _ = e.Get(as(t, "ann"), x.ID)
		want.Equal(t, "obstacle", x.WaitingFor, executor.ForModel)
		want.Equal(t, "answer", wait(t, e, x.ID).FinalAnswer, "Paid.")
		want.Equal(t, "payments", s.count("pay"), 1)
		want.In(t, requests(model, "execute")[2], "already made", "receipt")
	})
}

func TestWatchResumesWithNoGapAndCancelReachesTheWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s shop
		var interrupted atomic.Bool
		model := script{"execute": {func(ctx context.Context, _ *runtime.Request, _ func(string)) (runtime.Reply, error) {
			<-ctx.Done()
			interrupted.Store(true)
			return runtime.Reply{}, ctx.Err()
		}}}.model(t)
		e := build(t, executor.Config{Model: model, Verify: new(false), Tools: []runtime.Tool{s.tool("do", func(context.Context, jsontext.Value) (string, error) {
			time.Sleep(time.Second)
			return "ok", nil
		})}})
		client, disconnect := context.WithCancel(as(t, "ann"))
		x, err := e.Start(client, executor.Request{Steps: steps(t, `{"id":"a","tool":"do","params":{}},{"id":"b","tool":"do","params":{}},
			{"id":"c","description":"Think"},{"id":"d","tool":"do","params":{}}`)})
		want.NoError(t, err)
		var seen []string
		follow := func(ctx context.Context, until string) {
			for change, err := range e.Watch(ctx, x.ID, x.Revision) {
				want.NoError(t, err)
				if x = change.Execution; change.Step != "" {
					seen = append(seen, change.Step+"="+string(stepOf(x, change.Step).Status))
				}
				if len(seen) > 0 && seen[len(seen)-1] == until {
					return
				}
			}
		}
		follow(client, "b=running")
		disconnect()
		time.Sleep(time.Minute)
		follow(as(t, "ann"), "c=running")
		want.Equal(t, "changes", strings.Join(seen, " "), "a=running a=completed b=running b=completed c=running")

		_, err = e.Cancel(as(t, "bob"), x.ID)
		want.Error(t, err, journal.ErrNotFound)
		_, err = e.Cancel(as(t, "ann"), x.ID)
		want.NoError(t, err)
		synctest.Wait()
		x = wait(t, e, x.ID)
		want.Equal(t, "statuses", statuses(x), "cancelled: a=completed b=completed c=skipped d=skipped")
		want.Equal(t, "the worker was interrupted", interrupted.Load(), true)
	})
}

func TestAnActionUnderWayAtACancellationIsPutOnRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s shop
		release := make(chan struct{})
		e := build(t, executor.Config{Tools: []runtime.Tool{s.tool("pay", func(context.Context, jsontext.Value) (string, error) { <-release; return "ok", nil })}})
		x, _ := e.Start(as(t, "ann"), executor.Request{Steps: many(2, "pay", true)})
		synctest.Wait()
		x, _ = e.Cancel(as(t, "ann"), x.ID)
		want.Equal(t, "at first", statuses(x), "cancelled: s0=unknown s1=skipped")
		close(release)
		synctest.Wait()
		want.Equal(t, "in the end", statuses(wait(t, e, x.ID)), "cancelled: s0=completed s1=skipped")
	})
}

func TestAStoredPlanRunsOnlyAtItsApprovedVersion(t *testing.T) {
	log := new(journal.Memory)
	store := plans.NewStore(log)
	stored, err := store.Create(as(t, "ann"), plans.Draft{Title: "Move", Content: "1. Export 63 seats", Metadata: plans.Metadata{"approval": plans.Text("pending")}})
	want.NoError(t, err)
	model := script{"plan": {plan(`{"id":"a","description":"Export"}`)}}.model(t)
	e := build(t, executor.Config{Model: model, Queue: log, Plans: store})
	_, err = e.Start(as(t, "ann"), executor.Request{PlanID: stored.ID, Version: 1})
	want.Error(t, err, journal.ErrConflict)
	_, err = store.Approve(as(t, ""), stored.ID, 1, "")
	want.NoError(t, err)
	_, err = e.Start(as(t, "ann"), executor.Request{PlanID: stored.ID, Version: 2})
	want.Error(t, err, journal.ErrConflict)
	x := run(t, e, executor.Request{PlanID: stored.ID, Version: 1})
	want.Equal(t, "obstacle, with no tool for the step", x.WaitingFor, executor.ForPerson)
	_, err = store.SetStep(as(t, "ann"), stored.ID, "1", plans.Done)
	want.NoError(t, err)
	want.Equal(t, "status", wait(t, e, x.ID).Status, executor.Completed)
	want.In(t, requests(model, "plan")[0], "Export 63 seats")
}

func TestSuppliedStepsAreCheckedAndLimited(t *testing.T) {
	var s shop
	e := build(t, executor.Config{Tools: []runtime.Tool{s.tool("do", gives("ok"), readOnly)}})
	for message, request := range map[string]executor.Request{
		"the limit is 10000": {Steps: many(10_001, "do", true)},
		"maxIterations is 2": {Steps: many(3, "do", true), MaxIterations: 2},
		"unknown tool":       {Steps: many(1, "nope", true)},
		"no steps":           {Steps: []planner.Step{}},
		"give a goal":        {},
	} {
		_, err := e.Start(t.Context(), request)
		want.Error(t, err, journal.ErrInvalid)
		want.In(t, err.Error(), message)
	}
	want.Equal(t, "status", run(t, e, executor.Request{Steps: many(1000, "do", true)}).Status, executor.Completed)
	want.Equal(t, "calls", s.count("do"), 1000)
}

func TestProgressThatCannotBeStoredEndsTheExecution(t *testing.T) {
	var s shop
	e := build(t, executor.Config{Approvers: everyone, Tools: []runtime.Tool{
		s.tool("read", gives(strings.Repeat("x", 256<<10)), readOnly), s.tool("send", gives("ok"), gated),
	}})
	steps := many(20, "send", false)
	for i := range steps {
		steps[i].Params, steps[i].DependsOn = jsontext.Value(`{"order":"${big}"}`), []string{"big"}
	}
	x := run(t, e, executor.Request{Steps: append(steps, planner.Step{ID: "big", Tool: "read", Params: jsontext.Value("{}"), DependsOn: []string{}})})
	want.In(t, x.FinalAnswer, "cannot be stored", "too large", "Done:\n- big")
}

func BenchmarkSchedule(b *testing.B) {
	for _, shape := range []string{"chain", "join"} {
		for _, n := range []int{100, 1000, 10_000} {
			b.Run(fmt.Sprint(shape, "/", n), func(b *testing.B) {
				steps := many(n, "do", shape == "chain")
				for i := range n - 1 {
					if shape == "join" {
						steps[n-1].DependsOn = append(steps[n-1].DependsOn, steps[i].ID)
					} else {
						steps[i+1].Params = jsontext.Value(`{"order":"${s0}"}`)
					}
				}
				for b.Loop() {
					e := build(b, executor.Config{Tools: []runtime.Tool{new(shop).tool("do", gives("ok"))}})
					want.Equal(b, "status", run(b, e, executor.Request{Steps: steps}).Status, executor.Completed)
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*n), "µs/step")
			})
		}
	}
}
