package tools

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

const (
	// retryWindow is how long a request without a conversation id can be taken for a repeat of an earlier one.
	retryWindow = time.Hour
	// maxRetryable is how many of a caller's undelivered turns are remembered.
	maxRetryable = 100
)

// attempt is one try at answering a turn. It finds out which turn that is only when it has to act.
type attempt struct {
	guard *Guard
	scope journal.Scope
	retryable
	// slot keeps apart equal requests of anonymous callers.
	slot string

	mu     sync.Mutex
	opened *ledger.Ledger
}

// retryable is a turn that an equal request would repeat: the caller's latest, or one whose answer never arrived.
type retryable struct {
	ID        string    `json:"id"`
	History   string    `json:"history"`
	Time      time.Time `json:"time"`
	Delivered bool      `json:"delivered,omitzero"`
}

// Begin marks an attempt at answering a turn. Call end when it is over, saying
// whether the whole answer reached the caller.
//
// Attempts with the same id, in the same scope, share their actions; the default is the [runtime.Turn]'s.
// With no id, a request with the same history repeats the caller's latest turn, or one whose answer was
// never delivered; outside a conversation, only within an hour. Equal requests with neither a user
// nor a conversation may come from strangers, so one repeats only an undelivered turn.
//
// Without Begin, each run counts as delivered, and an anonymous one shares nothing.
func (g *Guard) Begin(ctx context.Context, id string, history []runtime.Message) (_ context.Context, end func(answered bool)) {
	a, release := g.newAttempt(ctx, cmp.Or(id, runtime.TurnOf(ctx).ID), history), func() {}
	if a.anonymous() && a.ID == "" {
		release = g.takeSlot(ctx, a)
	}
	return ledger.Actor{Ledger: a.ledger}.In(ctx), func(answered bool) {
		defer release()
		a.end(context.WithoutCancel(ctx), answered)
	}
}

// turnOf is Begin for a run that was started without it.
func (g *Guard) turnOf(ctx context.Context) *attempt {
	turn := runtime.TurnOf(ctx)
	a := g.newAttempt(ctx, turn.ID, turn.History)
	if a.Delivered = true; a.ID == "" && a.anonymous() {
		a.ID = freshID(ctx)
	}
	return a
}

// freshID is the same for all the calls of one run.
func freshID(ctx context.Context) string { return "run:" + cmp.Or(runtime.RunID(ctx), rand.Text()) }

func (g *Guard) newAttempt(ctx context.Context, id string, history []runtime.Message) *attempt {
	a := &attempt{guard: g, scope: journal.ScopeOf(ctx), retryable: retryable{ID: id, Time: time.Now()}}
	if id == "" {
		if a.History = ledger.Fingerprint(history); a.History == "" {
			a.ID = freshID(ctx)
		}
	}
	return a
}

func (a *attempt) anonymous() bool { return a.scope.User == "" && a.scope.Conversation == "" }

// takeSlot sets an anonymous turn apart from equal ones whose callers are still waiting.
func (g *Guard) takeSlot(ctx context.Context, a *attempt) (release func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.anonymous == nil {
		g.anonymous = map[string]context.Context{}
	}
	for n := 0; a.slot == "" || g.anonymous[a.slot] != nil && g.anonymous[a.slot].Err() == nil; n++ {
		a.slot = journal.Hash(a.scope.Tenant, a.History, strconv.Itoa(n))
	}
	g.anonymous[a.slot] = ctx
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.anonymous[a.slot] == ctx {
			delete(g.anonymous, a.slot)
		}
	}
}

// ledger is the [ledger.Actor.Ledger] of the attempt.
func (a *attempt) ledger(ctx context.Context, create bool) (*ledger.Ledger, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.opened != nil || !create {
		return a.opened, nil
	}
	if a.ID == "" {
		own := a.retryable
		err := a.update(ctx, func(turns []retryable) []retryable {
			own.ID = freshID(ctx)
			if at := slices.IndexFunc(turns, a.repeats); at >= 0 {
				own.ID, own.Delivered = turns[at].ID, turns[at].Delivered || a.Delivered
			}
			return append(slices.DeleteFunc(turns, a.repeats), own)
		})
		if err != nil {
			return nil, err
		}
		a.ID = own.ID
	}
	a.opened = a.guard.book.Open(ctx, a.guard.log(), ledger.OfTurn(a.ID))
	return a.opened, nil
}

func (a *attempt) repeats(turn retryable) bool { return turn.History == a.History }

// end is best effort: if it fails, an equal request is told what was done, which is the safe side.
func (a *attempt) end(ctx context.Context, answered bool) {
	patience := 10 * time.Second
	if opened, _ := a.ledger(ctx, false); a.anonymous() && (opened == nil || a.slot == "") {
		return
	} else if opened == nil {
		patience = 250 * time.Millisecond // a turn that took no action does not wait for the store
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = a.update(ctx, func(turns []retryable) []retryable {
		if at := slices.IndexFunc(turns, a.repeats); at >= 0 && answered {
			turns[at].Delivered = true
		}
		return turns
	})
}

// update changes the caller's retryable turns, and drops those that this one or time has overtaken.
func (a *attempt) update(ctx context.Context, change func([]retryable) []retryable) error {
	latest := journal.Fold[struct{}]{Log: a.guard.log(), Key: a.scope.Key(ledger.Stream, "turns:"+a.slot)}
	_, err := latest.Update(ctx, func(*struct{}) (journal.Record, error) {
		var before []retryable
		head := latest.Head
		if head.Seq != 0 {
			if err := head.Decode(&before); err != nil {
				return head, err
			}
		}
		turns := change(slices.DeleteFunc(slices.Clone(before), func(turn retryable) bool {
			return a.scope.Conversation == "" && a.Time.Sub(turn.Time) > retryWindow
		}))
		overtaken := slices.ContainsFunc(turns, func(turn retryable) bool { return turn.Time.After(a.Time) && !a.repeats(turn) })
		turns = slices.DeleteFunc(turns, func(turn retryable) bool {
			return turn.Delivered && (a.anonymous() || a.repeats(turn) && overtaken || !a.repeats(turn) && !turn.Time.After(a.Time))
		})
		if slices.Equal(turns, before) {
			return journal.Record{}, nil
		}
		return journal.NewRecord("turns:retryable", turns[max(len(turns)-maxRetryable, 0):])
	})
	return err
}
