package runtime

import (
	"slices"
	"strings"
)

// isPlaceholder reports what the runtime puts where a call has no result of its own.
func isPlaceholder(m Message) bool {
	return m.Role == RoleTool && (m.Text == cancelledResult || m.Text == shownResult)
}

// withoutPlaceholders drops the calls of a repaired history that have no result of their own.
func withoutPlaceholders(history []Message) []Message {
	if !slices.ContainsFunc(history, isPlaceholder) {
		return history
	}
	var kept []Message
	for i, m := range history {
		m.Calls = nil
		for k, call := range history[i].Calls {
			if !isPlaceholder(history[i+1+k]) {
				m.Calls = append(m.Calls, call)
			}
		}
		if !isPlaceholder(m) && !m.empty() {
			kept = append(kept, m)
		}
	}
	return kept
}

// ToolRounds returns what still stands of a [Result]'s messages if its text never reaches the user: the
// calls with their results. Left out are the assistant's words, cancelled calls, and calls that only showed text.
func ToolRounds(messages []Message) (rounds []Message) {
	for i, m := range messages {
		request, results := Assistant(""), []Message(nil)
		for _, call := range m.Calls {
			at := i + slices.IndexFunc(messages[i:], func(result Message) bool { return result.Role == RoleTool && result.CallID == call.ID })
			if at > i && messages[at].Text != cancelledResult && !strings.HasPrefix(messages[at].Text, shownResult) {
				request.Calls, results = append(request.Calls, call), append(results, messages[at])
			}
		}
		if len(results) > 0 {
			rounds = append(append(rounds, request), results...)
		}
	}
	return rounds
}
