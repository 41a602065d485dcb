package tools

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// checkpoint is where the guards of a call meet, just before its tool. All of them
// authorise it, but it is recorded once and put before one approver, the nearest.
type checkpoint struct {
	guards   []*Guard
	approver Approver
}

type checkpointKey struct{}

// checkpointMark is among the middleware of a tool that has its checkpoint.
var checkpointMark = new(runtime.Middleware)

// behindCheckpoint returns a tool that leaves approval and limits to the real one. Unless it
// waits, it returns as soon as its context ends, while an action that was sent goes on.
func behindCheckpoint(tool runtime.Tool, waits bool) runtime.Tool {
	outer := tool
	outer.Middleware = append(slices.Clip(tool.Middleware), checkpointMark)
	outer.Approval, outer.Timeout, outer.MaxResult, outer.Delegates = "", -1, journal.MaxRecordBytes, tool.Delegates || waits
	outer.Call = func(ctx context.Context, arguments jsontext.Value) (string, error) {
		c, _ := ctx.Value(checkpointKey{}).(checkpoint)
		if len(c.guards) == 0 {
			return "", errors.New("not run: middleware has replaced the call's context")
		}
		scope := journal.ScopeOf(ctx)
		scope.Operator = false
		return c.pass(journal.WithScope(ctx, scope), tool, arguments)
	}
	return outer
}

// guarded is one call at a checkpoint.
type guarded struct {
	Request
	actor  ledger.Actor
	ledger *ledger.Ledger // nil for a call that is not recorded
	// planned is set for a step's own call, which no model makes, and numbered if its plan says which action it is.
	planned, numbered bool
}

func (c checkpoint) pass(ctx context.Context, tool runtime.Tool, arguments jsontext.Value) (string, error) {
	call := guarded{actor: ledger.ActorOf(ctx)}
	plan := call.actor.Planned
	if call.planned = plan.Tool == tool.Name; call.planned && call.actor.Final {
		arguments = plan.Arguments
	}
	call.Request = Request{Tool: tool, Arguments: arguments, Approval: tool.Approval, Action: ledger.ActionID(tool.Name, arguments, 0)}
	if call.actor.Ledger == nil {
		call.actor.Ledger = c.guards[0].turnOf(ctx).ledger
	}
	if !call.actor.Step {
		resumes := runtime.TurnOf(ctx).Resumes
		call.actor.Run = cmp.Or(call.actor.Run, runtime.RunID(ctx))
		call.actor.Follows = func(action ledger.Action) bool { return slices.Contains(resumes, action.Run) }
	}
	call.Tool.Approval = ""
	nested, exact := call.is(call.actor.Doing), call.is(plan)
	switch {
	case nested: // a tool that invokes its namesake is one action
		call.Action = call.actor.Doing.ID
	case exact:
		call.Action, call.numbered = plan.ID, true
	case call.planned && plan.ID != ledger.ActionID(plan.Tool, plan.Arguments, 0): // a repeat, which middleware has changed
		call.Action, call.numbered = journal.Hash(plan.ID, call.Action), true
	}

	var denial error
	if admitted := exact && call.actor.Admitted && len(c.guards) == 1; !admitted {
		denial = call.admit(ctx, c.guards, tool)
	}
	if denial != nil && !call.planned {
		return "", denial
	} else if !nested {
		if err := call.lookUp(ctx); err != nil {
			return "", fmt.Errorf("%s: %w: %w", tool.Name, ledger.ErrNotRecorded, err)
		}
	}
	switch granted := call.actor.Approved[call.Action]; {
	case call.ledger != nil && call.ledger.Get(call.Action).Acted(): // it may have been sent, so its record decides
	case denial != nil:
		return "", denial
	case granted.Raise(call.Approval) != granted:
		return call.ask(ctx, c.approver)
	}
	return call.run(ctx)
}

func (g *guarded) admit(ctx context.Context, guards []*Guard, tool runtime.Tool) error {
	for _, guard := range guards {
		request, err := guard.Admit(ctx, tool, g.Arguments)
		if err != nil {
			return err
		}
		g.Approval = g.Approval.Raise(request.Approval)
	}
	return nil
}

func (g *guarded) is(action ledger.Action) bool {
	return action.Tool == g.Tool.Name && !action.Delegated && ledger.ActionID(action.Tool, action.Arguments, 0) == g.Action
}

// handsOn reports a tool that only starts other work, or asks how that stands.
func handsOn(tool runtime.Tool) bool { return tool.Polls && tool.Idempotent }

// lookUp finds the call's place among the turn's actions. A sub-agent has none: its own calls have.
func (g *guarded) lookUp(ctx context.Context) (err error) {
	if g.Tool.ReadOnly || g.Tool.Delegates && !handsOn(g.Tool) {
		return nil
	} else if g.ledger, err = g.actor.Ledger(ctx, true); err != nil {
		return err
	} else if !g.numbered {
		err = g.ledger.CatchUp(ctx)
	}
	// A call that is made again after a different write is meant anew, if its maker knows that it was made.
	for nth := 1; !g.numbered; nth++ {
		known := g.ledger.Get(g.Action)
		if len(g.ledger.Since(known)) == 0 || g.isNewTo(known) && !heard(ctx, known, runtime.RoleTool) {
			break
		}
		g.Action, g.Repeats = ledger.ActionID(g.Tool.Name, g.Arguments, nth), true
	}
	g.Approval = g.Approval.Raise(g.ledger.Needs(g.Tool, g.Repeats))
	return err
}

// isNewTo reports an action of an earlier attempt at the turn, or at a part of it.
func (g *guarded) isNewTo(action ledger.Action) bool {
	return (action.Run != g.actor.Run || action.Abandoned) && !g.actor.Follows(action)
}

func heard(ctx context.Context, action ledger.Action, roles ...runtime.Role) bool {
	return slices.ContainsFunc(runtime.History(ctx), func(m runtime.Message) bool {
		return slices.Contains(roles, m.Role) && strings.Contains(m.Text, action.ID)
	})
}

func (g *guarded) ask(ctx context.Context, approver Approver) (result string, err error) {
	if g.Repeats {
		first := g.ledger.Get(ledger.ActionID(g.Tool.Name, g.Arguments, 0))
		runtime.Annotate(ctx, "[This call was already made for this request, and a repeat needs confirmation. "+
			"The result below is from then, and may be out of date.]"+ledger.List([]ledger.Action{first}))
	}
	g.Tool.Approval = g.Approval
	if approver == nil {
		return "", fmt.Errorf("%s: %w", g.Tool.Name, runtime.ErrNeedsApproval)
	} else if g.actor.Step {
		return approver(ctx, g.Request)
	} else if g.ledger, err = g.actor.Ledger(ctx, true); err != nil {
		return "", fmt.Errorf("%s: %w: %w", g.Tool.Name, ledger.ErrNotRecorded, err)
	}
	asking := *g
	asking.Action, asking.Tool = journal.Hash("ask", g.Action), runtime.Tool{
		Name: g.Tool.Name, Idempotent: true, Polls: true,
		Call: func(ctx context.Context, _ jsontext.Value) (string, error) { return approver(ctx, g.Request) },
	}
	return asking.run(ctx)
}

// run calls the tool. If that fails or is put off, its caller is told what the sub-agents inside it had done.
func (g *guarded) run(ctx context.Context) (result string, err error) {
	inner := g.actor.Sub(rand.Text()[:8])
	inner.Planned = ledger.Action{}
	if g.ledger == nil {
		result, err = g.Tool.Run(inner.In(ctx), g.Arguments)
	} else {
		result, err = g.record(inner.In(ctx))
	}
	_, suspended := errors.AsType[*runtime.Suspension](err)
	if err == nil || suspended && g.actor.Step {
		return result, err
	}
	if used, _ := g.actor.Ledger(ctx, false); used != nil && !handsOn(g.Tool) {
		// Unmarked, they are still listed here, and an equal call still gets its recorded result.
		taken, _ := used.Abandon(context.WithoutCancel(ctx), inner)
		if done := "Before that it did this, which must not be done again:" + ledger.List(taken); len(taken) > 0 && suspended {
			runtime.Annotate(ctx, done)
		} else if len(taken) > 0 {
			err = fmt.Errorf("%w\n%s", err, done)
		}
	}
	return result, err
}

func (g *guarded) record(ctx context.Context) (string, error) {
	if err := g.remind(ctx); err != nil {
		return "", err
	}
	action, err := g.ledger.Do(ctx, g.Tool, ledger.Action{
		ID: g.Action, Tool: g.Tool.Name, Arguments: g.Arguments, Run: g.actor.Run, Actor: g.actor.Name, Delegated: handsOn(g.Tool) && !g.actor.Step,
	})
	if action.Replayed {
		runtime.Annotate(ctx, fmt.Sprintf("[This is the recorded result of action %s, which was already done for this request and was not repeated.]", action.ID))
		if since := g.ledger.Since(action); len(since) > 0 {
			runtime.Annotate(ctx, "[It may be out of date, since these came after it. To do it anew, make the call again.]"+ledger.List(since))
		}
	}
	return action.Result, err
}

// remind refuses a new action until the model has heard of those that earlier
// attempts took. It may be one of them, worded differently.
func (g *guarded) remind(ctx context.Context) error {
	if g.planned || g.actor.Approved[g.Action] != "" || g.ledger.Get(g.Action).ID != "" {
		return nil
	}
	unheard := g.ledger.Filter(func(a ledger.Action) bool {
		return a.State != ledger.Failed && g.isNewTo(a) && !heard(ctx, a, runtime.RoleTool, runtime.RoleAssistant)
	})
	if len(unheard) == 0 {
		return nil
	}
	return fmt.Errorf("not run, because an earlier attempt at this same answer already did this:%s\n"+
		"If that covers the request, report it to the user. Only if you need a different action, make your call again", ledger.List(unheard))
}
