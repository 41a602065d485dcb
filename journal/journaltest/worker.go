package journaltest

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deputy/deputy/journal"
)

var workerTests = []test{
	{"a parked key holds no worker and wakes again", suite.parking},
	{"wakes during a run are handled after it, one run at a time", suite.burst},
	{"a heartbeat keeps the claim", suite.heartbeat},
	{"a silent worker is replaced and fenced", suite.fencing},
	{"failed work is offered again", suite.handBack},
	{"a stopping worker finishes or hands over", suite.stopping},
	{"erasure ends a claim", suite.erasedClaim},
	{"a guarded step sees a cancellation", suite.guardedStep},
	{"restored work goes on from its whole history", suite.restoredWork},
}

const shortLease = 150 * time.Millisecond

type handler = func(context.Context, *journal.Claim) error

func (s suite) wake(name, kind string) journal.Key {
	s.Helper()
	return s.put(ann, ann.Key(stream, name), journal.Record{Kind: kind, Wake: true}).Key
}

// start runs a worker until stop is called or the test ends.
func (s suite) start(w journal.Worker) (stop func()) {
	if w.Queue == nil {
		w.Queue = s.log
	}
	w.Stream, w.Logger = stream, slog.New(slog.DiscardHandler)
	ctx, cancel := context.WithCancel(s.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := w.Run(ctx); err != nil {
			s.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	s.Cleanup(stop)
	return stop
}

// parks waits until the key is parked with just these records.
func (s suite) parks(key journal.Key, want ...string) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), 15*time.Second)
	defer cancel()
	var got []string
	for record, err := range s.log.Follow(ctx, key, 0) {
		if err != nil {
			s.Fatalf("got records %q, want %q and then parked: %v", got, want, err)
		}
		if !record.Bookkeeping() {
			got = append(got, record.Kind)
		} else if record.Kind == "work:parked" && slices.Equal(got, want) {
			return
		}
	}
}

func write(ctx context.Context, claim *journal.Claim, kind string) error {
	_, err := claim.Append(ctx, journal.Record{Kind: kind})
	return err
}

func writes(kind string) handler {
	return func(ctx context.Context, claim *journal.Claim) error { return write(ctx, claim, kind) }
}

func (s suite) parking() {
	a, b := s.wake("a", "created"), s.wake("b", "created")
	s.start(journal.Worker{Concurrency: 1, Handle: func(ctx context.Context, claim *journal.Claim) error {
		return write(ctx, claim, journal.ScopeOf(ctx).User+strconv.Itoa(len(claim.Records())))
	}})
	s.parks(a, "created", "ann1")
	s.parks(b, "created", "ann1")
	s.wake("a", "approved")
	s.parks(a, "created", "ann1", "approved", "ann3")
}

func (s suite) burst() {
	started, proceed := make(chan struct{}), make(chan struct{})
	var runs, active atomic.Int32
	for range 2 {
		s.start(journal.Worker{Handle: func(ctx context.Context, claim *journal.Claim) error {
			if active.Add(1) > 1 {
				s.Error("two handlers ran on one key")
			}
			defer active.Add(-1)
			seen := len(claim.Records())
			if runs.Add(1) == 1 {
				close(started)
				<-proceed
			}
			return write(ctx, claim, "saw"+strconv.Itoa(seen))
		}})
	}
	key := s.wake("a", "one")
	<-started
	s.wake("a", "two")
	s.wake("a", "three")
	close(proceed)
	s.parks(key, "one", "two", "three", "saw1", "saw4")
}

// tampered changes the deliveries of a queue.
type tampered struct {
	journal.Queue
	change func(*journal.Delivery)
}

func (q tampered) NextWake(ctx context.Context, stream string, lease time.Duration) (journal.Delivery, error) {
	delivery, err := q.Queue.NextWake(ctx, stream, lease)
	if err == nil {
		q.change(&delivery)
	}
	return delivery, err
}

func (s suite) heartbeat() {
	var beats, deliveries atomic.Int32
	outlasted := make(chan struct{})
	queue := tampered{s.log, func(d *journal.Delivery) {
		deliveries.Add(1)
		extend := d.Extend
		d.Extend = func() {
			extend()
			if beats.Add(1) == 4 {
				close(outlasted)
			}
		}
	}}
	s.start(journal.Worker{Queue: queue, Lease: 900 * time.Millisecond, Handle: func(ctx context.Context, claim *journal.Claim) error {
		<-outlasted
		return write(ctx, claim, "done")
	}})
	s.parks(s.wake("a", "created"), "created", "done")
	if n := deliveries.Load(); n != 1 {
		s.Fatalf("delivered %d times", n)
	}
}

func (s suite) fencing() {
	started, outcome := make(chan struct{}), make(chan error, 1)
	silent := tampered{s.log, func(d *journal.Delivery) {
		d.Extend = func() {}
		d.Done = func() { s.Error("a fenced worker acknowledged its delivery") }
	}}
	release := make(chan struct{})
	stop := s.start(journal.Worker{Queue: silent, Lease: shortLease, Concurrency: 1, Handle: func(ctx context.Context, claim *journal.Claim) error {
		close(started)
		<-ctx.Done()
		outcome <- write(context.WithoutCancel(ctx), claim, "stale")
		<-release
		return nil
	}})
	defer stop()
	defer close(release)
	key := s.wake("a", "created")
	<-started
	s.start(journal.Worker{Lease: shortLease, Handle: writes("taken over")})
	s.fails(<-outcome, journal.ErrFenced)
	s.parks(key, "created", "taken over")
}

func (s suite) handBack() {
	var runs atomic.Int32
	s.start(journal.Worker{Handle: func(ctx context.Context, claim *journal.Claim) error {
		switch runs.Add(1) {
		case 1:
			return journal.ErrHandBack
		case 2:
			panic("a bug")
		}
		return write(ctx, claim, "done")
	}})
	s.parks(s.wake("a", "created"), "created", "done")
}

func (s suite) stopping() {
	quick, slow := s.wake("quick", "quick"), s.wake("slow", "slow")
	started := make(chan struct{})
	stop := s.start(journal.Worker{Lease: time.Hour, Grace: 500 * time.Millisecond, Handle: func(ctx context.Context, claim *journal.Claim) error {
		started <- struct{}{}
		if claim.Key() == quick {
			<-claim.Stopping()
			return write(ctx, claim, "finished")
		}
		<-ctx.Done()
		return ctx.Err()
	}})
	<-started
	<-started
	stop()
	s.parks(quick, "quick", "finished")
	s.start(journal.Worker{Lease: time.Hour, Handle: writes("taken over")})
	s.parks(slow, "slow", "taken over")
}

func (s suite) erasedClaim() {
	outcome := make(chan error, 1)
	stop := s.start(journal.Worker{Handle: func(ctx context.Context, claim *journal.Claim) error {
		err := errors.Join(s.log.Erase(ctx, claim.Key()), write(ctx, claim, "late"))
		outcome <- err
		return err
	}})
	key := s.wake("a", "created")
	s.fails(<-outcome, journal.ErrFenced)
	stop()
	s.holds(key, 0)
}

func (s suite) guardedStep() {
	s.start(journal.Worker{Handle: func(ctx context.Context, claim *journal.Claim) error {
		_, err := journal.Update(ctx, s.log, claim.Key(), func(journal.Record) (journal.Record, error) {
			return journal.Record{Kind: "cancel"}, nil
		})
		if err != nil {
			return err
		}
		_, err = claim.Update(ctx, func(records []journal.Record) (journal.Record, error) {
			return journal.Record{Kind: "after " + records[len(records)-1].Kind}, nil
		})
		return err
	}})
	s.parks(s.wake("a", "created"), "created", "cancel", "after cancel")
}

func (s suite) restoredWork() {
	source := suite{s.T, new(journal.Memory)}
	finished, unfinished := source.wake("a", "created"), source.wake("b", "created")
	stepped := make(chan struct{})
	source.start(journal.Worker{Handle: func(ctx context.Context, claim *journal.Claim) error {
		err := write(ctx, claim, "step")
		if claim.Key() == unfinished {
			close(stepped)
			<-claim.Stopping()
		}
		return err
	}})
	source.parks(finished, "created", "step")
	<-stepped
	var backup bytes.Buffer
	_, err := journal.Backup(s.Context(), source.log, &backup, stream)
	s.ok(err)

	stop := s.start(journal.Worker{Handle: func(ctx context.Context, claim *journal.Claim) error {
		if claim.Key() == finished {
			s.Error("finished work was taken up again")
		}
		return write(ctx, claim, "saw"+strconv.Itoa(len(claim.Records())))
	}})
	_, err = journal.Restore(s.Context(), s.log, bytes.NewReader(backup.Bytes()))
	s.ok(err)
	s.parks(unfinished, "created", "step", "saw2")
	stop()
}
