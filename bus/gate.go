package bus

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/deputy/deputy/journal"
)

// writesInFlight is enough for a cluster to commit in groups, and few enough
// for a slow disk to answer the last of them within attemptTimeout.
const writesInFlight = 64

// gate queues a stream's writes in this process. The server syncs them one at
// a time, so a burst that queued there would time out and be sent again and again.
type gate struct {
	slots    chan struct{}
	failures atomic.Uint64 // counts the writes that gave up
}

// pass runs write in its turn. Those that were waiting when one gave up are refused unsent.
func (g *gate) pass(ctx context.Context, write func() (uint64, error)) (uint64, error) {
	before := g.failures.Load()
	select {
	case g.slots <- struct{}{}:
		defer func() { <-g.slots }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if g.failures.Load() != before {
		return 0, errSilent
	}
	seq, err := write()
	if errors.Is(err, journal.ErrUnavailable) {
		g.failures.Add(1)
	}
	return seq, err
}
