package models

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/deputy/deputy/runtime"
)

// Limit returns a model that has at most this many calls in flight. Others
// wait, highest [runtime.Settings.Priority] first and otherwise in order of
// arrival, and fail with [runtime.ErrUnavailable] after maxWait.
func Limit(model runtime.Model, calls int, maxWait time.Duration) runtime.Model {
	return &limited{Model: model, free: calls, maxWait: maxWait}
}

type limited struct {
	runtime.Model
	maxWait time.Duration

	mu      sync.Mutex
	free    int
	waiting []*waiter // the next one first
}

type waiter struct {
	priority int
	admitted chan struct{}
}

func (l *limited) Generate(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	if w := l.enter(request.Priority); w != nil {
		if err := l.await(ctx, w); err != nil {
			return runtime.Reply{}, err
		}
	}
	defer l.leave()
	return l.Model.Generate(ctx, request, stream)
}

// enter takes a free place and returns nil, or else joins the queue.
func (l *limited) enter(priority int) *waiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.free > 0 {
		l.free--
		return nil
	}
	w := &waiter{priority: priority, admitted: make(chan struct{})}
	at := sort.Search(len(l.waiting), func(i int) bool { return l.waiting[i].priority < priority })
	l.waiting = slices.Insert(l.waiting, at, w)
	return w
}

func (l *limited) await(ctx context.Context, w *waiter) error {
	select {
	case <-w.admitted:
		return nil
	case <-ctx.Done():
	case <-time.After(l.maxWait):
	}
	if !l.withdraw(w) {
		l.leave() // it was admitted just now
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return &runtime.ModelError{
		Kind: runtime.ErrUnavailable, Model: l.Info(ctx).Name,
		Message: fmt.Sprintf("it stayed at its max_concurrency for %v", l.maxWait),
	}
}

func (l *limited) withdraw(w *waiter) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := slices.Index(l.waiting, w)
	if at >= 0 {
		l.waiting = slices.Delete(l.waiting, at, at+1)
	}
	return at >= 0
}

func (l *limited) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 {
		l.free++
		return
	}
	close(l.waiting[0].admitted)
	l.waiting = l.waiting[1:]
}
