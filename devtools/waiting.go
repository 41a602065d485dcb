package devtools

import (
	"context"
	"fmt"
	"time"

	"github.com/deputy/deputy/approval"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/runtime"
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
	paused, err := d.svc.Conversations().List(ctx, memory.Query{Paused: true, Delayed: true, Limit: maxWaiting})
	if err != nil {
		return w, err
	}
	w.Chores, w.MoreConversations = pausedChores(paused), paused.Next != ""
	for _, kind := range []approval.Kind{approval.Call, approval.Outcome, approval.Step, approval.Plan} {
		page, err := d.svc.Approvals().List(ctx, approval.Query{Kind: kind, Limit: maxWaiting})
		if err != nil {
			return w, err
		}
		if more := page.Next != ""; kind == approval.Plan {
			w.MorePlans = more
		} else {
			w.MoreExecutions = w.MoreExecutions || more
		}
		for _, request := range page.Requests {
			w.Chores = append(w.Chores, choreOf(request))
		}
	}
	return w, nil
}

func choreOf(r approval.Request) chore {
	c := chore{"executions/" + r.Execution, r.Summary, "Execution", r.User, "approve " + r.Tool, r.CreatedAt}
	switch {
	case r.Kind == approval.Plan:
		c.Path, c.Kind, c.Action = "plans/"+r.ID, "Plan", fmt.Sprint("approve v", r.Version)
	case r.Kind == approval.Outcome:
		c.Action = "resolve a step"
	case r.Kind == approval.Step:
		c.Action = "do a step"
	case r.Role == runtime.ApprovalUser:
		c.Action = "user to confirm"
	}
	return c
}
