package erasure

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/service/internal/access"
)

// census finds out when each thing in the store was last used.
type census struct {
	bus     *bus.Bus
	cutoff  time.Time
	cursors map[string]uint64
	units   map[journal.Key]*unit
	active  map[string]bool // the tokens of the users and tenants with a record since the cutoff
}

// unit is what expires as one: a conversation, or a key outside any.
type unit struct {
	pattern journal.Key
	owner   journal.Scope
	changed time.Time
	streams []string
	// named is set on a plan that has a name. It is read without being changed, as notes are.
	named      bool
	unfinished int // executions
}

func newCensus(b *bus.Bus, cutoff time.Time) *census {
	return &census{b, cutoff, map[string]uint64{}, map[journal.Key]*unit{}, map[string]bool{}}
}

func (c *census) catchUp(ctx context.Context) error {
	streams, err := c.bus.Streams(ctx)
	for _, stream := range streams {
		for record, err := range c.bus.Read(ctx, journal.Key{Stream: stream}, c.cursors[stream]) {
			if err == nil {
				c.add(record)
			} else if !errors.Is(err, journal.ErrDamaged) {
				return err
			}
			c.cursors[stream] = record.Seq
		}
	}
	return err
}

func (c *census) add(record journal.Record) {
	key, pattern := record.Key, record.Key
	if whole := record.Scope.Owned(""); record.Scope.Conversation != "" && whole.Matches(key) {
		pattern = whole
	}
	u := c.units[pattern]
	if u == nil {
		u = &unit{pattern: pattern, owner: record.Scope}
		c.units[pattern] = u
	}
	if !slices.Contains(u.streams, key.Stream) {
		u.streams = append(u.streams, key.Stream)
	}
	if record.Time.After(u.changed) {
		u.changed = record.Time
	}
	if record.Time.After(c.cutoff) {
		c.active[key.User], c.active[key.Tenant] = true, true
	}
	switch {
	case record.Kind == executor.KindCreated:
		u.unfinished++
	case record.Kind == executor.KindFinished:
		u.unfinished--
	case record.Kind == plans.Created && pattern == key:
		var plan plans.Plan
		u.named = record.Decode(&plan) == nil && plan.Name != ""
	case record.Kind == plans.Deleted:
		u.named = false
	}
}

// expired returns the patterns of what has expired of a unit. Notes and named plans last as long as their owner is active.
func (c *census) expired(u *unit) (patterns []journal.Key) {
	ownerActive := c.active[u.pattern.User] || u.owner.User == "" && c.active[u.pattern.Tenant]
	switch {
	case u.changed.After(c.cutoff), u.named && ownerActive:
		return nil
	case u.pattern.Stream == access.SessionStream && time.Since(u.changed) < access.SessionLife:
		return nil // the cookie that it signs out is still good
	case !ownerActive || !slices.Contains(u.streams, memory.NoteStream):
		return []journal.Key{u.pattern}
	}
	pattern := u.pattern
	for _, pattern.Stream = range u.streams {
		if pattern.Stream != memory.NoteStream {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}
