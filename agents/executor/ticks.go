package executor

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
)

// asExecutor reaches the plans of a tenant. Whoever started the execution could reach the one that it runs.
func asExecutor(ctx context.Context, tenant string) context.Context {
	return plans.WithAuthor(journal.WithScope(ctx, journal.Scope{Tenant: tenant, Operator: true}), Name)
}

// standing returns the status of each step that the stored plan has now, by its id.
func (e *Executor) standing(ctx context.Context, s *state) (map[string]plans.Status, error) {
	standing := map[string]plans.Status{}
	if e.config.Plans == nil || s.request.PlanSteps == nil {
		return standing, nil
	}
	plan, err := e.config.Plans.Get(asExecutor(ctx, s.head.Scope.Tenant), s.Source.PlanID)
	for _, step := range plan.Steps {
		standing[step.ID] = step.Status
	}
	if errors.Is(err, plans.ErrNotFound) {
		err = nil
	}
	return standing, err
}

// progress returns what the execution has made of each stored step that it has begun, by that step's id.
func (s *state) progress() map[string]plans.Status {
	begun, undone := map[int]bool{}, map[int]bool{}
	for _, step := range s.Steps {
		begun[step.PlanStep] = begun[step.PlanStep] || !step.StartedAt.IsZero() || step.Status == StepCompleted
		undone[step.PlanStep] = undone[step.PlanStep] || step.Replan == s.Replans && (step.Status != StepCompleted || step.wentWrong())
	}
	statuses := map[string]plans.Status{}
	for i, step := range s.request.PlanSteps {
		succeeded := func(done Step) bool { return done.PlanStep == i+1 && done.Status == StepCompleted && !done.wentWrong() }
		switch {
		case !begun[i+1]:
		case !undone[i+1] && slices.ContainsFunc(s.Steps, succeeded):
			statuses[step.ID] = plans.Done
		case s.Finished():
			statuses[step.ID] = plans.Todo
		default:
			statuses[step.ID] = plans.Doing
		}
	}
	return statuses
}

// tick brings the stored plan up to date with the execution.
func (d *driver) tick() error {
	if d.Source.PlanID == "" || d.config.Plans == nil {
		return nil
	}
	link, progress := plans.Execution{ID: d.ID, Version: d.Source.Version, Status: string(d.Status), WaitingFor: string(d.WaitingFor)}, d.progress()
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

// noticeTicks completes the steps that wait for a person, as far as they are ticked in the stored plan.
func (e *Executor) noticeTicks(ctx context.Context, id string) (err error) {
	for noticed := true; noticed && err == nil; {
		_, err = e.intervene(ctx, id, func(s *state) (journal.Record, error) {
			if noticed = false; !slices.ContainsFunc(s.Steps, s.awaitsPerson) || e.config.Plans == nil {
				return journal.Record{}, nil
			}
			standing, err := e.standing(ctx, s)
			for _, step := range s.Steps {
				if err != nil || !s.awaitsPerson(step) {
					continue
				}
				status, kept := standing[s.request.PlanSteps[step.PlanStep-1].ID]
				if noticed = !kept || status.Finished(); !kept {
					return journal.NewRecord(KindTaskResolved, resolved{step.ID, Name, Resolution{Status: StepFailed, Error: "the plan no longer has this step"}})
				} else if noticed {
					return journal.NewRecord(KindTaskResolved, resolved{step.ID, "a tick", Resolution{Status: StepCompleted, Result: plans.Text("A person marked it " + string(status) + ".")}})
				}
			}
			return journal.Record{}, err
		})
	}
	return err
}

// watchPlans notices ticks as they come, until ctx ends. The sweep finds any that it misses.
func (e *Executor) watchPlans(ctx context.Context) {
	for ; e.config.Plans != nil && ctx.Err() == nil; pause(ctx, linger) {
		changes, err := e.config.Plans.AllChanges(ctx)
		if err != nil {
			continue
		}
		e.catchUpOnWaiting(ctx)
		for change, err := range changes {
			if x := change.Plan.Execution; err == nil && change.Plan.Author != Name && (x.Status == string(Waiting) || x.Status == string(Running)) {
				_ = e.noticeTicks(asExecutor(ctx, change.Tenant), x.ID)
			}
		}
	}
}
