package root_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/goleak"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/corpus"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

const (
	secret   = "HIDDEN-41"
	rule     = "We have 63 seats, and nothing may change on a Friday."
	thePlan  = "1. Export\n2. Import\n3. Check\n4. Switch\n5. Tell them: https://example.com/a?b=c&d"
	planTask = `{"task":"rollout plan"}`
)

var (
	callPlan  = script.Call("plan", planTask)
	writePlan = script.Think(secret, thePlan)
	asked     = []runtime.Message{runtime.User(rule), runtime.Assistant("Noted."), runtime.User("Make me a plan.")}
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newRoot(t *testing.T, config root.Config) *runtime.Agent {
	t.Helper()
	agent, err := root.New(config)
	want.NoError(t, err)
	return agent
}

// turn returns a run's result, having checked that the stream added up to it.
func turn(ctx context.Context, t *testing.T, agent *runtime.Agent, history ...runtime.Message) *runtime.Result {
	t.Helper()
	var result *runtime.Result
	var streamed strings.Builder
	for event, err := range agent.Stream(ctx, history...) {
		want.NoError(t, err)
		streamed.WriteString(event.Text)
		result = event.Result
	}
	want.Equal(t, "streamed text", streamed.String(), result.Text)
	return result
}

func text(request *runtime.Request) string {
	parts := []string{request.System}
	for _, m := range request.Messages {
		parts = append(parts, m.Text)
	}
	return want.Undated(strings.Join(parts, "\n"))
}

func lookup(name, result string) runtime.Tool {
	return runtime.Tool{Name: name, ReadOnly: true, Call: func(context.Context, jsontext.Value) (string, error) { return result, nil }}
}

func TestAPlanTurnCostsTwoCallsAndShowsThePlanWordForWord(t *testing.T) {
	model := script.New(t, callPlan, writePlan)
	result := turn(t.Context(), t, newRoot(t, root.Config{Model: model}), asked...)
	want.Equal(t, "text", result.Text, thePlan)
	want.Equal(t, "stop", result.Stop, runtime.StopAnswered)
	last := result.Messages[len(result.Messages)-1]
	want.Equal(t, "the assistant's turn", string(last.Role)+last.Text, "assistant"+thePlan)
	want.Equal(t, "public schema", string(model.Requests()[0].Tools[0].Parameters),
		`{"type":"object","properties":{"task":{"type":"string","description":"What to do, in one sentence."}},"required":["task"],"additionalProperties":false}`)
}

func TestRelayLetsTheRootWordTheAnswer(t *testing.T) {
	model := script.New(t, callPlan, writePlan, script.Say("I made you a plan."))
	result := turn(t.Context(), t, newRoot(t, root.Config{Model: model, Delivery: root.Relay}), asked...)
	want.Equal(t, "text", result.Text, "I made you a plan.")
	want.Equal(t, "tool result", model.Requests()[2].Messages[4].Text, thePlan)
}

func TestThePlannerSeesTheConversationButNotTheRootsPromptOrOpenCalls(t *testing.T) {
	rootModel := script.New(t, script.Call("get_invoice", "{}"), script.Reply(runtime.Reply{Calls: []runtime.ToolCall{
		{ID: "c2", Name: "plan", Arguments: planTask}, {ID: "c3", Name: "get_usage", Arguments: "{}"},
	}}), script.Say("Usage is fine."), script.Call("plan", `{"task":"make it shorter"}`), script.Say(""))
	plannerModel := script.New(t, writePlan, script.Think("", "1. Go"))
	agent := newRoot(t, root.Config{
		Model: rootModel, Planner: planner.Config{Model: plannerModel}, Instructions: "You are the front desk.",
		Tools:    []runtime.Tool{lookup("get_invoice", "invoice 7 is paid"), lookup("get_usage", "usage 12%")},
		Contexts: []contexts.Context{contexts.Static("policy", "No refunds."), {Name: "tone", Text: "Be jolly.", Agents: []string{root.Name}}},
	})
	history := slices.Grow(slices.Clone(asked), 10)
	result := turn(t.Context(), t, agent, history...)

	seen := text(plannerModel.Requests()[0])
	want.In(t, seen, rule, "Make me a plan.", "[Tool result] invoice 7 is paid", "No refunds.")
	want.NotIn(t, seen, "front desk", "get_usage", "Be jolly", "[Tool call] plan")
	want.Equal(t, "the task is last", strings.HasSuffix(seen, "rollout plan"), true)
	want.Equal(t, "the caller's slice", fmt.Sprint(history[:4]), fmt.Sprint(append(asked, runtime.Message{})))
	want.Equal(t, "text", result.Text, thePlan+"\n\nUsage is fine.")
	want.In(t, text(rootModel.Requests()[2]), "already been shown", thePlan, "usage 12%")
	want.NotIn(t, text(rootModel.Requests()[2]), secret)

	result = turn(t.Context(), t, agent, append(append(history, result.Messages...), runtime.User("Shorter."))...)
	want.In(t, text(plannerModel.Requests()[1]), thePlan)
	want.Equal(t, "text when the root adds nothing", result.Text, "1. Go")
}

func TestInjectionCanBeFilteredOrTurnedOff(t *testing.T) {
	usersOnly := func(history []runtime.Message) []runtime.Message {
		return slices.DeleteFunc(history, func(m runtime.Message) bool { return m.Role != runtime.RoleUser })
	}
	for expected, inject := range map[string]runtime.Injection{rule + "\n\nMake me a plan.\n\n": usersOnly, "": runtime.NoHistory} {
		model := script.New(t, callPlan, writePlan)
		turn(t.Context(), t, newRoot(t, root.Config{Model: model, Planner: planner.Config{Inject: inject}}), asked...)
		want.Equal(t, "the planner's input", want.Undated(model.Requests()[1].Messages[0].Text), expected+"Your task: rollout plan")
	}
}

func TestAFailedDelegationGoesBackToTheRoot(t *testing.T) {
	model := script.New(t, script.Call("plan", ""), callPlan, script.Fail(runtime.ErrUnavailable), script.Say("Try later."))
	result := turn(t.Context(), t, newRoot(t, root.Config{Model: model}), asked...)
	want.Equal(t, "text", result.Text, "Try later.")
	want.In(t, result.Messages[1].Text, "Error", "task")
	want.In(t, result.Messages[3].Text, "Error", "unavailable")
}

func TestADelegationThatFailsAfterShowingTextFailsTheRun(t *testing.T) {
	model := script.New(t, callPlan, script.Reply(runtime.Reply{Text: `{"final_answer":"Step 1: delete the old`, Truncated: true}))
	_, err := newRoot(t, root.Config{Model: model}).Run(t.Context(), asked...)
	want.Error(t, err, runtime.ErrTruncated)
}

func TestParallelPlansStreamAtOnceAndNeverInterleave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plannerModel := script.New(t)
		plannerModel.Otherwise = func(_ context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
			task := text(request)
			stream(`{"final_answer":"`)
			for range 20 {
				time.Sleep(100 * time.Millisecond) // virtual time
				stream(task[len(task)-1:])
			}
			stream(`"}`)
			return runtime.Reply{}, nil
		}
		agent := newRoot(t, root.Config{Planner: planner.Config{Model: plannerModel}, Model: script.New(t, script.Reply(runtime.Reply{
			Calls: []runtime.ToolCall{{ID: "a", Name: "plan", Arguments: `{"task":"a"}`}, {ID: "b", Name: "plan", Arguments: `{"task":"b"}`}},
		}))})
		shown, runs := "", map[string]string{}
		for event, err := range agent.Stream(t.Context(), asked...) {
			want.NoError(t, err)
			if event.Kind == runtime.DelegateComplete && shown == "" {
				t.Error("a planner ended before any text was shown")
			}
			if shown += event.Text; event.Text != "" {
				want.Equal(t, "agent", event.Agent, planner.Name)
				want.Equal(t, "parent call", event.ParentCall, event.Text[len(event.Text)-1:])
				runs[event.Run] = event.ParentRun
			}
		}
		a, b := strings.Repeat("a", 20), strings.Repeat("b", 20)
		if shown != a+"\n\n"+b && shown != b+"\n\n"+a || len(runs) != 2 {
			t.Errorf("shown %q by %d runs", shown, len(runs))
		}
	})
}

func TestEveryPrefixOfRealTranscriptsGivesValidRequests(t *testing.T) {
	type transcript struct {
		Messages []runtime.Message `json:"messages"`
	}
	var catalog []struct {
		Function runtime.ToolSpec `json:"function"`
	}
	want.NoError(t, json.Unmarshal(corpus.Read(t, "transcripts/airline_tools.json"), &catalog))
	config := root.Config{Contexts: []contexts.Context{contexts.Static("policy", string(corpus.Read(t, "transcripts/airline_policy.md")))}}
	for _, entry := range catalog {
		tool := lookup(entry.Function.Name, "")
		var err error
		tool.Parameters, err = runtime.ParseSchema(entry.Function.Parameters)
		want.NoError(t, err)
		config.Tools = append(config.Tools, tool)
	}
	// The scripted model fails the test on any request that a strict provider would refuse.
	model := script.New(t)
	config.Model = model
	model.Otherwise = func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		switch {
		case request.Format != nil:
			return script.Think("", "1. Go")(ctx, request, stream)
		case strings.Contains(request.Messages[len(request.Messages)-1].Text, "already been shown"):
			return runtime.Reply{}, nil
		}
		return callPlan(ctx, request, stream)
	}
	roomy := newRoot(t, config)
	config.Budget.History, config.Planner.Budget.History = 1200, 1200
	tight, prefixes := newRoot(t, config), 0
	for _, run := range corpus.Lines[transcript](t, "transcripts/transcripts.jsonl") {
		for n := range run.Messages {
			prefixes++
			for _, agent := range []*runtime.Agent{roomy, tight} {
				want.Equal(t, "text", turn(t.Context(), t, agent, run.Messages[:n+1]...).Text, "1. Go")
			}
		}
	}
	t.Logf("%d prefixes, %d requests", prefixes, len(model.Requests()))
}

func TestOneAgentServesManyUsersAtOnce(t *testing.T) {
	model := script.New(t)
	model.Otherwise = func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		if request.Format == nil {
			return callPlan(ctx, request, stream)
		}
		return script.Think("", strings.Fields(request.Messages[0].Text)[0])(ctx, request, stream)
	}
	agent := newRoot(t, root.Config{Model: model})
	var users sync.WaitGroup
	for i := range 50 {
		users.Go(func() {
			result, err := agent.Run(t.Context(), runtime.User(fmt.Sprint("word", i)))
			want.Equal(t, "reply", fmt.Sprint(result.Text, err), fmt.Sprint("word", i, "<nil>"))
		})
	}
	users.Wait()
}

func Example() {
	model := script.New(nil,
		script.Call("plan", `{"task":"Plan the migration."}`),
		script.Think("Friday is ruled out.", "1. Export on Monday.\n2. Import on Tuesday."))

	agent, err := root.New(root.Config{Model: model})
	if err != nil {
		log.Fatal(err)
	}
	for event, err := range agent.Stream(context.Background(), runtime.User("Plan our move, but not on a Friday.")) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(event.Text)
	}
	// Output:
	// 1. Export on Monday.
	// 2. Import on Tuesday.
}
