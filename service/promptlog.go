package service

import (
	"context"
	"fmt"
	"iter"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/service/internal/chat"
)

var errLinkDown = fmt.Errorf("%w: no connection to NATS", journal.ErrUnavailable)

// promptLog is the bus for the stores that feed prompts. A chat's first word waits for its contexts, so in an
// outage they fail at once. Writes, stored turns and executions need the store, and still wait for it to come back.
type promptLog struct{ *bus.Bus }

func (l promptLog) givesUp(ctx context.Context) bool {
	return contexts.Resolving(ctx) && !chat.Stored(ctx) && executor.OriginOf(ctx).Execution == "" && !l.Connected()
}

func (l promptLog) Head(ctx context.Context, key journal.Key) (journal.Record, error) {
	if l.givesUp(ctx) {
		return journal.Record{}, errLinkDown
	}
	return l.Bus.Head(ctx, key)
}

func (l promptLog) Read(ctx context.Context, pattern journal.Key, after uint64) iter.Seq2[journal.Record, error] {
	if l.givesUp(ctx) {
		return func(yield func(journal.Record, error) bool) { yield(journal.Record{}, errLinkDown) }
	}
	return l.Bus.Read(ctx, pattern, after)
}
