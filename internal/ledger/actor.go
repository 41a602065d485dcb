package ledger

import (
	"context"
	"strings"

	"github.com/deputy/deputy/runtime"
)

// Actor is whoever makes guarded calls: an attempt at a turn, a step of an execution, or a tool that either has called.
type Actor struct {
	// Ledger opens the turn's. Unless create is set, it returns nil for one that no action has needed yet.
	Ledger func(ctx context.Context, create bool) (*Ledger, error)
	// Run identifies the attempt at the turn, and Name the actor within it.
	Run, Name string
	// Doing is the action whose tool is running.
	Doing Action
	// Follows reports the actions that it goes on from, which are no earlier attempt at its work.
	Follows func(Action) bool

	// Step is set in an execution, which waits for a call that was sent even if it is cancelled.
	Step bool
	// Planned is the call that the step is about to make. With Admitted, it has only just been
	// authorised. With Final, middleware has seen it before, and its changes no longer count.
	Planned         Action
	Admitted, Final bool
	// Approved says who has approved which actions.
	Approved map[string]runtime.Approval
}

type actorKey struct{}

// In returns a context whose calls are the actor's.
func (a Actor) In(ctx context.Context) context.Context { return context.WithValue(ctx, actorKey{}, a) }

// ActorOf returns a zero Actor outside any turn.
func ActorOf(ctx context.Context) Actor {
	actor, _ := ctx.Value(actorKey{}).(Actor)
	return actor
}

// WithIdempotencyKey gives a call that is not recorded a key of its own.
func WithIdempotencyKey(ctx context.Context, key string) context.Context {
	actor := ActorOf(ctx)
	actor.Doing = Action{Key: key}
	return actor.In(ctx)
}

// Sub returns an actor whose actions count among those of a.
func (a Actor) Sub(name string) Actor {
	a.Name += ">" + name
	return a
}

// Took reports whether the action is a's, at any depth.
func (a Actor) Took(action Action) bool {
	return action.Actor == a.Name || strings.HasPrefix(action.Actor, a.Name+">")
}
