package devtools

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/plans"
)

const maxWaiting = 4 // of each kind

// chore is something that waits for a person.
type chore struct {
	Path, Title, Kind, User, Action string
	Since                           time.Time
}

// waiting is the newest chores of each kind, and which kinds have more.
type waiting struct {
	Chores                                       []chore
	MoreConversations, MoreExecutions, MorePlans bool
}

func (d *dashboard) waiting(ctx context.Context) (w waiting, _ error) {
	paused, err := d.svc.Conversations().List(ctx, memory.Query{Paused: true, Limit: maxWaiting})
	if err != nil {
		return w, err
	}
	w.Chores, w.MoreConversations = pausedChores(paused), paused.Next != ""
	// One that asks may still be running other steps, and one that waits may only wait for the model.
	for _, query := range []executor.Query{{AwaitsApproval: true, Limit: maxWaiting}, {Status: executor.Waiting, Limit: 25}} {
		found, next, err := d.executions(ctx, query)
		if err != nil {
			return w, err
		}
		if !query.AwaitsApproval {
			found = slices.DeleteFunc(found, func(x executionView) bool { return x.WaitingFor != executor.ForResolution || len(x.Asking()) > 0 })
		}
		w.MoreExecutions = w.MoreExecutions || next != "" || len(found) > maxWaiting
		for _, x := range found[:min(len(found), maxWaiting)] {
			w.Chores = append(w.Chores, chore{"executions/" + x.ID, x.Goal, "Execution", x.User, x.action(), x.CreatedAt})
		}
	}
	pending, err := d.svc.Plans().Store.List(ctx, plans.Query{Metadata: map[string]string{plans.ApprovalKey: plans.Pending}, Limit: maxWaiting})
	for _, plan := range pending.Plans {
		w.Chores = append(w.Chores, chore{"plans/" + plan.ID, plan.Title, "Plan", plan.User, fmt.Sprint("approve v", plan.Version), plan.UpdatedAt})
	}
	w.MorePlans = pending.Next != ""
	return w, err
}

func (x executionView) action() string {
	switch {
	case x.AsksOperator():
		return "approve calls"
	case len(x.Asking()) > 0:
		return "user to confirm"
	}
	return "resolve a step"
}
