package bus

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/deputy/deputy/journal"
)

// inFlight is enough for a cluster to commit in groups, and few enough
// for a slow disk to answer the last of them within attemptTimeout.
const inFlight = 64

// gate queues a stream's reads, or its writes, in this process. A burst that
// queued in the server would time out there, and be sent again and again.
type gate struct {
	slots    chan struct{}
	failures atomic.Uint64 // the calls that gave up
}

type gateID struct {
	stream string
	writes bool
}

// queued is [retryOn] in its turn. Calls that were waiting when one gave up are refused unsent.
func queued[T any](ctx context.Context, b *Bus, id gateID, call func(context.Context) (T, error)) (result T, err error) {
	known, found := b.gates.Load(id)
	if !found {
		known, _ = b.gates.LoadOrStore(id, &gate{slots: make(chan struct{}, inFlight)})
	}
	g := known.(*gate)
	before := g.failures.Load()
	select {
	case g.slots <- struct{}{}:
		defer func() { <-g.slots }()
	case <-ctx.Done():
		return result, ctx.Err()
	}
	if g.failures.Load() != before {
		return result, errSilent
	}
	if result, err = retryOn(ctx, b, id.stream, call); errors.Is(err, journal.ErrUnavailable) {
		g.failures.Add(1)
	}
	return result, err
}
