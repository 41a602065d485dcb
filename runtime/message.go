package runtime

import "strings"

// Role says who wrote a message.
type Role string

// The roles.
const (
	RoleSystem    Role = "system"
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleTool      Role = "tool"
)

// Message is one turn of a conversation. Its JSON form is OpenAI's.
type Message struct {
	Role Role
	Text string
	// Name tells speakers of one role apart. A model reads it in front of the text.
	Name string
	// Images and Files follow the text of a user message or a tool's result.
	Images []Image
	Files  []File
	// Calls are the tools that an assistant message asks for.
	Calls []ToolCall
	// CallID names the call that a tool message answers.
	CallID string
	// State is what the provider needs back within this run. It is never stored or passed on.
	State *State
	// Failed marks a tool message that reports an error.
	Failed bool

	origin origin
}

// origin marks the messages that the runtime writes itself.
type origin uint8

const (
	quotedRound origin = iota + 1 // a tool round, as text
	instruction                   // a delegated task or a correction: a user message that no user wrote
)

// ToolCall is a model's request to run a tool.
type ToolCall struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Arguments is the text that the model wrote, which should be a JSON object.
	Arguments string `json:"arguments"`
}

// State is opaque provider data, such as signed reasoning. A model replays it only if it is its Origin.
type State struct {
	Origin string
	Data   []byte
}

// System returns a system message. It becomes a context of the agent that is given it, and of no sub-agent.
func System(text string) Message { return Message{Role: RoleSystem, Text: text} }

// User returns a user message.
func User(text string, images ...Image) Message {
	return Message{Role: RoleUser, Text: text, Images: images}
}

// Assistant returns an assistant message.
func Assistant(text string, calls ...ToolCall) Message {
	return Message{Role: RoleAssistant, Text: text, Calls: calls}
}

// ToolResult returns the answer to a tool call.
func ToolResult(callID, text string) Message {
	return Message{Role: RoleTool, Text: text, CallID: callID}
}

// UserTurns returns the text of each message that the user wrote, oldest first.
func UserTurns(history []Message) []string {
	var turns []string
	for _, m := range history {
		if m.FromUser() {
			turns = append(turns, m.Text)
		}
	}
	return turns
}

// FromUser is false for the tasks and corrections that the runtime sends in the user's role.
func (m *Message) FromUser() bool { return m.Role == RoleUser && m.origin == 0 }

func (m *Message) empty() bool {
	return len(m.Calls) == 0 && !m.HasAttachments() && strings.TrimSpace(m.Text) == ""
}

// HasAttachments reports whether the message holds images or files.
func (m *Message) HasAttachments() bool { return len(m.Images)+len(m.Files) > 0 }

// AsText returns the text, followed by what stands for each image and file.
func (m *Message) AsText() string {
	texts := []string{m.Text}
	for _, image := range m.Images {
		texts = append(texts, image.AsText())
	}
	for _, file := range m.Files {
		texts = append(texts, file.AsText())
	}
	return paragraphs(texts...)
}

// paragraphs joins the texts that are not empty with blank lines.
func paragraphs(texts ...string) string {
	var kept []string
	for _, text := range texts {
		if text != "" {
			kept = append(kept, text)
		}
	}
	return strings.Join(kept, "\n\n")
}
