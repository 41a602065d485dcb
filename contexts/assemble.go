package contexts

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// ErrDoesNotFit means that what must be kept is larger than the budget.
var ErrDoesNotFit = errors.New("does not fit the token budget")

// Unlimited is a budget that everything fits.
const Unlimited = math.MaxInt32

// Outcome is what became of a context or a message under a budget.
type Outcome string

// The outcomes.
const (
	Kept      Outcome = "kept"
	Shortened Outcome = "shortened"
	Dropped   Outcome = "dropped"
	Failed    Outcome = "failed"
)

// Entry reports on one context.
type Entry struct {
	Name     string  `json:"name"`
	Priority int     `json:"priority"`
	Outcome  Outcome `json:"outcome"`
	// Tokens is the size of the form that was used, or that would have been.
	Tokens int    `json:"tokens"`
	Error  string `json:"error,omitzero"`
}

// Prompt is the result of [Assemble].
type Prompt struct {
	// Stable belongs in the system message, and Volatile after the newest user message.
	Stable, Volatile string
	Tokens           int
	// Report lists every context that was not empty, by falling priority.
	Report []Entry
}

// Assemble joins blocks by falling priority, ties in declared order, within
// budget tokens. Required blocks are set aside first. Each other block then
// takes its full form if there is room, else its short form, else is dropped
// along with all of lower priority. A nil estimate means [Estimate].
func Assemble(blocks []Block, budget int, estimate Estimator) (Prompt, error) {
	if estimate == nil {
		estimate = Estimate
	}
	room := budget - Required(blocks, estimate)
	if room < 0 {
		return Prompt{}, fmt.Errorf("the required contexts (%s) need %d tokens, which %w of %d",
			requiredNames(blocks), budget-room, ErrDoesNotFit, budget)
	}
	blocks = slices.Clone(blocks)
	slices.SortStableFunc(blocks, func(a, b Block) int { return cmp.Compare(b.Priority, a.Priority) })

	var prompt Prompt
	var stable, volatile []string
	cutoff := math.MinInt
	for _, b := range blocks {
		room += b.reserved(estimate)
		text, entry := b.fit(room, estimate)
		if b.Priority < cutoff && !b.Required {
			entry.Outcome = Dropped
		}
		if entry.Outcome == Dropped {
			cutoff = max(cutoff, b.Priority)
		} else {
			room -= entry.Tokens
			prompt.Tokens += entry.Tokens
			if b.Volatile {
				volatile = append(volatile, text)
			} else {
				stable = append(stable, text)
			}
		}
		if b.Err != nil {
			entry.Outcome, entry.Error = Failed, b.Err.Error()
		}
		prompt.Report = append(prompt.Report, entry)
	}
	prompt.Stable, prompt.Volatile = strings.Join(stable, "\n\n"), strings.Join(volatile, "\n\n")
	return prompt, nil
}

// Required returns the smallest budget with which [Assemble] succeeds.
func Required(blocks []Block, estimate Estimator) int {
	tokens := 0
	for _, b := range blocks {
		tokens += b.reserved(estimate)
	}
	return tokens
}

func (b Block) reserved(estimate Estimator) int {
	switch {
	case !b.Required:
		return 0
	case b.Short != "":
		return min(estimate(b.Short), estimate(b.Text))
	}
	return estimate(b.Text)
}

func (b Block) fit(room int, estimate Estimator) (string, Entry) {
	entry := Entry{Name: b.Name, Priority: b.Priority, Outcome: Kept, Tokens: estimate(b.Text)}
	if entry.Tokens <= room {
		return b.Text, entry
	}
	if short := estimate(b.Short); b.Short != "" && short <= room {
		entry.Outcome, entry.Tokens = Shortened, short
		return b.Short, entry
	}
	entry.Outcome = Dropped
	return "", entry
}

func requiredNames(blocks []Block) string {
	var names []string
	for _, b := range blocks {
		if b.Required {
			names = append(names, b.Name)
		}
	}
	return strings.Join(names, ", ")
}
