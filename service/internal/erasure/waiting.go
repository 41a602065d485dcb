package erasure

import (
	"context"
	"slices"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
)

// spareWaiting leaves out the units in which something is unfinished, or waits for a person.
func (e *Eraser) spareWaiting(ctx context.Context, c *census, idle []*unit) ([]*unit, error) {
	if len(idle) == 0 {
		return nil, nil
	}
	keys, err := e.Approvals.Waiting(ctx)
	if err != nil {
		return nil, err
	}
	for _, u := range c.units {
		if u.unfinished > 0 {
			keys = append(keys, u.pattern)
		}
	}
	waiting, tenants := map[journal.Key]bool{}, map[string]bool{}
	for _, key := range keys {
		scope := journal.Key{Tenant: key.Tenant, User: key.User, Conversation: key.Conversation}
		if waiting[key], waiting[scope] = true, true; key.Stream == executor.Stream {
			// Outside a conversation, the record of an execution's calls is a unit of its own. Without it they could be made again.
			scope.Stream = ledger.Stream
			waiting[scope] = true
		}
	}
	for _, u := range idle {
		if slices.Contains(u.streams, memory.ConversationStream) && !tenants[u.owner.Tenant] {
			tenants[u.owner.Tenant] = true
			if err := e.unanswered(ctx, u.owner.Tenant, waiting); err != nil {
				return nil, err
			}
		}
	}
	return slices.DeleteFunc(idle, func(u *unit) bool {
		siblings := u.pattern
		siblings.Name = ""
		return waiting[u.pattern] || waiting[siblings]
	}), nil
}

// unanswered adds the tenant's conversations that are delayed, and the hand-offs that no member of staff has taken.
func (e *Eraser) unanswered(ctx context.Context, tenant string, waiting map[journal.Key]bool) error {
	ctx = journal.WithScope(ctx, journal.Scope{Tenant: tenant, Operator: true})
	for query := (memory.Query{Paused: true, Delayed: true}); ; {
		page, err := e.Conversations.List(ctx, query)
		for _, c := range page.Conversations {
			if c.Delay != nil || c.Takeover != nil && c.Takeover.By == memory.ByBot {
				waiting[journal.Scope{Tenant: tenant, User: c.User, Conversation: c.ID}.Owned("")] = true
			}
		}
		if query.Cursor = page.Next; err != nil || page.Next == "" {
			return err
		}
	}
}
