package plans

import (
	"context"

	"github.com/deputy/deputy/journal"
)

// Origin is the point in a conversation at which a plan is read or written.
type Origin struct {
	Run       string   // the id of the run that answers the newest turn
	UserTurns []string // all that the user has said, newest last
}

// fingerprint is an [Origin] as stored. Later edits of a revision inherit it.
type fingerprint struct {
	Run   string `json:"run,omitzero"`
	Turns int    `json:"turns"`
	Hash  string `json:"hash"`
}

func (o Origin) fingerprint() fingerprint {
	return fingerprint{o.Run, len(o.UserTurns), journal.Hash(o.UserTurns...)}
}

// follows reports whether the conversation went on from f, and was not edited or regenerated at or before it.
func (o Origin) follows(f fingerprint) bool {
	if o.Run != "" && o.Run == f.Run {
		return true
	}
	return f.Turns < len(o.UserTurns) && f.Hash == journal.Hash(o.UserTurns[:f.Turns]...)
}

func conversationKey(scope journal.Scope) journal.Key { return scope.Key(Stream, "conversation") }

// Current returns the plan of the context's conversation, or nil if it has
// none, and the head version to give to [Store.Save]. Revisions made from turns
// that have since been edited away or regenerated are passed over.
func (s *Store) Current(ctx context.Context, origin Origin) (plan *Plan, head int, err error) {
	scope := journal.ScopeOf(ctx)
	if scope.Conversation == "" {
		return nil, 0, nil
	}
	key := conversationKey(scope)
	newest, seq, err := s.head(ctx, key)
	if err != nil || !newest.exists() {
		return nil, 0, err
	}
	if origin.follows(newest.Origin) {
		return &newest.Plan, newest.Version, nil
	}
	for record, err := range s.log.Read(ctx, key, 0) {
		if err != nil {
			return nil, 0, err
		}
		if record.Seq >= seq {
			break
		}
		r, err := decode(record)
		switch {
		case err != nil:
			return nil, 0, err
		case !r.exists():
			plan = nil
		case origin.follows(r.Origin):
			if r.Version != newest.Version {
				r.lapse()
				r.Approved = false
			}
			plan = &r.Plan
		}
	}
	return plan, newest.Version, nil
}

// Save stores a planner's result as the plan of the context's conversation. If
// that is no longer at the head version that [Store.Current] gave, it fails with
// a [ConflictError]. With no conversation, or if the same run has just saved another, it
// creates a plan of its own. One with no user either is never listed under [ForModel].
func (s *Store) Save(ctx context.Context, origin Origin, head int, title, content string) (Plan, error) {
	ctx = WithAuthor(ctx, "planner") // not whoever sent the request
	scope := journal.ScopeOf(ctx)
	apart := scope.Conversation == ""
	save := func(r *revision) error {
		switch {
		case r.exists() && r.Version != head:
			apart = origin.Run != "" && r.Origin.Run == origin.Run
			return stale(r.Plan, head)
		case !r.exists() && head != 0:
			return &ConflictError{Reason: "the plan was deleted while it was being revised"}
		case !r.exists():
			r.begin(scope, "")
			r.Unlisted = scope.User == "" && scope.Conversation == ""
		}
		r.Origin = origin.fingerprint()
		return r.apply(ctx, Patch{Title: &title, Content: &content})
	}
	if !apart {
		if plan, err := s.write(ctx, conversationKey(scope), save); !apart {
			return plan, err
		}
	}
	head = 0
	return s.write(ctx, freshKey(scope), save)
}
