// Package ledger records the calls of tools that write, so that each action happens once.
package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// Stream is the journal stream of recorded calls. Its keys belong to the caller's scope, so an erasure covers them.
const Stream = "calls"

// MaxResultBytes is the most that a recorded result can hold, whatever a tool's MaxResult.
const MaxResultBytes = 512 << 10

// ErrNotRecorded refuses a call that the log could not take.
var ErrNotRecorded = errors.New("it was not run, because the call could not be recorded")

// UnknownError is a [runtime.ErrOutcomeUnknown] with its action.
type UnknownError struct {
	error
	Action Action
}

func (e *UnknownError) Unwrap() error { return e.error }

// Ledger holds the actions of one turn, with its sub-agents and executions. It is safe for concurrent use, also by several processes.
type Ledger struct {
	Name string
	book *Book

	mu   sync.Mutex
	fold journal.Fold[actions]
}

// Do takes the action that wanted describes, which is taken to be authorised and approved. It is
// recorded before it is sent, and then runs to its end or its timeout even if ctx ends.
//
// An action that has succeeded gives its recorded result, unless it is Delegated. One that failed is
// tried again. One that was interrupted is an [UnknownError], and is repeated only if the tool is
// idempotent. It then stays unknown until an attempt succeeds: a refusal says nothing of the attempt before.
func (l *Ledger) Do(ctx context.Context, tool runtime.Tool, wanted Action) (Action, error) {
	unlock, err := l.book.Lock(ctx, l.fold.Key.Name+wanted.ID)
	if err != nil {
		return wanted, err
	}
	defer unlock()
	action, inDoubt, err := l.start(ctx, tool, wanted)
	if err != nil || action.Replayed {
		return action, err
	}

	lasting := context.WithoutCancel(ctx)
	if !tool.Delegates {
		ctx = lasting
	}
	actor := ActorOf(ctx)
	actor.Doing = action
	action.Result, err = invoke(actor.In(ctx), tool, action.Arguments)
	_, suspended := errors.AsType[*runtime.Suspension](err)
	switch action.State = Succeeded; {
	case suspended && action.Delegated:
		action.Result = "it waits for approval"
	case errors.Is(err, runtime.ErrOutcomeUnknown):
		action.State, err = Unknown, &UnknownError{err, action}
	case err != nil && (inDoubt || tool.Delegates && ctx.Err() != nil):
		action.State, err = Unknown, &UnknownError{fmt.Errorf("%w; %w", err, runtime.ErrOutcomeUnknown), action}
	case err != nil:
		action.State = Failed
	}
	// If the outcome cannot be stored the caller still gets it, and a later attempt is told that it is unknown.
	lasting, cancel := context.WithTimeout(lasting, 30*time.Second)
	defer cancel()
	_ = l.Settle(lasting, action)
	return action, err
}

// start records the attempt, unless the record says that there must be none. InDoubt means that an earlier one may have acted.
func (l *Ledger) start(ctx context.Context, tool runtime.Tool, wanted Action) (next Action, inDoubt bool, refusal error) {
	err := l.update(ctx, func(s *actions) *Action {
		next, inDoubt, refusal = wanted, false, nil
		next.State, next.Attempt, next.Key = Started, 1, journal.Hash(l.fold.Key.Name, wanted.ID)+wanted.ID
		switch known := s.byID[wanted.ID]; {
		case known == nil:
		case known.State == Succeeded && !known.Delegated:
			next, next.Replayed = *known, true
			return nil
		case !known.Acted() || tool.Idempotent:
			next.Attempt, next.Key, inDoubt = known.Attempt+1, known.Key, known.Acted()
		default:
			refusal = &UnknownError{fmt.Errorf("action %s was tried before and was not repeated; %w", known.ID, runtime.ErrOutcomeUnknown), *known}
			return nil
		}
		return &next
	})
	if err != nil {
		return wanted, false, fmt.Errorf("%s: %w: %w", tool.Name, ErrNotRecorded, err)
	}
	return next, inDoubt, refusal
}

func invoke(ctx context.Context, tool runtime.Tool, arguments jsontext.Value) (string, error) {
	if call := tool.Call; !tool.Delegates {
		tool.Call = func(ctx context.Context, arguments jsontext.Value) (_ string, err error) {
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("the tool panicked: %v; %w", cause, runtime.ErrOutcomeUnknown)
				}
			}()
			return call(ctx, arguments)
		}
	}
	tool.MaxResult = min(tool.MaxResult, MaxResultBytes)
	result, err := tool.Run(ctx, arguments)
	return strings.ToValidUTF8(result, "\uFFFD"), err
}

// Settle records the outcome of an attempt, such as what a person found out about an unknown one.
// It changes nothing if the real outcome has come in, or there has been another attempt.
func (l *Ledger) Settle(ctx context.Context, outcome Action) error {
	return l.update(ctx, func(s *actions) *Action {
		known := s.byID[outcome.ID]
		if known == nil || known.Attempt != outcome.Attempt || known.State == Succeeded || known.State == Failed && outcome.State != Succeeded {
			return nil
		}
		return &Action{ID: outcome.ID, Attempt: outcome.Attempt, State: outcome.State, Result: outcome.Result, Withheld: outcome.Withheld}
	})
}

// Abandon marks what an actor has or may have done, and returns it, oldest first.
func (l *Ledger) Abandon(ctx context.Context, actor Actor) ([]Action, error) {
	taken := l.Filter(func(a Action) bool { return a.Acted() && actor.Took(a) })
	var err error
	for _, a := range taken {
		err = cmp.Or(err, l.update(ctx, func(s *actions) *Action {
			if s.byID[a.ID].Abandoned {
				return nil
			}
			return &Action{ID: a.ID, Attempt: a.Attempt, State: s.byID[a.ID].State, Abandoned: true}
		}))
	}
	return taken, err
}

// update appends the action that decide returns, if any, and asks again if the ledger was out of date.
func (l *Ledger) update(ctx context.Context, decide func(*actions) *Action) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.fold.Update(ctx, func(s *actions) (journal.Record, error) {
		if next := decide(s); next != nil {
			return journal.NewRecord(string(next.State), next)
		}
		return journal.Record{}, nil
	})
	return err
}

// CatchUp reads what others have recorded. The methods below answer from what has been read.
func (l *Ledger) CatchUp(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fold.CatchUp(ctx)
}

// Get returns a zero Action for an id that is not on record.
func (l *Ledger) Get(id string) Action {
	l.mu.Lock()
	defer l.mu.Unlock()
	return *cmp.Or(l.fold.State.byID[id], new(Action))
}

// Filter returns the actions that keep accepts, oldest first.
func (l *Ledger) Filter(keep func(Action) bool) (kept []Action) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.fold.State.all {
		if keep(*a) {
			kept = append(kept, *a)
		}
	}
	return kept
}

// Since returns the different writes that followed a successful action, and so may have outdated its result.
func (l *Ledger) Since(action Action) []Action {
	if action.State != Succeeded || action.Delegated {
		return nil
	}
	same := ActionID(action.Tool, action.Arguments, 0)
	return l.Filter(func(a Action) bool {
		own := strings.HasPrefix(a.Actor, action.Actor+">") && a.ended < action.ended // that of a sub-agent inside it
		return a.Acted() && a.ended > action.started && !own && ActionID(a.Tool, a.Arguments, 0) != same
	})
}

// Needs returns who must approve a new action because of the earlier ones, if anyone.
func (l *Ledger) Needs(tool runtime.Tool, repeats bool) runtime.Approval {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.fold.State.withheld[tool.Name]:
		return runtime.ApprovalOperator
	case repeats && !tool.Idempotent:
		return runtime.ApprovalUser
	}
	return ""
}
