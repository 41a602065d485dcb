package wire

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/runtime"
)

// State returns what [Decoder.Finish] kept of a message, if this model wrote it.
func (d *Dialect) State(m *runtime.Message) []byte {
	if m.State == nil || d.stateless || m.State.Origin != d.Origin || d.Echo == EchoNone {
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

// Part is a thought, a text or a call. Providers want the parts of a turn back in the order that they were written.
type Part struct {
	Thought jsontext.Value `json:"thought,omitzero"`
	Text    string         `json:"text,omitzero"`
	Phase   string         `json:"phase,omitzero"`
	IsCall  bool           `json:"call,omitzero"`
}

// KeepParts returns the parts as a state, or nil if the message alone says as much.
func KeepParts(parts []Part) []byte {
	var calls, more bool
	for _, part := range parts {
		calls, more = calls || part.IsCall, more || part.Thought != nil || part.Phase != ""
	}
	if !calls || !more {
		return nil
	}
	state, _ := json.Marshal(parts, jsontext.AllowInvalidUTF8(true)) // they were decoded from JSON
	return state
}

// Parts calls write for each part of a message, with its call if it is one.
func (d *Dialect) Parts(m *runtime.Message, write func(Part, *runtime.ToolCall)) {
	text, calls := m.Text, m.Calls
	if state := d.State(m); state != nil {
		var parts []Part
		_ = json.Unmarshal(state, &parts, jsontext.AllowInvalidUTF8(true)) // KeepParts wrote it
		var written strings.Builder
		for _, part := range parts {
			written.WriteString(part.Text)
		}
		for _, part := range parts {
			var call *runtime.ToolCall
			if part.IsCall && len(calls) > 0 {
				call, calls = &calls[0], calls[1:]
			}
			if written.String() != m.Text && (part.Text != "" || part.IsCall && written.Len() == 0) { // the agent has changed the text
				write(Part{Text: text, Phase: part.Phase}, nil)
				part.Text, text = "", ""
			}
			write(part, call)
		}
		text = ""
	}
	write(Part{Text: text}, nil)
	for i := range calls {
		write(Part{}, &calls[i])
	}
}
