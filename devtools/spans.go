package devtools

import (
	"context"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/deputy/deputy/agents/planner"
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
// A run is a child of the span in its context.
func Spans(provider trace.TracerProvider, config SpanConfig) *runtime.Observer {
	s := &spanner{SpanConfig: config, tracer: provider.Tracer("github.com/deputy/deputy"), open: map[spanKey]openSpan{}}
	return &runtime.Observer{Observe: s.observe}
}

type spanner struct {
	SpanConfig
	tracer trace.Tracer
	open   map[spanKey]openSpan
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
	for key, span := range s.open {
		if now.Sub(span.started) > spanLife {
			s.close(key, runtime.Event{Time: now}, attribute.String("deputy.outcome", traces.Unfinished))
		}
	}
}

// spanKey names an agent's run or, with a call, one of its tool calls.
type spanKey struct{ run, call string }

func (s *spanner) observe(ctx context.Context, e runtime.Event) {
	s.sweep(e.Time)
	run := spanKey{run: e.Run}
	switch e.Kind {
	case runtime.RunStart, runtime.DelegateStart:
		operation := "invoke_agent"
		if e.Agent == planner.Name {
			operation = "plan"
		}
		s.open[run] = openSpan{s.start(ctx, spanKey{e.ParentRun, e.ParentCall}, operation, e.Agent, trace.WithTimestamp(e.Time)), e.Time}
		s.open[run].SetAttributes(semconv.GenAIAgentName(e.Agent))
	case runtime.RunEnd, runtime.DelegateComplete:
		s.close(run, e, attribute.String("deputy.outcome", string(e.Result.Stop)))
	case runtime.ToolStart:
		name := traces.ToolName(e.Tool)
		span := s.start(ctx, run, "execute_tool", name, trace.WithTimestamp(e.Time))
		span.SetAttributes(semconv.GenAIToolName(name), semconv.GenAIToolCallID(e.Tool.Call.ID), semconv.GenAIToolType("function"))
		s.open[spanKey{e.Run, e.Tool.Call.ID}] = openSpan{span, e.Time}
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
		span := s.start(ctx, run, "chat", model, trace.WithTimestamp(e.Time.Add(-e.Model.Duration)), trace.WithSpanKind(trace.SpanKindClient))
		span.SetAttributes(semconv.GenAIProviderNameKey.String(provider), semconv.GenAIRequestModel(model), semconv.GenAIAgentName(e.Agent))
		if span.IsRecording() {
			s.describeCall(span, e.Model)
		}
		s.end(span, e)
	}
}

func (s *spanner) start(ctx context.Context, parent spanKey, operation, name string, options ...trace.SpanStartOption) trace.Span {
	if above, found := s.open[parent]; found {
		ctx = trace.ContextWithSpan(ctx, above.Span)
	}
	_, span := s.tracer.Start(ctx, operation+" "+name, append(options, trace.WithAttributes(semconv.GenAIOperationNameKey.String(operation)))...)
	if conversation := journal.ScopeOf(ctx).Conversation; conversation != "" {
		span.SetAttributes(semconv.GenAIConversationID(conversation))
	}
	return span
}

func (s *spanner) close(key spanKey, e runtime.Event, attributes ...attribute.KeyValue) {
	if span, found := s.open[key]; found {
		delete(s.open, key)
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
