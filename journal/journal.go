// Package journal is the log that everything durable is written on.
//
// A [Key] names one thing, such as a plan or a conversation, and holds its
// records in order. One state change is one compare-and-set append, and that
// record is also the event. [Memory] keeps a log in the process; package bus
// keeps it on NATS JetStream. A stream comes into being when it is first named.
package journal

import (
	"context"
	"errors"
	"iter"
	"time"
)

// Errors of every [Log]. Test for them with [errors.Is].
var (
	ErrNotFound    = errors.New("not found")
	ErrConflict    = errors.New("changed by another writer")
	ErrInvalid     = errors.New("invalid")
	ErrTooLarge    = errors.New("too large")
	ErrFull        = errors.New("the store is full")
	ErrUnavailable = errors.New("the store is unavailable")

	// ErrDamaged means that a stored record cannot be read. [Log.Read] yields it with
	// a Record that has only its Seq, and goes on if the caller does.
	ErrDamaged = errors.New("damaged")

	// ErrUnknownOutcome means that a write was sent and never answered, so it
	// may be stored. It comes with [ErrUnavailable] or the context's error.
	ErrUnknownOutcome = errors.New("the write may or may not have been stored")
)

// Log is a set of append-only streams. It does not check who is asking:
// build keys and patterns from the caller's [Scope].
type Log interface {
	// Append stores next if head is still the newest record of its key, and
	// otherwise fails with [ErrConflict]. A zero head creates the key.
	Append(ctx context.Context, head, next Record) (Record, error)

	// Head returns the newest record of key, or a zero Record if it has none.
	Head(ctx context.Context, key Key) (Record, error)

	// Last returns the highest sequence that the stream has given out, or 0.
	Last(ctx context.Context, stream string) (uint64, error)

	// Get returns the records with these sequences, in the order asked for.
	// Erased ones are left out.
	Get(ctx context.Context, stream string, seqs ...uint64) ([]Record, error)

	// Read yields the matching records with a sequence above after, oldest
	// first, including all that were acknowledged before the call.
	Read(ctx context.Context, pattern Key, after uint64) iter.Seq2[Record, error]

	// Follow is a Read that then waits for new records, through outages too.
	// When ctx ends it yields the context's error.
	Follow(ctx context.Context, pattern Key, after uint64) iter.Seq2[Record, error]

	// Erase destroys the matching records. The pattern must name a tenant;
	// with no stream it covers every stream.
	Erase(ctx context.Context, pattern Key) error
}

// Update appends the record that change makes of the head of key, which is zero
// for a new key. If another writer gets in first, change is called again.
// The record belongs to the head's scope, or to that of ctx on a new key.
func Update(ctx context.Context, log Log, key Key, change func(head Record) (Record, error)) (Record, error) {
	fold := Fold[struct{}]{Log: log, Key: key}
	if err := fold.CatchUp(ctx); err != nil {
		return Record{}, err
	}
	return fold.Update(ctx, func(*struct{}) (Record, error) { return needsKind(change(fold.Head)) })
}

// needsKind keeps a record with no kind from passing for "nothing to write".
func needsKind(next Record, err error) (Record, error) {
	if err == nil && next.Kind == "" {
		err = errNoKind
	}
	return next, err
}

// Collect gathers the records of a [Log.Read].
func Collect(records iter.Seq2[Record, error]) ([]Record, error) {
	var all []Record
	for record, err := range records {
		if err != nil {
			return nil, err
		}
		all = append(all, record)
	}
	return all, nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
