package ledger

import (
	"context"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// Book opens ledgers, and knows the actions that this process is taking in them. The zero value is ready to use.
type Book struct {
	mu   sync.Mutex
	busy map[string]chan struct{}
}

// Open returns the ledger that the scope of ctx calls name. If window is set, it forgets everything after being idle that long.
func (b *Book) Open(ctx context.Context, log journal.Log, name string, window time.Duration) *Ledger {
	return &Ledger{book: b, log: log, key: journal.ScopeOf(ctx).Key(Stream, name), window: window, byID: map[string]*Action{}}
}

// Wait waits for the actions that this process has under way. They outlive a
// cancelled run, so that their outcome is known; call Wait before closing the log.
func (b *Book) Wait() {
	b.mu.Lock()
	var ends []chan struct{}
	for _, end := range b.busy {
		ends = append(ends, end)
	}
	b.mu.Unlock()
	for _, end := range ends {
		<-end
	}
}

// occupy waits until nothing else in this process is taking the named action.
func (b *Book) occupy(ctx context.Context, name string) (release func(), err error) {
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

// Wrap returns a tool that looks the same to a model, and leaves approval and limits to call.
func Wrap(tool runtime.Tool, call func(context.Context, jsontext.Value) (string, error)) runtime.Tool {
	tool.Call, tool.Approval, tool.Timeout, tool.MaxResult = call, "", -1, journal.MaxRecordBytes
	return tool
}
