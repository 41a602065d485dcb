package ledger

import (
	"strings"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

const turnPrefix = "id:"

// OfTurn names the ledger of the turn with this id.
func OfTurn(id string) string { return turnPrefix + id }

// Turn is the reverse of [OfTurn]. It is empty for a ledger that is no turn's.
func Turn(name string) string {
	if id, found := strings.CutPrefix(name, turnPrefix); found {
		return id
	}
	return ""
}

// Fingerprint stands for what was said up to the newest user message, and is empty if
// there is none. System messages are left out, since some clients put the time there.
func Fingerprint(history []runtime.Message) string {
	var said []string
	end := 0
	for _, m := range history {
		if m.Role == runtime.RoleUser || m.Role == runtime.RoleAssistant {
			said = append(said, string(m.Role), m.Name, m.Text)
		}
		for _, image := range m.Images {
			said = append(said, image.URL)
		}
		for _, file := range m.Files {
			said = append(said, file.Name, file.URL)
		}
		if m.FromUser() {
			end = len(said)
		}
	}
	if end == 0 {
		return ""
	}
	return journal.Hash(said[:end]...)
}
