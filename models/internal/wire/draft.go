package wire

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/deputy/deputy/runtime"
)

// Draft is a reply as it arrives.
type Draft struct {
	Reasoning strings.Builder
	Calls     []*Call
	Usage     runtime.Usage
	// Complete is set once the model has finished, and Closed once no more events follow.
	Complete, Closed bool
	Truncated        bool
	Fault            *Fault
	// TextDeltas and ReasoningDeltas read the pieces of those two.
	TextDeltas, ReasoningDeltas Deltas

	// marksThought is set for a model whose text is held back in case it begins inside a thought.
	marksThought bool
	marked       int // the length of that mark
	kept         int
	text         strings.Builder
	stream       func(string)
}

// Call is a tool call as it arrives.
type Call struct {
	Index     int
	ID, Name  string
	Arguments []byte
	Deltas    Deltas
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
	// The server has sent the thought apart, and does not repeat it. An empty one tells the tag filter that it is over.
	if start == 0 && d.marksThought && strings.TrimSpace(d.Reasoning.String()) != "" && !strings.HasPrefix(d.Reasoning.String(), string(text)) {
		d.marked, _ = d.text.WriteString("<think></think>")
	}
	d.text.Write(text)
	d.stream(d.text.String()[start:])
}

// Text returns what the model has written so far.
func (d *Draft) Text() string { return d.text.String()[d.marked:] }

// PartSize is what a call or a block counts for by itself, which bounds their number.
const PartSize = 2 << 10

// Keep counts what a decoder holds besides text and reasoning.
func (d *Draft) Keep(bytes int) { d.kept += bytes }

func (d *Draft) size() int { return d.text.Len() + d.Reasoning.Len() + d.kept }

// Refuse fails the reply as one that the model would not give.
func (d *Draft) Refuse(why string) { d.Fault = &Fault{Kind: runtime.ErrRefusal, Message: why} }

func (d *Draft) reply(name string) runtime.Reply {
	reply := runtime.Reply{Model: name, Text: d.text.String(), Reasoning: d.Reasoning.String(), Truncated: d.Truncated, Usage: d.Usage}
	for _, call := range d.Calls {
		if (call.Name != "" || len(call.Arguments) > 0) && d.size() <= maxReply {
			reply.Calls = append(reply.Calls, runtime.ToolCall{ID: call.ID, Name: call.Name, Arguments: string(call.Arguments)})
		}
	}
	return reply
}

// Deltas reads the pieces of a streamed string, which may be cut in the middle of a character.
type Deltas struct{ pending string }

var highSurrogate = regexp.MustCompile(`^\\u[dD][89abAB][[:xdigit:]]{2}$`)

// Unquote is [Cursor.Unquote], but holds back the start of a character until its end arrives.
func (d *Deltas) Unquote(c *Cursor, raw []byte) []byte {
	if len(raw) <= len(`""`) || raw[0] != '"' {
		return nil
	}
	if d.pending != "" {
		raw, d.pending = append([]byte(`"`+d.pending), raw[1:]...), ""
	}
	text := raw[:len(raw)-1]
	if end := wholeCharacters(text); end < len(text) {
		raw, d.pending = slices.Concat(text[:end], []byte(`"`)), string(text[end:])
	}
	return c.Unquote(raw)
}

// wholeCharacters returns the length of quoted text without an unfinished character at its end.
func wholeCharacters(text []byte) int {
	if at := len(text) - len(`\ud83c`); at > 0 && text[at] == '\\' && highSurrogate.Match(text[at:]) {
		if backslashes := at - len(bytes.TrimRight(text[:at], `\`)); backslashes%2 == 0 {
			return at
		}
	}
	for at := len(text) - 1; at > max(0, len(text)-utf8.UTFMax) && text[at] >= utf8.RuneSelf; at-- {
		if utf8.RuneStart(text[at]) && !utf8.FullRune(text[at:]) {
			return at
		}
	}
	return len(text)
}
