package ledger

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/deputy/deputy/journal"
)

// Book opens ledgers, and knows the actions that this process is taking in them. The zero value is ready to use.
type Book struct {
	mu   sync.Mutex
	busy map[string]chan struct{}
}

// Open returns the ledger that the scope of ctx calls name.
func (b *Book) Open(ctx context.Context, log journal.Log, name string) *Ledger {
	return &Ledger{Name: name, book: b, fold: journal.Fold[actions]{
		Log: log, Key: journal.ScopeOf(ctx).Key(Stream, name), Apply: (*actions).apply,
		State: actions{byID: map[string]*Action{}, withheld: map[string]bool{}},
	}}
}

// Wait waits for the actions that this process has under way. They outlive a
// cancelled run, so that their outcome is known; call Wait before closing the log.
func (b *Book) Wait() {
	b.mu.Lock()
	ends := slices.Collect(maps.Values(b.busy))
	b.mu.Unlock()
	for _, end := range ends {
		<-end
	}
}

// Lock waits until nothing else in this process holds the name.
func (b *Book) Lock(ctx context.Context, name string) (unlock func(), err error) {
	for {
		b.mu.Lock()
		end, taken := b.busy[name]
		if !taken {
			if end = make(chan struct{}); b.busy == nil {
				b.busy = map[string]chan struct{}{}
			}
			b.busy[name] = end
		}
		b.mu.Unlock()
		if !taken {
			return func() {
				b.mu.Lock()
				defer b.mu.Unlock()
				delete(b.busy, name)
				close(end)
			}, nil
		}
		select {
		case <-end:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
