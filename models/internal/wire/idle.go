package wire

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// idleTimer cancels a call that makes no progress. Progress only moves a deadline, which the timer reads when it fires.
type idleTimer struct {
	start    time.Time
	deadline atomic.Int64 // since start
	expired  atomic.Bool
	mu       sync.Mutex
	timer    *time.Timer
	cancel   context.CancelFunc
}

func (t *idleTimer) watch(ctx context.Context, timeout time.Duration) context.Context {
	ctx, t.cancel = context.WithCancel(ctx)
	t.start = time.Now()
	t.deadline.Store(int64(timeout))
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timer = time.AfterFunc(timeout, t.check)
	return ctx
}

func (t *idleTimer) extend(timeout time.Duration) {
	t.deadline.Store(int64(time.Since(t.start) + timeout))
}

// shorten is extend for a deadline that is nearer than the last one.
func (t *idleTimer) shorten(timeout time.Duration) {
	t.extend(timeout)
	t.check()
}

func (t *idleTimer) check() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer == nil {
		return
	}
	if left := time.Duration(t.deadline.Load()) - time.Since(t.start); left > 0 {
		t.timer.Reset(left)
		return
	}
	t.expired.Store(true)
	t.cancel()
}

func (t *idleTimer) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timer.Stop()
	t.timer = nil
	t.cancel()
}

// liveBody extends a timer whenever bytes arrive, keep-alives included.
type liveBody struct {
	io.Reader
	silence idleTimer
	timeout time.Duration
}

func (b *liveBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	b.silence.extend(b.timeout)
	return n, err
}
