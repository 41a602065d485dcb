package runtime

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/thinking"
)

const (
	cancelledResult = "Error: cancelled. The call did not finish."
	emptyResult     = "(no output)"
)

// callIDs hands out the ids of a conversation's tool calls. Real transcripts reuse them, which providers refuse.
type callIDs map[string]bool

func (ids *callIDs) unique(id string) string {
	if *ids == nil {
		*ids = callIDs{}
	}
	for n := len(*ids) + 1; id == "" || (*ids)[id]; n++ {
		id = fmt.Sprintf("call_%d", n)
	}
	(*ids)[id] = true
	return id
}

// repair returns a conversation that holds no reasoning, and in which each call is followed
// by exactly one result. System messages are returned apart. It copies only if it has to.
func repair(history []Message, ids *callIDs) (repaired []Message, system string, err error) {
	if !anyMessage(history, mayNeedRepair) {
		return slices.Clip(history), "", nil
	}
	repaired = make([]Message, 0, len(history)+4)
	var systems []string
	unanswered := map[string][]int{} // by the id that the caller used: where its result belongs
	for i := range history {
		m := history[i]
		if err := m.check(); err != nil {
			return nil, "", fmt.Errorf("%w: message %d: %w", ErrInvalid, i+1, err)
		}
		if m.State = nil; m.Role == RoleAssistant && m.origin == 0 && thinking.MayHold(m.Text) {
			m.Text, _ = thinking.Split(m.Text)
		}
		switch {
		case m.Role == RoleSystem:
			systems = append(systems, m.signed())
		case m.Role == RoleTool:
			// A result whose call was cut from the history has nothing to be attached to.
			if places := unanswered[m.CallID]; len(places) > 0 {
				result := &repaired[places[0]]
				result.Text, result.Images, result.Files, result.Failed = resultText(m.Text), m.Images, m.Files, m.Failed
				unanswered[m.CallID] = places[1:]
			}
		case len(m.Calls) > 0:
			unanswered = map[string][]int{}
			m.Calls = slices.Clone(m.Calls)
			repaired = append(repaired, m)
			for k, call := range m.Calls {
				unanswered[call.ID] = append(unanswered[call.ID], len(repaired))
				m.Calls[k] = ToolCall{ID: ids.unique(call.ID), Name: portableName(call.Name), Arguments: replayable(call.Arguments)}
				repaired = append(repaired, Message{Role: RoleTool, CallID: m.Calls[k].ID, Text: cancelledResult, Failed: true})
			}
		case !m.empty():
			repaired = append(repaired, m)
		}
	}
	return repaired, paragraphs(systems...), nil
}

// anyMessage is [slices.ContainsFunc] without a copy of each message, which costs a long turn a tenth of its CPU.
func anyMessage(messages []Message, fits func(*Message) bool) bool {
	for i := range messages {
		if fits(&messages[i]) {
			return true
		}
	}
	return false
}

func mayNeedRepair(m *Message) bool {
	plainAnswer := m.Role == RoleAssistant && !m.HasAttachments() && (m.origin != 0 || !thinking.MayHold(m.Text))
	return m.Role != RoleUser && !plainAnswer || len(m.Calls) > 0 || m.State != nil || m.empty()
}

func resultText(text string) string {
	if strings.TrimSpace(text) == "" {
		return emptyResult
	}
	return text
}

// replayable returns arguments that a provider will take back: always an object.
func replayable(arguments string) string {
	value := jsontext.Value(arguments)
	switch {
	case meansNoArguments(arguments):
		return "{}"
	case value.Kind() == '{' && value.IsValid():
		return arguments
	}
	return `{"unreadable_arguments":` + string(jsonreply.Quote(arguments)) + "}"
}

// quoteRounds rewrites the tool rounds of a repaired history as labelled text,
// for a model that has not been given those tools.
func quoteRounds(history []Message) []Message {
	if !anyMessage(history, func(m *Message) bool { return len(m.Calls) > 0 }) {
		return history
	}
	quoted := make([]Message, 0, len(history))
	for i, m := range history {
		if m.Role == RoleTool {
			continue
		}
		calls := m.Calls
		if m.Calls, m.State = nil, nil; !m.empty() {
			quoted = append(quoted, m)
		}
		for k, call := range calls {
			result := &history[i+1+k]
			text := "[Tool call] " + call.Name + " " + call.Arguments + "\n[Tool result] " + result.Text
			quoted = append(quoted, Message{Role: RoleAssistant, Text: text, origin: quotedRound})
			if result.HasAttachments() {
				text = "[Attached to the result of " + call.Name + "]"
				quoted = append(quoted, Message{Role: RoleUser, Text: text, Images: result.Images, Files: result.Files, origin: quotedRound})
			}
		}
	}
	return quoted
}

// portable gives a repaired history the shape of [Request.Messages]. Volatile text joins the newest
// user message: after its text or, with leads, before it, for a model that answers whatever it read last.
func portable(history []Message, volatile string, leads bool) []Message {
	if volatile == "" && isPortable(history) {
		return slices.Clip(history)
	}
	history = withSpeakers(history)
	shaped := make([]Message, 0, len(history)+2)
	if history[0].Role != RoleUser {
		shaped = append(shaped, User("(The conversation begins.)"))
	}
	copied := 0
	for first, end := 0, 1; first < len(history); first, end = end, end+1 {
		for end < len(history) && history[end].Role == history[first].Role && history[first].Role != RoleTool {
			end++
		}
		if end-first > 1 {
			shaped, copied = append(append(shaped, history[copied:first]...), merge(history[first:end])), end
		}
	}
	shaped = append(shaped, history[copied:]...)
	if shaped[len(shaped)-1].Role == RoleAssistant {
		shaped = append(shaped, User("Continue."))
	}
	for i := len(shaped) - 1; volatile != ""; i-- {
		if shaped[i].Role == RoleUser && leads {
			shaped[i].Text, volatile = paragraphs(volatile, shaped[i].Text), ""
		} else if shaped[i].Role == RoleUser {
			shaped[i].Text, volatile = paragraphs(shaped[i].Text, volatile), ""
		}
	}
	return shaped
}

func isPortable(history []Message) bool {
	for i := range history {
		if m := &history[i]; m.Name != "" || i > 0 && m.Role == history[i-1].Role && m.Role != RoleTool {
			return false
		}
	}
	return history[0].Role == RoleUser && history[len(history)-1].Role != RoleAssistant
}

// withSpeakers moves names into the text, since most protocols and chat templates have no place for them.
// A lone assistant's name is left out, or the model would sign its own replies.
func withSpeakers(history []Message) []Message {
	if !anyMessage(history, func(m *Message) bool { return m.Name != "" }) {
		return history
	}
	assistants := map[string]bool{}
	for _, m := range history {
		if m.Role == RoleAssistant && m.Name != "" {
			assistants[m.Name] = true
		}
	}
	history = slices.Clone(history)
	for i, m := range history {
		if history[i].Name = ""; m.Role == RoleUser || m.Role == RoleAssistant && len(assistants) > 1 {
			history[i].Text = m.signed()
		}
	}
	return history
}

func (m *Message) signed() string {
	if m.Name == "" {
		return m.Text
	}
	return "[" + oneLine(m.Name) + "] " + m.Text
}

// merge joins messages of one role. Only the last of them can hold calls.
func merge(messages []Message) Message {
	merged := messages[len(messages)-1]
	texts := make([]string, len(messages))
	merged.Images, merged.Files = nil, nil
	for i, m := range messages {
		texts[i], merged.State = m.Text, cmp.Or(m.State, merged.State)
		merged.Images, merged.Files = append(merged.Images, m.Images...), append(merged.Files, m.Files...)
	}
	merged.Text = paragraphs(texts...)
	return merged
}

// withoutState returns messages that are safe to hand out, copying only if it has to.
func withoutState(messages []Message) []Message {
	if !anyMessage(messages, func(m *Message) bool { return m.State != nil }) {
		return slices.Clip(messages)
	}
	messages = slices.Clone(messages)
	for i := range messages {
		messages[i].State = nil
	}
	return messages
}
