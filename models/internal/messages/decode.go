package messages

import (
	"cmp"

	"github.com/deputy/deputy/models/internal/wire"
)

type decoder struct {
	*wire.Draft
	blocks   map[int]*block
	ordered  []*block
	uncached int
}

// block is a content block. Text goes straight to the draft.
type block struct {
	wire.Call
	kind, input, data   string
	thinking, signature []byte
}

func (d *decoder) Event(c *wire.Cursor) bool {
	var kind, content []byte
	var index int
	for name := range c.Fields {
		switch string(name) {
		case "type":
			kind = c.Raw()
		case "index":
			index = c.Int()
		case "delta", "content_block", "message":
			content = c.Raw()
		default:
			d.field(name, c)
		}
	}
	var inner wire.Cursor
	inner.Reset(content)
	switch string(c.Unquote(kind)) {
	case "content_block_start":
		delete(d.blocks, index) // some gateways use one index for every block
		d.block(index, &inner)
	case "content_block_delta":
		d.block(index, &inner)
	case "message_start", "message_delta":
		d.Whole(&inner)
	case "message_stop":
		d.Complete, d.Closed = true, true
	case "ping":
		return false
	}
	return true
}

func (d *decoder) Whole(c *wire.Cursor) {
	for name := range c.Fields {
		d.field(name, c)
	}
}

func (d *decoder) field(name []byte, c *wire.Cursor) {
	switch string(name) {
	case "content":
		for i := range c.Items {
			d.block(i, c)
		}
	case "usage":
		d.usage(c)
	case "error":
		d.Fault = cmp.Or(wire.ReadFault(c), d.Fault)
	case "stop_reason":
		reason := c.String()
		d.Complete = d.Complete || reason != ""
		d.Truncated = d.Truncated || reason == "max_tokens" || reason == "model_context_window_exceeded"
		if reason == "refusal" {
			d.Refuse("")
		}
	}
}

// block reads a whole block, its start or a delta, which all name their fields alike.
func (d *decoder) block(index int, c *wire.Cursor) {
	b := d.blocks[index]
	if b == nil {
		b = &block{}
		d.blocks[index], d.ordered = b, append(d.ordered, b)
	}
	for name := range c.Fields {
		switch string(name) {
		case "type":
			if b.kind == "" {
				b.kind = c.String()
			}
		case "text":
			d.Say(c.Text())
		case "thinking":
			text := c.Text()
			d.Reasoning.Write(text)
			b.thinking = append(b.thinking, text...)
		case "signature":
			b.signature = append(b.signature, c.Text()...)
		case "data":
			b.data = c.String()
		case "id":
			b.ID = c.String()
		case "name":
			b.Name = c.String()
		case "input":
			b.input = string(c.Raw())
		case "partial_json":
			b.Arguments = append(b.Arguments, c.Text()...)
		}
	}
}

// usage reads running totals. Anthropic's input count leaves out the cached tokens.
func (d *decoder) usage(c *wire.Cursor) {
	u := &d.Usage
	for name := range c.Fields {
		switch string(name) {
		case "input_tokens":
			d.uncached = cmp.Or(c.Int(), d.uncached)
		case "output_tokens":
			u.Output = cmp.Or(c.Int(), u.Output)
		case "cache_read_input_tokens":
			u.Cached = cmp.Or(c.Int(), u.Cached)
		case "cache_creation_input_tokens":
			u.CacheWrite = cmp.Or(c.Int(), u.CacheWrite)
		case "thinking_tokens":
			u.Reasoning = c.Int()
		case "output_tokens_details":
			d.usage(c)
		}
	}
	u.Input = d.uncached + u.Cached + u.CacheWrite
}

func (d *decoder) Finish(*wire.Dialect) []byte {
	var thoughts wire.Body
	for _, b := range d.ordered {
		switch b.kind {
		case "tool_use":
			if len(b.Arguments) == 0 && !d.Truncated {
				b.Arguments = []byte(b.input)
			}
			d.Calls = append(d.Calls, &b.Call)
		case "thinking":
			thoughts.Next().String(`{"type":"thinking","thinking":`, string(b.thinking)).String(`,"signature":`, string(b.signature)).Raw(`}`)
		case "redacted_thinking":
			thoughts.Next().String(`{"type":"redacted_thinking","data":`, b.data).Raw(`}`)
		}
	}
	if len(d.Calls) == 0 {
		return nil
	}
	return thoughts.Bytes
}
