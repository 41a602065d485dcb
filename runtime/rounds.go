package runtime

import (
	"slices"
	"strings"
)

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
