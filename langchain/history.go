// Package langchain connects Deputy and langchaingo in both directions:
// models, tools, history and callbacks.
package langchain

import (
	"fmt"
	"strings"

	"github.com/tmc/langchaingo/llms"

	"github.com/deputy/deputy/runtime"
)

var (
	toRole = map[runtime.Role]llms.ChatMessageType{
		runtime.RoleSystem: llms.ChatMessageTypeSystem, runtime.RoleUser: llms.ChatMessageTypeHuman,
		runtime.RoleAssistant: llms.ChatMessageTypeAI, runtime.RoleTool: llms.ChatMessageTypeTool,
	}
	fromRole = map[llms.ChatMessageType]runtime.Role{
		llms.ChatMessageTypeSystem: runtime.RoleSystem, llms.ChatMessageTypeAI: runtime.RoleAssistant,
		llms.ChatMessageTypeHuman: runtime.RoleUser, llms.ChatMessageTypeGeneric: runtime.RoleUser,
		llms.ChatMessageTypeTool: runtime.RoleTool, llms.ChatMessageTypeFunction: runtime.RoleTool,
	}
)

// ToMessages converts a history, with one tool result per message. A message's Name, State and Failed are lost.
// Files, and a tool's images, become text, since most of langchaingo's clients refuse them.
func ToMessages(history []runtime.Message) []llms.MessageContent {
	converted := make([]llms.MessageContent, 0, len(history))
	names := map[string]string{}
	for _, m := range history {
		var parts []llms.ContentPart
		if m.Text = (&runtime.Message{Text: m.Text, Files: m.Files}).AsText(); m.Role == runtime.RoleTool {
			m.Files = nil
			parts = append(parts, llms.ToolCallResponse{ToolCallID: m.CallID, Name: names[m.CallID], Content: m.AsText()})
			m.Images = nil
		} else if m.Text != "" || len(m.Images)+len(m.Calls) == 0 {
			parts = append(parts, llms.TextPart(m.Text))
		}
		for _, image := range m.Images {
			parts = append(parts, llms.ImageURLWithDetailPart(image.URL, image.Detail))
		}
		for _, call := range m.Calls {
			names[call.ID] = call.Name
			parts = append(parts, toCall(call))
		}
		converted = append(converted, llms.MessageContent{Role: toRole[m.Role], Parts: parts})
	}
	return converted
}

// FromMessages converts a history. It refuses a role or a part that has no counterpart.
func FromMessages(messages []llms.MessageContent) ([]runtime.Message, error) {
	var history []runtime.Message
	for i, content := range messages {
		m := runtime.Message{Role: fromRole[content.Role]}
		if m.Role == "" {
			return nil, fmt.Errorf("%w: message %d has the unknown role %q", runtime.ErrInvalid, i+1, content.Role)
		}
		var texts []string
		for _, part := range content.Parts {
			if cached, ok := part.(llms.CachedContent); ok {
				part = cached.ContentPart
			}
			switch part := part.(type) {
			case llms.TextContent:
				texts = append(texts, part.Text)
			case llms.ImageURLContent:
				m.Images = append(m.Images, runtime.Image{URL: part.URL, Detail: part.Detail})
			case llms.BinaryContent:
				if strings.HasPrefix(part.MIMEType, "image/") {
					m.Images = append(m.Images, runtime.ImageData(part.MIMEType, part.Data))
				} else {
					m.Files = append(m.Files, runtime.FileData("", part.MIMEType, part.Data))
				}
			case llms.ToolCall:
				m.Calls = append(m.Calls, fromCall(part))
			case llms.ToolCallResponse:
				history = append(history, runtime.ToolResult(part.ToolCallID, part.Content))
			default:
				return nil, fmt.Errorf("%w: message %d holds an unsupported %T", runtime.ErrInvalid, i+1, part)
			}
		}
		if m.Role == runtime.RoleTool { // text that answers no call
			m.Role = runtime.RoleUser
		}
		if m.Text = strings.Join(texts, "\n\n"); len(texts)+len(m.Calls) > 0 || m.HasAttachments() {
			history = append(history, m)
		}
	}
	return history, nil
}

func toCall(call runtime.ToolCall) llms.ToolCall {
	return llms.ToolCall{ID: call.ID, Type: "function", FunctionCall: &llms.FunctionCall{Name: call.Name, Arguments: call.Arguments}}
}

func fromCall(call llms.ToolCall) runtime.ToolCall {
	if call.FunctionCall == nil {
		return runtime.ToolCall{ID: call.ID}
	}
	return runtime.ToolCall{ID: call.ID, Name: call.FunctionCall.Name, Arguments: call.FunctionCall.Arguments}
}
