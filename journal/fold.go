package journal

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"time"
)

// ErrErased means that the records that a [Fold] was reading have been erased. It is an [ErrNotFound].
var ErrErased = fmt.Errorf("%w: it was erased", ErrNotFound)

// erasurePoll is how often a follower looks for an erasure, which adds no record to its key.
const erasurePoll = 5 * time.Second

// Fold is the state that the records of one key come to. Set Log, Key and Apply.
// It is not safe for concurrent use.
type Fold[S any] struct {
	Log Log
	Key Key
	// Apply gets each record once, oldest first, bookkeeping included. If it is nil, only Head is kept.
	Apply func(state *S, record Record) error
	// Restart has the fold start again from a zero State when its key is erased.
	// Otherwise every call fails with [ErrErased] from then on, even if the key is used again.
	Restart bool

	State S
	// Head is the newest record that was applied. Its Seq is 0 if there is none.
	Head Record
}

// CatchUp applies the records that are new. A key that never had any is no error.
func (f *Fold[S]) CatchUp(ctx context.Context) error {
	for _, err := range f.Read(ctx) {
		if err != nil {
			return err
		}
	}
	return nil
}

// Read is [Fold.CatchUp] that yields each record once it is applied.
func (f *Fold[S]) Read(ctx context.Context) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		head, err := f.Log.Head(ctx, f.Key)
		switch {
		case err != nil:
			yield(Record{}, err)
		case head.Seq == f.Head.Seq:
		case f.Apply == nil:
			f.Head = head
		case head.Seq == 0:
			if err := f.erased(); err != nil {
				yield(Record{}, err)
			}
		case head.Position == 1:
			yield(head, f.add(head))
		default:
			for record, err := range f.Log.Read(ctx, f.Key, f.Head.Seq) {
				if err == nil {
					err = f.add(record)
				}
				if !yield(record, err) || err != nil || record.Seq >= head.Seq {
					return
				}
			}
		}
	}
}

// Follow is a [Fold.Read] that then waits for new records, through outages too. It ends with
// the context's error, or within seconds of an erasure with [ErrErased].
func (f *Fold[S]) Follow(ctx context.Context) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for f.followRound(ctx, yield) {
			if head, err := f.Log.Head(ctx, f.Key); err == nil && head.Seq == 0 && f.Head.Seq != 0 {
				_ = f.erased()
				yield(Record{}, ErrErased)
				return
			}
		}
	}
}

// followRound reports whether it ended only because its time was up.
func (f *Fold[S]) followRound(ctx context.Context, yield func(Record, error) bool) bool {
	round, cancel := context.WithTimeout(ctx, erasurePoll)
	defer cancel()
	for record, err := range f.Log.Follow(round, f.Key, f.Head.Seq) {
		if err == nil {
			err = f.add(record)
		} else if round.Err() != nil && ctx.Err() == nil {
			return true
		}
		if !yield(record, err) || err != nil {
			break
		}
	}
	return false
}

// Update appends and applies the record that decide makes of the state. If the state was
// out of date, it catches up and asks again. A record with no Kind means that there is nothing to write.
func (f *Fold[S]) Update(ctx context.Context, decide func(state *S) (Record, error)) (Record, error) {
	for attempt := 0; ; attempt++ {
		seen := f.Head.Seq
		next, refusal := decide(&f.State)
		declined := refusal != nil || next.Kind == ""
		if !declined {
			next.Key = f.Key
			stored, err := f.Log.Append(ctx, f.Head, next)
			if err == nil {
				return stored, f.add(stored)
			} else if !errors.Is(err, ErrConflict) {
				return Record{}, err
			}
		}
		if attempt > 0 {
			if declined {
				return Record{}, refusal
			}
			_ = pause(ctx, rand.N(time.Millisecond<<min(attempt-1, 5))) // so that rivals do not stay in step
		}
		if err := f.CatchUp(ctx); err != nil {
			return Record{}, err
		} else if declined && f.Head.Seq == seen {
			return Record{}, refusal
		}
	}
}

func (f *Fold[S]) add(record Record) error {
	if record.Position != f.Head.Position+1 {
		// Only a first record can start the fold again: any other is what an erasure has yet to reach.
		if err := f.erased(); err != nil || record.Position != 1 {
			return ErrErased
		}
	}
	if f.Apply != nil {
		if err := f.Apply(&f.State, record); err != nil {
			return err
		}
	}
	f.Head = record
	return nil
}

func (f *Fold[S]) erased() error {
	if !f.Restart {
		return ErrErased
	}
	var zero S
	f.State, f.Head = zero, Record{}
	return nil
}
