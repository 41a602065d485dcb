// Package responses speaks OpenAI's Responses API, statelessly: nothing is stored at the provider.
package responses

import (
	"bytes"
	"cmp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/models/internal/wire"
	"github.com/deputy/deputy/runtime"
)

// Format is the protocol.
var Format = wire.Format{
	Path: "responses", FileTypes: []string{wire.PDF}, ToolAttachments: true, Encode: encode,
	NewDecoder: func(d *wire.Draft) wire.Decoder { return &decoder{Draft: d} },
}

func encode(b *wire.Body, request *runtime.Request, d *wire.Dialect) {
	b.String(`{"model":`, d.Model).Optional(`,"instructions":`, request.System).Raw(`,"input":[`)
	for i := range request.Messages {
		encodeMessage(b, &request.Messages[i], d)
	}
	b.Raw(`]`)
	if len(request.Tools) > 0 {
		b.Raw(`,"tools":[`)
		rules := d.ToolRules(request)
		for _, tool := range request.Tools {
			b.Next().String(`{"type":"function","strict":false,"name":`, tool.Name).
				Optional(`,"description":`, tool.Description).JSON(`,"parameters":`, rules.Tool(tool.Parameters)).Raw(`}`)
		}
		b.Raw(`]`)
	}
	switch format := request.Format; d.Method(request) {
	case wire.JSONSchema:
		reply, strict := d.Schemas.Reply(format.Schema)
		b.String(`,"text":{"format":{"type":"json_schema","name":`, format.Name).Bool(`,"strict":`, strict).JSON(`,"schema":`, reply).Raw(`}}`)
	case wire.JSONObject:
		b.Raw(`,"text":{"format":{"type":"json_object"}}`)
	}
	if d.ThinksNatively {
		b.Raw(`,"include":["reasoning.encrypted_content"]`)
	}
	// Some models reason only on request, and the format no longer has a field for it.
	if d.Effort != "" || d.ThinksNatively && request.Format != nil {
		b.String(`,"reasoning":{"effort":`, cmp.Or(d.Effort, "medium")).Raw(`}`)
	}
	if request.Temperature != nil && d.Temperature {
		b.Float(`,"temperature":`, *request.Temperature)
	}
	if request.MaxOutputTokens > 0 {
		b.Int(`,"max_output_tokens":`, request.MaxOutputTokens)
	}
	b.Raw(`,"store":false,"stream":true}`)
}

func encodeMessage(b *wire.Body, m *runtime.Message, d *wire.Dialect) {
	switch m.Role {
	case runtime.RoleTool:
		encodeContent(b.Next().String(`{"type":"function_call_output","call_id":`, m.CallID).Raw(`,"output":`), m)
	case runtime.RoleAssistant:
		d.Parts(m, func(part wire.Part, call *runtime.ToolCall) {
			switch {
			case call != nil:
				b.Next().String(`{"type":"function_call","call_id":`, call.ID).String(`,"name":`, call.Name).String(`,"arguments":`, call.Arguments).Raw(`}`)
			case part.Thought != nil:
				b.Next().JSON("", part.Thought)
			case part.Text != "":
				b.Next().String(`{"type":"message","role":"assistant","content":`, part.Text).Optional(`,"phase":`, part.Phase).Raw(`}`)
			}
		})
	default:
		encodeContent(b.Next().String(`{"type":"message","role":`, string(m.Role)).Raw(`,"content":`), m)
	}
}

// encodeContent ends an item with a message's text and attachments.
func encodeContent(b *wire.Body, m *runtime.Message) {
	if !m.HasAttachments() {
		b.String("", m.Text).Raw(`}`)
		return
	}
	if b.Raw(`[`); m.Text != "" {
		b.String(`{"type":"input_text","text":`, m.Text).Raw(`}`)
	}
	for _, image := range m.Images {
		b.Next().String(`{"type":"input_image","image_url":`, image.URL).String(`,"detail":`, cmp.Or(image.Detail, "auto")).Raw(`}`)
	}
	for _, file := range m.Files {
		if url, inline := wire.FileURL(file); inline {
			b.Next().String(`{"type":"input_file","filename":`, cmp.Or(file.Name, "file.pdf")).String(`,"file_data":`, url).Raw(`}`)
		} else {
			b.Next().String(`{"type":"input_file","file_url":`, url).Raw(`}`)
		}
	}
	b.Raw(`]}`)
}

type decoder struct {
	*wire.Draft
	parts []wire.Part
	// Finished items repeat what their deltas have brought.
	textStreamed, reasoningStreamed, itemsStreamed bool
}

func (d *decoder) Event(c *wire.Cursor) bool {
	var kind, delta, item, response []byte
	var fault *wire.Fault
	for name := range c.Fields {
		switch string(name) {
		case "type":
			kind = c.Raw()
		case "delta":
			delta = c.Raw()
		case "item":
			item = c.Raw()
		case "response":
			response = c.Raw()
		case "error", "message":
			fault = cmp.Or(wire.ReadFault(c), fault)
		}
	}
	switch string(c.Unquote(kind)) {
	case "response.output_text.delta":
		d.textStreamed = true
		d.Say(d.TextDeltas.Unquote(c, delta))
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta", "response.reasoning.delta":
		d.reasoningStreamed = true
		d.Reasoning.Write(d.ReasoningDeltas.Unquote(c, delta))
	case "response.output_item.done":
		d.item(item)
		d.itemsStreamed = true
	case "response.completed", "response.incomplete", "response.failed", "response.done":
		d.Whole(wire.Read(response))
		d.Complete, d.Closed = true, true
	case "error", "response.error":
		d.Fault = cmp.Or(fault, &wire.Fault{})
	case "":
		d.Fault = fault
	case "keepalive", "ping":
		return false
	}
	return true
}

func (d *decoder) Whole(c *wire.Cursor) {
	var status, reason string
	for name := range c.Fields {
		switch string(name) {
		case "output":
			for range c.Items {
				if !d.itemsStreamed {
					d.item(c.Raw())
				}
			}
			d.Complete = true
		case "usage":
			wire.ReadUsage(c, &d.Usage)
		case "error":
			d.Fault = cmp.Or(wire.ReadFault(c), d.Fault)
		case "status":
			status = c.String()
		case "incomplete_details":
			for name := range c.Fields {
				if string(name) == "reason" {
					reason = c.String()
				}
			}
		}
	}
	switch {
	case reason == "content_filter":
		d.Refuse("the provider's content filter stopped the reply")
	case status == "incomplete":
		d.Truncated = true
	case (status == "failed" || status == "cancelled") && d.Fault == nil:
		d.Fault = &wire.Fault{Kind: runtime.ErrUnavailable, Message: "the response has the status " + status}
	}
}

type part struct {
	Type    string `json:"type"`
	Text    string `json:"text"`
	Refusal string `json:"refusal"`
}

func (d *decoder) item(raw []byte) {
	var item struct {
		Type      string `json:"type"`
		Phase     string `json:"phase"`
		CallID    string `json:"call_id"`
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
		Encrypted string `json:"encrypted_content"`
		Summary   []part `json:"summary"`
		Content   []part `json:"content"`
	}
	d.Keep(wire.PartSize + len(raw))
	err := json.Unmarshal(raw, &item, jsontext.AllowInvalidUTF8(true))
	switch {
	case item.Type != "function_call" && item.Type != "reasoning" && item.Type != "message":
	case err != nil:
		d.Fault = &wire.Fault{Kind: runtime.ErrTruncated, Message: "the reply holds an unreadable " + item.Type}
	case item.Type == "function_call":
		d.Calls = append(d.Calls, &wire.Call{ID: item.CallID, Name: item.Name, Arguments: []byte(item.Arguments)})
		d.parts = append(d.parts, wire.Part{IsCall: true})
	case item.Type == "reasoning":
		// Without its content, an item could only be looked up by id, and none is stored.
		if item.Encrypted != "" || len(item.Content) > 0 {
			d.parts = append(d.parts, wire.Part{Thought: bytes.Clone(raw)})
		}
		for _, p := range append(item.Summary, item.Content...) {
			if !d.reasoningStreamed {
				d.Reasoning.WriteString(p.Text)
			}
		}
	default:
		for _, p := range item.Content {
			if p.Type != "reasoning_text" {
				d.parts = append(d.parts, wire.Part{Text: p.Text, Phase: item.Phase})
			}
			switch thought := p.Type == "reasoning_text"; {
			case p.Refusal != "":
				d.Refuse(p.Refusal)
			case thought && !d.reasoningStreamed:
				d.Reasoning.WriteString(p.Text)
			case !thought && !d.textStreamed:
				d.Say([]byte(p.Text))
			}
		}
	}
}

func (d *decoder) Finish(*wire.Dialect) []byte { return wire.KeepParts(d.parts) }
