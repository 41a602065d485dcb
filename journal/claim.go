package journal

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
)

// ErrFenced means that a [Claim] is lost: another worker has taken the key, or it was erased.
var ErrFenced = errors.New("the claim has passed to another worker")

// The records that workers keep among those of a key.
const (
	workPrefix   = "work:"
	workClaimed  = "work:claimed"
	workParked   = "work:parked"   // every earlier wake has been dealt with
	workReturned = "work:returned" // the claim is over, and the work is not
)

// Bookkeeping reports whether a [Worker] wrote the record for its own use. Readers of a key skip these.
func (r Record) Bookkeeping() bool { return strings.HasPrefix(r.Kind, workPrefix) }

// Parks reports whether the record says that a [Worker] has dealt with every earlier wake of its key.
func (r Record) Parks() bool { return r.Kind == workParked }

// Claims reports whether the record says that a [Worker] has taken its key. The next bookkeeping record ends that.
func (r Record) Claims() bool { return r.Kind == workClaimed }

// holder is the data of a claim record.
type holder struct {
	Wake    int `json:"wake"` // a position
	Attempt int `json:"attempt"`
}

// workState is what a key's records say about its work.
type workState struct {
	lastWake, lastPark int // positions
	claim              Record
}

func (s *workState) note(record Record) {
	if record.Wake {
		s.lastWake = record.Position
	}
	switch record.Kind {
	case workClaimed:
		s.claim = record
	case workParked:
		s.claim, s.lastPark = Record{}, record.Position
	case workReturned:
		s.claim = Record{}
	}
}

func (s *workState) pending() bool { return s.lastWake > s.lastPark }

// Claim is the sole right to work on a key. Others may still append to the key,
// as when a message or an approval arrives. It is safe for concurrent use.
type Claim struct {
	stopping <-chan struct{}
	lose     context.CancelCauseFunc

	mu     sync.Mutex
	fold   Fold[claimState]
	fenced bool
}

type claimState struct {
	workState
	id      string // of this claim's record, once stored
	records []Record
}

func (s *claimState) apply(record Record) error {
	if s.id != "" && (s.claim.ID != s.id || record.Claims()) {
		return ErrFenced
	}
	if s.note(record); !record.Bookkeeping() {
		s.records = append(s.records, record)
	}
	return nil
}

// Key returns the key that is claimed.
func (c *Claim) Key() Key { return c.fold.Key }

// Stopping is closed when the worker is asked to stop. The handler should then
// start nothing new, and return [ErrHandBack] if work remains.
func (c *Claim) Stopping() <-chan struct{} { return c.stopping }

// Records returns the key's records as last read or written, oldest first and
// without bookkeeping. The caller must not change them.
func (c *Claim) Records() []Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.fold.State.records)
}

// Refresh reads what others have appended. It may fail with [ErrFenced].
func (c *Claim) Refresh(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fenced {
		return ErrFenced
	}
	return c.check(c.fold.CatchUp(ctx))
}

// Append stores a record whatever others have appended, or fails with [ErrFenced].
func (c *Claim) Append(ctx context.Context, next Record) (Record, error) {
	return c.Update(ctx, func([]Record) (Record, error) { return next, nil })
}

// Update stores the record that decide makes of all the key's records, and asks
// again if another arrives first. Use it for a step that a cancellation or a
// pause must prevent. Decide must not call the claim's methods.
func (c *Claim) Update(ctx context.Context, decide func(records []Record) (Record, error)) (Record, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fenced {
		return Record{}, ErrFenced
	}
	stored, err := c.fold.Update(ctx, func(s *claimState) (Record, error) { return needsKind(decide(slices.Clip(s.records))) })
	if err == nil && stored.Claims() {
		c.fold.State.id = stored.ID
	}
	return stored, c.check(err)
}

// check ends the claim if err says that it is lost.
func (c *Claim) check(err error) error {
	if err != ErrFenced && err != ErrErased { //nolint:errorlint // the fold's own, not one that a handler passes on
		return err
	}
	c.fenced = true
	c.lose(ErrFenced)
	return ErrFenced
}
