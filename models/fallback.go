package models

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/deputy/deputy/runtime"
)

// A model that failed is passed over for this long, or for as long as it asked, up to maxCooldown.
const (
	cooldown    = 30 * time.Second
	maxCooldown = 10 * time.Minute
)

// Fallback returns a model that tries each of these in turn until one answers.
// One that is down, limited or unauthorised goes to the back for 30 seconds.
// A call is never passed on once it has given text, nor after a refusal, nor
// after an overflow, which the agent answers with a shorter history.
func Fallback(first runtime.Model, others ...runtime.Model) runtime.Model {
	f := &fallback{group: group{runtime.HideThinking(first)}, cooling: make([]atomic.Int64, 1+len(others))}
	for _, model := range others {
		f.group = append(f.group, runtime.HideThinking(model))
	}
	return f
}

type fallback struct {
	group
	cooling []atomic.Int64 // until when, in Unix nanoseconds
}

func (f *fallback) Generate(ctx context.Context, request *runtime.Request, stream func(string)) (reply runtime.Reply, failures error) {
	spoke := false
	watched := func(text string) {
		spoke = spoke || text != ""
		stream(text)
	}
	var spent runtime.Usage
	for _, i := range f.order() {
		var err error
		reply, err = f.group[i].Generate(ctx, request, watched)
		spent = spent.Add(reply.Usage)
		reply.Usage = spent
		if err == nil {
			f.cooling[i].Store(0)
			return reply, nil
		}
		if ctx.Err() != nil || errors.Is(err, runtime.ErrOverflow) || errors.Is(err, runtime.ErrRefusal) {
			return reply, err
		}
		if !errors.Is(err, runtime.ErrRejected) { // which may be true of this request alone
			f.cooling[i].Store(time.Now().Add(cooldownAfter(err)).UnixNano())
		}
		if failures != nil {
			err = fmt.Errorf("%w; then %w", failures, err)
		}
		if failures = err; spoke {
			break
		}
	}
	return reply, failures
}

func (f *fallback) order() []int {
	var ready, cooling []int
	now := time.Now().UnixNano()
	for i := range f.cooling {
		if f.cooling[i].Load() > now {
			cooling = append(cooling, i)
		} else {
			ready = append(ready, i)
		}
	}
	return append(ready, cooling...)
}

func cooldownAfter(err error) time.Duration {
	if failure, ok := errors.AsType[*runtime.ModelError](err); ok && failure.RetryAfter > 0 {
		return min(failure.RetryAfter, maxCooldown)
	}
	return cooldown
}

// Route returns a model that picks another by the call's [runtime.Settings.Task], and otherwise uses usual.
func Route(usual runtime.Model, byTask map[string]runtime.Model) runtime.Model {
	r := &router{group: group{runtime.HideThinking(usual)}, byTask: map[string]int{}}
	for task, model := range byTask {
		r.byTask[task] = len(r.group)
		r.group = append(r.group, runtime.HideThinking(model))
	}
	return r
}

type router struct {
	group
	byTask map[string]int
}

func (r *router) Generate(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	return r.group[r.byTask[request.Task]].Generate(ctx, request, stream)
}

// group is models of which any may answer.
type group []runtime.Model

// Info is safe for whichever answers. The name and Guided are those of the first, so that a small spare does not slow a strong model.
func (g group) Info(ctx context.Context) runtime.ModelInfo {
	all := g[0].Info(ctx)
	for _, model := range g[1:] {
		info := model.Info(ctx)
		if info.ContextWindow > 0 && (all.ContextWindow == 0 || info.ContextWindow < all.ContextWindow) {
			all.ContextWindow = info.ContextWindow
		}
		// Any model can do without a "reasoning" field, but some refuse to write one.
		all.ThinksNatively = all.ThinksNatively || info.ThinksNatively
		all.FormatWithTools = all.FormatWithTools && info.FormatWithTools
	}
	return all
}
