package memory

import (
	"container/list"
	"context"
	"sync"
	"time"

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
	mu    sync.Mutex
	slots map[journal.Key]*list.Element
	order list.List // of *slot, the newest first
	bytes int
}

type slot struct {
	key   journal.Key
	busy  chan struct{} // a lock whose wait can be cancelled
	view  view
	bytes int // as the cache has counted them
	used  time.Time
}

func newCache() *cache { return &cache{slots: map[journal.Key]*list.Element{}} }

// use lends out the view of key, to one caller at a time.
func (c *cache) use(ctx context.Context, key journal.Key, use func(*view) error) error {
	c.mu.Lock()
	element := c.slots[key]
	if element == nil {
		element = c.order.PushFront(&slot{key: key, busy: make(chan struct{}, 1), view: view{key: key}})
		c.slots[key] = element
	}
	c.order.MoveToFront(element)
	s := element.Value.(*slot)
	s.used = time.Now()
	c.mu.Unlock()

	select {
	case s.busy <- struct{}{}:
		defer func() { <-s.busy }()
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { c.resize(element, s.view.bytes+bytesPerView) }()
	return use(&s.view)
}

func (c *cache) resize(element *list.Element, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := element.Value.(*slot); c.slots[s.key] == element {
		c.bytes, s.bytes = c.bytes+bytes-s.bytes, bytes
	}
	for c.order.Len() > 1 && (c.bytes > cacheBytes || time.Since(c.order.Back().Value.(*slot).used) > cacheAge) {
		c.remove(c.order.Back())
	}
}

func (c *cache) remove(element *list.Element) {
	s := c.order.Remove(element).(*slot)
	delete(c.slots, s.key)
	c.bytes -= s.bytes
}

func (c *cache) forget(pattern journal.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, element := range c.slots {
		if pattern.Matches(key) {
			c.remove(element)
		}
	}
}
