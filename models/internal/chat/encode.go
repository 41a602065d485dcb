// Package chat speaks Chat Completions, as OpenAI defined it and as other providers vary it.
package chat

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"maps"
	"slices"

	"github.com/deputy/deputy/models/internal/schema"
	"github.com/deputy/deputy/models/internal/wire"
	"github.com/deputy/deputy/runtime"
)

// Format is the protocol.
var Format = wire.Format{
	Path: "chat/completions", EndsWithDone: true, Encode: encode, NewDecoder: newDecoder,
	FileTypes: slices.AppendSeq([]string{wire.PDF}, maps.Keys(audioFormats)),
}

var audioFormats = map[string]string{"audio/wav": "wav", "audio/x-wav": "wav", "audio/mp3": "mp3", "audio/mpeg": "mp3"}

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
		rules := d.ToolRules(request)
		for _, tool := range request.Tools {
			b.Next().String(`{"type":"function","function":{"name":`, tool.Name).Optional(`,"description":`, tool.Description)
			if parameters := rules.Tool(tool.Parameters); d.Schemas != schema.Gemini || string(parameters) != schema.NoParameters {
				b.JSON(`,"parameters":`, parameters)
			}
			b.Raw(`}}`)
		}
		b.Raw(`]`)
	}
	method := d.Method(request)
	switch format := request.Format; method {
	case wire.JSONSchema:
		reply, strict := d.Schemas.Reply(format.Schema)
		b.String(`,"response_format":{"type":"json_schema","json_schema":{"name":`, format.Name).
			Bool(`,"strict":`, strict).JSON(`,"schema":`, reply).Raw(`}}`)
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
		encodeContent(b.Raw(`{"role":"system"`), request.System, &runtime.Message{}, d.CacheMarkers)
	}
	for i := range request.Messages {
		m := &request.Messages[i]
		marked := d.CacheMarkers && i == len(request.Messages)-1
		switch m.Role {
		case runtime.RoleAssistant:
			encodeAssistant(b.Next(), m, d)
		case runtime.RoleTool:
			encodeContent(b.Next().String(`{"role":"tool","tool_call_id":`, callID(m.CallID, d)), m.Text, m, marked)
		default:
			text := m.Text
			if i == 0 && d.Shape == wire.ShapeNoSystem && request.System != "" {
				text = request.System + "\n\n" + text
			}
			if i > 0 && d.Shape == wire.ShapeMistral && request.Messages[i-1].Role == runtime.RoleTool {
				b.Raw(`,{"role":"assistant","content":"(no reply)"}`)
			}
			encodeContent(b.Next().Raw(`{"role":"user"`), text, m, marked)
		}
	}
}

// encodeContent ends a message with a text and the attachments of m.
func encodeContent(b *wire.Body, text string, m *runtime.Message, marked bool) {
	if !m.HasAttachments() && !marked {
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
	for _, image := range m.Images {
		b.Next().String(`{"type":"image_url","image_url":{"url":`, image.URL).Optional(`,"detail":`, image.Detail).Raw(`}}`)
	}
	for _, file := range m.Files {
		if mediaType, content := file.Data(); audioFormats[mediaType] != "" {
			b.Next().String(`{"type":"input_audio","input_audio":{"data":`, content).String(`,"format":`, audioFormats[mediaType]).Raw(`}}`)
		} else {
			url, _ := wire.FileURL(file)
			b.Next().String(`{"type":"file","file":{"filename":`, cmp.Or(file.Name, "file.pdf")).String(`,"file_data":`, url).Raw(`}}`)
		}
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
