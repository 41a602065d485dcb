package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

const (
	maxErrorBytes = 4 << 10
	// maxAttempts is how often an idempotent call with no known outcome is sent before a person is asked.
	maxAttempts = 3
)

type panicked struct{ cause any }

func (p panicked) Error() string { return fmt.Sprintf("the step panicked: %v", p.cause) }

func failure(err error) func(*Progress) {
	return func(p *Progress) { p.Status, p.Error = StepFailed, clip(err.Error(), maxErrorBytes) }
}

// actor names a step in the ledger. Its id alone may be used again by a replan.
func (s Step) actor() string { return s.ID + "/" + strconv.Itoa(s.Replan) }

// spellOut leaves Params on exactly those steps that need no agent.
func (e *Executor) spellOut(steps []planner.Step) {
	for i, step := range steps {
		if step.Tool == "" {
			steps[i].Params = nil
		} else if offered := e.tools[step.Tool].Offered().JSON(); step.Params == nil && len(jsonreply.Members(jsonreply.Get(offered, "properties"))) == 0 {
			steps[i].Params = jsontext.Value("{}")
		}
	}
}

// prepare works out the real call of a step.
func (d *driver) prepare(step Step) (*Call, error) {
	tool, ctx := d.tools[step.Tool], withOrigin(d.work, Origin{d.ID, step.ID})
	var cut error
	resultOf := func(id string) jsontext.Value {
		result := d.Steps[d.state.index[id]].Result
		if incomplete(result) {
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
	tool.Approval = cmp.Or(d.request.Bare, tool.Approval) // whatever Authorize says this time
	call, err := d.admit(ctx, tool, arguments)
	if err == nil && !tool.ReadOnly {
		call.Action = d.number(step, call)
	}
	return call, err
}

// number tells apart equal calls within one plan, which are meant to happen that
// many times. Under a later plan the count starts again, so that they are recognised,
// but first come those that an earlier plan meant to make and did not.
func (d *driver) number(step Step, call *Call) string {
	if d.repeats == nil {
		d.repeats = map[string]int{}
		for _, step := range d.current() {
			if step.Params != nil && step.Call != nil {
				d.repeats[step.Call.Action] = max(d.repeats[step.Call.Action], 1)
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
			if id := ledger.ActionID(call.Tool, call.Arguments, nth); !made[id] && d.repeats[id] == 0 {
				d.repeats[id] = 1
				return id
			}
		}
	}
	first := call.Action
	for nth := d.repeats[first]; ; nth++ {
		if id := ledger.ActionID(call.Tool, call.Arguments, nth); d.repeats[id] == 0 {
			d.repeats[id], d.repeats[first] = 1, nth+1
			return id
		}
	}
}

func (e *Executor) admit(ctx context.Context, tool runtime.Tool, arguments jsontext.Value) (*Call, error) {
	request, err := e.config.Guard.Admit(ctx, tool, arguments.Clone())
	switch {
	case err != nil:
		return nil, err
	case request.Approval != "" && !slices.Contains(e.config.Approvers, request.Approval):
		return nil, fmt.Errorf("%s: %w", tool.Name, runtime.ErrNeedsApproval)
	}
	_ = request.Arguments.Compact() // Admit has found it valid
	return &Call{
		Action: ledger.ActionID(tool.Name, request.Arguments, 0), Tool: tool.Name, Arguments: request.Arguments,
		ReadOnly: tool.ReadOnly, Approval: request.Approval,
	}, nil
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

// callTool runs a step that needs no model.
func (d *driver) callTool(step Step) activity {
	verify := d.request.Verify
	return func(ctx context.Context) (func(*Progress), error) {
		result, change, outage := d.perform(ctx, step.actor(), *step.Call)
		if change != nil || outage != nil {
			return change, outage
		}
		return returned(valueOf(result), !d.tools[step.Tool].ReadOnly, verify), nil
	}
}

func returned(result jsontext.Value, acted, verify bool) func(*Progress) {
	return func(p *Progress) {
		p.Status, p.Result, p.Acted, p.ReturnedAt = StepCompleted, result, acted, time.Now().UTC()
		if verify {
			p.Status = StepRunning
		}
	}
}

// perform makes a stored call. Unless it succeeds, it returns what becomes of the step, or an outage.
func (d *driver) perform(ctx context.Context, actor string, call Call) (result string, _ func(*Progress), outage error) {
	// Days may have passed since it was admitted.
	if call.ApprovedBy != "" {
		now, err := d.admit(ctx, d.tools[call.Tool], call.Arguments)
		switch raised := err == nil && now.Approval == runtime.ApprovalOperator && call.Approval != now.Approval; {
		case err == nil && !raised, d.attempted(ctx, actor, call):
		case raised:
			call.Approval, call.ApprovedBy = now.Approval, ""
			return "", func(p *Progress) { p.Status, p.Call = StepPending, &call }, nil
		default:
			return "", failure(err), nil
		}
	}
	action, err := d.act(ctx, actor, call)
	switch {
	case err == nil:
		return action.Result, nil, nil
	case action.State == ledger.Unknown || action.State == ledger.Started:
		return "", inDoubt(call, action, err), nil
	case action.State == "" && !errors.Is(err, journal.ErrTooLarge) || ctx.Err() != nil && d.tools[call.Tool].ReadOnly:
		return "", nil, err // it was never sent
	}
	return "", failure(err), nil
}

// attempted reports whether a call may have been sent. If so, its record decides what becomes of it.
func (d *driver) attempted(ctx context.Context, actor string, call Call) bool {
	actions, _ := d.ledger.Actions(ctx, actor) // if it cannot be read, the refusal stands
	return slices.ContainsFunc(actions, func(a ledger.Action) bool { return a.ID == call.Action && a.State != ledger.Failed })
}

func inDoubt(call Call, action ledger.Action, err error) func(*Progress) {
	call.Attempt = action.Attempt
	return func(p *Progress) { p.Status, p.Error, p.Call = StepUnknown, clip(err.Error(), maxErrorBytes), &call }
}

// act takes a call through the ledger, unless it only reads and needs no approval.
func (d *driver) act(ctx context.Context, actor string, call Call) (action ledger.Action, err error) {
	tool := d.tools[call.Tool]
	if tool.ReadOnly && call.Approval == "" && !d.ledger.Succeeded(call.Action) {
		action.State = ledger.Failed
		if action.Result, err = tool.Invoke(ctx, call.Arguments); err == nil {
			action.State = ledger.Succeeded
		}
		return action, err
	}
	tool.Polls = false
	for attempt := 1; ; attempt++ {
		action, err = d.ledger.Do(ctx, tool, ledger.Action{ID: call.Action, Arguments: call.Arguments, Actor: actor})
		if action.State != ledger.Unknown || !tool.Idempotent || attempt == maxAttempts {
			return action, err
		}
		select {
		case <-time.After(100 * time.Millisecond << attempt):
		case <-ctx.Done():
			return action, err
		}
	}
}
