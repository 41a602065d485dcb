package journal

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// Queue is a [Log] whose wake records are also work items, so that no separate
// enqueue can be lost.
type Queue interface {
	Log

	// NextWake waits for a wake record of the stream that no one holds, and
	// lends it out for the length of lease.
	NextWake(ctx context.Context, stream string, lease time.Duration) (Delivery, error)
}

// Delivery is a wake record on loan. Unless Done is called, it is delivered
// again. Its functions are best effort.
type Delivery struct {
	Record  Record
	Attempt int // 1 for the first delivery

	Extend func()                    // starts the lease afresh
	Retry  func(delay time.Duration) // delivers it again after delay
	Done   func()                    // takes it off the queue
}

type memoryWake struct {
	*memoryRecord
	attempt int
	due     time.Time
}

// NextWake implements [Queue].
func (m *Memory) NextWake(ctx context.Context, stream string, lease time.Duration) (Delivery, error) {
	for {
		if err := cmp.Or(Key{Stream: stream}.CheckPattern(), ctx.Err()); err != nil {
			return Delivery{}, err
		}
		s := m.lock(stream)
		now, wait := time.Now(), lease
		for _, wake := range s.wakes {
			if !wake.due.After(now) {
				defer m.mu.Unlock()
				return m.lend(s, wake, lease)
			}
			wait = min(wait, wake.due.Sub(now))
		}
		changed := s.changed
		m.mu.Unlock()
		select {
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

func (m *Memory) lend(s *memoryStream, wake *memoryWake, lease time.Duration) (Delivery, error) {
	wake.attempt++
	wake.due = time.Now().Add(lease)
	postpone := func(delay time.Duration) {
		m.mu.Lock()
		defer m.mu.Unlock()
		wake.due = time.Now().Add(delay)
		s.announce()
	}
	record, err := ParseEvent(wake.event, wake.seq)
	return Delivery{
		Record: record, Attempt: wake.attempt,
		Extend: func() { postpone(lease) },
		Retry:  postpone,
		Done: func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			if i := slices.Index(s.wakes, wake); i >= 0 {
				s.wakes = slices.Delete(s.wakes, i, i+1)
			}
		},
	}, err
}
