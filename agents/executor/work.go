package executor

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/deputy/deputy/journal"
)

const linger = time.Second

// Work takes the queued executions of every process until ctx ends. It then
// starts no more steps, waits for those under way, and hands the rest over.
//
// Without Work, a process runs only the executions that it starts, resumes or waits for.
func (e *Executor) Work(ctx context.Context) error {
	a := &e.localWork
	a.change(func() { a.working++ })
	defer a.change(func() { a.working-- })
	var sweeper sync.WaitGroup
	defer sweeper.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	sweeper.Go(func() { e.sweep(ctx) })
	sweeper.Go(func() { e.watchPlans(ctx) })
	return e.worker(e.config.Queue).Run(ctx)
}

func (e *Executor) worker(queue journal.Queue) journal.Worker {
	return journal.Worker{Queue: queue, Stream: Stream, Handle: e.handle, Lease: e.config.Lease, Logger: e.config.Logger}
}

func (e *Executor) handle(ctx context.Context, claim *journal.Claim) error {
	d := &driver{Executor: e, claim: claim, ctx: ctx}
	err := d.drive()
	if err == nil {
		err = d.tick()
	}
	if d.Finished() {
		e.inherited.Delete(claim.Key())
	}
	if err != nil || e.config.Settled == nil {
		return err
	}
	return e.config.Settled(ctx, d.snapshot(d.Steps))
}

// Wait returns an execution once it has finished or waits for a person. Meanwhile this process may run it.
func (e *Executor) Wait(ctx context.Context, id string) (Execution, error) {
	return e.wait(ctx, id, Execution.Settled)
}

func (e *Executor) wait(ctx context.Context, id string, over func(Execution) bool) (Execution, error) {
	key, err := locate(ctx, id)
	if err != nil {
		return Execution{}, err
	}
	defer e.takeOn(key)()
	fold, err := e.load(ctx, id, nil)
	if err != nil {
		return Execution{}, err
	}
	s := &fold.State
	if s.Status == Waiting && s.Source.PlanID != "" {
		_, err := e.followPlan(ctx, id)
		if err = cmp.Or(err, fold.CatchUp(ctx)); err != nil {
			return Execution{}, err
		}
	}
	if !over(s.Execution) {
		err = follow(ctx, fold, func() bool { return !over(s.Execution) })
	}
	return s.snapshot(s.Steps), err
}

// Resume is [Executor.Wait] in the background. A process that runs [Executor.Work] has no need of it.
func (e *Executor) Resume(ctx context.Context, id string) {
	a := &e.localWork
	key, err := locate(ctx, id)
	if err != nil {
		return
	}
	release := e.takeOn(key)
	started := false
	a.change(func() {
		if started = a.working == 0 && a.open.Err() == nil; started {
			a.running.Go(func() {
				defer release()
				_, _ = e.Wait(journal.WithScope(a.open, journal.ScopeOf(ctx)), id) // the execution records what goes wrong
			})
		}
	})
	if !started {
		release()
	}
}

// Close stops the work that this process took on without [Executor.Work], and
// waits for the actions under way. What is unfinished can be resumed.
func (e *Executor) Close() {
	e.localWork.change(e.localWork.close)
	e.localWork.running.Wait()
	e.book.Wait()
	e.config.Guard.Wait()
}

// localWork is the set of executions that this process runs although it does not call [Executor.Work].
type localWork struct {
	open    context.Context
	close   context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	working int
	keys    map[journal.Key]int
	stop    context.CancelFunc // ends the worker, if there is one
}

func (a *localWork) change(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

// takeOn has this process take the work of key until release is called.
func (e *Executor) takeOn(key journal.Key) (release func()) {
	a := &e.localWork
	a.change(func() {
		if a.keys == nil {
			a.keys = map[journal.Key]int{}
		}
		if a.keys[key]++; a.stop == nil && a.working == 0 && a.open.Err() == nil {
			ctx, stop := context.WithCancel(a.open)
			a.stop = stop
			a.running.Go(func() { _ = e.worker(ownQueue{e.config.Queue, a}).Run(ctx) }) // New has checked its settings
		}
	})
	return func() {
		a.change(func() {
			if a.keys[key]--; a.keys[key] == 0 {
				delete(a.keys, key)
			}
		})
		// Stopping at once could swallow the wake of the next execution, which would then wait out a lease.
		time.AfterFunc(linger, func() {
			a.change(func() {
				if len(a.keys) == 0 && a.stop != nil {
					a.stop()
					a.stop = nil
				}
			})
		})
	}
}

// ownQueue passes over the work that this process does not takeOn.
type ownQueue struct {
	journal.Queue
	localWork *localWork
}

func (q ownQueue) NextWake(ctx context.Context, stream string, lease time.Duration) (journal.Delivery, error) {
	for {
		delivery, err := q.Queue.NextWake(ctx, stream, lease)
		own := false
		q.localWork.change(func() { own = q.localWork.keys[delivery.Record.Key] > 0 })
		if err != nil || own {
			return delivery, err
		}
		// The delay is random, or several such processes could pass each other's work round for ever.
		delivery.Retry(time.Millisecond + rand.N(min(time.Duration(delivery.Attempt)*2*time.Millisecond, 500*time.Millisecond)))
	}
}
