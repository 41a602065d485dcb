package planner

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/agents/planner/internal/brief"
	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

// maxChangesShown keeps the note on a revision shorter than the plan.
const maxChangesShown = 6

// aim reads the fields with which a model says which plan it writes. A new plan wins over a number.
func (d *draft) aim(name string, value jsontext.Value) {
	number, _ := strconv.Atoi(jsonreply.Text(value))
	if name == newPlan.name && value.Kind() == 't' {
		d.current, d.another = nil, len(d.stored.Plans) > 0
	} else if plan, err := d.stored.Numbered(number); name == revises.name && err == nil && !d.another {
		d.current = plan
	}
}

var whichPlan = runtime.Query{
	Instructions:    `Decide whether the user wants one of the listed plans changed, or a separate plan for something else. Answer with the number of the plan to change, or "new".`,
	MaxOutputTokens: 3,
	Examples: []runtime.Example{
		{Question: "Plan 1: Launch the site\nUser: Leave out the testing, and we only have a week.", Answer: "1"},
		{Question: "Plan 1: Launch the site\nUser: Now make a plan for hiring a designer.", Answer: "new"},
		{Question: "Plan 1: Renovate the bathroom\nPlan 2: Trip to Lisbon\nUser: The tiles won't arrive until May.", Answer: "1"},
		{Question: "Plan 1: Trip to Lisbon\nUser: I also need a checklist for my tax return.", Answer: "new"},
		{Question: "Plan 1: Trip to Lisbon\nUser: Make it Porto instead, and give me a shorter plan.", Answer: "1"},
		{Question: "Plan 1: Prepare the audit\nPlan 2: Move the office\nUser: Add a step for packing the desks.", Answer: "2"},
		{Question: "Plan 1: Prepare the audit\nPlan 2: Move the office\nUser: Plan a birthday party for 20 people.", Answer: "new"},
	},
}

// choosePlan asks a guided model which plan is meant. An answer that names none leaves the current one.
func (d *draft) choosePlan(ctx context.Context) error {
	if len(d.stored.Plans) == 0 {
		return nil
	}
	var question strings.Builder
	for i, plan := range d.stored.Plans {
		fmt.Fprintf(&question, "Plan %d: %.120s\n", i+1, plan.Title)
	}
	answer, err := runtime.Consult(ctx, whichPlan, fmt.Sprintf("%sUser: %.600s", question.String(), d.sources()[len(d.sources())-1].Text))
	if strings.Contains(strings.ToLower(answer), "new") {
		d.aim(newPlan.name, jsontext.Value("true"))
	} else if number := digits.FindString(answer); number != "" {
		d.aim(revises.name, jsontext.Value(number))
	}
	return err
}

var digits = regexp.MustCompile(`\d+`)

// isForAnother reports a message that led to some other plan than the one being written.
func (d *draft) isForAnother(s source) bool {
	if s.shownNext == "" || d.another {
		return s.shownNext != ""
	}
	shows := func(plan plans.Plan) bool { return strings.Contains(s.shownNext, "## "+plan.Title+"\n") }
	return d.current != nil && !shows(*d.current) && slices.ContainsFunc(d.stored.Plans, shows)
}

// finished returns the steps of the plan under revision that are history, and so stay as they are.
func (d *draft) finished() []plans.Step {
	if d.current == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(d.current.Steps), func(step plans.Step) bool { return !step.Status.Finished() })
}

// restates reports two steps with nearly all their words in common. Other figures are other work.
func restates(a, b string) bool {
	return slices.Equal(digits.FindAllString(a, -1), digits.FindAllString(b, -1)) && brief.Overlap(a, b) >= 0.75
}

// keepFinished writes the finished steps that are due before a step of the model's, or all the
// rest for none. It reports whether that step is one of them over again.
func (p *page) keepFinished(step string) (restated bool) {
	finished := p.finished()
	due := slices.IndexFunc(finished, func(old plans.Step) bool { return restates(old.Text, step) }) + 1
	restated = due > 0
	if step == "" {
		due = len(finished)
	}
	for due < len(finished) && finished[due].ID == p.current.Steps[due].ID { // those that open the plan
		due++
	}
	for ; p.kept < due; p.kept++ {
		p.write("steps", finished[p.kept].Text)
	}
	return restated
}

// withFinished adds the finished steps that a text lacks, as ticked items at its end.
func (d *draft) withFinished(text string) (_, added string) {
	if finished := d.finished(); len(finished) > 0 {
		kept := plans.StepsOf(text, *d.current)
		for _, step := range finished {
			if !slices.ContainsFunc(kept, func(s plans.Step) bool { return s.ID == step.ID }) {
				added += "\n- [x] " + step.Text
			}
		}
	}
	if added == "" {
		return text, ""
	}
	return text + "\n" + added, added[1:]
}

// describeChanges tells the user what a revision took out and put in, in a form that needs no translation.
func describeChanges(before, after plans.Plan, words headings) string {
	if before.Version == after.Version {
		return "(" + words.orEnglish().unchanged + ")"
	}
	texts := func(plan plans.Plan) (constraints, steps []string) {
		for _, c := range plan.Constraints {
			constraints = append(constraints, c.Text)
		}
		for _, step := range plan.Steps {
			steps = append(steps, step.Text)
		}
		return constraints, steps
	}
	var lines []string
	note := func(form string, these, lacking []string) {
		for _, text := range these {
			if !slices.ContainsFunc(lacking, func(other string) bool {
				return text == other || restates(text, other) && brief.Overlap(text, other) == 1
			}) {
				lines = append(lines, fmt.Sprintf(form, text))
			}
		}
	}
	oldConstraints, oldSteps := texts(before)
	constraints, steps := texts(after)
	note("> − ~~%s~~", oldConstraints, constraints)
	note("> ＋ %s", constraints, oldConstraints)
	note("> ＋ %s", steps, oldSteps)
	note("> − ~~%s~~", oldSteps, steps)
	if more := len(lines) - maxChangesShown; more > 1 {
		lines = append(lines[:maxChangesShown], fmt.Sprintf("> … (%d)", more))
	}
	return strings.Join(append([]string{fmt.Sprintf("> **v%d → v%d**", before.Version, after.Version)}, lines...), "  \n")
}
