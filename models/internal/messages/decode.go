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
	from, to            int // in the draft's text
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
		b = &block{from: len(d.Text())}
		d.Keep(wire.PartSize)
		d.blocks[index], d.ordered = b, append(d.ordered, b)
	}
	for name := range c.Fields {
		raw := c.Raw()
		switch string(name) {
		case "type":
			if b.kind == "" {
				b.kind = string(c.Unquote(raw))
				d.Keep(len(raw))
			}
			continue
		case "text":
			d.Say(d.TextDeltas.Unquote(c, raw))
			b.to = len(d.Text())
			continue
		case "thinking":
			text := b.Deltas.Unquote(c, raw)
			d.Reasoning.Write(text)
			b.thinking = append(b.thinking, text...)
		case "signature":
			b.signature = append(b.signature, c.Unquote(raw)...)
		case "data":
			b.data = string(c.Unquote(raw))
		case "id":
			b.ID = string(c.Unquote(raw))
		case "name":
			b.Name = string(c.Unquote(raw))
		case "input":
			b.input = string(raw)
		case "partial_json":
			b.Arguments = append(b.Arguments, b.Deltas.Unquote(c, raw)...)
		}
		d.Keep(len(raw))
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
	var parts []wire.Part
	for _, b := range d.ordered {
		var thought wire.Body
		switch b.kind {
		case "tool_use":
			if len(b.Arguments) == 0 && !d.Truncated {
				b.Arguments = []byte(b.input)
			}
			d.Calls = append(d.Calls, &b.Call)
		case "thinking":
			thought.String(`{"type":"thinking","thinking":`, string(b.thinking)).String(`,"signature":`, string(b.signature)).Raw(`}`)
		case "redacted_thinking":
			thought.String(`{"type":"redacted_thinking","data":`, b.data).Raw(`}`)
		}
		parts = append(parts, wire.Part{Thought: thought.Bytes, Text: d.Text()[b.from:max(b.from, b.to)], IsCall: b.kind == "tool_use"})
	}
	return wire.KeepParts(parts)
}
