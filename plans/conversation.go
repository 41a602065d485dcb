package plans

import (
	"context"
	"errors"
	"fmt"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

const plannerAuthor = "planner"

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
	newest, latest, err := s.head(ctx, key)
	if err != nil || !newest.exists() {
		return nil, 0, err
	}
	relation, branched := origin.compare(newest.Origin), newest.Restart != fingerprint{}
	if relation == continued || !branched && newest.holds(origin, newest.Origin) {
		return &newest.Plan, newest.Version, nil
	}
	if len(origin.UserTurns) == 1 && relation == unrelated && origin.compare(newest.Restart) == unrelated {
		// Later turns cannot tell this from a client that drops old ones, so it is noted, if it can be.
		_, _ = s.edit(ctx, key.ID(), func(r *revision) error {
			r.Restart = origin.fingerprint()
			return nil
		})
	}
	proven := false // that plan belongs to these turns, which outranks a revision that may belong to another branch
	for record, err := range s.log.Read(ctx, key, 0) {
		if err != nil {
			return nil, 0, err
		}
		if record.Seq > latest.Seq {
			break
		}
		r, err := decode(record)
		switch follows := origin.compare(r.Origin) == continued; {
		case err != nil:
			return nil, 0, err
		case !r.exists():
			plan, proven = nil, false
		case follows || !proven && newest.holds(origin, r.Origin):
			if r.Version != newest.Version {
				r.lapse()
				r.Approved = false
			}
			plan, proven = &r.Plan, follows
		}
	}
	return plan, newest.Version, nil
}

// holds reports whether a revision that was made at an earlier point, r itself or one before it, still holds at origin.
func (r revision) holds(origin Origin, made fingerprint) bool {
	if relation := origin.compare(made); relation != unrelated {
		return relation == continued
	}
	// The client has dropped all of those turns, unless something shows that they were edited away.
	editedSince := origin.compare(r.Origin) == edited && r.Origin.First == made.First
	return len(origin.UserTurns) > 1 && !editedSince && origin.compare(r.Restart) == unrelated
}

var errTaken = errors.New("this run has already saved a plan there")

// Save stores a planner's result as the plan of the context's conversation. If that is no longer at the head
// version that [Store.Current] gave, it fails with a [ConflictError]. With no conversation, or if the same run
// has just saved another, it creates a plan of its own, which a retry of the same [runtime.Turn] revises.
// One with no user either is never listed under [ForModel].
func (s *Store) Save(ctx context.Context, origin Origin, head int, title, content string) (Plan, error) {
	ctx = WithAuthor(ctx, plannerAuthor) // not whoever sent the request
	scope, turn := journal.ScopeOf(ctx), runtime.TurnOf(ctx).ID
	sameRun := func(r *revision) bool { return r.exists() && origin.Run != "" && r.Origin.Run == origin.Run }
	save := func(r *revision) error {
		if !r.exists() {
			r.begin(scope, "")
			r.Unlisted = scope.User == "" && scope.Conversation == ""
		}
		r.Origin = origin.fingerprint()
		return r.apply(ctx, Patch{Title: &title, Content: &content})
	}
	plan, err := Plan{}, errTaken
	if scope.Conversation != "" {
		plan, err = s.write(ctx, conversationKey(scope), func(r *revision) error {
			switch {
			case sameRun(r) && r.Version != head:
				return errTaken
			case r.exists() && r.Version != head:
				return stale(r.Plan, head)
			case !r.exists() && head != 0:
				return &ConflictError{Reason: "the plan was deleted while it was being revised"}
			}
			return save(r)
		})
	}
	for n := 0; errors.Is(err, errTaken); n++ {
		key := freshKey(scope)
		if turn != "" {
			key = scope.Key(Stream, fmt.Sprint("turn:", n, ":", turn))
		}
		plan, err = s.write(ctx, key, func(r *revision) error {
			if sameRun(r) {
				return errTaken
			} else if r.exists() && r.Author != plannerAuthor && r.Content != content {
				return &ConflictError{"this request has a plan already, which has been changed since", r.Plan}
			}
			return save(r)
		})
	}
	return plan, err
}
