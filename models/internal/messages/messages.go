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
	FileTypes: []string{wire.PDF}, ToolAttachments: true,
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
		rules := d.ToolRules(request)
		for _, tool := range request.Tools {
			b.Next().String(`{"name":`, tool.Name).Optional(`,"description":`, tool.Description).JSON(`,"input_schema":`, rules.Tool(tool.Parameters)).Raw(`}`)
		}
		b.Raw(`]`)
	}
	var reply []byte
	var strict bool
	if d.Method(request) == wire.JSONSchema {
		reply, strict = d.Schemas.Reply(request.Format.Schema)
	}
	if strict { // it has no other mode
		b.JSON(`,"output_config":{"format":{"type":"json_schema","schema":`, reply).Raw(`}`).Optional(`,"effort":`, d.Effort).Raw(`}`)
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
	switch m.Role {
	case runtime.RoleTool:
		b.Next().String(`{"type":"tool_result","tool_use_id":`, callID(m.CallID)).Bool(`,"is_error":`, m.Failed)
		if strings.TrimSpace(m.Text) != "" || m.HasAttachments() {
			encodeContent(b.Raw(`,"content":[`), m).Raw(`]`)
		}
		b.Raw(`}`)
	case runtime.RoleAssistant:
		d.Parts(m, func(part wire.Part, call *runtime.ToolCall) {
			switch {
			case call != nil:
				b.Next().String(`{"type":"tool_use","id":`, callID(call.ID)).String(`,"name":`, call.Name).Raw(`,"input":`).Raw(cmp.Or(call.Arguments, "{}")).Raw(`}`)
			case part.Thought != nil:
				b.Next().JSON("", part.Thought)
			default:
				encodeText(b, part.Text)
			}
		})
	default:
		encodeContent(b, m)
	}
}

func encodeText(b *wire.Body, text string) {
	if strings.TrimSpace(text) != "" {
		b.Next().String(`{"type":"text","text":`, text).Raw(`}`)
	}
}

func encodeContent(b *wire.Body, m *runtime.Message) *wire.Body {
	encodeText(b, m.Text)
	for _, image := range m.Images {
		encodeSource(b.Next().Raw(`{"type":"image"`), runtime.File{URL: image.URL})
	}
	for _, file := range m.Files {
		encodeSource(b.Next().Raw(`{"type":"document"`).Optional(`,"title":`, file.Name), file)
	}
	return b
}

// encodeSource ends a block with where its file is.
func encodeSource(b *wire.Body, file runtime.File) {
	if mediaType, content := file.Data(); content != "" {
		b.String(`,"source":{"type":"base64","media_type":`, mediaType).String(`,"data":`, content).Raw(`}}`)
	} else {
		b.String(`,"source":{"type":"url","url":`, file.URL).Raw(`}}`)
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
