package runtime

import (
	"cmp"
	"context"
	"slices"

	"github.com/deputy/deputy/contexts"
)

// frame is the position in a turn that a context.Context carries.
type frame struct {
	turn       *Turn // as [WithTurn] was given it
	meter      *meter
	middleware []*Middleware
	innermost  []*Middleware // that of the tools above
	run        *run
	call       *call
	// These wait for the next run to start.
	contexts []contexts.Context
	resume   *Suspension
}

type frameKey struct{}

func frameOf(ctx context.Context) frame {
	f, _ := ctx.Value(frameKey{}).(frame)
	return f
}

func (f frame) chain() []*Middleware { return union(f.middleware, f.innermost) }

func (f frame) in(ctx context.Context) context.Context { return context.WithValue(ctx, frameKey{}, f) }

// WithContexts adds contexts to the runs that are started with the result.
func WithContexts(ctx context.Context, added ...contexts.Context) context.Context {
	f := frameOf(ctx)
	f.contexts = slices.Concat(f.contexts, added)
	return f.in(ctx)
}

// RunID identifies the run at the top of the tree that ctx belongs to. It is empty outside a run.
func RunID(ctx context.Context) string {
	if r := frameOf(ctx).run; r != nil {
		return r.stamp.Root
	}
	return ""
}

// History gives a tool, a toolset or a computed context the conversation of its
// run, up to the last finished tool round. The caller must not change it.
func History(ctx context.Context) []Message {
	switch f := frameOf(ctx); {
	case f.call != nil:
		return f.call.history
	case f.run != nil:
		return withoutState(f.run.history)
	case f.turn != nil:
		return f.turn.History
	}
	return nil
}

// Say shows text to the user from inside a tool, word for word.
func Say(ctx context.Context, text string) {
	if c := frameOf(ctx).call; c != nil && text != "" {
		c.say(text)
	}
}

// Shown reports, inside a tool, whether its sub-agent's text goes straight to the user.
func Shown(ctx context.Context) bool {
	c := frameOf(ctx).call
	return c != nil && c.tool.Show
}

// Attach adds images to the result that the model gets, from inside a tool.
func Attach(ctx context.Context, images ...Image) {
	inCall(ctx, func(c *call) { c.images = append(c.images, images...) })
}

// AttachFiles is [Attach] for files.
func AttachFiles(ctx context.Context, files ...File) {
	inCall(ctx, func(c *call) { c.files = append(c.files, files...) })
}

// Annotate adds a remark for the model after a tool's result, which itself stays as it is.
func Annotate(ctx context.Context, remark string) {
	inCall(ctx, func(c *call) { c.remarks += "\n" + remark })
}

// EndTurn asks, from inside a tool, that the run end without another model
// call. It does not if any call of the same reply fails. The run's Stop is
// why or, if that is empty, the Stop of the tool's sub-agent.
func EndTurn(ctx context.Context, why Stop) {
	inCall(ctx, func(c *call) { c.ends, c.stop = true, cmp.Or(why, c.stop, StopAnswered) })
}

// inCall changes the tool call of ctx, unless that has ended.
func inCall(ctx context.Context, change func(*call)) {
	if c := frameOf(ctx).call; c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.send != nil {
			change(c)
		}
	}
}
