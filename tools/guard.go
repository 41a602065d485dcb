// Package tools makes tools of HTTP endpoints and MCP servers, and guards
// any tool: a [Guard] authorises each call and sees that an action happens once.
package tools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/internal/schema"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// ErrDenied wraps the error with which [Guard.Authorize] refused a call.
var ErrDenied = errors.New("the call was denied")

// MaxResultBytes is the most that a recorded result can hold, whatever a tool's MaxResult.
const MaxResultBytes = ledger.MaxResultBytes

// IdempotencyKey gives a guarded tool the key of its action, which is the same at each attempt.
func IdempotencyKey(ctx context.Context) string { return ledger.ActorOf(ctx).Doing.Key }

// Request is a call that has not run yet. Who asks is the [journal.Scope] of its context.
type Request struct {
	Tool runtime.Tool
	// Arguments are checked, and hold the bound parameters. Exactly these run.
	Arguments jsontext.Value
	// Approval says who has to agree first, if anyone.
	Approval runtime.Approval

	// For an [Approver], Action identifies the call within its turn, and Repeats is set if the turn has made it before.
	Action  string
	Repeats bool
}

// Approver puts a call before whoever must approve it, and returns what to tell
// the model. It is called again for a retried turn, under the same [IdempotencyKey].
type Approver func(context.Context, Request) (string, error)

// Guard stands between agents and tools. The zero value records calls in memory
// and denies none. Set its fields before first use, and do not copy it.
type Guard struct {
	// Log holds the calls of tools that are not read-only.
	Log journal.Log

	// Authorize sees every call. It denies one with an error, which the model
	// reads, or says who must approve it. It cannot waive the tool's own Approval.
	Authorize func(context.Context, Request) (runtime.Approval, error)

	memory journal.Memory
	book   ledger.Book

	mu        sync.Mutex
	anonymous map[string]context.Context
}

func (g *Guard) log() journal.Log {
	if g.Log == nil {
		return &g.memory
	}
	return g.Log
}

// Admit checks a call and says what it needs before it may run.
func (g *Guard) Admit(ctx context.Context, tool runtime.Tool, arguments jsontext.Value) (request Request, err error) {
	request = Request{Tool: tool, Approval: tool.Approval}
	if request.Arguments, err = tool.Arguments(ctx, arguments); err != nil {
		return request, err
	} else if err := checkSpelling(tool.Parameters, request.Arguments); err != nil {
		return request, fmt.Errorf("%w for %s: %w", runtime.ErrInvalid, tool.Name, err)
	} else if g.Authorize == nil {
		return request, nil
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: Authorize panicked: %v", ErrDenied, cause)
		}
	}()
	asked, err := g.Authorize(ctx, request)
	if err != nil {
		return request, fmt.Errorf("%w: %w", ErrDenied, err)
	}
	request.Approval = request.Approval.Raise(asked)
	return request, nil
}

func checkSpelling(parameters *runtime.Schema, arguments jsontext.Value) error {
	parsed, err := schema.Parse(parameters.JSON())
	if err != nil {
		return err
	}
	return parsed.CheckSpelling(arguments)
}

// Middleware guards every call that it wraps, at any depth. Within one turn (see [Guard.Begin]) a call
// that writes runs once, however often the turn is tried. A call that needs approval goes to
// approver or, if that is nil, is refused. It acts last, wherever it stands among other middleware.
func (g *Guard) Middleware(approver Approver) *runtime.Middleware {
	return &runtime.Middleware{Local: true, Tool: func(ctx context.Context, call runtime.Invocation, next runtime.ToolHandler) (string, error) {
		c, _ := ctx.Value(checkpointKey{}).(checkpoint)
		if !slices.Contains(c.guards, g) {
			c.guards = append(slices.Clip(c.guards), g)
		}
		if approver != nil {
			c.approver = approver
		}
		if !slices.Contains(call.Tool.Middleware, checkpointMark) {
			call.Tool = behindCheckpoint(call.Tool, ledger.ActorOf(ctx).Step)
		}
		return next(context.WithValue(ctx, checkpointKey{}, c), call)
	}}
}

// Protect returns the tools with [Guard.Middleware] on each.
func (g *Guard) Protect(approver Approver, tools ...runtime.Tool) []runtime.Tool {
	return runtime.Wrap(tools, g.Middleware(approver))
}

// Wait waits for the actions that this process has under way. They outlive a
// cancelled run, so that their outcome is known; call Wait before closing the log.
func (g *Guard) Wait() { g.book.Wait() }
