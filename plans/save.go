package plans

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

const plannerAuthor = "planner"

// Writing is what a planner has written.
type Writing struct {
	// Revises is one of the conversation's plans, or nil to start another.
	Revises        *Plan
	Title, Content string
	// Constraints are those that the content lists.
	Constraints []Constraint
	// Pending has a new version wait for approval.
	Pending bool
}

var errTaken = errors.New("this run has already saved a plan there")

// Save is [Store.Write] for the current plan, at the head version that [Store.Current] gave.
func (s *Store) Save(ctx context.Context, origin Origin, head int, title, content string) (Plan, error) {
	c, err := s.Conversation(ctx, origin)
	if err != nil {
		return Plan{}, err
	}
	place := c.slotOf(c.Current)
	place.head = head
	return s.save(ctx, origin, place, Writing{Title: title, Content: content})
}

// Write stores a planner's result in its conversation. If the plan has another version by now, it fails
// with a [ConflictError]; if that is the same run's, this becomes a plan of its own. So does each with no conversation,
// which a retry of the same [runtime.Turn] revises. One with no user either is never listed under [ForModel].
func (s *Store) Write(ctx context.Context, c Conversation, origin Origin, w Writing) (Plan, error) {
	return s.save(ctx, origin, c.slotOf(w.Revises), w)
}

func (s *Store) save(ctx context.Context, origin Origin, place slot, w Writing) (plan Plan, err error) {
	ctx = WithAuthor(ctx, plannerAuthor) // not whoever sent the request
	scope := journal.ScopeOf(ctx)
	for err = errTaken; errors.Is(err, errTaken); place = (slot{number: place.number + 1}) {
		var key journal.Key
		if key, err = s.reserve(ctx, place.number); err != nil {
			break
		}
		plan, err = s.write(ctx, key, func(r *revision) error {
			sameRun := r.exists() && origin.Run != "" && r.Origin.Run == origin.Run
			switch alone := scope.Conversation == ""; {
			case sameRun && (alone || r.Version != place.head), !alone && r.exists() && place.head == 0 && place.number > 1:
				return errTaken
			case alone && r.exists() && r.Author != plannerAuthor && r.Content != w.Content:
				return &ConflictError{"this request has a plan already, which has been changed since", r.Plan}
			case !alone && r.exists() && r.Version != place.head:
				return stale(r.Plan, place.head)
			case !r.exists() && place.head != 0:
				return &ConflictError{Reason: "the plan was deleted while it was being revised"}
			}
			return r.take(ctx, origin, w)
		})
	}
	return plan, err
}

// reserve returns the key of the nth plan of the conversation or, with none, of the turn.
func (s *Store) reserve(ctx context.Context, n int) (_ journal.Key, err error) {
	switch scope, turn := journal.ScopeOf(ctx), runtime.TurnOf(ctx).ID; {
	case scope.Conversation == "" && turn == "":
		return freshKey(scope), nil
	case scope.Conversation == "":
		return scope.Key(Stream, fmt.Sprint("turn:", n-1, ":", turn)), nil
	case n > 1:
		slots := journal.Fold[struct{}]{Log: s.log, Key: scope.Key(SlotStream, "")}
		_, err = slots.Update(ctx, func(*struct{}) (journal.Record, error) {
			if count, err := countSlots(slots.Head); err != nil || count >= n {
				return journal.Record{}, err
			}
			return journal.NewRecord("plans:counted", n)
		})
	}
	return slotKey(journal.ScopeOf(ctx), n), err
}

func (r *revision) take(ctx context.Context, origin Origin, w Writing) error {
	if scope := journal.ScopeOf(ctx); !r.exists() {
		r.begin(scope, "")
		r.Unlisted = scope.User == "" && scope.Conversation == ""
	}
	earlier := r.Sources
	r.Origin, r.PlannedAt, r.Sources = origin.fingerprint(), time.Now().UTC(), map[string]int{}
	for _, constraint := range w.Constraints {
		name, message := digest(constraint.Text), -1
		if known, kept := earlier[name]; constraint.Message != nil {
			message = *constraint.Message
		} else if kept {
			message = known
		}
		r.Sources[name] = message
	}
	err := r.apply(ctx, Patch{Title: &w.Title, Content: &w.Content})
	if w.Pending && !r.decided() {
		r.Metadata[ApprovalKey] = Text(Pending)
	}
	return err
}
