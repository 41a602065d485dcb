package journal

import (
	"context"
	"slices"
	"sync"
)

// ErasureLog is a [Log] that tells what was erased. On any other, an [Index] looks its entries up again to find out.
type ErasureLog interface {
	Log

	// Erasures returns the patterns that any process has erased since the call that returned the cursor
	// after, and the next cursor. If it no longer knows them all, it returns a zero Key, which matches everything.
	Erasures(ctx context.Context, after uint64) (patterns []Key, cursor uint64, err error)
}

// patternsKept bounds an [ErasureHistory].
const patternsKept = 4096

// ErasureHistory holds the patterns of the latest erasures. It is for implementations of [ErasureLog].
type ErasureHistory struct {
	mu     sync.Mutex
	count  uint64
	latest []Key
}

// Add notes patterns whose records are no longer served.
func (h *ErasureHistory) Add(patterns ...Key) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.count += uint64(len(patterns))
	h.latest = append(h.latest[max(len(h.latest)-patternsKept, 0):], patterns...)
}

// Since is [ErasureLog.Erasures].
func (h *ErasureHistory) Since(after uint64) (patterns []Key, cursor uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	missed := h.count - min(after, h.count)
	if missed > uint64(len(h.latest)) {
		return []Key{{}}, h.count
	}
	return slices.Clone(h.latest[uint64(len(h.latest))-missed:]), h.count
}

// Patterns is a set of patterns, in which a key is found quickly however many there are.
type Patterns map[string][]Key

// Add adds patterns to a set that is not nil, and returns it.
func (p Patterns) Add(patterns ...Key) Patterns {
	for _, pattern := range patterns {
		p[pattern.owner()] = append(p[pattern.owner()], pattern)
	}
	return p
}

// Matches reports whether any of the patterns covers key.
func (p Patterns) Matches(key Key) bool {
	for _, owner := range key.owners() {
		if slices.ContainsFunc(p[owner], func(pattern Key) bool { return pattern.Matches(key) }) {
			return true
		}
	}
	return false
}
