package langchain

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/tmc/langchaingo/llms"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/runtime"
)

// llm is an [llms.Model] made of a function, which hands its text to stream as it comes.
type llm func(ctx context.Context, history []runtime.Message, options *llms.CallOptions, stream func(string)) (runtime.Reply, error)

// ToModel makes a model usable in chains and agents. It honours the options
// for tools, JSON mode, temperature, token limit, stop words and streaming.
func ToModel(model runtime.Model) llms.Model {
	model = runtime.HideThinking(model)
	return llm(func(ctx context.Context, history []runtime.Message, options *llms.CallOptions, stream func(string)) (runtime.Reply, error) {
		request, err := newRequest(history, options)
		if err != nil {
			return runtime.Reply{}, err
		}
		return model.Generate(ctx, request, stream)
	})
}

// AgentModel makes an agent, such as a root agent, usable as a model. It keeps its own tools and settings.
func AgentModel(agent *runtime.Agent) llms.Model {
	return llm(func(ctx context.Context, history []runtime.Message, _ *llms.CallOptions, stream func(string)) (reply runtime.Reply, _ error) {
		for event, err := range agent.Stream(ctx, history...) {
			switch {
			case err != nil:
				return reply, err
			case event.Kind == runtime.TextDelta:
				stream(event.Text)
			case event.Kind == runtime.RunEnd:
				reply = runtime.Reply{Text: event.Result.Text, Usage: event.Result.Usage, Truncated: event.Result.Stop == runtime.StopTruncated}
			}
		}
		return reply, nil
	})
}

func (f llm) Call(ctx context.Context, prompt string, options ...llms.CallOption) (string, error) {
	return llms.GenerateFromSinglePrompt(ctx, f, prompt, options...)
}

func (f llm) GenerateContent(ctx context.Context, messages []llms.MessageContent, options ...llms.CallOption) (*llms.ContentResponse, error) {
	history, err := FromMessages(messages)
	if err != nil {
		return nil, err
	}
	var o llms.CallOptions
	for _, option := range options {
		option(&o)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stream := func(text string) {
		if o.StreamingFunc != nil && text != "" && ctx.Err() == nil {
			if err := o.StreamingFunc(ctx, []byte(text)); err != nil {
				cancel(err)
			}
		}
	}
	held := len(o.StopWords) > 0
	reply, err := f(ctx, history, &o, func(text string) {
		if !held {
			stream(text)
		}
	})
	for _, word := range o.StopWords {
		if word != "" {
			reply.Text, _, _ = strings.Cut(reply.Text, word)
		}
	}
	if held && err == nil {
		stream(reply.Text)
	}
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return nil, err
	}
	return response(reply), nil
}

func newRequest(history []runtime.Message, options *llms.CallOptions) (*runtime.Request, error) {
	request := &runtime.Request{Settings: runtime.Settings{MaxOutputTokens: options.MaxTokens}}
	if options.Temperature != 0 { // langchaingo cannot tell 0 from unset
		request.Temperature = &options.Temperature
	}
	var system []string
	for _, m := range history {
		for i, call := range m.Calls {
			// langchaingo's agents replay a call with its bare input, where providers need an object.
			if arguments := jsontext.Value(call.Arguments); arguments.Kind() != '{' || !arguments.IsValid() {
				m.Calls[i].Arguments = `{"__arg1":` + string(jsonreply.Quote(call.Arguments)) + `}`
			}
		}
		last := len(request.Messages) - 1
		switch {
		case m.Role == runtime.RoleSystem:
			system = append(system, m.Text)
		case last >= 0 && m.Role != runtime.RoleTool && m.Role == request.Messages[last].Role:
			joined := &request.Messages[last]
			joined.Text = strings.TrimSpace(joined.Text + "\n\n" + m.Text)
			joined.Images, joined.Files = append(joined.Images, m.Images...), append(joined.Files, m.Files...)
			joined.Calls = append(joined.Calls, m.Calls...)
		default:
			request.Messages = append(request.Messages, m)
		}
	}
	if options.JSONMode {
		system = append(system, "Answer with one JSON object and nothing else.")
		request.Format = &runtime.Format{Name: "answer", Schema: []byte(`{"type":"object"}`)}
	}
	request.System = strings.Join(system, "\n\n")
	functions := slices.Clone(options.Functions)
	for _, tool := range options.Tools {
		if tool.Function == nil {
			return nil, errors.New("only function tools are supported")
		}
		functions = append(functions, *tool.Function)
	}
	for _, function := range functions {
		parameters, err := json.Marshal(function.Parameters, jsonv1.DefaultOptionsV1())
		if err != nil {
			return nil, fmt.Errorf("parameters of %s: %w", function.Name, err)
		} else if function.Parameters == nil {
			parameters = []byte(`{"type":"object","properties":{}}`)
		}
		request.Tools = append(request.Tools, runtime.ToolSpec{Name: function.Name, Description: function.Description, Parameters: parameters})
	}
	return request, nil
}

func response(reply runtime.Reply) *llms.ContentResponse {
	u := reply.Usage
	choice := &llms.ContentChoice{Content: reply.Text, StopReason: "stop", GenerationInfo: map[string]any{
		"PromptTokens": u.Input, "CompletionTokens": u.Output, "TotalTokens": u.Input + u.Output,
		"PromptCachedTokens": u.Cached, "ReasoningTokens": u.Reasoning,
	}}
	for _, call := range reply.Calls {
		call.ID = cmp.Or(call.ID, "call_"+rand.Text())
		choice.ToolCalls = append(choice.ToolCalls, toCall(call))
		choice.FuncCall, choice.StopReason = choice.ToolCalls[0].FunctionCall, "tool_calls"
	}
	if reply.Truncated {
		choice.StopReason = "length"
	}
	return &llms.ContentResponse{Choices: []*llms.ContentChoice{choice}}
}
