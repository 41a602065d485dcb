// Package chat answers one turn of a conversation, whether Deputy stores it or the caller keeps it.
// Around the root agent it adds what carries over between turns: confirmations, results that came later, and notes.
package chat

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"slices"
	"sync"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

// Events is the stream of an answer.
type Events = iter.Seq2[runtime.Event, error]

// Bot is the root agent with all that it talks through. Set its fields before first use.
type Bot struct {
	Root          *runtime.Agent
	Bus           *bus.Bus
	Plans         *plans.Store
	Conversations *memory.Conversations
	Executor      *executor.Executor
	Logger        *slog.Logger
	// Guard is nil if the bot has no tool that acts, and Notes unless memory is on.
	Guard *tools.Guard
	Notes *memory.Notes
	// HandOffMessage is empty unless the bot may hand off. Rehearsal lets it do so in any turn.
	HandOffMessage string
	Rehearsal      bool

	keys ledger.Book // holds the request keys that are being answered
}

// turn is one attempt at an answer.
type turn struct {
	*Bot
	id      string // empty if it is known by its history
	history []runtime.Message
	stored  *memory.Turn // nil where the caller keeps the history

	finished []executor.Execution     // since the last turn
	spent    map[string]runtime.Usage // by the execution that the turn approved

	mu      sync.Mutex
	open    []executor.Execution
	handOff *memory.Takeover
}

type turnKey struct{}

// Stored reports whether ctx belongs to a turn of a stored conversation.
func Stored(ctx context.Context) bool {
	t, _ := ctx.Value(turnKey{}).(*turn)
	return t != nil && t.stored != nil
}

// Toolsets returns what the root is offered beside its planner, so that no turn gets a tool that cannot work in it.
func (b *Bot) Toolsets() []runtime.Toolset {
	var notes []runtime.Tool
	if b.Notes != nil {
		notes = b.Executor.Protect(b.Notes.Tools()...)
	}
	var handOff []runtime.Tool
	if b.HandOffMessage != "" {
		handOff = b.Guard.Protect(nil, b.handOffTool())
	}
	return []runtime.Toolset{b.Executor.Toolset, func(ctx context.Context) (offered []runtime.Tool, _ error) {
		if journal.ScopeOf(ctx).User != "" {
			offered = notes
		}
		if Stored(ctx) || b.Rehearsal {
			offered = slices.Concat(offered, handOff)
		}
		return offered, nil
	}}
}

// Reply answers a conversation whose history the caller keeps.
func (b *Bot) Reply(ctx context.Context, history []runtime.Message) Events {
	t := &turn{Bot: b, id: runtime.TurnOf(ctx).ID, history: history}
	if t.id != "" && b.Bus.Connected() {
		return t.once(ctx)
	}
	return t.converse(ctx)
}

// converse is [turn.attempt] with what carries over between the turns of a conversation.
func (t *turn) converse(ctx context.Context) Events {
	if journal.ScopeOf(ctx).Conversation == "" {
		alone := runtime.TurnOf(ctx)
		alone.Unattended = true // no later request could be tied to a question
		return t.attempt(runtime.WithTurn(ctx, alone))
	}
	return func(yield func(runtime.Event, error) bool) {
		switch err := t.catchUp(ctx); {
		case err != nil && t.stored != nil:
			yield(runtime.Event{}, err)
			return
		case err != nil: // where the caller keeps the history, chat goes on without the store
			t.Logger.WarnContext(ctx, "could not read the conversation's executions", "error", err)
		case t.idle():
			return
		}
		for event, err := range t.attempt(t.brief(ctx)) {
			if event.Kind == runtime.RunEnd && event.Err == nil {
				closing := event
				closing.Kind, closing.Result = runtime.TextDelta, nil
				if event.Result, closing.Text = t.close(ctx, *event.Result); closing.Text != "" && !yield(closing, nil) {
					return
				}
			}
			if !yield(event, err) {
				return
			}
		}
	}
}

// attempt runs the root, whose actions happen once however many attempts there are.
func (t *turn) attempt(ctx context.Context) Events {
	ctx = context.WithValue(ctx, turnKey{}, t)
	if t.Guard == nil {
		return t.Root.Stream(ctx, t.history...)
	}
	return func(yield func(runtime.Event, error) bool) {
		ctx, end := t.Guard.Begin(ctx, t.actsAs(), t.history)
		answered := false
		defer func() { end(answered) }()
		for event, err := range t.Root.Stream(ctx, t.history...) {
			if !yield(event, err) || err != nil {
				return
			} else if t.couldNotAct(event) {
				yield(runtime.Event{}, event.Err)
				return
			}
		}
		answered = ctx.Err() == nil
	}
}

// actsAs names the turn whose actions these are. One that only reports an execution's result
// goes on with the turn that started it, since no one has asked for anything to be done again.
func (t *turn) actsAs() string {
	if t.stored != nil && len(t.stored.New) == 0 && len(t.finished) > 0 && t.finished[0].Turn != "" {
		return t.finished[0].Turn
	}
	return t.id
}

// couldNotAct reports an action that was refused because the store is down. The caller should
// try again later, unless it was only a note.
func (t *turn) couldNotAct(event runtime.Event) bool {
	return event.Kind == runtime.ToolEnd && errors.Is(event.Err, journal.ErrUnavailable) &&
		(t.Notes == nil || !slices.ContainsFunc(t.Notes.Tools(), func(tool runtime.Tool) bool { return tool.Name == event.Tool.Call.Name }))
}

// close keeps the answer even if what goes with it cannot be stored.
func (t *turn) close(ctx context.Context, answer runtime.Result) (_ *runtime.Result, added string) {
	result, added, err := t.conclude(ctx, answer)
	if t.Notes != nil && t.Bus.Connected() && t.proceed() == nil {
		err = errors.Join(err, t.Notes.Record(ctx, append(slices.Clip(t.history), runtime.Assistant(result.Text))))
	}
	if err != nil {
		t.Logger.WarnContext(ctx, "could not store all of a turn's notes", "error", err)
	}
	return result, added
}

func (t *turn) proceed() error {
	if t.stored == nil {
		return nil
	}
	return t.stored.Proceed()
}
