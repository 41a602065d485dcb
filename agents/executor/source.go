package executor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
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
	var last *state
	if err == nil {
		last, err = e.lastRun(ctx, &plan)
	}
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
	ctx = journal.WithScope(ctx, owner)
	held, err := e.reviews(ctx)
	if err != nil {
		return owner, "", err
	}
	data.Goal, data.Document, data.PlanSteps, data.Source = plan.Title, plan.Content, plan.Steps, Source{plan.ID, plan.Version}
	data.Review, data.Key = data.Review || held || plan.Approved, request.Key
	if request.MaxIterations == 0 {
		data.MaxIterations += len(plan.Steps)
	}
	key, err = e.takeUp(ctx, plan, last, data)
	return owner, key, err
}

func isHeld(plan plans.Plan) bool {
	return plan.Metadata.Text(plans.ApprovalKey) != "" && !plan.Approved
}

// lastRun returns the execution that a plan links to, or nil. Each is brought up to date with the other.
func (e *Executor) lastRun(ctx context.Context, plan *plans.Plan) (*state, error) {
	if plan.Execution.ID == "" {
		return nil, nil
	}
	ctx = asExecutor(ctx, journal.ScopeOf(ctx).Tenant)
	last, err := e.followPlan(ctx, plan.Execution.ID)
	if errors.Is(err, journal.ErrNotFound) {
		return nil, nil
	} else if err == nil && last.Finished() && plan.Execution.UnderWay() {
		*plan, err = e.config.Plans.Report(ctx, plan.ID, last.link(), last.progress())
	}
	return last, err
}

// takeUp returns the key under which a plan's version runs: that of its one run or, after a failure, of the next.
func (e *Executor) takeUp(ctx context.Context, plan plans.Plan, last *state, data *created) (key string, _ error) {
	for attempt := 1; ; attempt++ {
		// A name that is erased and used again has the same id and versions, but not the same time.
		key = fmt.Sprint("plan:", plan.ID, ":", plan.CreatedAt.UnixNano(), ":", plan.Version, ":", attempt)
		fold, err := e.load(ctx, journal.ScopeOf(ctx).Key(Stream, key).ID(), nil)
		switch run := &fold.State; {
		case errors.Is(err, journal.ErrNotFound):
			err := data.succeed(last, journal.ScopeOf(ctx))
			if err == nil && len(plan.Steps) > 0 && !slices.ContainsFunc(plan.Steps, func(step plans.Step) bool { return !step.Status.Finished() }) {
				err = journal.Conflict("every step of the plan is done or skipped, so there is nothing to run")
			}
			return key, err
		case err != nil, run.Status != Failed && run.Status != Cancelled, data.Key != "" && data.Key == run.request.Key:
			return key, err
		default:
			last = run
		}
	}
}

// succeed has a run go on from the plan's last one, if any. After a failure the two share their record of calls.
func (c *created) succeed(last *state, owner journal.Scope) error {
	if last == nil {
		return nil
	}
	elsewhere := last.User != owner.User || last.Conversation != owner.Conversation // only a plan with no owner can be
	switch {
	case !last.Finished():
		return journal.Conflict(fmt.Sprintf("execution %s of version %d is still under way: let it end, or cancel it", last.ID, last.Source.Version))
	case slices.ContainsFunc(last.Steps, func(step Step) bool { return step.Status == StepUnknown }):
		return journal.Conflict(fmt.Sprintf("an action of execution %s may or may not have happened: an operator must resolve it first", last.ID))
	case elsewhere && last.Source == c.Source:
		return journal.Conflict(fmt.Sprintf("this version has been run for another user or conversation, as execution %s", last.ID))
	case elsewhere:
		return nil
	}
	c.noteWrites(last)
	if last.Status != Completed {
		c.Ledger, c.Run, c.Earlier = cmp.Or(last.request.Ledger, last.ID), cmp.Or(c.Run, rand.Text()), last.request.Earlier
		for _, result := range last.results(everyStep) {
			c.Earlier = clip(c.Earlier+"\n"+clip(result.Text, maxErrorBytes), maxGoalBytes)
		}
	}
	return nil
}

// noteWrites keeps the calls that the runs so far have made for steps which are still finished.
func (c *created) noteWrites(last *state) {
	c.Written = map[string]string{}
	maps.Copy(c.Written, last.request.Written)
	for _, step := range last.Steps {
		if stored, tied := last.storedStep(step.Step); tied && step.Acted && step.Params != nil {
			c.Written[step.signature()] = stored.ID
		}
	}
	standing := statusesOf(c.PlanSteps)
	maps.DeleteFunc(c.Written, func(_, id string) bool { return !standing[id].Finished() })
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

// Reviews returns [Config.Review].
func (e *Executor) Reviews() bool { return e.config.Review }

// reviews reports whether the writes of ctx's conversation wait, so that what one plan may not do is not done by hand or by another.
func (e *Executor) reviews(ctx context.Context) (bool, error) {
	if e.config.Review || e.config.Plans == nil || OriginOf(ctx).Execution != "" {
		return e.config.Review, nil
	}
	c, err := e.config.Plans.Newest(ctx)
	return slices.ContainsFunc(c.Plans, isHeld), err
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
		if _, tied := s.storedStep(steps[i]); tied {
			covered[steps[i].PlanStep] = true
		} else {
			steps[i].PlanStep = 0
		}
	}
	for i := 0; len(covered) == 0 && (len(steps) == len(open) || len(open) == 1) && i < len(steps); i++ { // with no numbers, the only way that fits
		steps[i].PlanStep = open[i%len(open)]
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
	_, tied := s.storedStep(step)
	return tied && step.Tool == ""
}

// storedStep returns the stored plan's step that a step carries out, as it was when the execution began.
func (s *state) storedStep(step planner.Step) (_ plans.Step, tied bool) {
	if step.PlanStep < 1 || step.PlanStep > len(s.request.PlanSteps) {
		return plans.Step{}, false
	}
	return s.request.PlanSteps[step.PlanStep-1], true
}
