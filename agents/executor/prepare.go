package executor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

// spellOut leaves Params on exactly those steps that need no agent.
func spellOut(steps []planner.Step, catalog map[string]runtime.Tool) {
	for i, step := range steps {
		if step.Tool == "" {
			steps[i].Params = nil
		} else if offered := catalog[step.Tool].Offered().JSON(); step.Params == nil && len(jsonreply.Members(jsonreply.Get(offered, "properties"))) == 0 {
			steps[i].Params = jsontext.Value("{}")
		}
	}
}

// prepare works out the real call of a step.
func (d *driver) prepare(step Step) (*Call, error) {
	tool, ctx := d.tools[step.Tool], withOrigin(d.work, Origin{d.ID, step.ID})
	var cut error
	resultOf := func(id string) jsontext.Value {
		source := d.Steps[d.state.index[id]]
		result := source.Result
		if d.incomplete(source) {
			cut = fmt.Errorf("part of the result of step %s was left out, so it cannot be passed on: ask for less, or raise the tool's max_result", id)
		}
		return result
	}
	arguments, err := planner.Resolve(step.Params, tool.Parameters, resultOf)
	if err = cmp.Or(cut, err); err != nil {
		return nil, err
	}
	if _, misfit := tool.Arguments(ctx, arguments); misfit != nil {
		// A result such as 94107 may have been text all along.
		retyped, _ := planner.Resolve(step.Params, tool.Parameters, func(id string) jsontext.Value {
			if result := resultOf(id); result.Kind() == '{' || result.Kind() == '[' {
				return result
			}
			return jsonreply.Quote(textOf(resultOf(id)))
		})
		if _, err := tool.Arguments(ctx, retyped); err != nil {
			return nil, misfit
		}
		arguments = retyped
	}
	request, err := d.config.Guard.Admit(ctx, tool, arguments.Clone())
	if err != nil {
		return nil, err
	}
	if request.Action = ledger.ActionID(tool.Name, request.Arguments, 0); !tool.ReadOnly {
		// An outdated result from elsewhere in the turn must not pass for this step's.
		for request.Action = d.number(step, request); d.outdatedElsewhere(step, request.Action); request.Repeats = true {
			request.Action = d.number(step, request)
		}
		request.Approval = request.Approval.Raise(d.ledger.Needs(tool, request.Repeats))
		if d.request.Review && !tool.Delegates || d.redoes(step, request.Action) {
			request.Approval = runtime.ApprovalOperator
		}
	}
	if d.ledger.Get(request.Action).State == ledger.Succeeded {
		request.Approval = "" // it will only get its recorded result
	}
	if granted := d.granted[request.Action]; granted != nil && d.request.Review && granted.Approval == request.Approval {
		return granted, nil // a replan has kept it
	}
	return d.callOf(ctx, request)
}

// redoes reports an action for a part of the stored plan that was finished before this execution began, whatever number the planner gave it.
func (s *state) redoes(step Step, action string) bool {
	stored, _ := s.storedStep(step.Step)
	return stored.Status.Finished() || s.request.Written[action] != ""
}

// incomplete reports a step whose result was cut.
func (d *driver) incomplete(step Step) bool {
	text := textOf(step.Result)
	return step.Result.Kind() == '"' && (len(text) > tools.MaxResultBytes || step.Tool != "" && d.tools[step.Tool].Cut(text))
}

// outdatedElsewhere reports an action of the turn, or of an agent in this plan, that a different write has followed.
func (d *driver) outdatedElsewhere(step Step, id string) bool {
	action := d.ledger.Get(id)
	inTurn := action.Run != "" && action.Run == d.request.Run && !strings.HasPrefix(action.Actor, d.claim.Key().Name)
	return (inTurn || d.actor(step).Follows(action)) && len(d.ledger.Since(action)) > 0
}

// number tells apart equal calls within one plan, which are meant to happen that
// many times. Under a later plan the count starts again, so that they are recognised,
// but first come those that an earlier plan meant to make and did not.
func (d *driver) number(step Step, call tools.Request) string {
	if d.repeats == nil {
		d.repeats = map[string]int{}
		for _, step := range d.current() {
			if step.Params != nil && step.Call != nil {
				d.repeats[step.signature()] = 1
			}
		}
	}
	if intended := d.intended[wording(step.Step)]; intended > 1 {
		made := map[string]bool{}
		for _, earlier := range d.Steps {
			if earlier.Status == StepCompleted {
				made[earlier.signature()] = true
			}
		}
		for nth := range intended {
			if id := ledger.ActionID(call.Tool.Name, call.Arguments, nth); !made[id] && d.repeats[id] == 0 {
				d.repeats[id] = 1
				return id
			}
		}
	}
	first := ledger.ActionID(call.Tool.Name, call.Arguments, 0)
	for nth := d.repeats[first]; ; nth++ {
		if id := ledger.ActionID(call.Tool.Name, call.Arguments, nth); d.repeats[id] == 0 {
			d.repeats[id], d.repeats[first] = 1, nth+1
			return id
		}
	}
}

// precedent finds the step of an earlier plan that has done what this one would.
// Unless it changed something, it is not reused if what it builds on is newer.
func (d *driver) precedent(step Step) *Step {
	if d.Replans == 0 || step.Status != StepPending || !step.StartedAt.IsZero() {
		return nil
	}
	signature := step.signature()
	for i := len(d.Steps) - len(d.current()) - 1; i >= 0; i-- {
		earlier := &d.Steps[i]
		if earlier.Status == StepCompleted && earlier.signature() == signature &&
			(earlier.Acted || !d.outdates(step, *earlier)) {
			return earlier
		}
	}
	return nil
}

// outdates reports whether step comes after a change that earlier did not see. For an agent, any new result is one.
func (d *driver) outdates(step, earlier Step) bool {
	seen := map[string]bool{}
	var newer func(id string) bool
	newer = func(id string) bool {
		i, kept := d.state.index[id]
		if !kept || seen[id] {
			return false
		}
		seen[id] = true
		before := &d.Steps[i]
		return (before.Acted || step.Params == nil) && before.ReturnedAt.After(earlier.ReturnedAt) || slices.ContainsFunc(before.DependsOn, newer)
	}
	return slices.ContainsFunc(step.DependsOn, newer)
}
