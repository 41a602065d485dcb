package executor_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	rt "github.com/deputy/deputy/runtime/runtimetest"
)

// script holds the replies for each kind of model call. The last of a kind repeats.
type script map[string][]rt.Step

var (
	pass   = rt.Say(`{"reason":"fine","passed":true}`)
	refuse = rt.Say(`{"reason":"wrong customer","passed":false}`)
)

func (s script) model(t testing.TB) *rt.Model {
	var mu sync.Mutex
	model := rt.New(t)
	model.Otherwise = func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		step := map[string]rt.Step{"verify": pass, "answer": rt.Say("All done.")}[request.Task]
		mu.Lock()
		if steps := s[request.Task]; len(steps) > 0 {
			step, s[request.Task] = steps[0], steps[min(1, len(steps)-1):]
		}
		mu.Unlock()
		if step == nil {
			t.Errorf("unexpected %s call: %s", request.Task, textOf(request))
			return runtime.Reply{}, runtime.ErrRejected
		}
		return step(ctx, request, stream)
	}
	return model
}

func requests(model *rt.Model, task string) (texts []string) {
	for _, request := range model.Requests() {
		if request.Task == task {
			texts = append(texts, textOf(request))
		}
	}
	return texts
}

func textOf(request *runtime.Request) string {
	text := request.System
	for _, m := range request.Messages {
		text += "\n" + m.Text
	}
	return text
}

func plan(steps string) rt.Step { return rt.Say(`{"steps":[` + steps + `]}`) }

func steps(t testing.TB, text string) (steps []planner.Step) {
	t.Helper()
	want.NoError(t, json.Unmarshal([]byte("["+text+"]"), &steps))
	return steps
}

// shop makes tools and notes their calls.
type shop struct {
	mu    sync.Mutex
	calls []string
}

type call = func(ctx context.Context, arguments jsontext.Value) (string, error)

var object, _ = runtime.ParseSchema([]byte(`{"type":"object","properties":{"order":{},"customer":{}}}`))

func (s *shop) tool(name string, do call, options ...func(*runtime.Tool)) runtime.Tool {
	tool := runtime.Tool{Name: name, Parameters: object, Call: func(ctx context.Context, arguments jsontext.Value) (string, error) {
		s.mu.Lock()
		s.calls = append(s.calls, name+string(arguments))
		s.mu.Unlock()
		return do(ctx, arguments)
	}}
	for _, option := range options {
		option(&tool)
	}
	return tool
}

func (s *shop) log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.calls, " ")
}

func (s *shop) count(name string) int { return strings.Count(s.log(), name+"{") }

func gives(result string) call {
	return func(context.Context, jsontext.Value) (string, error) { return result, nil }
}

// fails fails that many times, and then succeeds.
func fails(times int, err error) call {
	var mu sync.Mutex
	return func(context.Context, jsontext.Value) (string, error) {
		mu.Lock()
		defer mu.Unlock()
		if times--; times >= 0 {
			return "", err
		}
		return "ok", nil
	}
}

func readOnly(tool *runtime.Tool)   { tool.ReadOnly = true }
func idempotent(tool *runtime.Tool) { tool.Idempotent = true }
func gated(tool *runtime.Tool)      { tool.Approval = runtime.ApprovalOperator }

var everyone = []runtime.Approval{runtime.ApprovalUser, runtime.ApprovalOperator}

func build(t testing.TB, config executor.Config) *executor.Executor {
	t.Helper()
	e, err := executor.New(config)
	want.NoError(t, err)
	t.Cleanup(e.Close)
	return e
}

func as(t testing.TB, user string) context.Context {
	return journal.WithScope(t.Context(), journal.Scope{User: user, Operator: user == ""})
}

func run(t testing.TB, e *executor.Executor, request executor.Request) executor.Execution {
	t.Helper()
	if request.PlanID == "" {
		request.Goal = cmp.Or(request.Goal, "Sort out order A7")
	}
	x, err := e.Run(as(t, "ann"), request)
	want.NoError(t, err)
	return x
}

func wait(t testing.TB, e *executor.Executor, id string) executor.Execution {
	t.Helper()
	x, err := e.Wait(as(t, ""), id)
	want.NoError(t, err)
	return x
}

func approve(t testing.TB, e *executor.Executor, x executor.Execution) executor.Execution {
	t.Helper()
	_, err := e.Approve(as(t, ""), x.PlanID, x.Version, "")
	want.NoError(t, err)
	return wait(t, e, x.ID)
}

// statuses reads as "completed: a=completed b=skipped".
func statuses(x executor.Execution) string {
	parts := []string{string(x.Status) + ":"}
	for _, step := range x.Steps {
		parts = append(parts, fmt.Sprintf("%s=%s", step.ID, step.Status))
	}
	return strings.Join(parts, " ")
}

func stepOf(x executor.Execution, id string) executor.Step {
	return x.Steps[slices.IndexFunc(x.Steps, func(s executor.Step) bool { return s.ID == id })]
}
