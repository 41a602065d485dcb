package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/runtime"
)

// DoShared is [Ledger.Do] for a turn, which may also hand work on: an action that
// either has taken is known to both. AllowNew can refuse an action that is not on record.
func (l *Ledger) DoShared(ctx context.Context, tool runtime.Tool, wanted Action, allowNew func(earlier []*Action) error) (Action, error) {
	taken, err := l.gather(ctx)
	if call := tool.Call; handsOn(tool) {
		tool.Call = func(ctx context.Context, arguments jsontext.Value) (string, error) {
			if err := l.book.Open(ctx, l.log, IdempotencyKey(ctx), 0).adopt(ctx, slices.Collect(maps.Values(taken))...); err != nil {
				return "", notRecorded(tool, err)
			}
			return call(ctx, arguments)
		}
	} else if same, found := taken[wanted.ID]; found && err == nil {
		err = l.adopt(ctx, same)
	}
	if err != nil {
		return wanted, notRecorded(tool, err)
	}
	return l.do(ctx, tool, wanted, allowNew)
}

// gather returns what a turn has or may have done, itself or through the work that it handed on.
func (l *Ledger) gather(ctx context.Context) (map[string]Action, error) {
	actions, err := l.all(ctx)
	taken := map[string]Action{}
	for i := 0; i < len(actions) && err == nil; i++ {
		switch a := actions[i]; {
		case a.Delegated:
			var further []Action
			further, err = l.book.Open(ctx, l.log, a.Key, 0).all(ctx)
			actions = append(actions, further...)
		case a.State != Failed && taken[a.ID].State != Succeeded:
			taken[a.ID] = a
		}
	}
	return taken, err
}

// adopt copies in actions from the turn's other ledgers, so that they are not taken again here.
func (l *Ledger) adopt(ctx context.Context, actions ...Action) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range actions {
		a.Actor = ""
		err = cmp.Or(err, l.update(ctx, func() *entry {
			if known := l.byID[a.ID]; known != nil && known.State != Failed && (known.State == Succeeded || a.State != Succeeded) {
				return nil
			}
			return &entry{Round: cmp.Or(l.round, rand.Text()), Action: a}
		}))
	}
	return err
}
