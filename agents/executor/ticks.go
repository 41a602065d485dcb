package executor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
)

// asExecutor reaches the plans of a tenant. Whoever started the execution could reach the one that it runs.
func asExecutor(ctx context.Context, tenant string) context.Context {
	return plans.WithAuthor(journal.WithScope(ctx, journal.Scope{Tenant: tenant, Operator: true}), Name)
}

func statusesOf(steps []plans.Step) map[string]plans.Status {
	statuses := make(map[string]plans.Status, len(steps))
	for _, step := range steps {
		statuses[step.ID] = step.Status
	}
	return statuses
}

var box = regexp.MustCompile(`\[[ xX]?\][ \t]+`)

// standing returns the status of each step that the stored plan has now, by its id, or else why the execution must stop.
func (e *Executor) standing(ctx context.Context, s *state) (_ map[string]plans.Status, stop string, _ error) {
	if e.config.Plans == nil || s.Source.PlanID == "" {
		return nil, "", nil
	}
	switch plan, err := e.config.Plans.Get(asExecutor(ctx, s.head.Scope.Tenant), s.Source.PlanID); {
	case errors.Is(err, plans.ErrNotFound):
		return nil, "the plan was deleted", nil
	case err != nil:
		return nil, "", err
	case plan.Metadata.Text(plans.ApprovalKey) == plans.Rejected:
		return nil, "the plan was rejected", nil
	case plan.Execution.Version > s.Source.Version,
		plan.Content != s.request.Document && box.ReplaceAllString(plan.Content, "") != box.ReplaceAllString(s.request.Document, ""):
		return nil, "the plan was changed, and running its new version takes up from here", nil
	case isHeld(plan) && !s.request.Review: // under review, an operator sees each write anyway
		return nil, "the plan is waiting for approval", nil
	default:
		return statusesOf(plan.Steps), "", nil
	}
}

// heedPlan is [Executor.standing] that ends the execution if it must stop.
func (d *driver) heedPlan() (map[string]plans.Status, error) {
	standing, stop, err := d.standing(d.ctx, &d.state)
	if stop != "" {
		err = cmp.Or(d.fail(stop), errFinished)
	}
	return standing, err
}

// progress returns what the execution has made of each stored step that it has begun, by that step's id.
func (s *state) progress() map[string]plans.Status {
	marks := make([]struct{ begun, undone, succeeded bool }, len(s.request.PlanSteps))
	for i := range s.Steps {
		step := &s.Steps[i]
		if _, tied := s.storedStep(step.Step); tied {
			mark, succeeded := &marks[step.PlanStep-1], step.Status == StepCompleted && !step.wentWrong()
			mark.begun = mark.begun || !step.StartedAt.IsZero() || step.Status == StepCompleted
			mark.undone = mark.undone || step.Replan == s.Replans && !succeeded
			mark.succeeded = mark.succeeded || succeeded
		}
	}
	statuses := map[string]plans.Status{}
	for i, mark := range marks {
		switch id := s.request.PlanSteps[i].ID; {
		case !mark.begun:
		case mark.succeeded && !mark.undone:
			statuses[id] = plans.Done
		case s.Finished():
			statuses[id] = plans.Todo
		default:
			statuses[id] = plans.Doing
		}
	}
	return statuses
}

func (s *state) link() plans.Execution {
	return plans.Execution{ID: s.ID, Version: s.Source.Version, Status: string(s.Status), WaitingFor: string(s.WaitingFor)}
}

// tick brings the stored plan up to date with the execution.
func (d *driver) tick() error {
	if d.Source.PlanID == "" || d.config.Plans == nil {
		return nil
	}
	link, progress := d.link(), d.progress()
	news := maps.Clone(progress)
	if maps.DeleteFunc(news, func(id string, status plans.Status) bool { return d.ticked[id] == status }); len(news) == 0 && link == d.linked {
		return nil
	}
	if _, err := d.config.Plans.Report(asExecutor(d.ctx, d.head.Scope.Tenant), d.Source.PlanID, link, news); err != nil && !errors.Is(err, plans.ErrNotFound) {
		return err
	}
	d.ticked, d.linked = progress, link
	return nil
}

// awaitsPerson reports a person's step whose turn has come.
func (s *state) awaitsPerson(step Step) bool {
	return step.Status == StepPending && s.isPersonal(step.Step) &&
		!slices.ContainsFunc(step.DependsOn, func(id string) bool { return s.Steps[s.index[id]].Status != StepCompleted })
}

func marked(status plans.Status) jsontext.Value {
	return plans.Text("A person marked it " + string(status) + ".")
}

// spared returns the status of a write's stored step if that is finished, so that the write is not made.
// The exact call for a step that was finished from the start is left to [state.redoes], since a later step may need its result.
func (d *driver) spared(step Step, standing map[string]plans.Status) (_ plans.Status, spared bool) {
	stored, tied := d.storedStep(step.Step)
	status := standing[stored.ID]
	if !tied || !status.Finished() || !step.StartedAt.IsZero() || d.tools[step.Tool].ReadOnly || step.Params != nil && stored.Status.Finished() {
		return "", false
	}
	// The tick may be this execution's own, from before a replan found more to do.
	return status, !slices.ContainsFunc(d.Steps, func(other Step) bool { return other.Replan < step.Replan && other.PlanStep == step.PlanStep })
}

// followPlan ends an execution that its stored plan no longer allows, or else completes the steps that wait for a person and are ticked there.
func (e *Executor) followPlan(ctx context.Context, id string) (*state, error) {
	fold, err := e.load(ctx, id, nil)
	if err != nil || fold.State.Finished() {
		return &fold.State, err
	}
	standing, stop, err := e.standing(ctx, &fold.State)
	for more := true; more && err == nil; {
		var stored journal.Record
		stored, err = fold.Update(ctx, func(s *state) (journal.Record, error) {
			record, err := s.follow(standing, stop)
			record.Wake = true
			return record, err
		})
		more = stored.Kind != ""
	}
	return &fold.State, err
}

func (s *state) follow(standing map[string]plans.Status, stop string) (journal.Record, error) {
	if s.Finished() {
		return journal.Record{}, nil
	} else if stop != "" {
		return journal.NewRecord(KindFinished, finished{Status: Failed, Error: stop})
	}
	for _, step := range s.Steps {
		if stored, _ := s.storedStep(step.Step); s.awaitsPerson(step) && standing[stored.ID].Finished() {
			return journal.NewRecord(KindTaskResolved, resolved{step.ID, "a tick", Resolution{Status: StepCompleted, Result: marked(standing[stored.ID])}})
		}
	}
	return journal.Record{}, nil
}

// watchPlans has executions follow their plans as those change, until ctx ends. The sweep finds any tick that it misses.
func (e *Executor) watchPlans(ctx context.Context) {
	for ; e.config.Plans != nil && ctx.Err() == nil; pause(ctx, linger) {
		changes, err := e.config.Plans.AllChanges(ctx)
		if err != nil {
			continue
		}
		e.catchUpOnWaiting(ctx)
		for change, err := range changes {
			if x := change.Plan.Execution; err == nil && change.Plan.Author != Name && x.UnderWay() {
				_, _ = e.followPlan(asExecutor(ctx, change.Tenant), x.ID)
			}
		}
	}
}
