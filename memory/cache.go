package memory

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/semaphore"

	"github.com/deputy/deputy/journal"
)

const (
	cacheBytes   = 128 << 20
	bytesPerView = 1 << 10
	// cacheAge has memory follow the conversations that are going on, not all that there have been.
	cacheAge = 2 * time.Minute
)

// cache keeps the views that were used last, so that a turn reads only the records that are new.
type cache struct {
	log   journal.Log
	mu    sync.Mutex
	slots *simplelru.LRU[journal.Key, *slot]
	bytes int
}

type slot struct {
	lock  *semaphore.Weighted // a mutex whose wait can be cancelled
	fold  journal.Fold[view]
	bytes int // as the cache has counted them
	used  time.Time
}

func newCache(log journal.Log) *cache {
	c := &cache{log: log}
	c.slots, _ = simplelru.NewLRU(math.MaxInt, func(_ journal.Key, s *slot) { c.bytes -= s.bytes }) // fails only for a size below 1
	return c
}

// use lends out the fold of key, to one caller at a time.
func (c *cache) use(ctx context.Context, key journal.Key, use func(*journal.Fold[view]) error) error {
	c.mu.Lock()
	s, found := c.slots.Get(key)
	if !found {
		s = &slot{lock: semaphore.NewWeighted(1), fold: journal.Fold[view]{Log: c.log, Key: key, Apply: (*view).apply, Restart: true}}
		c.slots.Add(key, s)
	}
	s.used = time.Now()
	c.mu.Unlock()

	if err := s.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.lock.Release(1)
	defer c.resize(s)
	return use(&s.fold)
}

func (c *cache) resize(s *slot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached, _ := c.slots.Peek(s.fold.Key); cached == s {
		bytes := s.fold.State.bytes + bytesPerView
		c.bytes, s.bytes = c.bytes+bytes-s.bytes, bytes
	}
	for c.slots.Len() > 1 {
		if _, oldest, _ := c.slots.GetOldest(); c.bytes <= cacheBytes && time.Since(oldest.used) <= cacheAge {
			return
		}
		c.slots.RemoveOldest()
	}
}

func (c *cache) forget(pattern journal.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range c.slots.Keys() {
		if pattern.Matches(key) {
			c.slots.Remove(key)
		}
	}
}
