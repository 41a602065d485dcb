package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

// ToolName is the name of [Executor.Tool].
const ToolName = "execute"

// patience is how long a chat turn waits for an execution before it says that it is still running.
const patience = 2 * time.Minute

// Tools returns what an agent that talks to a user needs: the executor's
// tools under its guard, and [Executor.Tool]. A call that needs approval becomes an execution of one step.
func (e *Executor) Tools() []runtime.Tool {
	return append(e.config.Guard.Protect(e.approver, e.config.Tools...), e.Tool())
}

// Tool returns the "execute" tool, which carries out a goal in the light of the
// conversation. A retried turn gets the same execution.
func (e *Executor) Tool() runtime.Tool {
	type goal struct {
		Goal string `json:"goal" jsonschema:"What to achieve, in one or two sentences."`
	}
	const description = "Carry out a task that takes several tool calls: it is planned, run and checked. " +
		"Use it only when the user wants it done, not just planned. It reads the whole conversation."
	tool := runtime.NewTool(ToolName, description, func(ctx context.Context, in goal) (string, error) {
		x, err := e.startForTurn(ctx, Request{Goal: in.Goal, History: runtime.History(ctx)})
		if err != nil {
			return "", err
		}
		return e.await(ctx, x), nil
	})
	// It only waits, so it can stop with its turn; the execution goes on.
	tool.Idempotent, tool.Polls, tool.Delegates = true, true, true
	return e.config.Guard.Protect(nil, tool)[0]
}

// startForTurn starts an execution whose actions count as those of the turn that asks for it.
func (e *Executor) startForTurn(ctx context.Context, request Request) (Execution, error) {
	request.Key, request.ledger = tools.IdempotencyKey(ctx), tools.IdempotencyKey(ctx)
	return e.Start(ctx, request)
}

// putOff makes an execution of one call that needs approval, and returns once that is waiting for it.
// For a retried turn it returns the same execution, which may have finished by then.
func (e *Executor) putOff(ctx context.Context, request tools.Request) (Execution, error) {
	name := request.Tool.Name
	if !slices.Contains(e.config.Approvers, request.Approval) {
		return Execution{}, fmt.Errorf("%s: %w", name, runtime.ErrNeedsApproval)
	}
	x, err := e.startForTurn(ctx, Request{
		Goal: "Run " + name, Steps: []planner.Step{{ID: "s1", Description: "Run " + name, Tool: name, Params: planner.Escape(request.Arguments)}},
		Verify: new(false), MaxReplans: new(0), bare: request.Approval,
	})
	if err != nil {
		return x, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if settled, err := e.Wait(ctx, x.ID); err == nil || errors.Is(err, context.DeadlineExceeded) && settled.ID != "" {
		x = settled
	}
	return x, nil
}

func (e *Executor) approver(ctx context.Context, request tools.Request) (string, error) {
	x, err := e.putOff(ctx, request)
	if err != nil {
		return "", err
	}
	if tell(ctx, x); x.Finished() {
		return x.FinalAnswer, nil
	} else if !x.Steps[0].StartedAt.IsZero() {
		return x.Report(), nil
	}
	return fmt.Sprintf("%s has NOT run yet: it is waiting for the %s's approval, and will run by itself once approved. "+
		"Tell the user so, and do not call it again. (Execution %s)", request.Tool.Name, request.Approval, x.ID), nil
}

func (e *Executor) await(ctx context.Context, x Execution) string {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if latest, _ := e.Wait(ctx, x.ID); latest.ID != "" { // however the wait ends, this is how things stand
		x = latest
	}
	tell(ctx, x)
	return fmt.Sprintf("Execution %s: %s.\n%s", x.ID, x.Status, x.Report())
}

type listenerKey struct{}

// WithListener has listen called with each execution that [Executor.Tools] report to a model, as it stands then.
func WithListener(ctx context.Context, listen func(Execution)) context.Context {
	return context.WithValue(ctx, listenerKey{}, listen)
}

func tell(ctx context.Context, x Execution) {
	if listen, set := ctx.Value(listenerKey{}).(func(Execution)); set {
		listen(x)
	}
}
