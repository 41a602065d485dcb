package ledger

import (
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/journal"
)

// State is how far an [Action] has got. It is also the kind of its record.
type State string

// The states. An action that stays Started was interrupted, which is as good as Unknown.
const (
	Started   State = "call:started"
	Succeeded State = "call:succeeded"
	Failed    State = "call:failed"
	Unknown   State = "call:unknown"
)

// Action is one call of a tool, however many attempts it takes.
type Action struct {
	ID        string         `json:"id"`
	Tool      string         `json:"tool,omitzero"`
	Arguments jsontext.Value `json:"arguments,omitzero"`
	// Run and Actor are those of the [Actor] who made the newest attempt.
	Run     string `json:"run,omitzero"`
	Actor   string `json:"actor,omitzero"`
	Attempt int    `json:"attempt"`
	Result  string `json:"result,omitzero"`
	// Key is the idempotency key of all its attempts.
	Key string `json:"key,omitzero"`
	// Delegated marks an action that only hands work on, to an execution or a person.
	Delegated bool `json:"delegated,omitzero"`
	// Abandoned is set if its actor stopped short, so that whoever goes on may not know of it.
	Abandoned bool `json:"abandoned,omitzero"`
	// Withheld is set if a person found that it had not happened, and did not have it sent again.
	Withheld bool `json:"withheld,omitzero"`

	State State `json:"-"`
	// Replayed is set if the result comes from the record, and the tool was not called.
	Replayed bool `json:"-"`

	started, ended int // positions
}

// ActionID identifies the nth call of a tool with these arguments, whatever the order of their keys.
func ActionID(tool string, arguments jsontext.Value, nth int) string {
	canonical := arguments.Clone()
	// Integers are left alone, since large ones would be rounded. Invalid JSON counts as it is.
	_ = canonical.Format(jsontext.ReorderRawObjects(true), jsontext.CanonicalizeRawFloats(true))
	return journal.Hash(tool, string(canonical), strconv.Itoa(nth))
}

// Acted reports whether the action has or may have changed something.
func (a Action) Acted() bool { return a.State != "" && a.State != Failed && !a.Delegated }

// List describes actions to a model, each with its id.
func List(actions []Action) (text string) {
	for _, a := range actions {
		outcome := "its outcome is unknown"
		if a.State == Succeeded {
			outcome = fmt.Sprintf("it gave: %.2000s", a.Result)
		}
		text += fmt.Sprintf("\n- action %s: %s %.2000s; %s", a.ID, a.Tool, a.Arguments, outcome)
	}
	return text
}

// actions is what a ledger's records come to.
type actions struct {
	byID     map[string]*Action
	all      []*Action
	withheld map[string]bool // by tool
}

func (s *actions) apply(record journal.Record) error {
	var next Action
	if err := record.Decode(&next); err != nil {
		return err
	}
	known := s.byID[next.ID]
	switch {
	case known == nil:
		known = &next
		s.byID[next.ID], s.all = known, append(s.all, known)
	case next.Tool != "": // the whole action, not just its outcome
		*known = next
	case next.Abandoned:
		known.Abandoned = true
		return nil
	default:
		known.Result = next.Result
	}
	if known.State, known.ended = State(record.Kind), record.Position; next.Tool != "" {
		known.started = record.Position
	}
	if next.Withheld {
		s.withheld[known.Tool] = true
	}
	return nil
}
