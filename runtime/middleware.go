package runtime

import (
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Middleware wraps the model calls and the tool calls of an agent, its sub-agents and its
// executions. Either function may be nil. In a list the first is outermost, and what an
// agent inherits comes after its own, so a parent has the last word on what runs.
type Middleware struct {
	// Model may change the request, answer it itself, or filter the reply: the text
	// that it hands to stream becomes the reply's text. It never sees reasoning.
	Model func(ctx context.Context, request *Request, stream func(string), next ModelHandler) (Reply, error)
	// Tool may change the arguments or the result, or block the call with an error that the model reads.
	Tool func(ctx context.Context, call Invocation, next ToolHandler) (string, error)
	// Local keeps it from executions, which can outlive the turn and its process.
	Local bool
}

// ModelHandler is the rest of a model call. See [Model.Generate].
type ModelHandler func(ctx context.Context, request *Request, stream func(string)) (Reply, error)

// ToolHandler is the rest of a tool call.
type ToolHandler func(ctx context.Context, call Invocation) (string, error)

// Invocation is a tool call on its way to the tool.
type Invocation struct {
	Tool Tool
	// Arguments are checked, and hold the bound parameters. Changed ones are checked and bound again.
	Arguments jsontext.Value
}

// WithMiddleware adds middleware to the runs and tool calls that are started with the result.
func WithMiddleware(ctx context.Context, added ...*Middleware) context.Context {
	f := frameOf(ctx)
	f.middleware = union(added, f.middleware)
	return f.in(ctx)
}

// Wrap returns copies of the tools with more [Tool.Middleware].
func Wrap(tools []Tool, middleware ...*Middleware) []Tool {
	wrapped := slices.Clone(tools)
	for i := range wrapped {
		wrapped[i].Middleware = union(wrapped[i].Middleware, middleware)
	}
	return wrapped
}

// union puts own before inherited. One that is in both keeps its inherited place.
func union[T comparable](own, inherited []T) []T {
	if len(own) == 0 {
		return inherited
	} else if len(inherited) == 0 {
		return slices.Clip(own)
	}
	return append(slices.DeleteFunc(slices.Clone(own), func(item T) bool { return slices.Contains(inherited, item) }), inherited...)
}

func wrapTool(chain []*Middleware, handler ToolHandler) ToolHandler {
	for _, m := range slices.Backward(chain) {
		if next := handler; m.Tool != nil {
			handler = func(ctx context.Context, call Invocation) (string, error) { return m.Tool(ctx, call, next) }
		}
	}
	return handler
}

func wrapModel(chain []*Middleware, model ModelHandler) ModelHandler {
	if !slices.ContainsFunc(chain, func(m *Middleware) bool { return m.Model != nil }) {
		return model
	}
	return func(ctx context.Context, request *Request, stream func(string)) (Reply, error) {
		var original Reply
		handler := func(ctx context.Context, request *Request, stream func(string)) (Reply, error) {
			reply, err := model(ctx, request, stream)
			reply.Usage = reply.Usage.Add(original.Usage) // of an earlier try
			original, reply.Reasoning = reply, ""
			return reply, err
		}
		for _, m := range slices.Backward(chain) {
			if m.Model != nil {
				handler = m.around(handler)
			}
		}
		own := *request
		own.Messages, own.Tools = slices.Clone(own.Messages), slices.Clone(own.Tools)
		reply, err := handler(ctx, &own, stream)
		reply.Reasoning, reply.Usage = original.Reasoning, original.Usage
		return reply, err
	}
}

// around keeps a reply's text the same as its stream, so that what a filter hid is not stored either.
func (m *Middleware) around(next ModelHandler) ModelHandler {
	return func(ctx context.Context, request *Request, stream func(string)) (Reply, error) {
		var in, out strings.Builder
		reply, err := m.Model(ctx, request, tee(&out, stream), func(ctx context.Context, request *Request, stream func(string)) (Reply, error) {
			return next(ctx, request, tee(&in, stream))
		})
		if in.Len()+out.Len() == 0 && err == nil {
			stream(reply.Text)
		} else if in.String() != out.String() {
			reply.Text = out.String()
		}
		return reply, err
	}
}

func tee(text *strings.Builder, stream func(string)) func(string) {
	return func(chunk string) {
		text.WriteString(chunk)
		stream(chunk)
	}
}
