package chat

import (
	"bytes"
	"strings"

	"github.com/deputy/deputy/models/internal/wire"
	"github.com/deputy/deputy/runtime"
)

type decoder struct {
	*wire.Draft
	echo
	refusal []byte
}

func newDecoder(draft *wire.Draft) wire.Decoder { return &decoder{Draft: draft} }

func (d *decoder) Whole(c *wire.Cursor) { d.read(c, true) }

func (d *decoder) Event(c *wire.Cursor) bool {
	d.read(c, false)
	return true
}

func (d *decoder) read(c *wire.Cursor, whole bool) {
	for name := range c.Fields {
		switch string(name) {
		case "choices":
			for i := range c.Items {
				if i == 0 {
					d.choice(c, whole)
				}
			}
		case "usage", "error":
			d.outcome(name, c)
		case "x_groq":
			for name := range c.Fields {
				d.outcome(name, c)
			}
		case "message": // vLLM and Cerebras put an error's fields at the top
			if c.Peek() == '"' && !d.Complete {
				d.outcome([]byte("error"), c)
			}
		}
	}
}

func (d *decoder) outcome(name []byte, c *wire.Cursor) {
	switch string(name) {
	case "usage":
		wire.ReadUsage(c, &d.Usage)
	case "error":
		if fault := wire.ReadFault(c); fault != nil {
			d.Fault = fault
		}
	}
}

func (d *decoder) choice(c *wire.Cursor, whole bool) {
	for name := range c.Fields {
		switch string(name) {
		case "delta":
			if !whole {
				d.message(c, false)
			}
		case "message":
			// In a stream, some servers repeat the whole message beside each delta.
			if whole {
				d.message(c, true)
				d.Complete = true
			}
		case "finish_reason":
			d.finish(c.Text())
		default:
			d.outcome(name, c)
		}
	}
}

func (d *decoder) finish(reason []byte) {
	if len(reason) == 0 {
		return
	}
	// Gemini adds a detail after a colon, and some gateways pass on its own upper-case reasons.
	switch kind, _, _ := strings.Cut(strings.ToLower(string(reason)), ":"); kind {
	case "length", "model_length", "max_tokens", "model_context_window_exceeded":
		d.Truncated = true
	case "content_filter", "refusal", "sensitive", "safety", "recitation", "blocklist", "prohibited_content", "spii":
		d.Refuse("the provider's content filter stopped the reply")
	case "error", "abort", "insufficient_system_resource", "network_error", "function_call_filter", "malformed_function_call":
		if d.Fault == nil {
			d.Fault = &wire.Fault{Kind: runtime.ErrUnavailable, Message: "the reply ended with the reason " + string(reason)}
		}
	}
	d.Complete = true
}

func (d *decoder) message(c *wire.Cursor, whole bool) {
	// Several fields may carry the same reasoning, which counts once.
	before := d.Reasoning.Len()
	var details, text []byte
	var flagged, reasoned bool
	for name := range c.Fields {
		switch string(name) {
		case "content":
			if c.Peek() == '[' {
				d.parts(c)
			} else {
				text = c.Raw()
			}
		case "reasoning", "reasoning_content":
			if raw := c.Raw(); len(raw) > len(`""`) && raw[0] == '"' && !reasoned {
				d.Reasoning.Write(d.ReasoningDeltas.Unquote(c, raw))
				reasoned = true
				if d.field == "" {
					d.field = string(name)
				}
			}
		case "reasoning_details":
			details = c.Raw()
		case "extra_content":
			if c.Peek() == '{' {
				d.extra = bytes.Clone(c.Raw())
				flagged = flagsThought(d.extra)
			}
		case "refusal":
			d.addRefusal(c)
		case "tool_calls":
			for range c.Items {
				d.call(c, whole)
			}
		}
	}
	// A flagged thought that has tags too is left to the tag filter, since the closing tag comes without the flag.
	if text = d.TextDeltas.Unquote(c, text); flagged && !whole && !bytes.HasPrefix(text, []byte("<th")) && !strings.HasPrefix(d.Text(), "<th") {
		d.Reasoning.Write(text)
	} else {
		d.Say(text)
	}
	if len(details) > 0 && details[0] == '[' {
		d.Keep(len(details))
		if text := d.addDetails(details); d.Reasoning.Len() == before {
			d.Reasoning.WriteString(text)
		}
	}
}

func (d *decoder) addRefusal(c *wire.Cursor) {
	text := c.Text()
	d.Keep(len(text))
	d.refusal = append(d.refusal, text...)
}

// flagsThought reports whether Gemini's extra_content marks the text beside it as reasoning.
func flagsThought(extra []byte) (flagged bool) {
	c := wire.Read(extra)
	for range c.Fields {
		for name := range c.Fields {
			flagged = flagged || string(name) == "thought" && c.Peek() == 't'
		}
	}
	return flagged
}

// parts reads Mistral's content, a list of text and thinking.
func (d *decoder) parts(c *wire.Cursor) {
	for range c.Items {
		var kind, text []byte
		for name := range c.Fields {
			switch string(name) {
			case "type":
				kind = c.Raw()
			case "text":
				text = c.Raw()
			case "refusal":
				d.addRefusal(c)
			case "thinking":
				d.thinking(c)
			}
		}
		if kind == nil || string(kind) == `"text"` || string(kind) == `"output_text"` {
			d.Say(d.TextDeltas.Unquote(c, text))
		} else {
			d.Reasoning.Write(c.Unquote(text))
		}
	}
}

func (d *decoder) thinking(c *wire.Cursor) {
	if c.Peek() != '[' {
		d.Reasoning.Write(c.Text())
		return
	}
	for range c.Items {
		for name := range c.Fields {
			if string(name) == "text" {
				d.Reasoning.Write(c.Text())
			}
		}
	}
}

func (d *decoder) Finish(dialect *wire.Dialect) []byte {
	if len(d.refusal) > 0 {
		d.Refuse(string(d.refusal))
	}
	if len(d.Calls) == 0 {
		return nil
	}
	for _, call := range d.Calls {
		// gpt-oss can run its channel marker into the name.
		call.Name, _, _ = strings.Cut(call.Name, "<|")
	}
	return d.state(d.Draft, dialect)
}
