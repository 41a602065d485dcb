package plans

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

const (
	// SlotStream holds how many plans a conversation has begun, once that is more than one.
	SlotStream = "planslots"
	// maxOpen is how many of a conversation's newest plans its agents can work on.
	maxOpen = 20
)

func slotKey(scope journal.Scope, n int) journal.Key {
	if n == 1 {
		return scope.Key(Stream, "conversation")
	}
	return scope.Key(Stream, fmt.Sprint("conversation:", n))
}

// Conversation is the plans of a conversation, as they stand at one point in it.
type Conversation struct {
	// Plans are oldest first. Current is the one that a planner wrote last, or nil.
	Plans   []Plan
	Current *Plan

	slots []slot
}

// Numbered returns a plan by its number from 1, or the current one for 0.
func (c Conversation) Numbered(number int) (*Plan, error) {
	if number == 0 && c.Current != nil {
		return c.Current, nil
	} else if number < 1 || number > len(c.Plans) {
		return nil, fmt.Errorf("%w: this conversation has %d", errNoPlan, len(c.Plans))
	}
	return &c.Plans[number-1], nil
}

// OriginOf returns the point that the run of ctx has reached in its conversation.
func OriginOf(ctx context.Context) Origin {
	return Origin{Run: runtime.RunID(ctx), UserTurns: runtime.UserTurns(runtime.History(ctx))}
}

// slot is one of a conversation's keys, and the version that was read there.
type slot struct {
	number, head int
	id           string // of the plan that holds, if any
}

func countSlots(head journal.Record) (count int, err error) {
	if count = 1; head.Seq != 0 {
		err = head.Decode(&count)
	}
	return count, err
}

// Conversation returns the plans of the context's conversation. Revisions
// made from turns that have since been edited away or regenerated are passed over.
func (s *Store) Conversation(ctx context.Context, origin Origin) (Conversation, error) {
	return s.conversation(ctx, func(key journal.Key) (revision, int, error) { return s.holding(ctx, key, origin) })
}

// Newest is [Store.Conversation] with the newest revision of each plan, whatever turns it was made from.
func (s *Store) Newest(ctx context.Context) (Conversation, error) {
	return s.conversation(ctx, func(key journal.Key) (revision, int, error) {
		head, _, err := s.head(ctx, key)
		return head, head.Version, err
	})
}

// OfConversation returns the current plan of [Store.Newest].
func (s *Store) OfConversation(ctx context.Context) (Plan, error) {
	c, err := s.Newest(ctx)
	if c.Current != nil {
		return *c.Current, err
	} else if err == nil {
		err = errNoPlan
	}
	return Plan{}, err
}

func (s *Store) conversation(ctx context.Context, read func(journal.Key) (revision, int, error)) (Conversation, error) {
	c, scope := Conversation{}, journal.ScopeOf(ctx)
	if scope.Conversation == "" {
		return c, nil
	}
	head, err := s.log.Head(ctx, scope.Key(SlotStream, ""))
	if err != nil {
		return c, err
	}
	count, err := countSlots(head)
	var latest time.Time
	for n := max(count-maxOpen, 0) + 1; n <= count && err == nil; n++ {
		var r revision
		var version int
		r, version, err = read(slotKey(scope, n))
		if c.slots = append(c.slots, slot{n, version, ""}); r.exists() {
			c.Plans, c.slots[len(c.slots)-1].id = append(c.Plans, r.Plan), r.ID
			if !r.PlannedAt.Before(latest) {
				c.Current, latest = &r.Plan, r.PlannedAt
			}
		}
	}
	if err != nil {
		return Conversation{}, err
	}
	return c, nil
}

// Current returns the [Conversation.Current] plan, and the head version to give to [Store.Save].
func (s *Store) Current(ctx context.Context, origin Origin) (plan *Plan, head int, err error) {
	c, err := s.Conversation(ctx, origin)
	return c.Current, c.slotOf(c.Current).head, err
}

// slotOf returns where a plan is or, for nil, where a new one goes: in place of the last if that no longer holds.
func (c Conversation) slotOf(plan *Plan) slot {
	if len(c.slots) == 0 {
		return slot{number: 1}
	} else if plan != nil {
		return c.slots[slices.IndexFunc(c.slots, func(s slot) bool { return s.id == plan.ID })]
	}
	last := c.slots[len(c.slots)-1]
	if last.id == "" {
		return last
	}
	return slot{number: last.number + 1}
}

// holding returns the newest revision of key that holds at origin, which may be none, and the version of its head.
func (s *Store) holding(ctx context.Context, key journal.Key, origin Origin) (held revision, head int, _ error) {
	newest, latest, err := s.head(ctx, key)
	if err != nil || !newest.exists() {
		return held, 0, err
	}
	relation, branched := origin.compare(newest.Origin), newest.Restart != fingerprint{}
	if relation == continued || !branched && newest.holds(origin, newest.Origin) {
		return newest, newest.Version, nil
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
			return held, 0, err
		}
		if record.Seq > latest.Seq {
			break
		}
		r, err := decode(record)
		switch follows := origin.compare(r.Origin) == continued; {
		case err != nil:
			return held, 0, err
		case !r.exists():
			held, proven = r, false
		case follows || !proven && newest.holds(origin, r.Origin):
			if r.Version != newest.Version {
				r.lapse()
				r.Approved = false
			}
			held, proven = r, follows
		}
	}
	return held, newest.Version, nil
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
