package chat

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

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
	switch string(reason) {
	case "":
		return
	case "length", "model_length", "max_tokens":
		d.Truncated = true
	case "content_filter":
		d.Refuse("the provider's content filter stopped the reply")
	case "error", "abort", "insufficient_system_resource", "network_error":
		if d.Fault == nil {
			d.Fault = &wire.Fault{Kind: runtime.ErrUnavailable, Message: "the reply ended with the reason " + string(reason)}
		}
	}
	d.Complete = true
}

func (d *decoder) message(c *wire.Cursor, whole bool) {
	// Several fields may carry the same reasoning, which counts once.
	before := d.Reasoning.Len()
	var details []byte
	for name := range c.Fields {
		switch string(name) {
		case "content":
			d.content(c)
		case "reasoning", "reasoning_content":
			if text := c.Text(); len(text) > 0 && d.Reasoning.Len() == before {
				d.Reasoning.Write(text)
				if d.field == "" {
					d.field = string(name)
				}
			}
		case "reasoning_details":
			details = c.Raw()
		case "extra_content":
			if c.Peek() == '{' {
				d.extra = bytes.Clone(c.Raw())
			}
		case "refusal":
			d.refusal = append(d.refusal, c.Text()...)
		case "tool_calls":
			for range c.Items {
				d.call(c, whole)
			}
		}
	}
	if len(details) > 0 && details[0] == '[' {
		if text := d.addDetails(details); d.Reasoning.Len() == before {
			d.Reasoning.WriteString(text)
		}
	}
}

// content is a string or, from Mistral, a list of text and thinking parts.
func (d *decoder) content(c *wire.Cursor) {
	if c.Peek() != '[' {
		d.Say(c.Text())
		return
	}
	for range c.Items {
		var kind, text []byte
		for name := range c.Fields {
			switch string(name) {
			case "type":
				kind = c.Raw()
			case "text":
				text = c.Raw()
			case "refusal":
				d.refusal = append(d.refusal, c.Text()...)
			case "thinking":
				d.thinking(c)
			}
		}
		if kind == nil || string(kind) == `"text"` || string(kind) == `"output_text"` {
			d.Say(c.Unquote(text))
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

const noIndex = -1

func (d *decoder) call(c *wire.Cursor, whole bool) {
	piece := wire.Call{Index: noIndex}
	for name := range c.Fields {
		switch string(name) {
		case "index":
			if c.Peek() != 'n' {
				piece.Index = c.Int()
			}
		case "id":
			piece.ID = c.String()
		case "extra_content":
			if c.Peek() == '{' {
				piece.Extra = bytes.Clone(c.Raw())
			}
		case "function":
			for name := range c.Fields {
				switch string(name) {
				case "name":
					piece.Name = c.String()
				case "arguments":
					piece.Arguments = c.Raw()
				}
			}
		}
	}
	if !bytes.HasPrefix(piece.Arguments, []byte("{")) {
		piece.Arguments = c.Unquote(piece.Arguments)
	}
	call := d.continued(&piece)
	if whole || call == nil {
		call = &wire.Call{Index: piece.Index}
		d.Calls = append(d.Calls, call)
	}
	if call.ID == "" {
		call.ID = piece.ID
	}
	if piece.Name != call.Name {
		call.Name += piece.Name
	}
	if piece.Extra != nil {
		call.Extra = piece.Extra
	}
	call.Arguments = append(call.Arguments, piece.Arguments...)
}

// continued returns the call that a piece belongs to, or nil if it starts one.
// Servers leave out or reuse both ids and indexes, so neither can be trusted alone.
func (d *decoder) continued(piece *wire.Call) *wire.Call {
	for _, call := range slices.Backward(d.Calls) {
		otherIndex := piece.Index != noIndex && call.Index != noIndex && piece.Index != call.Index
		otherID := piece.ID != "" && call.ID != "" && piece.ID != call.ID
		if otherIndex || otherID {
			continue
		}
		if piece.Name != "" && call.Name != "" && (piece.ID == "" || len(piece.Arguments) > 0) &&
			bytes.HasSuffix(bytes.TrimSpace(call.Arguments), []byte("}")) && jsontext.Value(call.Arguments).IsValid() &&
			(piece.Index == noIndex || len(piece.Arguments) > 0 || piece.Name != call.Name) {
			return nil // that call is already whole
		}
		return call
	}
	return nil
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
