package erasure

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/journal"
)

// batchTime is what one batch should take, since other erasures wait for it.
const batchTime = time.Second

// Expire erases, in every tenant, what has been idle since cutoff and is not in use.
func (e *Eraser) Expire(ctx context.Context, cutoff time.Time) error {
	c := newCensus(e.Bus, cutoff)
	if err := c.catchUp(ctx); err != nil {
		return err
	}
	idle := slices.DeleteFunc(slices.Collect(maps.Values(c.units)), func(u *unit) bool { return len(c.expired(u)) == 0 })
	// In this order a batch lies in few files.
	slices.SortFunc(idle, func(a, b *unit) int { return a.changed.Compare(b.changed) })
	idle, err := e.spareWaiting(ctx, c, idle)
	for size := 16; err == nil && len(idle) > 0; {
		if err := c.catchUp(ctx); err != nil { // a customer may have come back meanwhile
			return err
		}
		var batch []journal.Key
		for ; len(idle) > 0 && len(batch) < size; idle = idle[1:] {
			batch = append(batch, c.expired(idle[0])...)
		}
		start := time.Now()
		if err = e.eraseAll(ctx, batch); time.Since(start) < batchTime/2 {
			size = min(2*size, bus.MaxErasurePatterns-16)
		} else if time.Since(start) > batchTime {
			size = max(size/2, 16)
		}
	}
	return err
}
