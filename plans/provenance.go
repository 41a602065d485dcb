package plans

import (
	"context"

	"github.com/deputy/deputy/journal"
)

// OfConversation returns the newest revision of the plan that a planner keeps for the context's conversation.
func (s *Store) OfConversation(ctx context.Context) (Plan, error) {
	return s.get(ctx, conversationKey(journal.ScopeOf(ctx)))
}

// PlannedIn returns the [Origin.Run] in which a planner last wrote a plan, at or before a version.
// It is empty if no planner did.
func (s *Store) PlannedIn(ctx context.Context, id string, version int) (run string, err error) {
	key, err := locate(ctx, id)
	if err != nil {
		return "", err
	}
	for record, err := range s.log.Read(ctx, key, 0) {
		var r revision
		if err == nil {
			r, err = decode(record)
		}
		if err != nil || r.Version > version {
			return run, err
		}
		run = r.Origin.Run
	}
	return run, nil
}
