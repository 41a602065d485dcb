package langchain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/tmc/langchaingo/llms"

	"github.com/deputy/deputy/runtime"
)

// FromModel lets any langchaingo model drive an agent, with these options on every call.
// It streams only requests without tools, since langchaingo's clients garble streamed calls.
func FromModel(model llms.Model, options ...llms.CallOption) runtime.Model {
	kind := reflect.TypeOf(model)
	if kind.Kind() == reflect.Pointer {
		kind = kind.Elem()
	}
	return runtime.HideThinking(&foreignModel{model: model, options: options, client: path.Base(kind.PkgPath())})
}

type foreignModel struct {
	model   llms.Model
	options []llms.CallOption
	client  string // the name of its package
}

func (m *foreignModel) name() string { return "langchaingo/" + m.client }

func (m *foreignModel) Info(context.Context) runtime.ModelInfo {
	info := runtime.ModelInfo{Name: m.name()}
	if m.client == "ollama" { // past its default window, Ollama drops old messages without an error
		info.ContextWindow = 4096
	}
	return info
}

// Generate asks again with notes in place of images if the model refuses a request that has some.
func (m *foreignModel) Generate(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	reply, err := m.generate(ctx, request, stream)
	if !errors.Is(err, runtime.ErrRejected) || reply.Text != "" ||
		!slices.ContainsFunc(request.Messages, func(m runtime.Message) bool { return len(m.Images) > 0 }) {
		return reply, err
	}
	plain := *request
	plain.Messages = slices.Clone(request.Messages)
	for i := range plain.Messages {
		m := &plain.Messages[i]
		m.Text, m.Images, m.Files = m.AsText(), nil, nil
	}
	return m.generate(ctx, &plain, stream)
}

func (m *foreignModel) generate(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	options, err := m.callOptions(request)
	if err != nil {
		return runtime.Reply{}, m.failure(runtime.ErrRejected, err)
	}
	response, streamed, err := m.relay(ctx, request, options, stream)
	reply := runtime.Reply{Model: m.name(), Text: streamed}
	typed, _ := errors.AsType[*runtime.ModelError](err)
	switch {
	case ctx.Err() != nil: // the clients may report a cancelled call as finished
		return reply, ctx.Err()
	case typed != nil:
		return reply, typed
	case err != nil:
		return reply, explain(m.name(), err, streamed)
	}
	text, reason := merge(response, &reply)
	reply.Truncated = reason == "length" || reason == "max_tokens" || reason == "FinishReasonMaxTokens"
	rest, continues := strings.CutPrefix(text, streamed)
	switch {
	case reason == "refusal" || reason == "content_filter" || reason == "FinishReasonSafety" || reason == "FinishReasonRecitation":
		return reply, m.failure(runtime.ErrRefusal, nil)
	case reason == "" && m.client == "openai" && len(request.Tools) == 0: // how that client reports a dropped stream
		return reply, m.failure(runtime.ErrTruncated, nil)
	case text == "" && len(reply.Calls) == 0 && !reply.Truncated:
		return reply, m.failure(runtime.ErrUnavailable, errors.New("the reply was empty"))
	case continues && rest != "":
		reply.Text = text
		stream(rest)
	}
	return reply, nil
}

// relay makes the call, and brings its chunks to this goroutine from whichever one the client uses.
func (m *foreignModel) relay(ctx context.Context, request *runtime.Request, options []llms.CallOption, stream func(string)) (*llms.ContentResponse, string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	chunks, done := make(chan string), make(chan struct{})
	if len(request.Tools) == 0 {
		options = append(options, llms.WithStreamingFunc(func(_ context.Context, chunk []byte) error {
			select {
			case chunks <- string(chunk):
			case <-ctx.Done():
			}
			return ctx.Err()
		}))
	}
	messages := m.messages(request)
	var response *llms.ContentResponse
	var err error
	go func() {
		defer close(done)
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("it panicked: %v", cause)
			}
		}()
		response, err = m.model.GenerateContent(ctx, messages, options...)
	}()
	var streamed strings.Builder
	for {
		select {
		case chunk := <-chunks:
			streamed.WriteString(chunk)
			stream(chunk)
		case <-done:
			return response, streamed.String(), err
		case <-ctx.Done():
			return nil, streamed.String(), ctx.Err()
		}
	}
}

func (m *foreignModel) messages(request *runtime.Request) (messages []llms.MessageContent) {
	if request.System != "" {
		messages = append(messages, llms.TextParts(llms.ChatMessageTypeSystem, request.System))
	}
	for _, message := range ToMessages(request.Messages) {
		if m.client != "anthropic" || message.Role != llms.ChatMessageTypeAI {
			messages = append(messages, message)
			continue
		}
		for i := range message.Parts { // that client sends only the first part of each
			messages = append(messages, llms.MessageContent{Role: message.Role, Parts: message.Parts[i : i+1]})
		}
	}
	return messages
}

func (m *foreignModel) callOptions(request *runtime.Request) ([]llms.CallOption, error) {
	options := append([]llms.CallOption{}, m.options...)
	if request.Temperature != nil {
		options = append(options, llms.WithTemperature(*request.Temperature))
	}
	if request.MaxOutputTokens > 0 {
		options = append(options, llms.WithMaxTokens(request.MaxOutputTokens))
	}
	if len(request.Tools) == 0 {
		return options, nil
	}
	if m.client == "ollama" {
		return nil, errors.New(`langchaingo's Ollama client drops tools: use models.Open("ollama/MODEL")`)
	}
	var tools []llms.Tool
	for _, spec := range request.Tools {
		var parameters map[string]any // the one form that every client reads
		if err := json.Unmarshal(spec.Parameters, &parameters); err != nil {
			return nil, fmt.Errorf("parameters of %s: %w", spec.Name, err)
		}
		tools = append(tools, llms.Tool{Type: "function", Function: &llms.FunctionDefinition{Name: spec.Name, Description: spec.Description, Parameters: parameters}})
	}
	return append(options, llms.WithTools(tools)), nil
}

func (m *foreignModel) failure(kind, cause error) error {
	return &runtime.ModelError{Kind: kind, Model: m.name(), Cause: cause}
}

// merge joins the choices, of which some clients return one per content block.
func merge(response *llms.ContentResponse, reply *runtime.Reply) (text, reason string) {
	for _, choice := range cmp.Or(response, &llms.ContentResponse{}).Choices {
		text, reason = text+choice.Content, cmp.Or(choice.StopReason, reason)
		reply.Reasoning += choice.ReasoningContent
		for _, call := range choice.ToolCalls {
			reply.Calls = append(reply.Calls, fromCall(call))
		}
		count := func(key string) int {
			if n := reflect.ValueOf(choice.GenerationInfo[key]); n.CanInt() { // Google's client counts in int32
				return int(n.Int())
			}
			return 0
		}
		u := &reply.Usage
		read, written := count("CacheReadInputTokens"), count("CacheCreationInputTokens") // which InputTokens leaves out
		u.Input = max(u.Input, count("PromptTokens"), count("InputTokens")+read+written)
		u.Output = max(u.Output, count("CompletionTokens"), count("OutputTokens"))
		u.Cached, u.CacheWrite = max(u.Cached, count("PromptCachedTokens"), read), max(u.CacheWrite, written)
		u.Reasoning = max(u.Reasoning, count("ReasoningTokens"))
	}
	return text, reason
}
