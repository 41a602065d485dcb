// These tests use the Go API as the manual shows it, page by page, so that programs which follow it keep working.
package docs_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/tmc/langchaingo/callbacks"
	"github.com/tmc/langchaingo/llms"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/langchain"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/models/modeltest"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/modelerr"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func as(t *testing.T, scope journal.Scope) context.Context {
	return journal.WithScope(t.Context(), scope)
}

func prompt(request *runtime.Request) string { return request.System + fmt.Sprint(request.Messages) }

type query struct {
	Order string `json:"order" jsonschema:"The order number."`
}

func trackTool() runtime.Tool {
	track := runtime.NewTool("track", "Find a parcel.", func(_ context.Context, q query) (string, error) { return q.Order + " is in Porto", nil })
	track.ReadOnly, track.Polls, track.Timeout = true, true, time.Minute
	return track
}

func TestTheRootShowsOrRelaysItsPlannersPlan(t *testing.T) {
	for delivery, shown := range map[root.Delivery]string{root.Show: "1. Export", root.Relay: "First, export."} {
		model, store := script.New(t, script.Call("plan", `{"task":"Move"}`), script.Think("PRIVATE", "1. Export")), plans.NewStore(new(journal.Memory))
		model.Otherwise = script.Say("First, export.")
		agent := must(root.New(root.Config{Model: model, Delivery: delivery, Planner: planner.Config{
			System: "SYSTEM", Instructions: "INSTRUCTIONS", ExpectedOutput: "OUTPUT", Inject: runtime.NoHistory, Plans: store,
		}}))
		var text string
		for event, err := range agent.Stream(t.Context(), runtime.User("We have 40 users.")) {
			want.NoError(t, err)
			text += event.Text
		}
		want.Equal(t, "text", text, shown)
		want.In(t, prompt(model.Requests()[1]), "SYSTEM", "INSTRUCTIONS", "OUTPUT")
		want.NotIn(t, prompt(model.Requests()[1]), "40 users")
		want.Equal(t, "saved", must(store.List(t.Context(), plans.Query{})).Plans[0].Content, "1. Export")
	}
}

func TestAnyAgentIsAToolAndObserversSeeIt(t *testing.T) {
	model := script.New(t, script.Call("parcels", `{"task":"Find A7"}`), script.Call("track", `{"order":"A7"}`), script.Say("In Porto."), script.Say("Porto."))
	child := must(runtime.New(runtime.Config{Name: "parcels", Description: "Finds parcels.", Model: model, Tools: []runtime.Tool{trackTool()}}))
	var log bytes.Buffer
	var seen []string
	observers := []*runtime.Observer{
		runtime.Verbose(slog.New(slog.NewTextHandler(&log, nil))),
		{CaptureReasoning: true, Observe: func(_ context.Context, e runtime.Event) { seen = append(seen, e.Agent+" "+string(e.Kind)) }},
	}
	everything := func(history []runtime.Message) []runtime.Message { return history }
	agent := must(root.New(root.Config{Model: model, Tools: []runtime.Tool{child.AsTool(everything)}, Observers: observers}))

	result := must(agent.Run(t.Context(), runtime.User("Where is A7?")))
	for _, observer := range observers {
		observer.Flush()
	}
	want.In(t, string(must(json.Marshal(result.Messages))), `"tool_calls"`, `"content":"Porto."`)
	want.In(t, prompt(model.Requests()[2]), "Where is A7?", "A7 is in Porto")
	want.In(t, strings.Join(seen, ","), "root run:start", "parcels tool:end")
	want.In(t, log.String(), "track")
}

func TestOutputIsJSONAFieldOrATemplate(t *testing.T) {
	type page struct {
		Title string `json:"title"`
		Steps string `json:"steps"`
	}
	const reply = `{"title":"Move","steps":"1. Pack"}`
	run := func(output runtime.Output, replies ...script.Step) (*runtime.Result, error) {
		output.Schema = runtime.SchemaFor[page]()
		return must(runtime.New(runtime.Config{Model: script.New(t, replies...), Output: &output})).Run(t.Context(), runtime.User("Plan."))
	}
	want.Equal(t, "JSON", must(run(runtime.Output{}, script.Say(reply))).Text, reply)
	want.Equal(t, "field", must(run(runtime.Output{Field: "steps"}, script.Say(reply))).Text, "1. Pack")
	want.Equal(t, "template", must(run(runtime.Output{Template: "# {{.title}}\n{{.steps}}"}, script.Say(reply))).Text, "# Move\n1. Pack")
	_, err := run(runtime.Output{}, script.Say(`{"title":1}`), script.Say(`{"title":2}`))
	want.Error(t, err, runtime.ErrNoAnswer)
}

func TestContextsFitTheirBudget(t *testing.T) {
	model := script.New(t, script.Say("Hi."))
	agent := must(root.New(root.Config{Model: model, Budget: runtime.Budget{Contexts: 300, Estimate: contexts.Estimate}, Contexts: []contexts.Context{
		contexts.Static("tone", "Be warm."),
		contexts.Computed("stock", func(context.Context) (string, error) { return "Three are left.", nil }),
		{Name: "manual", Text: strings.Repeat("Long. ", 1000), Short: "See the manual.", Priority: 10},
		{Name: "news", Text: "It rains.", Volatile: true},
		{Name: "method", Text: "Number the steps.", Agents: []string{"planner"}},
	}}))
	must(agent.Run(runtime.WithContexts(t.Context(), contexts.Static("page", "They are at the checkout.")), runtime.User("Hello")))
	request := model.Requests()[0]
	want.In(t, request.System, "Be warm.", "Three are left.", "See the manual.", "at the checkout")
	want.In(t, request.Messages[0].Text, "It rains.")
	want.NotIn(t, prompt(request), "Long.", "Number the steps.")

	policy := contexts.Context{Name: "policy", Text: strings.Repeat("Long. ", 1000), Required: true}
	_, err := agent.Run(runtime.WithContexts(t.Context(), policy), runtime.User("Hello"))
	want.Error(t, err, runtime.ErrDoesNotFit)
}

func TestModelsAreOpenedAndWrapped(t *testing.T) {
	_, err := models.Open("ollama/qwen3") // which makes no request
	want.NoError(t, err)
	provider := modeltest.New(t, script.New(t, script.Say("From afar.")))
	remote := must(models.New(models.Config{Name: "vllm/test", BaseURL: provider.URL, APIKey: "test-key"}))
	down := script.New(t, script.Fail(modelerr.Classify(503, "overloaded")))
	usage := runtime.Usage{Input: 3, Output: 2}
	routed := script.New(t, script.Reply(runtime.Reply{Text: "Routed.", Usage: usage}))
	model := models.Limit(models.Route(models.Fallback(down, remote), map[string]runtime.Model{"plan": routed}), 1, time.Minute)

	ask := func(task string) *runtime.Result {
		agent := must(runtime.New(runtime.Config{Model: model, Settings: runtime.Settings{Task: task, Priority: 1}}))
		return must(agent.Run(t.Context(), runtime.User("Hello")))
	}
	want.Equal(t, "fallback", ask("").Text, "From afar.")
	result := ask("plan")
	want.Equal(t, "route", fmt.Sprint(result.Text, result.Usage.Input, result.Usage.Output), "Routed.3 2")
}

func TestAModelsFailureHasAKind(t *testing.T) {
	for _, kind := range []error{
		runtime.ErrAuth, runtime.ErrRateLimit, runtime.ErrQuota, runtime.ErrOverflow,
		runtime.ErrRefusal, runtime.ErrTruncated, runtime.ErrUnavailable, runtime.ErrRejected,
	} {
		model := script.New(t)
		model.Otherwise = script.Fail(&runtime.ModelError{Kind: kind, Message: modelerr.Scrub("no luck with dummy-key", "dummy-key")})
		_, err := must(runtime.New(runtime.Config{Model: model})).Run(t.Context(), runtime.User("Hello"))
		_, described := errors.AsType[*runtime.ModelError](err)
		want.Equal(t, fmt.Sprint(err), described && errors.Is(err, kind), true)
		want.NotIn(t, err.Error(), "dummy-key")
	}
}

type toolLog struct {
	callbacks.SimpleHandler
	results []string
}

func (l *toolLog) HandleToolEnd(_ context.Context, output string) {
	l.results = append(l.results, output)
}

func TestLangchaingoConnectsInBothDirections(t *testing.T) {
	scripted, log := script.New(t, script.Call("track", `{"order":"A7"}`), script.Say("Porto.")), new(toolLog)
	observer := langchain.Observer(log)
	agent := must(root.New(root.Config{
		Model: langchain.FromModel(langchain.ToModel(scripted), llms.WithTemperature(0.1)), Tools: []runtime.Tool{trackTool()}, Observers: []*runtime.Observer{observer},
	}))
	history := langchain.ToMessages([]runtime.Message{runtime.User("Where is A7?")})
	want.Equal(t, "history", must(langchain.FromMessages(history))[0].Text, "Where is A7?")
	want.Equal(t, "answer", must(langchain.AgentModel(agent).GenerateContent(t.Context(), history)).Choices[0].Content, "Porto.")
	observer.Flush()
	want.In(t, fmt.Sprint(log.results), "A7 is in Porto")

	plan := langchain.ToTool(must(planner.New(planner.Config{Model: script.New(t, script.Think("", "1. Pack"))})).Tool())
	want.In(t, must(plan.Call(t.Context(), "Move")), "1. Pack")
	want.Equal(t, "name", langchain.FromTool(plan).Name, "plan")
}
