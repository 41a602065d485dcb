// Package messages speaks Anthropic's Messages API.
package messages

import (
	"cmp"
	"strings"

	"github.com/deputy/deputy/models/internal/wire"
	"github.com/deputy/deputy/runtime"
)

// Format is the protocol.
var Format = wire.Format{
	Path: "messages", Headers: map[string]string{"anthropic-version": "2023-06-01"}, Encode: encode,
	NewDecoder: func(d *wire.Draft) wire.Decoder { return &decoder{Draft: d, blocks: map[int]*block{}} },
}

// The API has no default for the output limit, which thinking counts against.
const usualLimit, thinkingLimit = 8192, 32000

func encode(b *wire.Body, request *runtime.Request, d *wire.Dialect) {
	limit := usualLimit
	if d.ThinksNatively {
		limit = thinkingLimit
	}
	b.String(`{"model":`, d.Model).Int(`,"max_tokens":`, cmp.Or(request.MaxOutputTokens, limit))
	if request.System != "" {
		mark(b.String(`,"system":[{"type":"text","text":`, request.System).Raw(`}`), d).Raw(`]`)
	}
	b.Raw(`,"messages":[`)
	for i := range request.Messages {
		m := &request.Messages[i]
		// Tool results, and the user's words after them, share one turn.
		if assistant := m.Role == runtime.RoleAssistant; i == 0 || assistant != (request.Messages[i-1].Role == runtime.RoleAssistant) {
			role := runtime.RoleUser
			if assistant {
				role = runtime.RoleAssistant
			}
			if i > 0 {
				b.Raw(`]}`)
			}
			b.Next().String(`{"role":`, string(role)).Raw(`,"content":[`)
		}
		encodeBlocks(b, m, d)
	}
	if len(request.Messages) > 0 {
		mark(b, d).Raw(`]}`)
	}
	b.Raw(`]`)
	if len(request.Tools) > 0 {
		b.Raw(`,"tools":[`)
		for _, tool := range request.Tools {
			b.Next().String(`{"name":`, tool.Name).Optional(`,"description":`, tool.Description).JSON(`,"input_schema":`, tool.Parameters).Raw(`}`)
		}
		b.Raw(`]`)
	}
	if d.Method(request) == wire.JSONSchema && wire.Strict(request.Format.Schema) {
		b.JSON(`,"output_config":{"format":{"type":"json_schema","schema":`, withoutBounds(request.Format.Schema)).Raw(`}`).Optional(`,"effort":`, d.Effort).Raw(`}`)
	} else if d.Effort != "" {
		b.String(`,"output_config":{"effort":`, d.Effort).Raw(`}`)
	}
	if d.ThinksNatively && request.Format != nil {
		b.Raw(`,"thinking":{"type":"adaptive"}`)
	} else if request.Temperature != nil && d.Temperature {
		b.Float(`,"temperature":`, *request.Temperature)
	}
	b.Raw(`,"stream":true}`)
}

// mark makes the block that was just written the end of a cached prefix.
func mark(b *wire.Body, d *wire.Dialect) *wire.Body {
	if last := len(b.Bytes) - 1; d.CacheMarkers && b.Bytes[last] == '}' {
		b.Bytes = b.Bytes[:last]
		b.Raw(`,"cache_control":{"type":"ephemeral"}}`)
	}
	return b
}

func encodeBlocks(b *wire.Body, m *runtime.Message, d *wire.Dialect) {
	if m.Role == runtime.RoleTool {
		b.Next().String(`{"type":"tool_result","tool_use_id":`, callID(m.CallID)).Bool(`,"is_error":`, m.Failed)
		if strings.TrimSpace(m.Text) != "" {
			b.String(`,"content":[{"type":"text","text":`, m.Text).Raw(`}]`)
		}
		b.Raw(`}`)
		return
	}
	b.JSON("", d.State(m))
	if strings.TrimSpace(m.Text) != "" {
		b.Next().String(`{"type":"text","text":`, m.Text).Raw(`}`)
	}
	for _, image := range m.Images {
		if rest, inline := strings.CutPrefix(image.URL, "data:"); inline {
			mediaType, data, _ := strings.Cut(rest, ";base64,")
			b.Next().String(`{"type":"image","source":{"type":"base64","media_type":`, mediaType).String(`,"data":`, data).Raw(`}}`)
		} else {
			b.Next().String(`{"type":"image","source":{"type":"url","url":`, image.URL).Raw(`}}`)
		}
	}
	for _, call := range m.Calls {
		b.Next().String(`{"type":"tool_use","id":`, callID(call.ID)).String(`,"name":`, call.Name).Raw(`,"input":`).Raw(cmp.Or(call.Arguments, "{}")).Raw(`}`)
	}
}

// callID replaces the characters that other providers put in ids and this one refuses.
func callID(id string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, id)
}
