package devtools_test

import (
	"context"
	"fmt"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/deputy/deputy/devtools"
	"github.com/deputy/deputy/internal/traceparent"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func TestATraceContinuesIntoToolsAndNamesProvidersByTheConventions(t *testing.T) {
	for ours, theirs := range map[string]string{"gemini": "gcp.gemini", "azure": "azure.ai.openai", "mistral": "mistral_ai", "openai-responses": "openai", "vllm": "vllm"} {
		recorded, model := tracetest.NewSpanRecorder(), script.New(t, script.Call("find", "{}"), script.Say("Found."))
		model.ModelInfo.Name = ours + "/m"
		observer := devtools.Spans(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorded)), devtools.SpanConfig{})
		var header string
		var inTool trace.SpanContext
		find := runtime.NewTool("find", "Finds.", func(ctx context.Context, _ struct{}) (string, error) {
			header, inTool = traceparent.Of(ctx), trace.SpanContextFromContext(ctx)
			return "ok", nil
		})
		agent, err := runtime.New(runtime.Config{Name: "bot", Model: model, Tools: []runtime.Tool{find}, Observers: []*runtime.Observer{observer}})
		want.NoError(t, err)
		_, err = agent.Run(t.Context(), runtime.User("Find it."))
		want.NoError(t, err)
		observer.Flush()

		chat, tool := recorded.Ended()[0], recorded.Ended()[1]
		want.Equal(t, "span", tool.Name(), "execute_tool find")
		want.Equal(t, "header", header, fmt.Sprintf("00-%s-%s-01", tool.SpanContext().TraceID(), tool.SpanContext().SpanID()))
		want.Equal(t, "the tool's span", inTool.SpanID(), tool.SpanContext().SpanID())
		var provider string
		for _, a := range chat.Attributes() {
			if a.Key == "gen_ai.provider.name" {
				provider = a.Value.AsString()
			}
		}
		want.Equal(t, "provider", provider, theirs)
	}
}
