package bus

import (
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/deputy/deputy/journal"
)

// Reads use no consumers, which are few and can stall. Bulk comes by direct get
// from any replica; as a replica may lag, the leader has the last word.
const (
	batchRecords = 1024
	batchBytes   = 2 << 20
	// getsInFlight records of the largest size fit the server's buffer for a client.
	getsInFlight = 12
	// followPoll bounds the wait for a record whose live event was lost.
	// Many followers look less often, and together no more than once in a pollGap.
	followPoll = 3 * time.Second
	pollGap    = 5 * time.Millisecond
)

// Head implements [journal.Log].
func (b *Bus) Head(ctx context.Context, key journal.Key) (journal.Record, error) {
	if err := key.Check(); err != nil {
		return journal.Record{}, err
	}
	found, err := b.erasures.visible(ctx, func() ([]message, error) {
		head, err := b.fromLeader(ctx, key.Stream, apiRequest{LastFor: b.filter(key)})
		return []message{head}, err
	})
	if err != nil {
		return journal.Record{}, err
	}
	return (&decoder{bus: b, stream: key.Stream}).decode(ctx, found[0])
}

// Last implements [journal.Log].
func (b *Bus) Last(ctx context.Context, stream string) (uint64, error) {
	if err := (journal.Key{Stream: stream}).CheckPattern(); err != nil {
		return 0, err
	}
	info, err := b.info(ctx, stream)
	return info.State.LastSeq, err
}

// Get implements [journal.Log].
func (b *Bus) Get(ctx context.Context, stream string, seqs ...uint64) ([]journal.Record, error) {
	if err := (journal.Key{Stream: stream}).CheckPattern(); err != nil {
		return nil, err
	}
	records, decoder := make([]journal.Record, 0, len(seqs)), decoder{bus: b, stream: stream}
	for chunk := range slices.Chunk(seqs, getsInFlight) {
		found, err := b.erasures.visible(ctx, func() ([]message, error) { return b.getSome(ctx, stream, chunk) })
		if err != nil {
			return nil, err
		}
		for _, m := range found {
			if record, err := decoder.decode(ctx, m); err != nil {
				return nil, err
			} else if record.Seq != 0 {
				records = append(records, record)
			}
		}
	}
	return records, nil
}

// getSome returns a message for each sequence, which is zero if there is none.
func (b *Bus) getSome(ctx context.Context, stream string, seqs []uint64) ([]message, error) {
	requests, messages := make([]apiRequest, len(seqs)), make([]message, len(seqs))
	for i, seq := range seqs {
		requests[i].Seq = seq
	}
	found, err := b.fromReplica(ctx, stream, requests...)
	for i := 0; i < len(seqs) && err == nil; i++ {
		if at := slices.IndexFunc(found, func(m message) bool { return m.Seq == seqs[i] }); at >= 0 {
			messages[i] = found[at]
		} else if seqs[i] != 0 {
			messages[i], err = b.fromLeader(ctx, stream, requests[i])
		}
	}
	return messages, err
}

// Read implements [journal.Log].
func (b *Bus) Read(ctx context.Context, pattern journal.Key, after uint64) iter.Seq2[journal.Record, error] {
	return func(yield func(journal.Record, error) bool) {
		if err := b.read(ctx, pattern, after, yield); err != nil {
			yield(journal.Record{}, err)
		}
	}
}

func (b *Bus) read(ctx context.Context, pattern journal.Key, cursor uint64, yield func(journal.Record, error) bool) error {
	if err := pattern.CheckPattern(); err != nil {
		return err
	}
	filter, last, decoder := b.filter(pattern), uint64(math.MaxUint64), decoder{bus: b, stream: pattern.Stream}
	if pattern.Check() == nil {
		// To find that nothing follows, the server scans all that does. A key's head tells where to stop.
		head, err := b.fromLeader(ctx, pattern.Stream, apiRequest{LastFor: filter})
		if last = head.Seq; err != nil {
			return err
		}
	}
	for cursor < last {
		found, err := b.erasures.visible(ctx, func() ([]message, error) { return b.readSome(ctx, pattern.Stream, filter, cursor, last) })
		if err != nil || len(found) == 0 {
			return err
		}
		for _, m := range found {
			record, err := decoder.decode(ctx, m)
			if cursor = m.Seq; err != nil && !errors.Is(err, journal.ErrDamaged) {
				return err
			} else if record.Seq != 0 && !yield(record, err) {
				return nil
			}
		}
	}
	return nil
}

// readSome returns the next message according to the leader, and what a replica has after it.
func (b *Bus) readSome(ctx context.Context, stream, filter string, after, last uint64) ([]message, error) {
	first, err := b.fromLeader(ctx, stream, apiRequest{Seq: after + 1, NextFor: filter})
	if err != nil || first.Seq == 0 {
		return nil, err
	} else if first.Seq >= last {
		return []message{first}, nil
	}
	rest, err := b.fromReplica(ctx, stream, apiRequest{Seq: first.Seq + 1, NextFor: filter, Batch: batchRecords, MaxBytes: batchBytes})
	return slices.Insert(rest, 0, first), err
}

// Follow implements [journal.Log]. Live events can be lost, so they only say when to read.
func (b *Bus) Follow(ctx context.Context, pattern journal.Key, after uint64) iter.Seq2[journal.Record, error] {
	return func(yield func(journal.Record, error) bool) {
		if err := b.follow(ctx, pattern, after, yield); err != nil {
			yield(journal.Record{}, err)
		}
	}
}

// Notify sends on stored, without waiting, whenever a matching record is stored, until stop is called.
// A signal can be lost, so read now and then regardless.
func (b *Bus) Notify(pattern journal.Key, stored chan<- struct{}) (stop func(), err error) {
	if err := pattern.CheckPattern(); err != nil {
		return nil, err
	}
	events, err := b.conn.Subscribe(b.subject(eventsArea, pattern, anyLane), func(*nats.Msg) {
		select {
		case stored <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return nil, errors.Join(journal.ErrUnavailable, err)
	}
	return func() { _ = events.Unsubscribe() }, nil // fails only on a closed connection
}

func (b *Bus) follow(ctx context.Context, pattern journal.Key, cursor uint64, yield func(journal.Record, error) bool) error {
	stored := make(chan struct{}, 1)
	stop, err := b.Notify(pattern, stored)
	if err != nil {
		return err
	}
	defer stop()
	b.followers.Add(1)
	defer b.followers.Add(-1)
	for {
		poll := followPoll
		for record, err := range b.Read(ctx, pattern, cursor) {
			switch {
			case errors.Is(err, journal.ErrUnavailable):
				poll = followPoll / 10
			case err != nil && !errors.Is(err, journal.ErrDamaged):
				return err
			case !yield(record, err):
				return nil
			default:
				cursor = record.Seq
			}
		}
		up, _ := b.link.state()
		disconnected := up.Done()
		if up.Err() != nil {
			disconnected, poll = nil, followPoll/10
		}
		select {
		case <-stored:
		case <-disconnected:
		case <-time.After(max(poll, time.Duration(b.followers.Load())*pollGap)):
		case <-ctx.Done():
			return ctx.Err()
		case <-b.link.open.Done():
			return errClosed
		}
	}
}
