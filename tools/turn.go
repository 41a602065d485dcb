package tools

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// retryWindow is how long a request without a conversation id can be taken for a repeat of an earlier one.
const retryWindow = time.Hour

// turn names the ledger that all attempts at one answer share.
type turn struct {
	name   string
	window time.Duration // zero is for ever
	acted  atomic.Bool
}

type turnKey struct{}

// Begin marks an attempt at answering a turn. Call end when it is over, saying
// whether the whole answer reached the caller.
//
// Attempts with the same id, in the same scope, share their actions. With no id
// the turn is known by its history: for ever in a conversation, and for an hour
// if the scope has only a user. With neither, equal requests may come from
// strangers, so one shares only with an attempt that ended unanswered.
//
// Without Begin, turns are known by their history too, but an anonymous run shares nothing.
func (g *Guard) Begin(ctx context.Context, id string, history []runtime.Message) (_ context.Context, end func(answered bool)) {
	t := &turn{name: "id:" + id}
	if id == "" {
		t = turnOfHistory(ctx, history)
	}
	ctx = context.WithValue(ctx, turnKey{}, t)
	if id != "" || !isAnonymous(ctx) {
		return ctx, func(bool) {}
	}
	leave := g.seat(ctx, t)
	return ctx, func(answered bool) {
		defer leave()
		if answered && t.acted.Load() {
			// If this fails, an equal request within the window is told what was done, which is the safe side.
			_ = g.open(ctx, t).Close(context.WithoutCancel(ctx))
		}
	}
}

// seat sets an anonymous turn apart from equal ones whose callers are still waiting.
func (g *Guard) seat(ctx context.Context, t *turn) (leave func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.anonymous == nil {
		g.anonymous = map[string]context.Context{}
	}
	stem := journal.Hash(journal.ScopeOf(ctx).Tenant, t.name)
	for n := 0; ; n++ {
		t.name = stem + strconv.Itoa(n)
		if other := g.anonymous[t.name]; other == nil || other.Err() != nil {
			break
		}
	}
	g.anonymous[t.name] = ctx
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.anonymous[t.name] == ctx {
			delete(g.anonymous, t.name)
		}
	}
}

func isAnonymous(ctx context.Context) bool {
	scope := journal.ScopeOf(ctx)
	return scope.User == "" && scope.Conversation == ""
}

// turnOfHistory goes by what was said up to the newest user message.
// System messages are left out, since some clients put the time there.
func turnOfHistory(ctx context.Context, history []runtime.Message) *turn {
	var said []string
	end := 0
	for i, m := range history {
		if m.Role == runtime.RoleUser || m.Role == runtime.RoleAssistant {
			said = append(said, string(m.Role), m.Text)
		}
		for _, image := range m.Images {
			said = append(said, image.URL)
		}
		if m.Role == runtime.RoleUser && len(runtime.UserTurns(history[i:i+1])) > 0 {
			end = len(said)
		}
	}
	if end == 0 {
		return turnOfRun(ctx)
	}
	t := &turn{name: "history:" + journal.Hash(said[:end]...)}
	if journal.ScopeOf(ctx).Conversation == "" {
		t.window = retryWindow
	}
	return t
}

func turnOfRun(ctx context.Context) *turn {
	if run := runtime.RunID(ctx); run != "" {
		return &turn{name: "run:" + run}
	}
	return &turn{name: "run:" + rand.Text()}
}

func turnOf(ctx context.Context) *turn {
	if t, begun := ctx.Value(turnKey{}).(*turn); begun {
		return t
	} else if outer := IdempotencyKey(ctx); outer != "" {
		return &turn{name: "within:" + outer}
	} else if isAnonymous(ctx) {
		return turnOfRun(ctx)
	}
	return turnOfHistory(ctx, runtime.History(ctx))
}

func (g *Guard) open(ctx context.Context, t *turn) *ledger.Ledger {
	return g.book.Open(ctx, g.log(), t.name, t.window)
}

// act takes an action for a model, within the turn of ctx.
func (g *Guard) act(ctx context.Context, tool runtime.Tool, arguments jsontext.Value) (string, error) {
	t := turnOf(ctx)
	t.acted.Store(true)
	wanted := ledger.Action{ID: ledger.ActionID(tool.Name, arguments, 0), Arguments: arguments, Actor: runtime.RunID(ctx)}
	action, err := g.open(ctx, t).DoShared(ctx, tool, wanted, func(earlier []*ledger.Action) error { return remind(ctx, earlier) })
	return action.Report(), err
}

// remind refuses a new action until the model has heard of those that earlier
// attempts at the turn took. It may be one of them, worded differently.
func remind(ctx context.Context, earlier []*ledger.Action) error {
	var unheard []string
	for _, a := range earlier {
		heard := func(m runtime.Message) bool { return strings.Contains(m.Text, a.ID) }
		if a.State == ledger.Failed || a.Actor == runtime.RunID(ctx) || slices.ContainsFunc(runtime.History(ctx), heard) {
			continue
		}
		outcome := "its outcome is unknown"
		if a.State == ledger.Succeeded {
			outcome = fmt.Sprintf("it gave: %.2000s", a.Result)
		}
		unheard = append(unheard, fmt.Sprintf("- action %s: %s %.2000s; %s", a.ID, a.Tool, a.Arguments, outcome))
	}
	if len(unheard) == 0 {
		return nil
	}
	return fmt.Errorf("not run, because an earlier attempt at this same answer already did this:\n%s\n"+
		"If that covers the request, report it to the user. Only if you need a different action, make your call again", strings.Join(unheard, "\n"))
}
