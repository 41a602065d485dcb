package service

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/service/internal/erasure"
)

// awaitingCursor marks the cursor of a page that ended among the plans of executions.
const awaitingCursor = "x"

// Plans is the plan store together with the plans of executions, which can be read, approved and rejected but not changed.
type Plans struct {
	*plans.Store
	executions *executor.Executor
	eraser     *erasure.Eraser
}

// orElse tries the executions for a plan that the store does not have.
func orElse[T any](stored T, err error) func(func() (T, error)) (T, error) {
	return func(executed func() (T, error)) (T, error) {
		if errors.Is(err, plans.ErrNotFound) {
			if found, err := executed(); !errors.Is(err, plans.ErrNotFound) {
				return found, err
			}
		}
		return stored, err
	}
}

// Get is [plans.Store.Get] for either kind of plan.
func (p Plans) Get(ctx context.Context, id string) (plans.Plan, error) {
	return orElse(p.Store.Get(ctx, id))(func() (plans.Plan, error) { return p.executions.Plan(ctx, id) })
}

// Revisions is [plans.Store.Revisions] for either kind of plan.
func (p Plans) Revisions(ctx context.Context, id string) ([]plans.Plan, error) {
	return orElse(p.Store.Revisions(ctx, id))(func() ([]plans.Plan, error) { return p.executions.PlanRevisions(ctx, id) })
}

// Diff is [plans.Store.Diff] for either kind of plan.
func (p Plans) Diff(ctx context.Context, id string, from, to int) (plans.Diff, error) {
	diff, err := p.Store.Diff(ctx, id, from, to)
	if !errors.Is(err, plans.ErrNotFound) {
		return diff, err
	}
	revisions, missing := p.executions.PlanRevisions(ctx, id)
	if missing != nil {
		return plans.Diff{}, err
	}
	return plans.Compare(revisions, from, to)
}

// Watch is [plans.Store.Watch] for either kind of plan.
func (p Plans) Watch(ctx context.Context, id string, afterRevision int) iter.Seq2[plans.Change, error] {
	if _, err := p.executions.Get(ctx, id); err == nil {
		return p.executions.WatchPlan(ctx, id, afterRevision)
	}
	return p.Store.Watch(ctx, id, afterRevision)
}

// Approve is [plans.Store.Approve] or [executor.Executor.Approve].
func (p Plans) Approve(ctx context.Context, id string, version int, reason string) (plans.Plan, error) {
	return orElse(p.Store.Approve(ctx, id, version, reason))(func() (plans.Plan, error) { return p.executions.Approve(ctx, id, version, reason) })
}

// Reject is [plans.Store.Reject] or [executor.Executor.Reject].
func (p Plans) Reject(ctx context.Context, id string, version int, reason string) (plans.Plan, error) {
	return orElse(p.Store.Reject(ctx, id, version, reason))(func() (plans.Plan, error) { return p.executions.Reject(ctx, id, version, reason) })
}

// Update is [plans.Store.Update]. An execution's plan is a [plans.ConflictError].
func (p Plans) Update(ctx context.Context, id string, patch plans.Patch) (plans.Plan, error) {
	return orElse(p.Store.Update(ctx, id, patch))(p.refuseChange(ctx, id))
}

// SetStep is [plans.Store.SetStep]. An execution's plan is a [plans.ConflictError].
func (p Plans) SetStep(ctx context.Context, id, step string, status plans.Status) (plans.Plan, error) {
	return orElse(p.Store.SetStep(ctx, id, step, status))(p.refuseChange(ctx, id))
}

// Restore is [plans.Store.Restore]. An execution's plan is a [plans.ConflictError].
func (p Plans) Restore(ctx context.Context, id string, version int) (plans.Plan, error) {
	return orElse(p.Store.Restore(ctx, id, version))(p.refuseChange(ctx, id))
}

// Delete is [plans.Store.Delete]. An execution's plan is a [plans.ConflictError].
func (p Plans) Delete(ctx context.Context, id string, ifRevision int) error {
	_, err := orElse(plans.Plan{}, p.Store.Delete(ctx, id, ifRevision))(p.refuseChange(ctx, id))
	return err
}

func (p Plans) refuseChange(ctx context.Context, id string) func() (plans.Plan, error) {
	return func() (plans.Plan, error) {
		plan, err := p.executions.Plan(ctx, id)
		if err == nil {
			err = &plans.ConflictError{Reason: "this is the plan of an execution, and cannot be changed: reject it, or cancel the execution", Current: plan}
		}
		return plans.Plan{}, err
	}
}

// List is [plans.Store.List], led by the plans of executions that wait for approval.
func (p Plans) List(ctx context.Context, query plans.Query) (plans.Page, error) {
	cursor, among := strings.CutPrefix(query.Cursor, awaitingCursor)
	wanted := query.Limit >= 0 && (among || cursor == "") && !plans.ByModel(ctx)
	for key, value := range query.Metadata {
		wanted = wanted && key == plans.ApprovalKey && value == plans.Pending
	}
	if !wanted {
		return p.Store.List(ctx, query)
	}
	limit := min(cmp.Or(query.Limit, 50), plans.MaxPageSize)
	awaiting, err := p.executions.List(ctx, executor.Query{AwaitsApproval: true, Limit: limit, Cursor: cursor})
	if err != nil {
		return plans.Page{}, err
	}
	leading := []plans.Plan{}
	for _, x := range awaiting.Executions {
		if plan, err := p.executions.Plan(ctx, x.ID); err == nil {
			leading = append(leading, plan)
		} else if !errors.Is(err, plans.ErrNotFound) {
			return plans.Page{}, err
		}
	}
	query.Cursor, query.Limit = "", max(limit-len(leading), 1)
	page, err := p.Store.List(ctx, query)
	if awaiting.Next != "" || len(leading) == limit && len(page.Plans) > 0 {
		page.Plans, page.Next = nil, awaitingCursor+cmp.Or(awaiting.Next, "0")
	}
	page.Plans = append(leading, page.Plans...)
	return page, err
}

// Find returns the plan with this id or, if there is none, this name.
func (p Plans) Find(ctx context.Context, idOrName string) (plans.Plan, error) {
	return orElse(p.Get(ctx, idOrName))(func() (plans.Plan, error) { return p.GetByName(ctx, idOrName) })
}
