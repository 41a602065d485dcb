package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// ErrHandBack is what a handler returns to leave the work for later, or for another worker.
var ErrHandBack = errors.New("the work was handed back")

var (
	errSettled    = errors.New("the wake has been dealt with")
	errHeld       = errors.New("the key is claimed for another wake")
	errSuperseded = errors.New("a later delivery of the wake holds the claim")
	errWokenAgain = errors.New("another wake has arrived")
)

// Worker works on the keys of a stream that have a wake record. Among all
// processes, only one handler at a time can append through a claim on a key.
type Worker struct {
	Queue  Queue
	Stream string

	// Handle does what the claim's records call for, which may be nothing. Its
	// context carries the key's scope, and ends if the claim is lost.
	//
	// Returning nil parks the key until its next wake, holding nothing; if one
	// has arrived meanwhile, Handle is called again at once. After an error or
	// a panic the work is offered again, with a delay that grows to 30 seconds.
	Handle func(ctx context.Context, claim *Claim) error

	// Since, if set, spares a claim the reading of a long key, for a handler that keeps
	// its own view of it. It returns the key's newest record that [Record.Parks], or a
	// zero one. [Claim.Records] then holds only what came after that.
	Since func(ctx context.Context, key Key) (Record, error)

	// Concurrency is how many keys are worked on at once. The default is 64.
	Concurrency int

	// Lease is how soon the work of a silent worker passes to another. The default is 20 seconds.
	Lease time.Duration

	// Grace is how long handlers may go on once the worker is stopping. The default is 20 seconds.
	Grace time.Duration

	// Logger gets failures. The default is [slog.Default].
	Logger *slog.Logger
}

// Run takes work until ctx ends, and then waits for its handlers, cancelling
// them after Grace. It outlasts outages, and fails only on a bad configuration.
func (w Worker) Run(ctx context.Context) error {
	if w.Queue == nil || w.Handle == nil || w.Concurrency < 0 || w.Lease < 0 || w.Grace < 0 {
		return fmt.Errorf("%w worker: it needs Queue and Handle, and no negative setting", ErrInvalid)
	}
	if err := (Key{Stream: w.Stream}).CheckPattern(); err != nil {
		return err
	}
	w.Lease = max(cmp.Or(w.Lease, 20*time.Second), time.Millisecond)
	w.Logger = cmp.Or(w.Logger, slog.Default()).With("stream", w.Stream)

	working, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	var handlers sync.WaitGroup
	slots := make(chan struct{}, cmp.Or(w.Concurrency, 64))
	for ctx.Err() == nil {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			continue
		}
		delivery, err := w.Queue.NextWake(ctx, w.Stream, w.Lease)
		if err != nil {
			<-slots
			w.report("take work", err)
			_ = pause(ctx, 500*time.Millisecond)
			continue
		}
		handlers.Go(func() {
			defer func() { <-slots }()
			w.serve(working, ctx.Done(), delivery)
		})
	}
	defer time.AfterFunc(cmp.Or(w.Grace, 20*time.Second), abort).Stop()
	handlers.Wait()
	return nil
}

func (w Worker) report(doing string, err error) {
	if !errors.Is(err, ErrHandBack) && !errors.Is(err, context.Canceled) && !errors.Is(err, ErrUnavailable) {
		w.Logger.Error("worker failed to "+doing, "error", err)
	}
}

// serve sees one delivery through. It is taken off the queue only once the
// journal shows it parked, since a late acknowledgement cannot be fenced.
func (w Worker) serve(ctx context.Context, stopping <-chan struct{}, delivery Delivery) {
	ctx, lose := context.WithCancelCause(WithScope(ctx, delivery.Record.Scope))
	claim := &Claim{stopping: stopping, lose: lose}
	claim.fold = Fold[claimState]{Log: w.Queue, Key: delivery.Record.Key, Apply: (*claimState).apply}
	var heartbeat sync.WaitGroup
	heartbeat.Go(func() { w.every(ctx, delivery.Extend) })

	err := w.take(ctx, claim, delivery)
	held := err == nil
	if held {
		heartbeat.Go(func() { w.every(ctx, func() { _ = claim.Refresh(ctx) }) })
		err = w.drive(ctx, claim)
	}
	lose(nil)
	heartbeat.Wait()

	switch {
	case err == nil || errors.Is(err, errSettled):
		delivery.Done()
	case errors.Is(err, errHeld):
		delivery.Retry(w.Lease)
	case errors.Is(err, errSuperseded) || errors.Is(context.Cause(ctx), ErrFenced):
		// The delivery is no longer ours to answer.
	default:
		w.report("handle "+claim.Key().ID(), err)
		if held && errors.Is(w.handBack(ctx, claim), ErrFenced) {
			return
		}
		select {
		case <-stopping:
			delivery.Retry(0)
		default:
			delivery.Retry(min(50*time.Millisecond<<min(delivery.Attempt, 10), 30*time.Second))
		}
	}
}

func (w Worker) every(ctx context.Context, beat func()) {
	for pause(ctx, w.Lease/3) == nil {
		beat()
	}
}

func (w Worker) take(ctx context.Context, claim *Claim, delivery Delivery) error {
	wake := delivery.Record
	head, err := w.Queue.Head(ctx, wake.Key)
	if err != nil {
		return err
	}
	if head.Parks() && head.Seq > wake.Seq {
		return errSettled // the common case after a burst, without reading the whole key
	}
	if w.Since != nil {
		parked, err := w.Since(ctx, wake.Key)
		if err != nil {
			return err
		} else if parked.Parks() {
			claim.fold.Head = parked
			claim.fold.State.note(parked)
		}
	}
	if err := claim.Refresh(ctx); err != nil {
		return err
	}
	_, err = claim.Update(ctx, func([]Record) (Record, error) {
		if claim.fold.Head.Seq == 0 {
			return Record{}, ErrErased
		} else if claim.fold.State.lastPark > wake.Position {
			return Record{}, errSettled
		}
		if open := claim.fold.State.claim; open.Seq != 0 {
			var current holder
			switch err := open.Decode(&current); {
			case err != nil:
				return Record{}, err
			case current.Wake != wake.Position:
				return Record{}, errHeld
			case current.Attempt >= delivery.Attempt:
				return Record{}, errSuperseded
			}
		}
		return NewRecord(workClaimed, holder{wake.Position, delivery.Attempt})
	})
	return err
}

// drive runs the handler until it has seen every wake, and parks the key.
func (w Worker) drive(ctx context.Context, claim *Claim) error {
	for {
		claim.mu.Lock()
		seen := claim.fold.State.lastWake
		claim.mu.Unlock()
		if err := w.handle(ctx, claim); err != nil {
			return err
		}
		_, err := claim.Update(ctx, func([]Record) (Record, error) {
			if claim.fold.State.lastWake > seen {
				return Record{}, errWokenAgain
			}
			return Record{Kind: workParked}, nil
		})
		if !errors.Is(err, errWokenAgain) {
			return err
		}
		select {
		case <-claim.stopping:
			return ErrHandBack
		default:
		}
	}
}

func (w Worker) handle(ctx context.Context, claim *Claim) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the handler panicked: %v", cause)
		}
	}()
	return w.Handle(ctx, claim)
}

// handBack frees the key for other wakes. If that fails, the next delivery of this one takes over.
func (w Worker) handBack(ctx context.Context, claim *Claim) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_, err := claim.Append(ctx, Record{Kind: workReturned})
	return err
}
