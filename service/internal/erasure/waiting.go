package erasure

import (
	"context"
	"errors"
	"slices"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
)

// spareWaiting leaves out the units in which something waits for a person.
func (e *Eraser) spareWaiting(ctx context.Context, units []*unit) ([]*unit, error) {
	waiting, tenants := map[journal.Scope]bool{}, map[string]bool{}
	var rest []*unit
	for _, u := range units {
		if slices.Contains(u.streams, memory.ConversationStream) && !tenants[u.owner.Tenant] {
			tenants[u.owner.Tenant] = true
			if err := e.handOffs(ctx, u.owner.Tenant, waiting); err != nil {
				return nil, err
			}
		}
		if open, err := e.hasOpenExecution(ctx, u); err != nil {
			return nil, err
		} else if open {
			waiting[u.owner] = true
		} else if len(u.pendingPlans) == 0 {
			rest = append(rest, u)
		}
	}
	// Outside a conversation, the record of an execution's calls is a unit of its own. Without it they could be made again.
	return slices.DeleteFunc(rest, func(u *unit) bool {
		return waiting[u.owner] && (u.pattern.Stream == "" || u.pattern.Stream == ledger.Stream)
	}), nil
}

func (e *Eraser) hasOpenExecution(ctx context.Context, u *unit) (bool, error) {
	for _, id := range u.executions {
		x, err := e.Executor.Get(journal.WithScope(ctx, u.owner), id)
		if errors.Is(err, journal.ErrUnavailable) || ctx.Err() != nil {
			return false, err
		} else if err == nil && (!x.Finished() || slices.ContainsFunc(x.Steps, func(s executor.Step) bool { return s.Status == executor.StepUnknown })) {
			return true, nil
		}
	}
	return false, nil
}

// handOffs adds the tenant's conversations that the bot has left to staff, and that none of them has taken.
func (e *Eraser) handOffs(ctx context.Context, tenant string, waiting map[journal.Scope]bool) error {
	ctx = journal.WithScope(ctx, journal.Scope{Tenant: tenant, Operator: true})
	for query := (memory.Query{Paused: true}); ; {
		page, err := e.Conversations.List(ctx, query)
		for _, c := range page.Conversations {
			if c.Takeover != nil && c.Takeover.By == memory.ByBot {
				waiting[journal.Scope{Tenant: tenant, User: c.User, Conversation: c.ID}] = true
			}
		}
		if query.Cursor = page.Next; err != nil || page.Next == "" {
			return err
		}
	}
}
