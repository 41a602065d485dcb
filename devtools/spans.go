package devtools

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/internal/traceparent"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service"
	"github.com/deputy/deputy/service/traces"
)

// SpanConfig configures [Spans].
type SpanConfig struct {
	// CaptureContent adds messages, tool arguments and results, and the text of errors. Reasoning is never added.
	CaptureContent bool
}

// Spans returns an observer that reports runs as spans, by OpenTelemetry's GenAI conventions of v1.41.
// A run is a child of the span in its context, and a tool finds its own span in the context that it is given.
func Spans(provider trace.TracerProvider, config SpanConfig) *runtime.Observer {
	s := &spanner{SpanConfig: config, tracer: provider.Tracer("github.com/deputy/deputy")}
	return &runtime.Observer{Enter: s.enter, Observe: s.observe}
}

type spanner struct {
	SpanConfig
	tracer trace.Tracer
	open   sync.Map // of openSpan, by spanKey
	swept  time.Time
}

type openSpan struct {
	trace.Span
	started time.Time
}

// spanLife is how long a span waits for its end, which may have been dropped.
const spanLife = 6 * time.Hour

func (s *spanner) sweep(now time.Time) {
	if now.Sub(s.swept) < time.Minute {
		return
	}
	s.swept = now
	for key, span := range s.open.Range {
		if now.Sub(span.(openSpan).started) > spanLife {
			s.close(key.(spanKey), runtime.Event{Time: now}, attribute.String("deputy.outcome", traces.Unfinished))
		}
	}
}

// spanKey names an agent's run or, with a call, one of its tool calls.
type spanKey struct{ run, call string }

// enter starts the span of a run or a tool call, before any work that could continue the trace.
func (s *spanner) enter(ctx context.Context, e runtime.Event) context.Context {
	key, operation, name := spanKey{run: e.Run}, "invoke_agent", e.Agent
	attributes := []attribute.KeyValue{semconv.GenAIAgentName(e.Agent)}
	if e.Kind == runtime.ToolStart {
		key.call, operation, name = e.Tool.Call.ID, "execute_tool", traces.ToolName(e.Tool)
		attributes = []attribute.KeyValue{semconv.GenAIToolName(name), semconv.GenAIToolCallID(key.call), semconv.GenAIToolType("function")}
	} else if e.Agent == planner.Name {
		operation = "plan"
	}
	span := s.start(ctx, operation, name, trace.WithTimestamp(e.Time), trace.WithAttributes(attributes...))
	s.open.Store(key, openSpan{span, e.Time})
	return withTraceparent(trace.ContextWithSpan(ctx, span))
}

// withTraceparent hands the span of ctx to tools that do not link OpenTelemetry.
func withTraceparent(ctx context.Context) context.Context {
	header := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, header)
	return traceparent.With(ctx, header.Get("traceparent"))
}

// providerNames are the conventions' names, where they differ from ours.
var providerNames = map[string]attribute.KeyValue{
	"openai-responses": semconv.GenAIProviderNameOpenAI, "azure": semconv.GenAIProviderNameAzureAIOpenAI,
	"gemini": semconv.GenAIProviderNameGCPGemini, "vertex": semconv.GenAIProviderNameGCPVertexAI,
	"mistral": semconv.GenAIProviderNameMistralAI, "bedrock": semconv.GenAIProviderNameAWSBedrock, "xai": semconv.GenAIProviderNameXAI,
}

func (s *spanner) observe(ctx context.Context, e runtime.Event) {
	s.sweep(e.Time)
	switch e.Kind {
	case runtime.RunEnd, runtime.DelegateComplete:
		s.close(spanKey{run: e.Run}, e, attribute.String("deputy.outcome", string(e.Result.Stop)))
	case runtime.ToolEnd:
		var content []attribute.KeyValue
		if s.CaptureContent {
			content = append(content, semconv.GenAIToolCallArgumentsKey.String(valid(e.Tool.Call.Arguments)), semconv.GenAIToolCallResultKey.String(valid(e.Tool.Result)))
		}
		s.close(spanKey{e.Run, e.Tool.Call.ID}, e, content...)
	case runtime.ModelEnd:
		provider, model, named := strings.Cut(e.Model.Name, "/")
		if !named {
			provider, model = "unknown", provider
		}
		name, renamed := providerNames[provider]
		if !renamed {
			name = semconv.GenAIProviderNameKey.String(provider)
		}
		span := s.start(ctx, "chat", model, trace.WithTimestamp(e.Time.Add(-e.Model.Duration)), trace.WithSpanKind(trace.SpanKindClient))
		span.SetAttributes(name, semconv.GenAIRequestModel(model), semconv.GenAIAgentName(e.Agent))
		if span.IsRecording() {
			s.describeCall(span, e.Model)
		}
		s.end(span, e)
	}
}

func (s *spanner) start(ctx context.Context, operation, name string, options ...trace.SpanStartOption) trace.Span {
	_, span := s.tracer.Start(ctx, operation+" "+name, append(options, trace.WithAttributes(semconv.GenAIOperationNameKey.String(operation)))...)
	if conversation := journal.ScopeOf(ctx).Conversation; conversation != "" {
		span.SetAttributes(semconv.GenAIConversationID(conversation))
	}
	return span
}

func (s *spanner) close(key spanKey, e runtime.Event, attributes ...attribute.KeyValue) {
	if open, found := s.open.LoadAndDelete(key); found {
		span := open.(openSpan)
		span.SetAttributes(attributes...)
		s.end(span, e)
	}
}

func (s *spanner) end(span trace.Span, e runtime.Event) {
	if e.Err != nil {
		description := traces.Cause(e.Err)
		if s.CaptureContent {
			description = valid(e.Err.Error())
		}
		_, code := service.Classify(e.Err)
		span.SetAttributes(semconv.ErrorTypeKey.String(code))
		span.SetStatus(codes.Error, description)
	}
	span.End(trace.WithTimestamp(e.Time))
}

func (s *spanner) describeCall(span trace.Span, call *runtime.ModelCall) {
	finish := "stop"
	if call.Reply.Truncated {
		finish = "length"
	} else if len(call.Reply.Calls) > 0 {
		finish = "tool_call"
	}
	span.SetAttributes(semconv.GenAIResponseFinishReasons(finish))
	if usage := call.Reply.Usage; usage.Input+usage.Output > 0 {
		span.SetAttributes(semconv.GenAIUsageInputTokens(usage.Input), semconv.GenAIUsageOutputTokens(usage.Output),
			semconv.GenAIUsageCacheReadInputTokens(usage.Cached), semconv.GenAIUsageCacheCreationInputTokens(usage.CacheWrite),
			semconv.GenAIUsageReasoningOutputTokens(usage.Reasoning))
	}
	if call.FirstText > 0 {
		span.SetAttributes(semconv.GenAIResponseTimeToFirstChunk(call.FirstText.Seconds()))
	}
	if call.Request.Temperature != nil {
		span.SetAttributes(semconv.GenAIRequestTemperature(*call.Request.Temperature))
	}
	if call.Request.MaxOutputTokens > 0 {
		span.SetAttributes(semconv.GenAIRequestMaxTokens(call.Request.MaxOutputTokens))
	}
	if !s.CaptureContent {
		return
	}
	input := make([]spanMessage, len(call.Request.Messages))
	for i, m := range call.Request.Messages {
		input[i] = newSpanMessage(m)
	}
	output := newSpanMessage(runtime.Assistant(call.Reply.Text, call.Reply.Calls...))
	output.FinishReason = finish
	span.SetAttributes(asJSON(semconv.GenAISystemInstructionsKey, []spanPart{{Type: "text", Content: call.Request.System}}),
		asJSON(semconv.GenAIInputMessagesKey, input), asJSON(semconv.GenAIOutputMessagesKey, []spanMessage{output}))
}

type spanMessage struct {
	Role         runtime.Role `json:"role"`
	Parts        []spanPart   `json:"parts"`
	FinishReason string       `json:"finish_reason,omitzero"`
}

type spanPart struct {
	Type      string `json:"type"`
	Content   string `json:"content,omitzero"`
	ID        string `json:"id,omitzero"`
	Name      string `json:"name,omitzero"`
	Arguments string `json:"arguments,omitzero"`
	Response  string `json:"response,omitzero"`
}

func newSpanMessage(m runtime.Message) spanMessage {
	out := spanMessage{Role: m.Role}
	if m.Role == runtime.RoleTool {
		out.Parts = append(out.Parts, spanPart{Type: "tool_call_response", ID: m.CallID, Response: m.Text})
	} else if m.Text != "" {
		out.Parts = append(out.Parts, spanPart{Type: "text", Content: m.Text})
	}
	for _, call := range m.Calls {
		out.Parts = append(out.Parts, spanPart{Type: "tool_call", ID: call.ID, Name: call.Name, Arguments: call.Arguments})
	}
	return out
}

func asJSON[T spanMessage | spanPart](key attribute.Key, items []T) attribute.KeyValue {
	encoded, _ := json.Marshal(items, jsontext.AllowInvalidUTF8(true)) // they hold only strings
	return key.String(string(encoded))
}
