package devtools_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/devtools"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/models/modeltest"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

// observed returns all the traces and spans that act leaves.
func observed(t *testing.T, config service.Config, act func(site)) string {
	recorded := tracetest.NewSpanRecorder()
	spans := devtools.Spans(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorded)), devtools.SpanConfig{CaptureContent: !config.Traces.OmitContent})
	config.Go.Observers = []*runtime.Observer{spans}
	s := open(t, config)
	act(s)
	spans.Flush()
	want.NoError(t, s.Recorder().Flush(t.Context()))
	var all strings.Builder
	for record, err := range s.Bus().Read(t.Context(), journal.Key{Stream: bus.TraceStream}, 0) {
		want.NoError(t, err)
		all.Write(record.Data)
	}
	for _, span := range recorded.Ended() {
		fmt.Fprint(&all, span.Name(), span.Status())
		for _, a := range span.Attributes() {
			fmt.Fprint(&all, a.Value.AsInterface())
		}
	}
	return all.String()
}

func TestNeitherTracesNorSpansHoldReasoningHoweverItIsWritten(t *testing.T) {
	for _, reply := range []string{
		`{"reasoning":"HIDDEN`, `{"Reasoning":"HIDDEN","answer":1}`, "```json\n{\"reasoning\":\"HIDDEN\",\"final_answer\":\"1. Go.\"}\n```",
		`<think>HIDDEN</think>{"final_answer":"1. Go."}`, `<think>HIDDEN`, `{"reasoning":["HIDDEN"],"final_answer":"1. Go."}`,
		`{'reasoning': 'HIDDEN', 'final_answer': '1. Go.'}`, `{"reasoning":"HIDDEN","steps":[]}`,
	} {
		for _, omit := range []bool{false, true} {
			rootModel := script.New(t, script.Call("plan", `{"task":"WRITTEN"}`))
			rootModel.Otherwise = script.Say("WRITTEN")
			plannerModel := script.New(t)
			plannerModel.Otherwise = script.Say(reply)
			config := service.Config{Model: modeltest.New(t, rootModel).Config(), Traces: service.TracesConfig{OmitContent: omit}}
			config.Planner.Model = modeltest.New(t, plannerModel).Config()
			all := observed(t, config, func(s site) {
				s.chat(s.as(ann), runtime.User("WRITTEN"))
				_, err := s.Executions().Run(s.as(ann), executor.Request{Goal: "WRITTEN"})
				want.NoError(t, err)
			})
			if i := strings.Index(all, "HIDDEN"); i >= 0 {
				t.Errorf("%s is in …%s…", reply, all[max(i-200, 0):min(i+50, len(all))])
			}
			want.Equal(t, "content is there after "+reply, strings.Contains(all, "WRITTEN"), !omit)
		}
	}
}

func TestAKeyThatTheProviderEchoesIsNotTraced(t *testing.T) {
	const key = "dummy-0123456789abcdef"
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"error":{"message":"Incorrect key: %s"}}`, r.Header.Get("Authorization"))
	}))
	defer provider.Close()
	config := service.Config{Model: models.Config{Name: "openai/gpt", BaseURL: provider.URL, APIKey: key}}
	all := observed(t, config, func(s site) { s.chat(s.as(ann), runtime.User("Hi")) })
	want.In(t, all, "Incorrect key")
	want.NotIn(t, all, key)
}
