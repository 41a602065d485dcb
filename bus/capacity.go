package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/deputy/deputy/journal"
)

const (
	// firstMaxBytes is what a stream starts with on an account that makes each reserve its space.
	firstMaxBytes = 1 << 20
	usagePoll     = 3 * time.Second
)

// Full reports whether the store has no room for new records. It asks the server nothing.
func (b *Bus) Full() bool { return b.full.Load() }

func (b *Bus) noteWrite(err error) {
	if err == nil || errors.Is(err, journal.ErrFull) {
		b.full.Store(err != nil)
	}
}

// watchUsage notices when another process fills the store, or makes room.
func (b *Bus) watchUsage(account *jetstream.AccountInfo) {
	used := b.tierOf(account).Store
	b.full.Store(b.exceeds(used))
	b.watchers.Go(func() {
		for sleep(b.link.open, usagePoll) == nil {
			if account, err := retry(b.link.open, b.link, b.js.AccountInfo); err == nil {
				before := used
				if used = b.tierOf(account).Store; used < before || b.exceeds(used) {
					b.full.Store(b.exceeds(used))
				}
			}
		}
	})
}

func (b *Bus) exceeds(used uint64) bool {
	capacity := b.capacity()
	return capacity > 0 && used > uint64(capacity)
}

// capacity is the size limit of the whole store, if it is above 0.
func (b *Bus) capacity() int64 {
	if b.config.Transport != nil {
		return b.config.Transport.Capacity()
	}
	return b.limits.MaxStore
}

// tierOf returns the part of an account that durable streams count against.
func (b *Bus) tierOf(account *jetstream.AccountInfo) jetstream.Tier {
	if tier, tiered := account.Tiers[fmt.Sprint("R", max(b.config.Replicas, 1))]; tiered {
		return tier
	}
	return account.Tier
}

func (b *Bus) withinLimits(streamBytes int64) int64 {
	if most := b.limits.StoreMaxStreamBytes; most > 0 {
		return min(streamBytes, most)
	}
	return streamBytes
}

// grow deals with a stream's refusal to store size bytes. Where the account made the
// stream reserve its space, it reserves more: twice as much, or failing that just enough.
func (b *Bus) grow(ctx context.Context, stream string, size int, refusal error) error {
	info, err := b.info(ctx, stream)
	needed := int64(info.State.Bytes) + int64(size) + 1<<10 //nolint:gosec // no stream is that large
	switch limit := info.Config.MaxBytes; {
	case err != nil:
		return err
	case limit <= 0:
		return refusal
	case needed <= limit && b.limits.MaxBytesRequired:
		return errTryAgain // another writer has made room
	case b.limits.MaxBytesRequired:
		for _, bytes := range []int64{b.withinLimits(2 * needed), needed} {
			if bytes >= needed && b.reconfigure(ctx, stream, func(c *jetstream.StreamConfig) { c.MaxBytes = max(c.MaxBytes, bytes) }) == nil {
				return errTryAgain
			}
		}
	}
	return errFull(refusal)
}

// asFull marks the errors that mean there is no room.
func asFull(err error) error {
	switch codeOf(err) {
	case codeAccountFull, codeServerFull, codeStorageReserved:
		return errFull(err)
	}
	return err
}

func errFull(cause error) error {
	return fmt.Errorf("%w: erase data or raise its size limit (%w)", journal.ErrFull, cause)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
