package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/deputy/deputy/journal"
)

// Append implements [journal.Log]. It is the one write path.
func (b *Bus) Append(ctx context.Context, head, next journal.Record) (journal.Record, error) {
	next, event, err := journal.Seal(ctx, head, next)
	if err != nil {
		return journal.Record{}, err
	}
	if next.Key.Stream == TraceStream {
		return journal.Record{}, fmt.Errorf("%w stream name: %q is kept for traces", journal.ErrInvalid, TraceStream)
	}
	if err := b.ensure(ctx, next.Key.Stream); err != nil {
		return journal.Record{}, err
	}
	if err := b.erasures.await(ctx, next.Key); err != nil {
		return journal.Record{}, err
	}
	lane, stored, err := b.storedForm(ctx, head.Seq, next, event)
	if err != nil {
		return journal.Record{}, err
	}
	unanswered := false
	next.Seq, err = queued(ctx, b, gateID{stream: next.Key.Stream, writes: true}, func(ctx context.Context) (uint64, error) {
		seq, err := b.publish(ctx, head.Seq, next.Key, lane, stored)
		if codeOf(err) == codeStoreFailed {
			err = b.grow(ctx, next.Key.Stream, len(stored), err)
		}
		code := codeOf(err)
		if code == jetstream.JSErrCodeStreamWrongLastSequence || code == codeSequenceContended {
			return b.settle(ctx, head.Seq, next)
		}
		if errors.Is(err, jetstream.ErrNoStreamResponse) && b.vanished(ctx, next.Key.Stream) {
			// Making it again would reuse sequences that readers have already passed.
			return 0, fmt.Errorf("%w: NATS has lost stream %s; give it a lasting store directory and restart Deputy", journal.ErrUnavailable, b.streamName(next.Key.Stream))
		}
		if unanswered && code != 0 {
			// This copy was refused, perhaps for lack of room, but an earlier one may be stored.
			if seq, outcome := b.settle(ctx, head.Seq, next); !errors.Is(outcome, errTryAgain) {
				return seq, outcome
			}
		}
		unanswered = unanswered || passing(err) && !neverSent(err)
		return seq, err
	})
	err = asFull(err)
	b.noteWrite(err)
	switch {
	case err == nil:
		b.announce(next, lane, event)
		return next, nil
	case errors.Is(err, nats.ErrMaxPayload):
		return journal.Record{}, fmt.Errorf("%s record is %w: %d bytes, and the NATS server's max_payload is %d", next.Kind, journal.ErrTooLarge, len(event), b.conn.MaxPayload())
	case unanswered && !errors.Is(err, journal.ErrConflict):
		return journal.Record{}, fmt.Errorf("%w: %w", journal.ErrUnknownOutcome, err)
	}
	return journal.Record{}, err
}

func neverSent(err error) bool {
	return errors.Is(err, jetstream.ErrNoStreamResponse) || errors.Is(err, nats.ErrReconnectBufExceeded)
}

// publish always compares over all lanes: on a cluster, a literal and a wildcard comparison can both win.
func (b *Bus) publish(ctx context.Context, after uint64, key journal.Key, lane string, event []byte) (uint64, error) {
	ack, err := b.js.Publish(ctx, b.subject(journalArea, key, lane), event,
		jetstream.WithExpectLastSequenceForSubject(after, b.filter(key)), jetstream.WithRetryAttempts(0))
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// settle finds out what a failed comparison means, from the record that follows
// the expected one: it may be an earlier copy of this very write.
func (b *Bus) settle(ctx context.Context, after uint64, record journal.Record) (uint64, error) {
	stream, filter := record.Key.Stream, b.filter(record.Key)
	successor, err := b.askLeader(ctx, stream, apiRequest{Seq: after + 1, NextFor: filter})
	var event struct {
		ID string `json:"id"`
	}
	switch {
	case err != nil:
		return 0, err
	case json.Unmarshal(successor.Data, &event) == nil && event.ID == record.ID:
		return successor.Seq, nil
	case successor.Seq != 0:
		return 0, journal.ErrConflict
	}
	head, err := b.askLeader(ctx, stream, apiRequest{LastFor: filter})
	if err != nil {
		return 0, err
	}
	if head.Seq < after {
		return 0, journal.ErrConflict // the key was erased
	}
	return 0, errTryAgain
}
