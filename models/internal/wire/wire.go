// Package wire is what the wire formats share: the HTTP exchange, retries,
// errors, and JSON reading and writing that allocate nothing.
package wire

import (
	"bytes"
	"strings"

	"github.com/deputy/deputy/runtime"
)

// Format is one provider protocol.
type Format struct {
	// Path follows the base URL.
	Path string
	// Headers go with every request.
	Headers map[string]string
	// EndsWithDone is set if "[DONE]" shows that a reply is whole. In other formats only a gateway writes it.
	EndsWithDone bool
	// Encode writes a request's body.
	Encode func(*Body, *runtime.Request, *Dialect)
	// NewDecoder returns a decoder that fills in the draft.
	NewDecoder func(*Draft) Decoder
}

// Decoder reads one reply. What goes wrong is noted in the [Cursor] or the [Draft].
type Decoder interface {
	// Event reads one event of a stream, and reports whether it was more than a keep-alive.
	Event(*Cursor) bool
	// Whole reads a reply that was not streamed.
	Whole(*Cursor)
	// Finish completes the draft, and returns what the provider needs back along with the results of its calls.
	Finish(*Dialect) (state []byte)
}

// The ways to ask for JSON, best first.
const (
	JSONSchema = "json_schema"
	JSONObject = "json_object"
	Prompt     = "prompt"
)

// The ways to send reasoning back within a tool loop.
const (
	EchoReceived  = "as_received"
	EchoNone      = "none"
	EchoReasoning = "reasoning"
	EchoContent   = "reasoning_content" // on every assistant message, if need be empty
	EchoSignature = "thought_signature" // as received, with a placeholder on calls that have none
)

// The shapes of a conversation.
const (
	ShapeStandard = "standard"
	ShapeMistral  = "mistral"   // call ids of nine characters, and no user turn straight after a tool result
	ShapeNoSystem = "no_system" // the system prompt opens the first user turn
)

// The names of the output limit in Chat Completions.
const (
	MaxTokens           = "max_tokens"
	MaxCompletionTokens = "max_completion_tokens"
)

// Dialect is how one model wants its format spoken.
type Dialect struct {
	Model string
	// Origin marks the [runtime.State] that this model wrote. If it is empty, none is sent.
	Origin string

	Structured, TokenField, Echo, Shape string
	// Effort is the reasoning effort that the user asked for.
	Effort string

	Temperature, FormatWithTools, StreamFormat, StreamUsage, CacheMarkers, ThinksNatively bool
}

// Method returns how to ask for the request's JSON.
func (d *Dialect) Method(request *runtime.Request) string {
	if request.Format == nil || len(request.Tools) > 0 && !d.FormatWithTools {
		return Prompt
	}
	return d.Structured
}

// State returns what [Decoder.Finish] kept of a message, if this model wrote it.
func (d *Dialect) State(m *runtime.Message) []byte {
	if m.State == nil || m.State.Origin != d.Origin || d.Echo == EchoNone {
		return nil
	}
	state, _ := splitState(m.State)
	return state
}

// A state carries its reasoning in the clear too, so that an error which quotes it can be cut short.
func joinState(origin string, state []byte, reasoning string) *runtime.State {
	return &runtime.State{Origin: origin, Data: append(append(state, 0), reasoning...)}
}

func splitState(s *runtime.State) (state, reasoning []byte) {
	state, reasoning, _ = bytes.Cut(s.Data, []byte{0})
	return state, reasoning
}

// Draft is a reply as it arrives.
type Draft struct {
	Reasoning strings.Builder
	Calls     []*Call
	Usage     runtime.Usage
	// Complete is set once the model has finished, and Closed once no more events follow.
	Complete, Closed bool
	Truncated        bool
	Fault            *Fault

	text   strings.Builder
	stream func(string)
}

// Call is a tool call as it arrives.
type Call struct {
	Index     int
	ID, Name  string
	Arguments []byte
	// Extra is provider data that goes back with the call.
	Extra []byte
}

// Say adds a piece of text and passes it on.
func (d *Draft) Say(text []byte) {
	if len(text) == 0 {
		return
	}
	start := d.text.Len()
	d.text.Grow(max(len(text), 256-start))
	d.text.Write(text)
	d.stream(d.text.String()[start:])
}

// Text returns the text so far.
func (d *Draft) Text() string { return d.text.String() }

// Refuse fails the reply as one that the model would not give.
func (d *Draft) Refuse(why string) { d.Fault = &Fault{Kind: runtime.ErrRefusal, Message: why} }

func (d *Draft) reply(name string) runtime.Reply {
	reply := runtime.Reply{Model: name, Text: d.Text(), Reasoning: d.Reasoning.String(), Truncated: d.Truncated, Usage: d.Usage}
	for _, call := range d.Calls {
		if call.Name != "" || len(call.Arguments) > 0 {
			reply.Calls = append(reply.Calls, runtime.ToolCall{ID: call.ID, Name: call.Name, Arguments: string(call.Arguments)})
		}
	}
	return reply
}
