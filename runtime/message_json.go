package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type jsonMessage struct {
	Role    Role         `json:"role"`
	Name    string       `json:"name,omitzero"`
	Content *jsonContent `json:"content"`
	Calls   []jsonCall   `json:"tool_calls,omitempty"`
	CallID  string       `json:"tool_call_id,omitzero"`
	Failed  bool         `json:"is_error,omitzero"`
}

type jsonCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string         `json:"name"`
		Arguments jsontext.Value `json:"arguments"`
	} `json:"function"`
}

// jsonContent is a string or a list of parts.
type jsonContent struct {
	text   string
	images []Image
	files  []File
}

type jsonPart struct {
	Type    string `json:"type"`
	Text    string `json:"text,omitzero"`
	Refusal string `json:"refusal,omitzero"`
	Image   Image  `json:"image_url,omitzero"`
	File    struct {
		File
		ID string `json:"file_id,omitzero"`
	} `json:"file,omitzero"`
	Audio struct {
		Data   string `json:"data"`
		Format string `json:"format"`
	} `json:"input_audio,omitzero"`
}

// MarshalJSON writes OpenAI's chat format, with "is_error" on a failed tool result.
func (m Message) MarshalJSON() ([]byte, error) {
	out := jsonMessage{Role: m.Role, Name: m.Name, Content: &jsonContent{m.Text, m.Images, m.Files}, CallID: m.CallID, Failed: m.Failed}
	for _, call := range m.Calls {
		c := jsonCall{ID: call.ID, Type: "function"}
		c.Function.Name = call.Name
		c.Function.Arguments, _ = jsontext.AppendQuote(nil, call.Arguments) // invalid UTF-8 is replaced
		out.Calls = append(out.Calls, c)
	}
	return json.Marshal(&out, jsontext.AllowInvalidUTF8(true))
}

// UnmarshalJSON reads OpenAI's chat format. Reasoning fields are ignored.
func (m *Message) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, m, jsontext.AllowInvalidUTF8(true))
}

// UnmarshalJSONFrom is the streaming form of [Message.UnmarshalJSON].
func (m *Message) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	var in jsonMessage
	if err := json.UnmarshalDecode(decoder, &in); err != nil {
		return err
	}
	if in.Role == "developer" {
		in.Role = RoleSystem
	}
	if in.Content == nil && in.Role == RoleUser {
		return errors.New(`a user message needs "content"`)
	} else if in.Content == nil {
		in.Content = &jsonContent{}
	}
	*m = Message{
		Role: in.Role, Name: in.Name, Text: in.Content.text, Images: in.Content.images, Files: in.Content.files,
		CallID: in.CallID, Failed: in.Failed,
	}
	if m.Role == RoleTool {
		m.Name = "" // older clients repeat the tool's name here
	} else if m.Role != RoleUser && m.HasAttachments() { // no provider takes them there
		m.Text, m.Images, m.Files = m.AsText(), nil, nil
	}
	for _, c := range in.Calls {
		arguments := c.Function.Arguments
		if arguments.Kind() == '"' {
			arguments, _ = jsontext.AppendUnquote(nil, arguments) // the decoder has checked it
		}
		m.Calls = append(m.Calls, ToolCall{ID: c.ID, Name: c.Function.Name, Arguments: string(arguments)})
	}
	return m.check()
}

func (m *Message) check() error {
	switch {
	case m.Role != RoleSystem && m.Role != RoleUser && m.Role != RoleAssistant && m.Role != RoleTool:
		return fmt.Errorf("unknown role %q: use system, user, assistant or tool", m.Role)
	case m.HasAttachments() && m.Role != RoleUser && m.Role != RoleTool:
		return errors.New("only a user message or a tool's result can hold images and files")
	case len(m.Calls) > 0 && m.Role != RoleAssistant:
		return errors.New("only an assistant message can hold tool calls")
	}
	return nil
}

func (c *jsonContent) MarshalJSONTo(encoder *jsontext.Encoder) error {
	if len(c.images)+len(c.files) == 0 {
		return encoder.WriteToken(jsontext.String(c.text))
	}
	var parts []jsonPart
	if c.text != "" {
		parts = append(parts, jsonPart{Type: "text", Text: c.text})
	}
	for _, image := range c.images {
		parts = append(parts, jsonPart{Type: "image_url", Image: image})
	}
	for _, file := range c.files {
		part := jsonPart{Type: "file"}
		part.File.File = file
		parts = append(parts, part)
	}
	return json.MarshalEncode(encoder, parts)
}

func (c *jsonContent) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '[' {
		return json.UnmarshalDecode(decoder, &c.text)
	}
	var parts []jsonPart
	if err := json.UnmarshalDecode(decoder, &parts); err != nil {
		return err
	}
	var texts []string
	for _, part := range parts {
		switch part.Type {
		case "text", "input_text", "output_text", "refusal":
			texts = append(texts, part.Text+part.Refusal)
		case "image_url":
			if part.Image.URL == "" {
				return errors.New("an image_url part has no url")
			}
			c.images = append(c.images, part.Image)
		case "file":
			// An id is only a name here. Passed on, it would open any file in the operator's account.
			file := File{Name: cmp.Or(part.File.Name, part.File.ID), URL: part.File.URL}
			if file.URL != "" && !strings.Contains(file.URL, ":") {
				file.URL = "data:;base64," + file.URL
			}
			c.files = append(c.files, file)
		case "input_audio":
			if part.Audio.Data == "" {
				return errors.New("an input_audio part has no data")
			}
			format := part.Audio.Format
			c.files = append(c.files, File{Name: "audio." + format, URL: "data:audio/" + format + ";base64," + part.Audio.Data})
		case "thinking", "redacted_thinking", "reasoning":
		case "":
			return errors.New(`a content part has no "type": use text, image_url, file or input_audio`)
		default: // refused, it would come back with every later turn
			texts = append(texts, fmt.Sprintf("[A part of type %q is attached, which you cannot open.]", oneLine(part.Type)))
		}
	}
	c.text = paragraphs(texts...)
	return nil
}
