package plans

import (
	"context"

	"github.com/deputy/deputy/approval"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// DeciderOf says who gives the decisions of ctx.
func DeciderOf(ctx context.Context) approval.Decider {
	return approval.Decider{Scope: journal.ScopeOf(ctx), Model: ByModel(ctx)}
}

func (p Plan) request() approval.Request {
	return approval.Request{
		ID: p.ID, Kind: approval.Plan, Version: p.Version, Role: runtime.ApprovalOperator, Summary: p.Title,
		User: p.User, Conversation: p.Conversation, CreatedAt: p.UpdatedAt,
	}
}

// Approvals returns the pending plans, for an [approval.Inbox]. Each result has an index of its own, so keep it.
func (s *Store) Approvals() *approval.Source {
	track := func(_ []approval.Pending, record journal.Record) ([]approval.Pending, error) {
		var plan struct {
			Metadata Metadata `json:"metadata"`
		}
		if err := record.Decode(&plan); err != nil || plan.Metadata.Text(ApprovalKey) != Pending {
			return nil, err
		}
		return []approval.Pending{{Kind: approval.Plan}}, nil
	}
	return &approval.Source{
		Index: approval.NewIndex(s.log, Stream, track),
		Open: func(ctx context.Context, newest journal.Record) ([]approval.Request, error) {
			plan, err := s.Get(ctx, newest.Key.ID())
			if err != nil || plan.Metadata.Text(ApprovalKey) != Pending {
				return nil, err
			}
			return []approval.Request{plan.request()}, nil
		},
		Decide: func(ctx context.Context, id string, decision approval.Decision) error {
			_, err := s.decide(ctx, id, decision)
			return err
		},
	}
}
