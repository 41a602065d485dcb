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
var Format = wire.Format{Path: "responses", Encode: encode, NewDecoder: func(d *wire.Draft) wire.Decoder { return &decoder{Draft: d} }}

// state is what goes back with an assistant turn.
type state struct {
	Reasoning []jsontext.Value `json:"reasoning"`
	Phase     string           `json:"phase"`
}

func encode(b *wire.Body, request *runtime.Request, d *wire.Dialect) {
	b.String(`{"model":`, d.Model).Optional(`,"instructions":`, request.System).Raw(`,"input":[`)
	for i := range request.Messages {
		encodeMessage(b, &request.Messages[i], d)
	}
	b.Raw(`]`)
	if len(request.Tools) > 0 {
		b.Raw(`,"tools":[`)
		for _, tool := range request.Tools {
			b.Next().String(`{"type":"function","strict":false,"name":`, tool.Name).
				Optional(`,"description":`, tool.Description).JSON(`,"parameters":`, tool.Parameters).Raw(`}`)
		}
		b.Raw(`]`)
	}
	switch format := request.Format; d.Method(request) {
	case wire.JSONSchema:
		b.String(`,"text":{"format":{"type":"json_schema","name":`, format.Name).
			Bool(`,"strict":`, wire.Strict(format.Schema)).JSON(`,"schema":`, format.Schema).Raw(`}}`)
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
	var kept state
	if data := d.State(m); data != nil {
		var decoded state
		_ = json.Unmarshal(data, &decoded) // Finish wrote it
		kept = decoded
	}
	for _, item := range kept.Reasoning {
		b.Next().JSON("", item)
	}
	switch {
	case m.Role == runtime.RoleTool:
		b.Next().String(`{"type":"function_call_output","call_id":`, m.CallID).String(`,"output":`, m.Text).Raw(`}`)
	case len(m.Images) > 0:
		b.Next().Raw(`{"type":"message","role":"user","content":[`)
		if m.Text != "" {
			b.String(`{"type":"input_text","text":`, m.Text).Raw(`}`)
		}
		for _, image := range m.Images {
			b.Next().String(`{"type":"input_image","image_url":`, image.URL).String(`,"detail":`, cmp.Or(image.Detail, "auto")).Raw(`}`)
		}
		b.Raw(`]}`)
	case m.Text != "":
		b.Next().String(`{"type":"message","role":`, string(m.Role)).String(`,"content":`, m.Text).Optional(`,"phase":`, kept.Phase).Raw(`}`)
	}
	for _, call := range m.Calls {
		b.Next().String(`{"type":"function_call","call_id":`, call.ID).String(`,"name":`, call.Name).String(`,"arguments":`, call.Arguments).Raw(`}`)
	}
}

type decoder struct {
	*wire.Draft
	kept state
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
		d.Say(c.Unquote(delta))
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta", "response.reasoning.delta":
		d.reasoningStreamed = true
		d.Reasoning.Write(c.Unquote(delta))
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
	err := json.Unmarshal(raw, &item, jsontext.AllowInvalidUTF8(true))
	switch {
	case item.Type != "function_call" && item.Type != "reasoning" && item.Type != "message":
	case err != nil:
		d.Fault = &wire.Fault{Kind: runtime.ErrTruncated, Message: "the reply holds an unreadable " + item.Type}
	case item.Type == "function_call":
		d.Calls = append(d.Calls, &wire.Call{ID: item.CallID, Name: item.Name, Arguments: []byte(item.Arguments)})
	case item.Type == "reasoning":
		// Without its content, an item could only be looked up by id, and none is stored.
		if item.Encrypted != "" || len(item.Content) > 0 {
			d.kept.Reasoning = append(d.kept.Reasoning, bytes.Clone(raw))
		}
		for _, p := range append(item.Summary, item.Content...) {
			if !d.reasoningStreamed {
				d.Reasoning.WriteString(p.Text)
			}
		}
	default:
		d.kept.Phase = item.Phase
		for _, p := range item.Content {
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

func (d *decoder) Finish(*wire.Dialect) []byte {
	if len(d.Calls) == 0 || d.kept.Reasoning == nil && d.kept.Phase == "" {
		return nil
	}
	data, _ := json.Marshal(&d.kept, jsontext.AllowInvalidUTF8(true)) // it was decoded from JSON
	return data
}
