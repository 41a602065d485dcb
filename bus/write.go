package bus

import (
	"context"
	"errors"
	"fmt"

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
	unanswered := false
	next.Seq, err = queued(ctx, b, gateID{stream: next.Key.Stream, writes: true}, func(ctx context.Context) (uint64, error) {
		seq, err := b.publish(ctx, head.Seq, next, event)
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
	switch {
	case err == nil:
		return next, nil
	case errors.Is(err, nats.ErrMaxPayload):
		return journal.Record{}, fmt.Errorf("%s record is %w: %d bytes, and the NATS server's max_payload is %d", next.Kind, journal.ErrTooLarge, len(event), b.conn.MaxPayload())
	case unanswered && !errors.Is(err, journal.ErrConflict):
		return journal.Record{}, fmt.Errorf("%w: %w", journal.ErrUnknownOutcome, asFull(err))
	}
	return journal.Record{}, asFull(err)
}

func neverSent(err error) bool {
	return errors.Is(err, jetstream.ErrNoStreamResponse) || errors.Is(err, nats.ErrReconnectBufExceeded)
}

// publish always compares over both lanes: on a cluster, a literal and a wildcard comparison can both win.
func (b *Bus) publish(ctx context.Context, after uint64, record journal.Record, event []byte) (uint64, error) {
	lane := logLane
	if record.Wake {
		lane = wakeLane
	}
	ack, err := b.js.Publish(ctx, b.subject(journalArea, record.Key, lane), event,
		jetstream.WithExpectLastSequenceForSubject(after, b.filter(record.Key)), jetstream.WithRetryAttempts(0))
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// settle finds out what a failed comparison means, from the record that follows
// the expected one: it may be an earlier copy of this very write.
func (b *Bus) settle(ctx context.Context, after uint64, record journal.Record) (uint64, error) {
	stream, filter := record.Key.Stream, b.filter(record.Key)
	successor, err := b.askLeader(ctx, stream, getRequest{Seq: after + 1, NextFor: filter})
	switch {
	case err != nil:
		return 0, err
	case successor.ID == record.ID:
		return successor.Seq, nil
	case successor.Seq != 0:
		return 0, journal.ErrConflict
	}
	head, err := b.askLeader(ctx, stream, getRequest{LastFor: filter})
	if err != nil {
		return 0, err
	}
	if head.Seq < after {
		return 0, journal.ErrConflict // the key was erased
	}
	return 0, errTryAgain
}

// Erase implements [journal.Log]. It overwrites each record in the server's
// files, which a purge does not. After a failure, call it again.
func (b *Bus) Erase(ctx context.Context, pattern journal.Key) error {
	if err := pattern.CheckErasure(); err != nil {
		return err
	}
	if err := b.FlushTraces(ctx); err != nil {
		return err
	}
	streams, err := b.Streams(ctx)
	if err != nil {
		return err
	}
	for _, stream := range streams {
		if pattern.Stream != "" && pattern.Stream != stream {
			continue
		}
		within := pattern
		within.Stream = stream
		// Oldest first, so that an interrupted erasure never makes an old record the head.
		for record, err := range b.Read(ctx, within, 0) {
			if err == nil {
				err = b.overwrite(ctx, stream, record.Seq)
			}
			if err != nil {
				return fmt.Errorf("erase from %s: %w", stream, err)
			}
		}
	}
	return nil
}

func (b *Bus) overwrite(ctx context.Context, stream string, seq uint64) error {
	_, err := retryOn(ctx, b, stream, func(ctx context.Context) (apiReply, error) {
		return b.call(ctx, "STREAM.MSG.DELETE", stream, getRequest{Seq: seq})
	})
	if code := codeOf(err); code == codeSequenceNotFound || code == codeDeleteFailed {
		// Gone already, or a real failure: the leader knows which.
		if left, askErr := b.fromLeader(ctx, stream, getRequest{Seq: seq}); askErr == nil && left.Seq == 0 {
			return nil
		}
	}
	return err
}
