package runtime_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func calls(list ...runtime.ToolCall) script.Step { return script.Reply(runtime.Reply{Calls: list}) }

// stubborn calls a tool for as long as it has any.
func stubborn(name string, arguments func(n int) string) script.Step {
	n := 0
	return func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		if n++; len(request.Tools) == 0 {
			return script.Say("This is what I have.")(ctx, request, stream)
		}
		return script.Call(name, arguments(n))(ctx, request, stream)
	}
}

func TestCallsOfOneReplyRunInParallel(t *testing.T) {
	var arrived sync.WaitGroup
	arrived.Add(2)
	meet := runtime.NewTool("meet", "", func(_ context.Context, in struct{ Who string }) (string, error) {
		arrived.Done()
		arrived.Wait()
		return in.Who, nil
	})
	model := script.New(t, calls(
		runtime.ToolCall{ID: "a", Name: "meet", Arguments: `{"Who":"first"}`},
		runtime.ToolCall{ID: "a", Name: "meet", Arguments: `{"Who":"second"}`},
	), script.Say("Met."))
	mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{meet}})
	want.Equal(t, "follow-up", allText(model.Requests()[1]), "Hello.\n\nfirst\nsecond")
}

func TestCancellingMidToolLeavesEveryCallAnswered(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	slow := runtime.Tool{Name: "plan", ReadOnly: true, Call: func(ctx context.Context, _ jsontext.Value) (string, error) {
		<-ctx.Done()
		return "", ctx.Err()
	}}
	model := script.New(t, calls(call("a", "get_order"), call("b", "plan")), script.Say("Yes."))
	agent := newAgent(t, runtime.Config{Model: model, Tools: []runtime.Tool{fixedTool("get_order", "shipped"), slow}})
	history := []runtime.Message{runtime.User("Where is it?")}
	var failure error
	for event, err := range agent.Stream(ctx, history...) {
		if failure = err; event.Kind == runtime.ToolEnd {
			cancel()
		} else if event.Result != nil {
			want.Equal(t, "stop", event.Result.Stop, runtime.StopCancelled)
			history = append(history, event.Result.Messages...)
		}
	}
	want.Error(t, failure, context.Canceled)
	want.NoError(t, stream(t.Context(), agent, append(history, runtime.User("still there?"))...).err)
	want.In(t, allText(model.Requests()[1]), "shipped", "cancelled")
}

func TestLeavingTheLoopStopsTheModel(t *testing.T) {
	stopped := false
	model := script.New(t, func(ctx context.Context, _ *runtime.Request, stream func(string)) (runtime.Reply, error) {
		stream("One")
		stopped = ctx.Err() != nil
		stream(" two")
		return runtime.Reply{}, ctx.Err()
	})
	for event, err := range newAgent(t, runtime.Config{Model: model}).Stream(t.Context(), runtime.User("Count.")) {
		if want.NoError(t, err); event.Text != "" {
			break
		}
	}
	want.Equal(t, "the model saw the cancellation", stopped, true)
}

func TestArgumentsAreMendedOnlyWhereTheSchemaAsks(t *testing.T) {
	type step struct {
		ID string `json:"id"`
	}
	type input struct {
		Title string `json:"title,omitempty"`
		Steps []step `json:"steps,omitempty"`
		Cents int64  `json:"cents,omitempty"`
	}
	echo := runtime.NewTool("echo", "", func(_ context.Context, in input) (input, error) { return in, nil })
	for arguments, expected := range map[string]string{
		`{"steps":"[{\"id\":\"a\"}]"}`:            `{"steps":[{"id":"a"}]}`,
		`"{\"title\":\"twice\"}"`:                 `{"title":"twice"}`,
		`{"title":"[1,2]"}`:                       `{"title":"[1,2]"}`,
		`{"title":null,"cents":9007199254740993}`: `{"cents":9007199254740993}`,
		``:     `{}`,
		`null`: `{}`,
	} {
		got, err := echo.Invoke(t.Context(), jsontext.Value(arguments))
		want.NoError(t, err)
		want.Equal(t, arguments, got, expected)
	}
	_, err := echo.Invoke(t.Context(), jsontext.Value(`{"cents":"many"}`))
	want.Error(t, err, runtime.ErrInvalid)
	want.In(t, err.Error(), "cents")
}

func TestCutOffArgumentsAreNeverRun(t *testing.T) {
	for _, truncated := range []bool{true, false} {
		refund := runtime.Tool{Name: "refund", Call: func(context.Context, jsontext.Value) (string, error) {
			t.Error("the refund ran")
			return "", nil
		}}
		model := script.New(t, script.Reply(runtime.Reply{Truncated: truncated, Calls: []runtime.ToolCall{
			{Name: "refund", Arguments: `{"order":"A7","cents":12`},
		}}), script.Say("Sorry."))
		o := mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{refund}})
		want.In(t, lastText(model.Requests()[1]), "cut off")
		want.Equal(t, "stored arguments are JSON", jsontext.Value(o.Messages[0].Calls[0].Arguments).IsValid(), true)
	}
}

func TestARepeatedCallEndsWithAnAnswer(t *testing.T) {
	shuffled := func(n int) string { return []string{`{"a":1,"b":2}`, `{"b":2, "a":1}`}[n%2] }
	panics := runtime.Tool{Name: "panics", Call: func(context.Context, jsontext.Value) (string, error) { panic("boom") }}
	for name, result := range map[string]string{"get_order": "shipped", "panics": "boom", "invented": "no tool"} {
		model := script.New(t)
		model.Otherwise = stubborn(name, shuffled)
		o := mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{fixedTool("get_order", "shipped"), panics}})
		want.Equal(t, "stop", o.Stop, runtime.StopRepeating)
		want.Equal(t, "text", o.Text, "This is what I have.")
		want.Equal(t, "model calls", len(model.Requests()), 5)
		want.Equal(t, name+" results", strings.Count(allText(model.Requests()[4]), result), 3)
	}
}

func TestAPollingToolMayRepeatUntilTheStepLimit(t *testing.T) {
	poll := fixedTool("poll", "pending")
	poll.Polls = true
	model := script.New(t)
	model.Otherwise = stubborn("poll", func(int) string { return "{}" })
	o := mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{poll}})
	want.Equal(t, "stop", o.Stop, runtime.StopStepLimit)
	want.Equal(t, "model calls", len(model.Requests()), 30)
}

func TestLimitsCoverTheWholeTree(t *testing.T) {
	recursive := func(limits runtime.Limits) (outcome, *script.Model) {
		model := script.New(t)
		step := stubborn("again", func(n int) string { return fmt.Sprintf(`{"task":"part %d"}`, n) })
		model.Otherwise = func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
			reply, err := step(ctx, request, stream)
			reply.Usage = runtime.Usage{Input: 90, Output: 10}
			return reply, err
		}
		var self *runtime.Agent
		again := runtime.Tool{Name: "again", Delegates: true, Call: func(ctx context.Context, arguments jsontext.Value) (string, error) {
			return self.AsTool(runtime.NoHistory).Call(ctx, arguments)
		}}
		self = newAgent(t, runtime.Config{Model: model, Tools: []runtime.Tool{again}, Limits: limits})
		return stream(t.Context(), self), model
	}
	o, model := recursive(runtime.Limits{Depth: 2, Steps: 12})
	want.NoError(t, o.err)
	want.Equal(t, "model calls", len(model.Requests()), 12)
	want.Equal(t, "stop", o.Stop, runtime.StopStepLimit)
	want.In(t, o.dump(), "nested too deeply")

	o, _ = recursive(runtime.Limits{Tokens: 200})
	want.Equal(t, "stop", o.Stop, runtime.StopTokenLimit)
	want.Equal(t, "calls: two within the limit and a last one each", o.Usage.Calls, 4)
}

func TestUsageIsSplitByAgentAndUnknownIsNotZero(t *testing.T) {
	child := newAgent(t, runtime.Config{Name: "planner", Output: chainOfThought, Model: script.New(t,
		script.Reply(runtime.Reply{Text: "Oops", Usage: runtime.Usage{Input: 400, Output: 50, Cached: 7}}),
		script.Reply(runtime.Reply{Text: `{"final_answer":"Go."}`, Usage: runtime.Usage{Input: 420, Output: 60, Reasoning: 9}}),
	)})
	model := script.New(t, script.Reply(runtime.Reply{
		Calls: []runtime.ToolCall{{Name: "planner", Arguments: `{"task":"x"}`}}, Usage: runtime.Usage{Input: 100, Output: 10},
	}), script.Say("Done."))
	o := mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{child.AsTool(nil)}})
	want.Equal(t, "total", o.Usage, runtime.Usage{Input: 920, Output: 120, Cached: 7, Reasoning: 9, Calls: 4, Unknown: 1})
	want.Equal(t, "planner", o.ByAgent["planner"], runtime.Usage{Input: 820, Output: 110, Cached: 7, Reasoning: 9, Calls: 2})
}

func TestAWriteThatTimesOutHasAnUnknownOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		deaf := runtime.Tool{Name: "refund", Call: func(context.Context, jsontext.Value) (string, error) {
			<-release
			return "", nil
		}}
		_, err := deaf.Invoke(t.Context(), nil)
		want.Error(t, err, runtime.ErrOutcomeUnknown)
	})
}

func TestAGatedToolIsRefusedWithoutAnApprover(t *testing.T) {
	gated := fixedTool("refund", "refunded")
	gated.Approval = runtime.ApprovalOperator
	_, err := gated.Invoke(t.Context(), nil)
	want.Error(t, err, runtime.ErrNeedsApproval)
}

func TestToolNamesThatProvidersRefuseStillWork(t *testing.T) {
	model := script.New(t, calls(call("a", "Flights_Search"), call("b", "Flights_Search_2")), script.Say("Found."))
	mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{fixedTool("Flights.Search", "dot"), fixedTool("Flights Search", "space")}})
	want.In(t, allText(model.Requests()[1]), "dot\nspace")
}

func TestABadConfigurationNamesItsFault(t *testing.T) {
	model := script.New(t)
	odd := runtime.NewTool("odd", "", func(context.Context, struct{ C chan int }) (string, error) { return "", nil })
	for fault, config := range map[string]runtime.Config{
		"no Model":   {},
		`named "a"`:  {Model: model, Tools: []runtime.Tool{fixedTool("a", ""), fixedTool("a", "")}},
		`tool "odd"`: {Model: model, Tools: []runtime.Tool{odd}},
		"Limits":     {Model: model, Limits: runtime.Limits{Steps: -1}},
		"reasoning":  {Model: model, Output: &runtime.Output{Schema: chainOfThought.Schema, Field: "reasoning"}},
	} {
		_, err := runtime.New(config)
		want.In(t, fmt.Sprint(err), fault)
	}
}

func TestAStuckObserverNeverBlocksARun(t *testing.T) {
	release := make(chan struct{})
	stuck := &runtime.Observer{Observe: func(context.Context, runtime.Event) { <-release }}
	model := script.New(t)
	model.Otherwise = script.Say("Hi.")
	config := runtime.Config{Model: model, Observers: []*runtime.Observer{stuck}}
	for runs := 0; stuck.Dropped() == 0; runs++ {
		if mustRun(t, config); runs > 20_000 {
			t.Fatal("the backlog has no bound")
		}
	}
	close(release)
	stuck.Flush()
}

func TestVerboseLogsEachStepButNoReasoning(t *testing.T) {
	var log bytes.Buffer
	verbose := runtime.Verbose(slog.New(slog.NewTextHandler(&log, nil)))
	model := script.New(t, script.Call("get_order", "{}"), script.Fail(errors.New("gone")))
	stream(t.Context(), newAgent(t, runtime.Config{Model: model, Tools: []runtime.Tool{fixedTool("get_order", "")}, Observers: []*runtime.Observer{verbose}}))
	mustRun(t, runtime.Config{Model: script.New(t, script.Think(secret, "Go.")), Output: chainOfThought, Observers: []*runtime.Observer{verbose}})
	verbose.Flush()
	want.In(t, log.String(), "run:start", "tool=get_order", "tokens=unknown", "error=gone", "stop=answered")
	want.NotIn(t, log.String(), secret)
}
