package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/deputy/deputy/journal"
)

// An erasure is pending while it has a message in the begun lane. A copy in the done lane then tells indexes of it.
const (
	erasureStream = "erasure-log" // which is no valid name for a journal's stream
	begunLane     = "begun"
	doneLane      = "done"
	erasuresKept  = 256
	// overflowKey is the stream's metadata that holds a pending erasure when the store has no room for a message.
	overflowKey = "erasure"

	// takeoverAfter is the age from which any process finishes an erasure.
	takeoverAfter = 2 * time.Second
)

var errErasing = fmt.Errorf("%w: this is being erased, so try again shortly", journal.ErrUnavailable)

func (b *Bus) erasureSubject(lane string) string { return b.config.Namespace + ".erasures." + lane }

// erasingSubject has the live event of each erasure that has begun.
func (b *Bus) erasingSubject() string { return b.config.Namespace + ".erasing" }

// erasure is a decision to erase. It holds only hashes.
type erasure struct {
	ID       string        `json:"id"`
	Time     time.Time     `json:"time"`
	Patterns []journal.Key `json:"patterns"`

	seq uint64 // 0 if it is in the metadata
	// overflowed is set in the process that put it there. Another may have replaced it, so its absence proves nothing.
	overflowed bool
}

// parseErasure refuses a malformed pattern, which in a purge could match anything.
func parseErasure(m message) (erasure, bool) {
	e := erasure{seq: m.Seq}
	ok := json.Unmarshal(m.Data, &e) == nil && !slices.ContainsFunc(e.Patterns, func(k journal.Key) bool { return k.CheckErasure() != nil })
	return e, ok
}

// pendingErasures is never changed, but replaced.
type pendingErasures struct {
	all      []erasure
	patterns journal.Patterns
}

// erasures keeps a bus in step with the erasures of every process.
type erasures struct {
	bus     *Bus
	pending atomic.Pointer[pendingErasures]
	history journal.ErasureHistory
	changed chan struct{}
	// crowded is set while a few more erasures would push a pending one out of the stream.
	crowded atomic.Bool

	working, reading lock
	seq              uint64 // how far the done lane has been read
}

// lock is a mutex whose wait can be cancelled.
type lock chan struct{}

func (l lock) with(ctx context.Context, use func() error) error {
	select {
	case l <- struct{}{}:
		defer func() { <-l }()
		return use()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func newErasures(b *Bus) *erasures {
	x := &erasures{bus: b, changed: make(chan struct{}, 1), working: make(lock, 1), reading: make(lock, 1)}
	x.pending.Store(&pendingErasures{})
	return x
}

// Erasures implements [journal.ErasureLog].
func (b *Bus) Erasures(ctx context.Context, after uint64) (patterns []journal.Key, cursor uint64, err error) {
	if err := b.erasures.refresh(ctx); err != nil {
		return nil, after, err
	}
	patterns, cursor = b.erasures.history.Since(after)
	return patterns, cursor, nil
}

// OnErasure calls begun with the patterns of each erasure that any process begins, until the bus closes. It is best effort.
func (b *Bus) OnErasure(begun func(patterns []journal.Key)) error {
	_, err := b.conn.Subscribe(b.erasingSubject(), func(msg *nats.Msg) {
		if e, ok := parseErasure(message{Data: msg.Data}); ok {
			begun(e.Patterns)
		}
	})
	return err
}

// start hides what an earlier process left half erased, before anything is read.
func (x *erasures) start(ctx context.Context) (err error) {
	if err := x.bus.OnErasure(func([]journal.Key) { x.signal() }); err != nil {
		return err
	}
	if x.bus.limits.MaxBytesRequired { // before the other streams have reserved all the space
		if err := x.bus.ensure(ctx, erasureStream); err != nil {
			return err
		}
	}
	info, err := x.bus.info(ctx, erasureStream)
	if x.seq = info.State.LastSeq; err == nil {
		err = x.refresh(ctx)
	}
	if err == nil {
		x.bus.watchers.Go(x.watch)
	}
	return err
}

func (x *erasures) signal() {
	select {
	case x.changed <- struct{}{}:
	default:
	}
}

// watch finishes the erasures whose process has failed, or is slow.
func (x *erasures) watch() {
	for ctx := x.bus.link.open; ctx.Err() == nil; {
		poll := followPoll
		for _, e := range x.pending.Load().all {
			if poll = takeoverAfter / 4; time.Since(e.Time) < takeoverAfter {
				continue
			}
			if err := x.working.with(ctx, func() error { return x.finish(ctx, e) }); err != nil && ctx.Err() == nil {
				slog.Warn("an erasure is not finished, and will be tried again", "error", err)
				poll = followPoll
			}
		}
		select {
		case <-x.changed:
		case <-time.After(poll):
		case <-ctx.Done():
		}
		_ = x.refresh(ctx) // the next round tries again
	}
}

// run decides an erasure and finishes it.
func (x *erasures) run(ctx context.Context, patterns []journal.Key) error {
	return x.working.with(ctx, func() error {
		if x.crowded.Load() {
			return fmt.Errorf("%w: an earlier erasure has to be finished first", journal.ErrUnavailable)
		}
		e := erasure{ID: rand.Text(), Time: time.Now().UTC(), Patterns: patterns}
		if err := x.decide(ctx, &e); err != nil {
			return fmt.Errorf("record the erasure: %w", err)
		}
		return x.finish(ctx, e)
	})
}

func (x *erasures) decide(ctx context.Context, e *erasure) error {
	b := x.bus
	if err := b.ensure(ctx, erasureStream); err != nil {
		return err
	}
	if err := x.publish(ctx, begunLane, *e); !errors.Is(err, journal.ErrFull) {
		return err
	}
	for _, earlier := range x.pending.Load().all {
		if err := x.finish(ctx, earlier); err != nil { // the metadata holds only one
			return err
		}
	}
	encoded, err := json.Marshal(e)
	if err == nil {
		err = b.reconfigure(ctx, erasureStream, func(c *jetstream.StreamConfig) { c.Metadata = map[string]string{overflowKey: string(encoded)} })
	}
	if err != nil {
		return err
	}
	e.overflowed = true
	return b.conn.Publish(b.erasingSubject(), encoded)
}

func (x *erasures) publish(ctx context.Context, lane string, e erasure) error {
	encoded, err := json.Marshal(e)
	if err != nil {
		return err
	}
	_, err = retryOn(ctx, x.bus, erasureStream, func(ctx context.Context) (*jetstream.PubAck, error) {
		return x.bus.js.Publish(ctx, x.bus.erasureSubject(lane), encoded, jetstream.WithRetryAttempts(0))
	})
	return asFull(err)
}

func (x *erasures) finish(ctx context.Context, e erasure) error {
	b := x.bus
	if pending, err := x.isPending(ctx, e); err != nil || !pending {
		return err
	}
	if err := b.destroy(ctx, e); err != nil {
		return err
	}
	err := x.publish(ctx, doneLane, e)
	if b.noteWrite(err); err != nil && !errors.Is(err, journal.ErrFull) {
		return err
	}
	// A publish that was repeated may have stored it twice.
	for _, begun := range x.pending.Load().all {
		switch {
		case begun.ID != e.ID:
			continue
		case begun.seq != 0:
			err = b.remove(ctx, erasureStream, apiRequest{Seq: begun.seq, NoErase: true})
		default:
			err = b.reconfigure(ctx, erasureStream, func(c *jetstream.StreamConfig) { delete(c.Metadata, overflowKey) })
		}
		if err != nil {
			return err
		}
	}
	return x.refresh(ctx)
}

func (x *erasures) isPending(ctx context.Context, e erasure) (bool, error) {
	err := x.refresh(ctx)
	return e.overflowed || slices.ContainsFunc(x.pending.Load().all, e.is), err
}

func (e erasure) is(other erasure) bool { return e.ID == other.ID }

// refresh reads which erasures are pending, and which were finished since the last time.
func (x *erasures) refresh(ctx context.Context) error {
	return x.reading.with(ctx, func() error {
		info, err := x.bus.info(ctx, erasureStream)
		if err != nil {
			return err
		}
		all, err := x.read(ctx, begunLane, 0, info.State.LastSeq)
		if err != nil {
			return err
		}
		if e, ok := parseErasure(message{Data: []byte(info.Config.Metadata[overflowKey])}); ok {
			all = append(all, e)
		}
		done, err := x.read(ctx, doneLane, x.seq, info.State.LastSeq)
		if err != nil {
			return err
		}
		if known := x.pending.Load().all; !slices.EqualFunc(all, known, erasure.is) {
			now := &pendingErasures{all, journal.Patterns{}}
			for _, e := range all {
				now.patterns.Add(e.Patterns...)
			}
			x.pending.Store(now)
			done = append(done, all...) // they are as good as gone
		}
		for _, e := range done {
			x.history.Add(e.Patterns...)
		}
		if info.State.FirstSeq > x.seq+2 {
			x.history.Add(journal.Key{}) // the stream has dropped some that were never read
		}
		x.crowded.Store(len(all) > 0 && all[0].seq != 0 && info.State.LastSeq > all[0].seq+erasuresKept/2)
		x.seq = info.State.LastSeq
		return nil
	})
}

func (x *erasures) read(ctx context.Context, lane string, after, last uint64) (found []erasure, _ error) {
	err := x.bus.messages(ctx, erasureStream, x.bus.erasureSubject(lane), after, last, func(m message) error {
		if e, ok := parseErasure(m); ok {
			found = append(found, e)
		}
		return nil
	})
	return found, err
}

// covers reports whether key was being erased when this process last looked.
func (x *erasures) covers(key journal.Key) bool { return x.pending.Load().patterns.Matches(key) }

// await waits until key is not being erased, so that what is then written to it stays.
func (x *erasures) await(ctx context.Context, key journal.Key) error {
	for start := time.Now(); x.covers(key); {
		if time.Since(start) > callTimeout {
			return errErasing
		} else if err := errors.Join(sleep(ctx, 10*time.Millisecond), x.refresh(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// visible returns what fetch does, with only the Seq left of each message that is being erased.
func (x *erasures) visible(ctx context.Context, fetch func() ([]message, error)) ([]message, error) {
	for {
		before := x.pending.Load()
		found, err := fetch()
		after := x.pending.Load()
		hidden := func(m message) bool {
			return m.Seq != 0 && (before.patterns.Matches(keyOf(m.Subject)) || after.patterns.Matches(keyOf(m.Subject)))
		}
		if err != nil || len(before.all)+len(after.all) == 0 || !slices.ContainsFunc(found, hidden) {
			return found, err
		}
		// If the erasure has ended meanwhile, these may be new records of the same keys.
		if err := x.refresh(ctx); err != nil {
			return nil, err
		} else if x.pending.Load() != before {
			continue
		}
		for i, m := range found {
			if hidden(m) {
				found[i] = message{Seq: m.Seq}
			}
		}
		return found, nil
	}
}
