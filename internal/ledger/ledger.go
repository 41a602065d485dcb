// Package ledger records the calls of tools that write, so that each action happens once.
package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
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

// closed is the record after which a ledger starts afresh.
const closed = "call:closed"

// State is how far an [Action] has got. It is also the kind of its record.
type State string

// The states. An action that stays Started was interrupted, which is as good as Unknown.
const (
	Started   State = "call:started"
	Succeeded State = "call:succeeded"
	Failed    State = "call:failed"
	Unknown   State = "call:unknown"
)

// Action is one call of a tool, however many attempts it takes.
type Action struct {
	ID        string         `json:"id"`
	Tool      string         `json:"tool,omitzero"`
	Arguments jsontext.Value `json:"arguments,omitzero"`
	// Actor is the run or step that made the newest attempt.
	Actor   string `json:"actor,omitzero"`
	Attempt int    `json:"attempt"`
	Result  string `json:"result,omitzero"`
	// Key is the [IdempotencyKey] of all its attempts.
	Key string `json:"key,omitzero"`
	// Delegated marks an action that only hands work on. What comes of that is in the ledger named Key.
	Delegated bool `json:"delegated,omitzero"`

	State State `json:"-"`
	// Replayed is set if the result comes from the record, and the tool was not called.
	Replayed bool `json:"-"`
}

// Report is the result as a model should read it.
func (a Action) Report() string {
	if !a.Replayed {
		return a.Result
	}
	return fmt.Sprintf("%s\n[This is the recorded result of action %s, which was already done for this request and was not repeated.]", a.Result, a.ID)
}

// ActionID identifies the nth call of a tool with these arguments, whatever the order of their keys.
func ActionID(tool string, arguments jsontext.Value, nth int) string {
	canonical := arguments.Clone()
	// Integers are left alone, since large ones would be rounded. Invalid JSON counts as it is.
	_ = canonical.Format(jsontext.ReorderRawObjects(true), jsontext.CanonicalizeRawFloats(true))
	return journal.Hash(tool, string(canonical), strconv.Itoa(nth))
}

type idempotencyKey struct{}

// WithIdempotencyKey sets what [IdempotencyKey] returns.
func WithIdempotencyKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, idempotencyKey{}, key)
}

// IdempotencyKey gives a guarded tool the key of its action, which is the same at each attempt.
func IdempotencyKey(ctx context.Context) string {
	key, _ := ctx.Value(idempotencyKey{}).(string)
	return key
}

// entry is the data of a record.
type entry struct {
	// Round is random, and new each time that the ledger starts afresh.
	Round string `json:"round"`
	Action

	inDoubt bool // an earlier attempt may have acted
}

// Ledger holds the actions of one piece of work. It is safe for concurrent use, also by several processes.
type Ledger struct {
	book   *Book
	log    journal.Log
	key    journal.Key
	window time.Duration

	mu      sync.Mutex
	head    journal.Record
	round   string
	byID    map[string]*Action
	actions []*Action
}

// Do takes the action with the ID, Arguments and Actor of wanted, which is taken
// to be authorised and approved. It is recorded before it is sent, and then runs
// to its end or its timeout even if ctx ends.
//
// An action that has succeeded gives its recorded result, unless the tool both
// Polls and is Idempotent. One that failed is tried again. One that was interrupted
// is [runtime.ErrOutcomeUnknown], and is repeated only if the tool is idempotent.
// It then stays unknown until an attempt succeeds: a refusal says nothing of the attempt before.
func (l *Ledger) Do(ctx context.Context, tool runtime.Tool, wanted Action) (Action, error) {
	return l.do(ctx, tool, wanted, func([]*Action) error { return nil })
}

func (l *Ledger) do(ctx context.Context, tool runtime.Tool, action Action, allowNew func(earlier []*Action) error) (Action, error) {
	release, err := l.book.occupy(ctx, l.key.Name+action.ID)
	if err != nil {
		return action, err
	}
	defer release()
	action.Tool, action.Delegated = tool.Name, handsOn(tool)
	started, err := l.start(ctx, tool, action, allowNew)
	if action = started.Action; err != nil || action.Replayed {
		return action, err
	}

	lasting := context.WithoutCancel(ctx)
	if !tool.Delegates {
		ctx = lasting
	}
	action.Result, err = invoke(WithIdempotencyKey(ctx, action.Key), tool, action.Arguments)
	switch action.State = Succeeded; {
	case errors.Is(err, runtime.ErrOutcomeUnknown):
		action.State = Unknown
	case err != nil && (started.inDoubt || tool.Delegates && ctx.Err() != nil):
		action.State, err = Unknown, fmt.Errorf("%w; %w", err, runtime.ErrOutcomeUnknown)
	case err != nil:
		action.State = Failed
	}
	// If the outcome cannot be stored the caller still gets it, and a later attempt is told that it is unknown.
	lasting, cancel := context.WithTimeout(lasting, 30*time.Second)
	defer cancel()
	_ = l.settle(lasting, action)
	return action, err
}

// start records the attempt, unless the record says that there must be none.
func (l *Ledger) start(ctx context.Context, tool runtime.Tool, action Action, allowNew func([]*Action) error) (next entry, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byID[action.ID] != nil {
		if err := l.catchUp(ctx); err != nil {
			return next, err
		}
	}
	var refusal error
	err := l.update(ctx, func() *entry {
		l.expire()
		next = entry{Round: cmp.Or(l.round, rand.Text()), Action: action}
		next.State, next.Attempt, next.Key = Started, 1, journal.Hash(next.Round, action.ID)+action.ID
		switch known := l.byID[action.ID]; {
		case known == nil:
			refusal = allowNew(l.actions)
		case known.State == Succeeded && !action.Delegated:
			next.Action, next.Replayed = *known, true
		case known.State == Failed || tool.Idempotent || tool.ReadOnly:
			next.Attempt, next.Key = known.Attempt+1, known.Key
			next.inDoubt = known.State != Failed && !tool.ReadOnly && !action.Delegated
		default:
			next.Action = *known
			refusal = fmt.Errorf("action %s was tried before and was not repeated; %w", known.ID, runtime.ErrOutcomeUnknown)
		}
		if refusal != nil || next.Replayed {
			return nil
		}
		return &next
	})
	if err != nil {
		return entry{Action: action}, notRecorded(tool, err)
	}
	return next, refusal
}

func notRecorded(tool runtime.Tool, cause error) error {
	return fmt.Errorf("%s was not run, because the call could not be recorded: %w", tool.Name, cause)
}

// handsOn reports a tool that only starts other work, or asks how that stands.
func handsOn(tool runtime.Tool) bool { return tool.Polls && tool.Idempotent }

func (l *Ledger) expire() {
	if l.window > 0 && time.Since(l.head.Time) > l.window {
		l.reset("")
	}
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
	tool.Approval, tool.MaxResult = "", min(tool.MaxResult, MaxResultBytes)
	result, err := tool.Invoke(ctx, arguments)
	return strings.ToValidUTF8(result, "\uFFFD"), err
}

// Settle records what a person found out about an attempt whose outcome was
// unknown: the State of outcome is Succeeded, with a Result, or Failed. It changes
// nothing if the real outcome has come in, or there has been another attempt.
func (l *Ledger) Settle(ctx context.Context, outcome Action) error {
	if _, err := l.all(ctx); err != nil {
		return err
	}
	return l.settle(ctx, outcome)
}

func (l *Ledger) settle(ctx context.Context, outcome Action) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.update(ctx, func() *entry {
		known := l.byID[outcome.ID]
		if known == nil || known.Attempt != outcome.Attempt || known.State == Succeeded || known.State == Failed && outcome.State != Succeeded {
			return nil
		}
		return &entry{Round: l.round, Action: Action{ID: outcome.ID, Attempt: outcome.Attempt, State: outcome.State, Result: outcome.Result}}
	})
}

// Actions returns those of an actor, oldest first.
func (l *Ledger) Actions(ctx context.Context, actor string) ([]Action, error) {
	return l.matching(ctx, func(a *Action) bool { return a.Actor == actor })
}

func (l *Ledger) all(ctx context.Context) ([]Action, error) {
	return l.matching(ctx, func(*Action) bool { return true })
}

func (l *Ledger) matching(ctx context.Context, wanted func(*Action) bool) (actions []Action, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.catchUp(ctx)
	l.expire()
	for _, a := range l.actions {
		if wanted(a) {
			actions = append(actions, *a)
		}
	}
	return actions, err
}

// Succeeded reports whether an action had succeeded when the ledger was last read.
func (l *Ledger) Succeeded(id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byID[id] != nil && l.byID[id].State == Succeeded
}

// Close has the ledger start afresh.
func (l *Ledger) Close(ctx context.Context) error {
	_, err := journal.Update(ctx, l.log, l.key, func(head journal.Record) (journal.Record, error) {
		if head.Seq == 0 {
			return head, journal.ErrNotFound
		}
		return journal.NewRecord(closed, entry{})
	})
	return err
}

// update appends the entry that decide returns, if any, and asks again if another writer gets in first.
func (l *Ledger) update(ctx context.Context, decide func() *entry) error {
	for next := decide(); next != nil; next = decide() {
		record, err := journal.NewRecord(string(next.State), next)
		if err != nil {
			return err
		}
		head := l.head
		record.Key = l.key
		if record, err = l.log.Append(ctx, head, record); err == nil {
			return l.apply(record)
		} else if !errors.Is(err, journal.ErrConflict) {
			return err
		}
		if err := l.catchUp(ctx); err != nil {
			return err
		} else if l.head.Seq == head.Seq {
			return fmt.Errorf("the record of calls was erased: %w", journal.ErrNotFound)
		}
	}
	return nil
}

func (l *Ledger) catchUp(ctx context.Context) error {
	for record, err := range l.log.Read(ctx, l.key, l.head.Seq) {
		if err == nil {
			err = l.apply(record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *Ledger) apply(record journal.Record) error {
	var e entry
	if err := record.Decode(&e); err != nil {
		return err
	}
	if l.head, e.State = record, State(record.Kind); e.Round != l.round {
		l.reset(e.Round)
	}
	switch known := l.byID[e.ID]; {
	case record.Kind == closed:
	case known == nil:
		l.byID[e.ID], l.actions = &e.Action, append(l.actions, &e.Action)
	case e.Tool != "": // the whole action, not just its outcome
		*known = e.Action
	default:
		known.State, known.Result = e.State, e.Result
	}
	return nil
}

func (l *Ledger) reset(round string) {
	l.round, l.actions = round, nil
	clear(l.byID)
}
