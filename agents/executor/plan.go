package executor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

const strategy = "Use as few steps as will do, and at most %d. Plan no change that the goal does not ask for. Give each step its tool and params wherever you can. " +
	"Steps run side by side unless dependsOn orders them. Plan no step for the final answer: it is written from the results."

// plan adopts the supplied steps, or asks for the first plan or another one.
func (d *driver) plan() error {
	if !d.planned && len(d.request.Steps) > 0 {
		return d.record(KindTasksAdded, planned{d.request.Steps})
	}
	room := d.request.MaxIterations - d.spent
	standing, err := d.heedPlan()
	if err != nil {
		return err
	}
	var steps []planner.Step
	goal := d.brief(standing)
	said := runtime.UserTurns(d.request.History)
	offered := d.shortlist.ForGoal(d.offered, strings.Join(append(said[max(len(said)-3, 0):], goal), "\n"))
	config := planner.TypedConfig[planner.Graph]{
		Model:    d.config.PlannerModel,
		Strategy: planner.Fixed(fmt.Sprintf(strategy, room)), ToolCatalog: planner.Fixed(planner.Catalog(offered)),
		SystemContext: planner.Fixed(d.config.Instructions), Contexts: d.config.Contexts,
		Settings: runtime.Settings{Temperature: d.config.Temperature},
		Check: func(_ context.Context, graph planner.Graph) (err error) {
			steps, err = d.remaining(graph, room, standing)
			return err
		},
	}
	if d.request.PlanSteps != nil {
		config.Schema = planner.PlanGraphSchema
	}
	if config.Model.Info(d.work).Guided {
		if err := simplify(&config, offered, room, len(d.request.PlanSteps)); err != nil {
			return err
		}
	}
	asker, err := planner.NewTyped(config)
	if err != nil {
		return err
	}
	input := planner.Input{Goal: goal, History: slices.Concat(d.request.History, d.results(everyStep))}
	ctx := withOrigin(d.work, Origin{Execution: d.ID})
	result, err := asker.Plan(ctx, input)
	if doubts := d.lookalikes(steps); err == nil && doubts != "" {
		input.Goal += "\n\nYour first draft would take these actions, although completed steps have already used their tools:" + doubts +
			"\nLeave out any that only rewords what is done. Keep one only if it is a different action that is still needed."
		result, err = asker.Plan(ctx, input)
	}
	wrong := slices.IndexFunc(d.current(), Step.wentWrong)
	switch {
	case modelIsDown(err) || d.work.Err() != nil:
		return d.postpone(cmp.Or(err, d.work.Err()))
	case err != nil && wrong >= 0:
		return d.fail(fmt.Sprintf("step %s failed (%s), and there is no other plan: %v", d.current()[wrong].ID, d.current()[wrong].Error, err))
	case err != nil:
		return d.fail("there is no plan: " + err.Error())
	case !d.planned:
		return d.record(KindTasksAdded, planned{steps})
	case len(steps) == 0 && wrong >= 0:
		return d.fail(strings.TrimSpace(d.explain(d.current()[wrong], true) + " " + result.Plan.Rationale))
	}
	err = d.record(KindReplanned, planned{steps})
	d.repeats = nil
	return err
}

// lookalikes lists the steps of a replan that may be finished actions in other words:
// those with a tool that has acted, if the replan uses it more often than was still to come.
func (s *state) lookalikes(steps []planner.Step) string {
	acted, done, surplus := map[string]bool{}, map[string]bool{}, map[string]int{}
	for _, step := range s.Steps {
		if step.Acted && step.Tool != "" {
			acted[step.Tool], done[wording(step.Step)] = true, true
		} else if step.Replan == s.Replans {
			surplus[step.Tool]--
		}
	}
	steps = slices.DeleteFunc(slices.Clone(steps), func(step planner.Step) bool { return !acted[step.Tool] || done[wording(step)] })
	for _, step := range steps {
		surplus[step.Tool]++
	}
	var text strings.Builder
	for _, step := range steps {
		if surplus[step.Tool] > 0 {
			fmt.Fprintf(&text, "\n- %.500s [%s %.2000s]", step.Description, step.Tool, string(step.Params))
		}
	}
	return text.String()
}

// remaining checks a plan and returns it without the steps that it merely restates.
func (d *driver) remaining(graph planner.Graph, room int, standing map[string]plans.Status) ([]planner.Step, error) {
	if d.planned && len(graph.Steps) == 0 {
		return nil, nil
	}
	var completed []string
	done := map[string]bool{}
	for _, step := range d.Steps {
		if step.Status == StepCompleted {
			completed, done[wording(step.Step)] = append(completed, step.ID), true
		}
	}
	if err := checkGraph(graph, d.offered, completed...); err != nil {
		return nil, err
	}
	steps, fresh := graph.Explicit(), 0
	if len(d.request.PlanSteps) > 0 {
		tied := planner.Graph{Steps: d.tie(steps, standing)}
		if err := tied.Check(d.offered, completed...); err != nil {
			return nil, fmt.Errorf("in the order of the agreed plan, %w", err)
		}
		steps = tied.Explicit()
		if i := slices.IndexFunc(steps, func(step planner.Step) bool { return step.PlanStep == 0 && !d.tools[step.Tool].ReadOnly }); i >= 0 {
			// It would wait for no person's step, and be ticked nowhere.
			return nil, fmt.Errorf("step %.128s needs a planStep from 1 to %d, or else is no part of the agreed plan", steps[i].ID, len(d.request.PlanSteps))
		}
	}
	spellOut(steps, d.tools)
	restated := d.restated(steps)
	steps = slices.DeleteFunc(steps, func(step planner.Step) bool {
		fresh += count(!done[wording(step)] && !d.isPersonal(step))
		return restated[step.ID]
	})
	if fresh > room {
		return nil, fmt.Errorf("the plan has %d steps to run, and the limit is %d: use fewer", fresh, room)
	}
	return steps, nil
}

func checkGraph(graph planner.Graph, catalog []runtime.Tool, completed ...string) error {
	if i := slices.IndexFunc(graph.Steps, func(step planner.Step) bool { return tooDeep(step.Params) }); i >= 0 {
		return fmt.Errorf("the params of step %.128s are nested more than %d deep", graph.Steps[i].ID, maxDepth)
	}
	return graph.Check(catalog, completed...)
}

// restated finds the steps that are completed ones over again, along with all that they build on.
// Any other may come to another call: that shows when it is due.
func (d *driver) restated(steps []planner.Step) map[string]bool {
	unjudged, same := map[string]planner.Step{}, map[string]bool{}
	for _, step := range steps {
		unjudged[step.ID] = step
	}
	var differs func(id string) bool
	differs = func(id string) bool {
		if step, open := unjudged[id]; open {
			delete(unjudged, id)
			i, known := d.state.index[id]
			same[id] = known && d.Steps[i].Status == StepCompleted && wording(d.Steps[i].Step) == wording(step) &&
				slices.Equal(d.Steps[i].DependsOn, step.DependsOn) && !slices.ContainsFunc(step.DependsOn, differs)
		}
		alike, listed := same[id]
		return listed && !alike
	}
	for _, step := range steps {
		differs(step.ID)
	}
	return same
}

// wording is the same for steps that are written alike.
func wording(step planner.Step) string {
	if step.Params == nil {
		return step.Tool + "\n" + step.Description
	}
	return ledger.ActionID(step.Tool, step.Params, 0)
}

// brief is the planner's task.
func (s *state) brief(standing map[string]plans.Status) string {
	var text strings.Builder
	text.WriteString(s.Goal + s.agreed(standing))
	if !s.planned {
		return text.String()
	}
	text.WriteString("\n\nThe plan so far has to change. This is how its steps stand:")
	shown := 0
	for _, step := range s.Steps {
		trouble := step.wentWrong() || step.Discovery != ""
		if shown++; shown > maxStepsShown && !trouble {
			continue
		}
		fmt.Fprintf(&text, "\n- %s (%s): %.500s", step.ID, step.Status, step.title())
		if step.Params != nil {
			fmt.Fprintf(&text, " [%s %.2000s]", step.Tool, step.Params)
		}
		if step.Error != "" {
			text.WriteString("\n  What went wrong: " + step.Error)
		}
		if step.Discovery != "" {
			text.WriteString("\n  New information: " + step.Discovery)
		}
		if step.Acted && step.Evidence != "" && step.Status == StepCompleted { // the others' are among the results
			text.WriteString("\n  It has already done this:\n" + clip(step.Evidence, maxErrorBytes))
		}
	}
	text.WriteString("\n\nGive only the steps that are still needed, with new ids. They may depend on completed steps and refer to their results. " +
		"Never repeat a completed action. If nothing more can or need be done, give no steps and say why in the rationale.")
	return text.String()
}
