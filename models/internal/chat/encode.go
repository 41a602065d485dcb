// Package chat speaks Chat Completions, as OpenAI defined it and as other providers vary it.
package chat

import (
	"crypto/sha256"
	"encoding/base32"

	"github.com/deputy/deputy/models/internal/wire"
	"github.com/deputy/deputy/runtime"
)

// Format is the protocol.
var Format = wire.Format{Path: "chat/completions", EndsWithDone: true, Encode: encode, NewDecoder: newDecoder}

const (
	cacheMarker = `,"cache_control":{"type":"ephemeral"}`
	// foreignCall is what Gemini accepts in place of a signature, on a call that it did not write.
	foreignCall = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`
)

func encode(b *wire.Body, request *runtime.Request, d *wire.Dialect) {
	b.String(`{"model":`, d.Model).Raw(`,"messages":[`)
	encodeMessages(b, request, d)
	b.Raw(`]`)
	if len(request.Tools) > 0 {
		b.Raw(`,"tools":[`)
		for _, tool := range request.Tools {
			b.Next().String(`{"type":"function","function":{"name":`, tool.Name).
				Optional(`,"description":`, tool.Description).JSON(`,"parameters":`, tool.Parameters).Raw(`}}`)
		}
		b.Raw(`]`)
	}
	method := d.Method(request)
	switch format := request.Format; method {
	case wire.JSONSchema:
		b.String(`,"response_format":{"type":"json_schema","json_schema":{"name":`, format.Name).
			Bool(`,"strict":`, wire.Strict(format.Schema)).JSON(`,"schema":`, format.Schema).Raw(`}}`)
	case wire.JSONObject:
		b.Raw(`,"response_format":{"type":"json_object"}`)
	}
	if request.Temperature != nil && d.Temperature {
		b.Float(`,"temperature":`, *request.Temperature)
	}
	if request.MaxOutputTokens > 0 {
		b.String(`,`, d.TokenField).Int(`:`, request.MaxOutputTokens)
	}
	b.Optional(`,"reasoning_effort":`, d.Effort)
	if method == wire.Prompt || d.StreamFormat {
		b.Raw(`,"stream":true`)
		if d.StreamUsage {
			b.Raw(`,"stream_options":{"include_usage":true}`)
		}
	}
	b.Raw(`}`)
}

func encodeMessages(b *wire.Body, request *runtime.Request, d *wire.Dialect) {
	if request.System != "" && d.Shape != wire.ShapeNoSystem {
		encodeContent(b.Raw(`{"role":"system"`), request.System, nil, d.CacheMarkers)
	}
	for i := range request.Messages {
		m := &request.Messages[i]
		marked := d.CacheMarkers && i == len(request.Messages)-1
		switch m.Role {
		case runtime.RoleAssistant:
			encodeAssistant(b.Next(), m, d)
		case runtime.RoleTool:
			encodeContent(b.Next().String(`{"role":"tool","tool_call_id":`, callID(m.CallID, d)), m.Text, nil, marked)
		default:
			text := m.Text
			if i == 0 && d.Shape == wire.ShapeNoSystem && request.System != "" {
				text = request.System + "\n\n" + text
			}
			if i > 0 && d.Shape == wire.ShapeMistral && request.Messages[i-1].Role == runtime.RoleTool {
				b.Raw(`,{"role":"assistant","content":"(no reply)"}`)
			}
			encodeContent(b.Next().Raw(`{"role":"user"`), text, m.Images, marked)
		}
	}
}

// encodeContent ends a message with its content.
func encodeContent(b *wire.Body, text string, images []runtime.Image, marked bool) {
	if len(images) == 0 && !marked {
		b.String(`,"content":`, text).Raw(`}`)
		return
	}
	b.Raw(`,"content":[`)
	if text != "" {
		b.String(`{"type":"text","text":`, text)
		if marked {
			b.Raw(cacheMarker)
		}
		b.Raw(`}`)
	}
	for _, image := range images {
		b.Next().String(`{"type":"image_url","image_url":{"url":`, image.URL).Optional(`,"detail":`, image.Detail).Raw(`}}`)
	}
	b.Raw(`]}`)
}

func encodeAssistant(b *wire.Body, m *runtime.Message, d *wire.Dialect) {
	b.String(`{"role":"assistant","content":`, m.Text)
	var extras [][]byte
	reasoned := false
	if state := d.State(m); state != nil {
		c := wire.Read(state)
		for name := range c.Fields {
			if string(name) != callExtras {
				b.JSON(`,"`, name).JSON(`":`, c.Raw())
				reasoned = reasoned || string(name) == wire.EchoContent
				continue
			}
			for range c.Items {
				extras = append(extras, c.Raw())
			}
		}
	}
	if d.Echo == wire.EchoContent && !reasoned {
		b.Raw(`,"reasoning_content":""`)
	}
	if len(m.Calls) > 0 {
		b.Raw(`,"tool_calls":[`)
		for i, call := range m.Calls {
			b.Next().String(`{"id":`, callID(call.ID, d)).
				String(`,"type":"function","function":{"name":`, call.Name).String(`,"arguments":`, call.Arguments).Raw(`}`)
			if i < len(extras) && extras[i][0] == '{' {
				b.JSON(`,"extra_content":`, extras[i])
			} else if i == 0 && d.Echo == wire.EchoSignature {
				b.Raw(`,"extra_content":` + foreignCall)
			}
			b.Raw(`}`)
		}
		b.Raw(`]`)
	}
	b.Raw(`}`)
}

// callID returns an id that the provider accepts, always the same for the same call.
func callID(id string, d *wire.Dialect) string {
	const mistralLength = 9
	if d.Shape != wire.ShapeMistral {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return base32.StdEncoding.EncodeToString(sum[:])[:mistralLength]
}
