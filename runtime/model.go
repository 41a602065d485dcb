package runtime

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"
)

// Model is a language model. Implementations are safe for concurrent use.
type Model interface {
	// Info describes the model. It is asked before every call, so it caches what it has to look up.
	Info(ctx context.Context) ModelInfo

	// Generate makes one call and leaves the request unchanged. It hands each
	// piece of the reply's text to stream, which is never nil, on the calling
	// goroutine. An empty piece says that the model is at work on something else,
	// such as a thought or a call. With an error, the Reply holds what had arrived by then.
	Generate(ctx context.Context, request *Request, stream func(text string)) (Reply, error)
}

// ModelInfo is what the loop must know about a model. The zero value is safe.
type ModelInfo struct {
	// Name is "provider/model".
	Name string
	// ContextWindow is in tokens. If it is 0, history is cut only after an overflow error.
	ContextWindow int
	// Thinking says how reasoning can turn up in the model's text.
	Thinking Thinking
	// ThinksNatively leaves the "reasoning" field out of output schemas.
	ThinksNatively bool
	// FormatWithTools is set if one request may carry both tools and a Format.
	FormatWithTools bool
	// Guided is set for a model whose own tool calls are unreliable. It is offered no tools,
	// and is instead asked one small question at a time: which tool, and then with what.
	Guided bool
}

// Request is one call to a model.
type Request struct {
	System string
	// Messages has the shape that every provider accepts: it starts with the
	// user and ends with the user or a tool, no two neighbours but tool results
	// share a role, and each call has a unique id and is answered at once.
	// Speakers' names are in the text. For an image or a file that it cannot take, a model sends its AsText.
	Messages []Message
	Tools    []ToolSpec
	// Format asks for JSON. System already describes it. Pass the reply through [Schema.Check]: to enforce
	// a schema, a provider may need a null for a property that is left out, and a free-form object as a string.
	Format *Format
	Settings

	wantsJSON bool // also when Format had to be left out
}

// Settings tune a model call.
type Settings struct {
	// Temperature is sent only if it is set.
	Temperature *float64
	// MaxOutputTokens defaults to the provider's own limit.
	MaxOutputTokens int
	// Task is the kind of work, such as "plan", by which a router picks a model.
	Task string
	// Priority orders the calls that wait for a busy model, highest first.
	Priority int
}

// ToolSpec is a tool as a model sees it.
type ToolSpec struct {
	Name        string         `json:"name"`
	Description string         `json:"description,omitzero"`
	Parameters  jsontext.Value `json:"parameters"`
}

// Format is a named JSON Schema for a reply. The order of its keys matters.
type Format struct {
	Name   string         `json:"name"`
	Schema jsontext.Value `json:"schema"`
}

// Reply is a model's answer to one request.
type Reply struct {
	// Model names the model that answered, which behind a fallback or router may vary.
	Model string
	Text  string
	Calls []ToolCall
	// Truncated is set if the reply was cut off at a token limit.
	Truncated bool
	// Reasoning is private: only an [Observer] that asks for it sees it.
	Reasoning string
	State     *State
	// Usage is zero if the provider reported none.
	Usage Usage
	// Body, if set, renders the request as it was sent, less any [State].
	Body func() []byte
}

// Usage counts what model calls consumed. Input includes the cached tokens, and Output the reasoning ones.
type Usage struct {
	Input      int `json:"input"`
	Output     int `json:"output"`
	Cached     int `json:"cached,omitzero"`
	CacheWrite int `json:"cacheWrite,omitzero"`
	Reasoning  int `json:"reasoning,omitzero"`
	// Cost is in the currency of the configured prices.
	Cost float64 `json:"cost,omitzero"`
	// Calls counts the model calls, and Unknown those whose usage was not reported. The loop sets both.
	Calls   int `json:"calls,omitzero"`
	Unknown int `json:"unknown,omitzero"`
}

// Add returns the sum of two usages.
func (u Usage) Add(v Usage) Usage {
	return Usage{
		Input: u.Input + v.Input, Output: u.Output + v.Output,
		Cached: u.Cached + v.Cached, CacheWrite: u.CacheWrite + v.CacheWrite, Reasoning: u.Reasoning + v.Reasoning,
		Cost: u.Cost + v.Cost, Calls: u.Calls + v.Calls, Unknown: u.Unknown + v.Unknown,
	}
}
