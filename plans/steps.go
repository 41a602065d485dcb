package plans

import (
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

// progress is what is stored beside the text. Without it, ids count from 1 and only the text's boxes give a status.
type progress struct {
	// IDs is left out while they count from 1, and Last is the highest that was ever given.
	IDs  []int `json:"ids,omitempty"`
	Last int   `json:"last,omitzero"`
	// Statuses has a digit for each step: its place in [statuses].
	Statuses string `json:"statuses,omitzero"`
}

func stepItems(content string) []item {
	return slices.DeleteFunc(readItems(content), func(it item) bool { return !it.isStep })
}

// derive fills in what is read from the content, which is therefore not stored.
func (r *revision) derive() {
	items := readItems(r.Content)
	r.Steps, r.Constraints = make([]Step, 0, len(items)), []Constraint{}
	listsConstraints := map[int]bool{}
	for _, it := range items {
		if !it.isStep {
			_, sourced := r.Sources[digest(it.text)]
			listsConstraints[it.list] = listsConstraints[it.list] || sourced || strings.EqualFold(strings.Trim(it.above, "#*_: "), "constraints")
			continue
		}
		i := len(r.Steps)
		id, status := i+1, it.status()
		if i < len(r.Progress.IDs) {
			id = r.Progress.IDs[i]
		}
		if i < len(r.Progress.Statuses) {
			status = statuses[(r.Progress.Statuses[i]-'0')%4]
		}
		r.Steps = append(r.Steps, Step{"s" + strconv.Itoa(id), it.text, status, it.line})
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
	next, counting := progress{Last: r.Progress.Last}, true
	digits := make([]byte, len(r.Steps))
	for i, step := range r.Steps {
		id, _ := strconv.Atoi(step.ID[1:])
		next.IDs, next.Last, counting = append(next.IDs, id), max(next.Last, id), counting && id == i+1
		digits[i] = '0' + byte(slices.Index(statuses, step.Status))
	}
	if next.Statuses = string(digits); counting {
		next.IDs = nil
	}
	r.Progress = next
}

// followEdit gives each step of a new content the id and status that its words had. Other words
// may mean other work, so a reworded step starts afresh. A box counts when someone has changed it.
func (r *revision) followEdit(before Plan) {
	boxes, places := stepItems(before.Content), map[string][]int{}
	last := r.Progress.Last
	for i, step := range before.Steps {
		id, _ := strconv.Atoi(step.ID[1:])
		places[wordsOf(step.Text)], last = append(places[wordsOf(step.Text)], i), max(last, id)
	}
	r.Steps = nil
	for _, it := range stepItems(r.Content) {
		step, words := Step{Status: it.status()}, wordsOf(it.text)
		if same := places[words]; len(same) == 0 {
			last++
			step.ID = "s" + strconv.Itoa(last)
		} else if step, places[words] = before.Steps[same[0]], same[1:]; it.box != 0 && it.status() != boxes[same[0]].status() {
			step.Status = it.status()
		}
		r.Steps = append(r.Steps, step)
	}
	r.Progress.Last = last
	r.keep()
	r.derive()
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
func (s *Store) Report(ctx context.Context, id string, execution Execution, steps map[string]Status) (Plan, error) {
	return s.edit(ctx, id, func(r *revision) error {
		for i, step := range r.Steps {
			if status, reported := steps[step.ID]; reported && !step.Status.Finished() {
				r.Steps[i].Status = status
			}
		}
		if r.keep(); execution.Version >= r.Execution.Version {
			r.Execution = execution
		}
		return nil
	})
}
