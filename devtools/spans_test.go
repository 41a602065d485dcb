package devtools_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/deputy/deputy/devtools"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func TestSpansFormATreeUnderTheCallersTrace(t *testing.T) {
	const traceID, parentID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	recorded, model := tracetest.NewSpanRecorder(), script.New(t, planning()...)
	model.ModelInfo.Name = "openai/gpt"
	observer := devtools.Spans(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorded)), devtools.SpanConfig{})
	s := open(t, withModel(model, observer))
	request := httptest.NewRequest(http.MethodPost, "/", nil)
	request.Header.Set("Traceparent", "00-"+traceID+"-"+parentID+"-01")
	devtools.Traceparent(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		s.chat(journal.WithScope(r.Context(), ann), runtime.User("Plan it."))
	})).ServeHTTP(nil, request)
	observer.Flush()

	paths, attributes := map[string]string{parentID: "caller"}, ""
	var tree []string
	for _, span := range slices.Backward(recorded.Ended()) {
		want.Equal(t, "trace", span.SpanContext().TraceID().String(), traceID)
		path := paths[span.Parent().SpanID().String()] + " > " + span.Name()
		paths[span.SpanContext().SpanID().String()], tree = path, append(tree, path+" "+span.Status().Code.String())
		for _, a := range span.Attributes() {
			attributes += fmt.Sprintf("%s=%v ", a.Key, a.Value.AsInterface())
		}
	}
	want.Equal(t, "tree", strings.Join(tree, "\n"), `caller > invoke_agent root Unset
caller > invoke_agent root > execute_tool plan Unset
caller > invoke_agent root > execute_tool plan > plan planner Unset
caller > invoke_agent root > execute_tool plan > plan planner > chat gpt Unset
caller > invoke_agent root > execute_tool plan > plan planner > chat gpt Error
caller > invoke_agent root > chat gpt Unset`)
	want.In(t, attributes, "gen_ai.provider.name=openai", "gen_ai.usage.input_tokens=420", "gen_ai.usage.cache_read.input_tokens=300", "gen_ai.conversation.id=c1")
}

func TestSpansAreExportedAsTheEnvironmentSays(t *testing.T) {
	for _, capture := range []bool{false, true} {
		bodies := make(chan []byte, 16)
		collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			bodies <- append(body, r.URL.Path...)
		}))
		setOTel(t, "OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", fmt.Sprint(capture))
		observer, shutdown, err := devtools.ExportSpans(t.Context())
		want.NoError(t, err)
		s := open(t, withModel(script.New(t, planning()...), observer))
		s.chat(s.as(ann), runtime.User("Plan my move."))
		want.NoError(t, shutdown(t.Context()))
		collector.Close()

		sent := string(<-bodies)
		want.In(t, sent, "/v1/traces", "deputy", "invoke_agent root")
		want.NotIn(t, sent, "HIDDEN")
		for _, content := range []string{"Plan my move.", "Roll out SSO", "Stage it."} {
			want.Equal(t, content, strings.Contains(sent, content), capture)
		}
	}
}

func TestNoSpansAreExportedWithoutAUsableEndpoint(t *testing.T) {
	setOTel(t)
	observer, _, err := devtools.ExportSpans(t.Context())
	want.Equal(t, "nothing, and no error", observer == nil && err == nil, true)
	setOTel(t, "OTEL_EXPORTER_OTLP_ENDPOINT", "not a URL")
	_, _, err = devtools.ExportSpans(t.Context())
	want.In(t, fmt.Sprint(err), "must be a URL")
}

// setOTel leaves only these names and values in the OTEL_ variables.
func setOTel(t *testing.T, pairs ...string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for pair := range slices.Chunk(pairs, 2) {
		t.Setenv(pair[0], pair[1])
	}
}

func TestCapturedContentIsValidUTF8(t *testing.T) {
	recorded := tracetest.NewSpanRecorder()
	observer := devtools.Spans(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorded)), devtools.SpanConfig{CaptureContent: true})
	toolPage(t, "caf\xe9", observer)
	observer.Flush()
	var all string
	for _, span := range recorded.Ended() {
		for _, a := range span.Attributes() {
			all += a.Value.AsString()
		}
	}
	want.In(t, all, "caf")
	want.NotIn(t, all, "\xe9")
}

func TestASpanWhoseEndWasDroppedIsNotKeptForever(t *testing.T) {
	recorded := tracetest.NewSpanRecorder()
	observer := devtools.Spans(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorded)), devtools.SpanConfig{})
	for i, ended := range []int{0, 0, 1} {
		start := runtime.Event{Kind: runtime.RunStart, Run: fmt.Sprint(i), Time: time.Now().Add(time.Duration(4*i) * time.Hour)}
		observer.Observe(observer.Enter(t.Context(), start), start)
		want.Equal(t, "spans ended", len(recorded.Ended()), ended)
	}
}
