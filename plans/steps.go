package plans

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Status is how far a [Step] has got.
type Status string

// The states of a step.
const (
	Todo    Status = "todo"
	Doing   Status = "doing"
	Done    Status = "done"
	Skipped Status = "skipped"
)

var statuses = []Status{Todo, Doing, Done, Skipped}

// Finished reports whether nothing is left to do.
func (s Status) Finished() bool { return s == Done || s == Skipped }

// Step is a top-level item of a numbered list or a task list in a plan's content.
type Step struct {
	// ID stays with the step for as long as its words do, wherever it moves.
	ID     string `json:"id"`
	Text   string `json:"text"`
	Status Status `json:"status"`
	// Line is where it starts in the content, counted from 1.
	Line int `json:"line,omitzero"`
}

func stepID(serial int) string { return "s" + strconv.Itoa(serial) }

func (s Step) serial() int {
	serial, _ := strconv.Atoi(strings.TrimPrefix(s.ID, "s"))
	return serial
}

// Constraint is an item of a plan's list of constraints.
type Constraint struct {
	Text string `json:"text"`
	// Message is the index of the conversation's message that it comes from, if that is known. System messages do not count.
	Message *int `json:"message,omitzero"`
}

// Execution is the newest run of a plan, as its executor last reported.
type Execution struct {
	ID      string `json:"id"`
	Version int    `json:"version"`
	Status  string `json:"status"`
	// WaitingFor is set while it waits.
	WaitingFor string `json:"waitingFor,omitzero"`
}

// UnderWay reports an execution that has begun and not ended.
func (x Execution) UnderWay() bool { return x.Status == "running" || x.Status == "waiting" }

// progress is what is stored beside the text. Without it, ids count from 1 and only the text's boxes give a status.
type progress struct {
	// Jumps has the id of each step, by its place, that does not follow the one before. Last is the highest id ever given.
	Jumps map[int]int `json:"jumps,omitempty"`
	Last  int         `json:"last,omitzero"`
	// Statuses has a digit for each step, its place in [statuses], but no zeros at the end.
	Statuses string `json:"statuses,omitzero"`
}

func stepItems(content string) []item {
	return slices.DeleteFunc(readItems(content), func(it item) bool { return !it.isStep })
}

// derive fills in what is read from the content, which is therefore not stored.
func (r *revision) derive() {
	items := readItems(r.Content)
	r.Steps, r.Constraints = make([]Step, 0, len(items)), []Constraint{}
	listsConstraints, id := map[int]bool{}, 0
	for _, it := range items {
		if !it.isStep {
			_, sourced := r.Sources[digest(it.text)]
			listsConstraints[it.list] = listsConstraints[it.list] || sourced || it.constrains
			continue
		}
		i, status := len(r.Steps), Todo
		id = cmp.Or(r.Progress.Jumps[i], id+1)
		if i < len(r.Progress.Statuses) {
			status = statuses[(r.Progress.Statuses[i]-'0')%4]
		} else if r.Progress.Last == 0 {
			status = it.status()
		}
		r.Steps = append(r.Steps, Step{stepID(id), it.text, status, it.line})
	}
	for _, it := range items {
		if !it.isStep && listsConstraints[it.list] {
			constraint := Constraint{Text: it.text}
			if message, sourced := r.Sources[digest(it.text)]; sourced && message >= 0 {
				constraint.Message = &message
			}
			r.Constraints = append(r.Constraints, constraint)
		}
	}
}

func (it item) status() Status {
	if it.box == 'x' {
		return Done
	}
	return Todo
}

// keep stores the ids and statuses of r.Steps.
func (r *revision) keep() {
	next, previous := progress{Jumps: map[int]int{}, Last: r.Progress.Last}, 0
	digits := make([]byte, len(r.Steps))
	for i, step := range r.Steps {
		id := step.serial()
		if id != previous+1 {
			next.Jumps[i] = id
		}
		previous, next.Last = id, max(next.Last, id)
		digits[i] = '0' + byte(slices.Index(statuses, step.Status))
	}
	next.Statuses = strings.TrimRight(string(digits), "0")
	r.Progress = next
}

// followEdit gives each step of a new content the id and status that its words had. Other words
// may mean other work, so a reworded step starts afresh. A box counts when someone has changed it.
func (r *revision) followEdit(before Plan) {
	earlier, items := stepItems(before.Content), stepItems(r.Content)
	for _, step := range before.Steps {
		r.Progress.Last = max(r.Progress.Last, step.serial())
	}
	r.Steps = make([]Step, len(items))
	for i, from := range match(earlier[:min(len(earlier), len(before.Steps))], items) {
		it := items[i]
		step := Step{Text: it.text, Status: it.status(), Line: it.line}
		if from < 0 {
			r.Progress.Last++
			step.ID = stepID(r.Progress.Last)
		} else if step.ID = before.Steps[from].ID; it.box == 0 || it.status() == earlier[from].status() {
			step.Status = before.Steps[from].Status
		}
		r.Steps[i] = step
	}
	r.keep()
	r.derive()
}

// match returns the place among the earlier items that each had, or -1. Items
// with equal words are told apart by the unmistakable one before them, or else by their order.
func match(earlier, items []item) []int {
	wordsIn := func(items []item) (words []string, count map[string]int) {
		count = make(map[string]int, len(items))
		for i, it := range items {
			words = append(words, wordsOf(it.text))
			count[words[i]]++
		}
		return words, count
	}
	oldWords, oldCount := wordsIn(earlier)
	words, count := wordsIn(items)
	from, taken := slices.Repeat([]int{-1}, len(items)), make([]bool, len(earlier))
	for _, anchored := range []bool{true, false} {
		type key struct {
			anchor int // the earlier place of that item, from 1
			words  string
		}
		places, anchors, anchor := map[key][]int{}, map[string]int{}, 0
		for i, w := range oldWords {
			if anchored && oldCount[w] == 1 && count[w] == 1 {
				anchor, anchors[w] = i+1, i+1
			} else if !taken[i] {
				places[key{anchor, w}] = append(places[key{anchor, w}], i)
			}
		}
		anchor = 0
		for i, w := range words {
			if same := places[key{anchor, w}]; anchors[w] > 0 {
				anchor = anchors[w]
			} else if from[i] < 0 && len(same) > 0 {
				from[i], taken[same[0]], places[key{anchor, w}] = same[0], true, same[1:]
			}
		}
	}
	return from
}

// revive gives the steps that a restoration has brought back their old ids, and what was finished of them.
func (r *revision) revive(old, replaced []Step) {
	known := map[string]bool{}
	for _, step := range replaced {
		known[step.ID] = true
	}
	for i, step := range old {
		if !known[r.Steps[i].ID] && !known[step.ID] {
			if r.Steps[i].ID = step.ID; step.Status.Finished() {
				r.Steps[i].Status = step.Status
			}
		}
	}
	r.keep()
}

// wordsOf is the same for texts that differ only in case, spacing, emphasis or a final stop.
func wordsOf(text string) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return unicode.IsSpace(r) || r == '*' || r == '`' })
	return strings.TrimRight(strings.Join(words, " "), ".。")
}

// StepsOf returns the steps that a plan with this content would have, in place of the given one, which may be zero.
func StepsOf(content string, before Plan) []Step {
	r := revision{Plan: Plan{Content: content}}
	r.followEdit(before)
	return r.Steps
}

// SetStep sets the status of a step, given by its id or by its number from 1. That
// raises the plan's revision but not its version, so an approval stands.
func (s *Store) SetStep(ctx context.Context, id, step string, status Status) (Plan, error) {
	if !slices.Contains(statuses, status) {
		return Plan{}, fmt.Errorf("%w status %.20q: use todo, doing, done or skipped", ErrInvalid, status)
	}
	return s.edit(ctx, id, func(r *revision) error {
		at := slices.IndexFunc(r.Steps, func(s Step) bool { return s.ID == step })
		if number, err := strconv.Atoi(step); err == nil && number <= len(r.Steps) {
			at = number - 1
		}
		if at < 0 {
			return fmt.Errorf("step %.20q was %w: the plan has %d", step, ErrNotFound, len(r.Steps))
		}
		r.Steps[at].Status = status
		r.keep()
		return nil
	})
}

// Report is for an executor. It links a plan to its execution, and sets those of the steps, by id, that are not finished.
// An execution that has ended is heard only while it is the linked one, since another may have taken over.
func (s *Store) Report(ctx context.Context, id string, execution Execution, steps map[string]Status) (Plan, error) {
	return s.edit(ctx, id, func(r *revision) error {
		if execution.ID != r.Execution.ID && (!execution.UnderWay() || execution.Version < r.Execution.Version) {
			return nil
		}
		for i, step := range r.Steps {
			if status, reported := steps[step.ID]; reported && !step.Status.Finished() {
				r.Steps[i].Status = status
			}
		}
		r.keep()
		r.Execution = execution
		return nil
	})
}
