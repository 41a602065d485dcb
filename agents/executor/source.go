package executor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

// fromPlan fills in a stored plan, which runs on behalf of its owner, if it has one. It returns the key of the run.
func (e *Executor) fromPlan(ctx context.Context, request Request, data *created) (owner journal.Scope, key string, _ error) {
	switch owner = journal.ScopeOf(ctx); {
	case data.Goal != "" || request.Steps != nil:
		return owner, "", invalid("give either a planId, or a goal and steps")
	case request.Version <= 0:
		return owner, "", invalid("name the version of the plan to run")
	case e.config.Plans == nil:
		return owner, "", invalid("this executor has no store of plans")
	}
	plan, err := e.config.Plans.Get(ctx, request.PlanID)
	switch {
	case err != nil:
		return owner, "", err
	case plan.Version != request.Version:
		return owner, "", &plans.ConflictError{Reason: fmt.Sprintf("the plan is at version %d, not %d: read it again", plan.Version, request.Version), Current: plan}
	case isHeld(plan):
		return owner, "", &plans.ConflictError{Reason: fmt.Sprintf("the approval of version %d is %s, so it cannot run", plan.Version, plan.Metadata.Text(plans.ApprovalKey)), Current: plan}
	case plan.User != "" || plan.Conversation != "":
		owner.User, owner.Conversation = plan.User, plan.Conversation
	}
	data.Goal, data.Document, data.PlanSteps, data.Source = plan.Title, plan.Content, plan.Steps, Source{plan.ID, plan.Version}
	data.Review, data.Key = plan.Approved || e.config.Review, request.Key
	if request.MaxIterations == 0 {
		data.MaxIterations += len(plan.Steps)
	}
	key, err = e.takeUp(journal.WithScope(ctx, owner), data)
	return owner, key, err
}

func isHeld(plan plans.Plan) bool {
	return plan.Metadata.Text(plans.ApprovalKey) != "" && !plan.Approved
}

// takeUp returns the key under which a plan's version runs. That is the key of its one run or,
// after a failure, of the next, which shares the record of calls with those before it.
func (e *Executor) takeUp(ctx context.Context, data *created) (key string, _ error) {
	for attempt := 1; ; attempt++ {
		key = fmt.Sprint("plan:", data.Source.PlanID, ":", data.Source.Version, ":", attempt)
		fold, err := e.load(ctx, journal.ScopeOf(ctx).Key(Stream, key).ID(), nil)
		switch earlier := &fold.State; {
		case errors.Is(err, journal.ErrNotFound):
			return key, nil
		case err != nil, earlier.Status != Failed && earlier.Status != Cancelled, data.Key != "" && data.Key == earlier.request.Key:
			return key, err
		case slices.ContainsFunc(earlier.Steps, func(step Step) bool { return step.Status == StepUnknown }):
			return key, journal.Conflict(fmt.Sprintf("an action of execution %s may or may not have happened: an operator must resolve it first", earlier.ID))
		default:
			data.Ledger, data.Run = cmp.Or(earlier.request.Ledger, earlier.ID), cmp.Or(data.Run, rand.Text())
			for _, result := range earlier.results(everyStep) {
				data.Earlier = clip(data.Earlier+"\n"+clip(result.Text, maxErrorBytes), maxGoalBytes)
			}
		}
	}
}

// review is the Authorize of the guard that has writes wait for an operator. A sub-agent is none, but its calls may be.
func (e *Executor) review(ctx context.Context, call tools.Request) (runtime.Approval, error) {
	if call.Tool.ReadOnly || call.Tool.Delegates {
		return "", nil
	} else if held, err := e.reviews(ctx); err != nil || !held && OriginOf(ctx).Execution == "" {
		return "", err
	}
	return runtime.ApprovalOperator, nil
}

// reviews reports whether a talking agent's writes wait, so that it cannot do by hand what a plan may not.
func (e *Executor) reviews(ctx context.Context) (bool, error) {
	if e.config.Review || e.config.Plans == nil || OriginOf(ctx).Execution != "" {
		return e.config.Review, nil
	}
	plan, err := e.config.Plans.OfConversation(ctx)
	if errors.Is(err, plans.ErrNotFound) {
		return false, nil
	}
	return isHeld(plan), err
}

// agreed tells the planner of the stored plan.
func (s *state) agreed(standing map[string]plans.Status) string {
	if s.request.Document == "" {
		return ""
	}
	var text strings.Builder
	text.WriteString("\n\nTurn this agreed plan into steps, adding and dropping nothing:\n" + s.request.Document)
	if len(s.request.PlanSteps) > 0 {
		text.WriteString("\n\nSet planStep in each of your steps, from the numbers below. Name a tool wherever one can do the work. " +
			"A step that no tool can do gets no tool: a person will do it. Leave out what is done or skipped.")
	}
	for i, step := range s.request.PlanSteps {
		fmt.Fprintf(&text, "\n%d (%s): %.200s", i+1, cmp.Or(standing[step.ID], step.Status), step.Text)
	}
	if s.request.Earlier != "" {
		text.WriteString("\n\nAn earlier run stopped after this, which must not be done again:" + s.request.Earlier)
	}
	return text.String()
}

// tie settles which of the stored plan's steps each step carries out. What the planner has left
// out falls to a person, and a person's step comes after all before it, and before all after it.
func (s *state) tie(steps []planner.Step, standing map[string]plans.Status) []planner.Step {
	var open []int
	for i, step := range s.request.PlanSteps {
		if !standing[step.ID].Finished() {
			open = append(open, i+1)
		}
	}
	covered := map[int]bool{}
	for i := range steps {
		if number := steps[i].PlanStep; number >= 1 && number <= len(s.request.PlanSteps) {
			covered[number] = true
		} else {
			steps[i].PlanStep = 0
		}
	}
	for i := 0; len(covered) == 0 && len(steps) == len(open) && i < len(open); i++ { // with no numbers, one for one
		steps[i].PlanStep = open[i]
	}
	for _, number := range open {
		if len(covered) > 0 && !covered[number] {
			at := len(steps)
			for at > 0 && steps[at-1].PlanStep > number {
				at--
			}
			steps = slices.Insert(steps, at, planner.Step{
				ID: "person-" + strconv.Itoa(number), Description: s.request.PlanSteps[number-1].Text, PlanStep: number, DependsOn: []string{},
			})
		}
	}
	s.orderAroundPeople(steps)
	return steps
}

func (s *state) orderAroundPeople(steps []planner.Step) {
	var inOrder []*planner.Step
	for i := range steps {
		if steps[i].PlanStep > 0 {
			inOrder = append(inOrder, &steps[i])
		}
	}
	slices.SortStableFunc(inOrder, func(a, b *planner.Step) int { return a.PlanStep - b.PlanStep })
	var person, since []string // the last person's step, and the steps from there on
	for _, step := range inOrder {
		if s.isPersonal(*step) {
			step.DependsOn, person, since = append(step.DependsOn, since...), []string{step.ID}, nil
		} else {
			step.DependsOn = append(step.DependsOn, person...)
		}
		since = append(since, step.ID)
	}
}

// isPersonal reports a step of the stored plan that no tool can do.
func (s *state) isPersonal(step planner.Step) bool {
	return step.Tool == "" && step.PlanStep > 0 && step.PlanStep <= len(s.request.PlanSteps)
}
