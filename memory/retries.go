package memory

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deputy/deputy/runtime"
)

const (
	// maxRetries is how many turns are tried again at once, when the model has proved to be back.
	maxRetries = 32

	minBackoff = 250 * time.Millisecond
	// A turn that keeps failing waits up to maxBackoff, but some turn finds out within maxProbeGap that the model is back.
	maxBackoff  = 5 * time.Minute
	maxProbeGap = 30 * time.Second
)

func isOutage(err error) bool {
	return errors.Is(err, runtime.ErrUnavailable) || errors.Is(err, runtime.ErrRateLimit)
}

// backoff is a tenth of the time that has been lost so far, so it needs no count that a restart would forget.
func backoff(since time.Time, err error) time.Duration {
	wait := max(time.Since(since)/10, minBackoff)
	if failure, ok := errors.AsType[*runtime.ModelError](err); ok {
		wait = max(wait, failure.RetryAfter)
	}
	return min(wait, maxBackoff)
}

// retries paces all the turns of a process that are tried again, in order of arrival. Each failure halves the
// slots, down to one that probes, and each success adds one. First attempts never wait, so one bad turn holds up no other.
type retries struct {
	first   chan struct{} // held by the turn that is next
	changed chan struct{}
	waiting atomic.Int64

	mu               sync.Mutex
	running, extra   int // there are 1+extra slots
	since, notBefore time.Time
}

func newRetries() *retries {
	return &retries{first: make(chan struct{}, 1), changed: make(chan struct{}, 1)}
}

// acquire waits until notBefore, and then for a slot. It fails with the context's cause.
func (r *retries) acquire(ctx context.Context, notBefore time.Time) error {
	r.waiting.Add(1)
	defer r.waiting.Add(-1)
	select {
	case <-time.After(time.Until(notBefore)):
	case <-ctx.Done():
	}
	select {
	case r.first <- struct{}{}:
		defer func() { <-r.first }()
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		wait := r.try()
		if wait == 0 {
			return nil
		}
		select {
		case <-r.changed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// try takes a slot, or says how long to wait before asking again.
func (r *retries) try() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if wait := time.Until(r.notBefore); wait > 0 {
		return wait
	} else if r.running > r.extra {
		return maxProbeGap
	}
	r.running++
	return 0
}

func (r *retries) release() { r.change(func() { r.running-- }) }

// observe learns from how any turn ended.
func (r *retries) observe(err error) {
	r.change(func() {
		if err == nil {
			r.extra, r.since, r.notBefore = min(r.extra+1, maxRetries-1), time.Time{}, time.Time{}
		} else if isOutage(err) {
			if r.since.IsZero() {
				r.since = time.Now()
			}
			r.extra, r.notBefore = r.extra/2, time.Now().Add(min(backoff(r.since, err), maxProbeGap))
		}
	})
}

func (r *retries) change(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	select {
	case r.changed <- struct{}{}:
	default:
	}
}
