package chat

import (
	"context"
	"time"

	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// answered is the answer to a request with an idempotency key.
type answered struct {
	History string          `json:"history"`
	Result  *runtime.Result `json:"result"`
}

// once is [turn.converse] for a turn with an id: a retry gets the answer that was already written.
// If that cannot be read or stored, the turn is tried again, and still repeats no action.
func (t *turn) once(ctx context.Context) Events {
	return func(yield func(runtime.Event, error) bool) {
		key, history := journal.ScopeOf(ctx).Key(ledger.Stream, "answer:"+t.id), ledger.Fingerprint(t.history)
		unlock, err := t.keys.Lock(ctx, key.Name)
		if err != nil {
			yield(runtime.Event{}, err)
			return
		}
		defer unlock()
		var earlier answered
		if head, err := t.Bus.Head(ctx, key); err == nil && head.Seq != 0 && head.Decode(&earlier) == nil {
			earlier.replay(history, yield)
			return
		}
		for event, err := range t.converse(ctx) {
			if event.Kind == runtime.RunEnd && event.Err == nil {
				if record, err := journal.NewRecord("turn:answered", answered{history, event.Result}); err == nil {
					record.Key = key
					_, _ = t.Bus.Append(ctx, journal.Record{}, record)
				}
			}
			if !yield(event, err) {
				return
			}
		}
	}
}

func (a answered) replay(history string, yield func(runtime.Event, error) bool) {
	if history != a.History {
		yield(runtime.Event{}, journal.Conflict("this idempotency key was already used for other messages"))
		return
	}
	text := runtime.Event{Kind: runtime.TextDelta, Time: time.Now(), Agent: root.Name, Run: a.Result.Run, Root: a.Result.Run, Text: a.Result.Text}
	end := text
	end.Kind, end.Text, end.Result = runtime.RunEnd, "", a.Result
	_ = yield(text, nil) && yield(end, nil)
}
