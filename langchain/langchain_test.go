package langchain_test

import (
	"context"
	"fmt"
	"reflect"
	"testing"

	"github.com/tmc/langchaingo/agents"
	"github.com/tmc/langchaingo/callbacks"
	"github.com/tmc/langchaingo/chains"
	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/ollama"
	"github.com/tmc/langchaingo/llms/openai"
	"github.com/tmc/langchaingo/tools"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/langchain"
	"github.com/deputy/deputy/models/modeltest"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
)

const plan = "1. Export.\n2. Import.\n3. Switch."

func ExampleToModel() {
	llm := langchain.ToModel(runtimetest.New(nil, runtimetest.Say("<think>Be polite.</think>", "Hello. STOP here")))
	fmt.Println(llms.GenerateFromSinglePrompt(context.Background(), llm, "Hi", llms.WithStopWords([]string{" STOP"})))
	// Output: Hello. <nil>
}

func stockClient(t *testing.T, steps ...runtimetest.Step) runtime.Model {
	llm, err := openai.New(openai.WithBaseURL(modeltest.New(t, runtimetest.New(t, steps...)).URL), openai.WithToken("dummy"), openai.WithModel("m"))
	want.NoError(t, err)
	return langchain.FromModel(llm)
}

type toolLog struct {
	callbacks.SimpleHandler
	results []string
}

func (l *toolLog) HandleToolEnd(_ context.Context, output string) {
	l.results = append(l.results, output)
}

func TestStockClientToolAndHandlerServeARootAgentUsedAsAModel(t *testing.T) {
	log := &toolLog{}
	observer := langchain.Observer(log)
	agent, err := root.New(root.Config{
		Model: stockClient(t, runtimetest.Call("calculator", `{"input":"6*7"}`), runtimetest.Call("plan", `{"task":"Move"}`),
			runtimetest.Think("HIDDEN-41", plan), runtimetest.Say("Done.")),
		Tools: []runtime.Tool{langchain.FromTool(tools.Calculator{})}, Observers: []*runtime.Observer{observer},
	})
	want.NoError(t, err)
	var streamed string
	text, err := llms.GenerateFromSinglePrompt(t.Context(), langchain.AgentModel(agent), "Plan it", llms.WithStreamingFunc(func(_ context.Context, chunk []byte) error {
		streamed += string(chunk)
		return nil
	}))
	want.NoError(t, err)
	observer.Flush()
	want.Equal(t, "streamed", streamed, text)
	want.In(t, text, plan, "Done.")
	want.In(t, fmt.Sprint(log.results), "42")
	want.NotIn(t, fmt.Sprint(text, log.results), "HIDDEN-41")
}

func TestPlannerIsAToolOfALangchaingoAgent(t *testing.T) {
	model := runtimetest.New(t, runtimetest.Call("plan", `{"__arg1":"Move the data"}`), runtimetest.Think("HIDDEN-41", plan), runtimetest.Say("Here it is."))
	p, err := planner.New(planner.Config{Model: model})
	want.NoError(t, err)
	agent := agents.NewOpenAIFunctionsAgent(langchain.ToModel(model), []tools.Tool{langchain.ToTool(p.Tool())})
	text, err := chains.Run(t.Context(), agents.NewExecutor(agent), "Plan the move")
	want.NoError(t, err)
	want.Equal(t, "answer", text, "Here it is.")
	want.In(t, fmt.Sprint(model.Requests()[1].Messages), "Move the data")
	want.In(t, fmt.Sprint(model.Requests()[2].Messages), plan)
}

func TestFaultsOfStockClientsBecomeErrors(t *testing.T) {
	request := &runtime.Request{Messages: []runtime.Message{runtime.User("Hi")}}
	_, err := stockClient(t, func(_ context.Context, _ *runtime.Request, stream func(string)) (runtime.Reply, error) {
		stream("Step 1: delete the old")
		return runtime.Reply{}, runtime.ErrTruncated
	}).Generate(t.Context(), request, func(string) {})
	want.Error(t, err, runtime.ErrTruncated)

	_, err = stockClient(t, runtimetest.Say()).Generate(t.Context(), request, func(string) {})
	want.Error(t, err, runtime.ErrUnavailable)

	llm, err := ollama.New(ollama.WithServerURL(modeltest.New(t, runtimetest.New(t)).URL))
	want.NoError(t, err)
	request.Tools = []runtime.ToolSpec{{Name: "f", Parameters: []byte("{}")}}
	_, err = langchain.FromModel(llm).Generate(t.Context(), request, func(string) {})
	want.Error(t, err, runtime.ErrRejected)
}

func TestHistorySurvivesARoundTrip(t *testing.T) {
	history := []runtime.Message{
		runtime.System("Be brief."), runtime.User("Look", runtime.ImageData("image/png", []byte{1})),
		runtime.Assistant("Sure.", runtime.ToolCall{ID: "a", Name: "f", Arguments: "{}"}), runtime.ToolResult("a", "done"),
	}
	back, err := langchain.FromMessages(langchain.ToMessages(history))
	if err != nil || !reflect.DeepEqual(back, history) {
		t.Errorf("got %+v, %v", back, err)
	}
}
