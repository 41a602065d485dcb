package runtime

import (
	"context"
	"slices"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/traceparent"
	"github.com/deputy/deputy/journal"
)

// Turn is what all the work on one answer has in common: the root's run, its sub-agents and its
// executions. [TurnOf] reads it, and [WithTurn] goes on with it, in any process.
type Turn struct {
	// ID is the same at each attempt. Without one, a turn is known by its history.
	ID     string        `json:"id,omitzero"`
	Caller journal.Scope `json:"caller,omitzero"`
	// Unattended is set if no one can put a question to the user.
	Unattended bool `json:"unattended,omitzero"`
	// Contexts are those of [WithContexts].
	Contexts []contexts.Context `json:"contexts,omitempty"`
	// Limits is what is left of those that were set. Zero is no limit, and less is a limit that is spent.
	Limits Limits `json:"limits,omitzero"`
	// Usage is what each agent has spent so far.
	Usage map[string]Usage `json:"usage,omitempty"`

	// Traceparent continues its trace in the tools that it calls.
	Traceparent string `json:"traceparent,omitzero"`

	// History is the conversation that the turn answers. It and the rest stay in this process.
	History    []Message     `json:"-"`
	Middleware []*Middleware `json:"-"`
	Observers  []*Observer   `json:"-"`
	// Resumes holds the [RunID] of each suspended run that this one goes on from.
	Resumes []string `json:"-"`
}

// TurnOf returns the turn of ctx as it stands. Outside any, it has the caller and what ctx was given.
func TurnOf(ctx context.Context) Turn {
	f := frameOf(ctx)
	var turn Turn
	if f.turn != nil {
		turn = *f.turn
	}
	turn.Caller, turn.Contexts, turn.Middleware = journal.ScopeOf(ctx), f.contexts, f.middleware
	turn.Traceparent = traceparent.Of(ctx)
	if r := f.run; r != nil {
		turn.Contexts, turn.History, turn.Observers = slices.Concat(r.root.parent.contexts, f.contexts), r.root.given, r.observers
		turn.Resumes = r.root.resumes
	}
	if f.meter != nil {
		turn.Limits, turn.Usage = f.meter.standing()
	}
	return turn
}

// WithTurn returns a context whose runs and tool calls belong to turn, and to no run that ctx belongs to.
// A turn with no Caller keeps that of ctx.
func WithTurn(ctx context.Context, turn Turn) context.Context {
	if turn.Caller != (journal.Scope{}) {
		ctx = journal.WithScope(ctx, turn.Caller)
	}
	if turn.Traceparent != "" {
		ctx = traceparent.With(ctx, turn.Traceparent)
	}
	return frame{turn: &turn, meter: newTurnMeter(turn), contexts: turn.Contexts, middleware: turn.Middleware}.in(ctx)
}

// Freeze reads the turn's computed contexts, so that it can be stored as JSON.
func (t Turn) Freeze(ctx context.Context) (Turn, error) {
	blocks, err := contexts.Resolve(ctx, t.Contexts...)
	t.Contexts = nil
	for _, block := range blocks {
		block.Compute = nil
		t.Contexts = append(t.Contexts, block.Context)
	}
	return t, err
}

// Charge adds to the turn of ctx what agents spent on it elsewhere. Only limits that were set pay for that.
func Charge(ctx context.Context, byAgent map[string]Usage) {
	if m := frameOf(ctx).meter; m != nil {
		m.charge(byAgent)
	}
}
