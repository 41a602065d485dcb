package executor

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

// ToolName is the name of [Executor.Tool].
const ToolName = "execute"

// patience is how long a chat turn waits for an execution before it says that it is still running.
const patience = 2 * time.Minute

// Tools returns what an agent that talks to a user needs: [Config.Tools] under [Executor.Protect], and [Executor.Tool].
func (e *Executor) Tools() []runtime.Tool { return append(e.protect(e.config.Tools), e.Tool()) }

// Toolset is [Executor.Tools] with what [Config.Toolset] offers. If there is nothing to plan with, it is empty.
func (e *Executor) Toolset(ctx context.Context) ([]runtime.Tool, error) {
	offered, err := e.shortlisted(ctx, e.catalog, e.protect)
	if len(offered) == 0 {
		return nil, err
	}
	return append(offered, e.execute), err
}

// Protect puts tools under the executor's guard, for an agent that talks to a user. A call that needs
// approval, also by a sub-agent inside them, becomes an execution of one step. No plan can use them.
// Another process finds such a tool by its name, so it should take its caller from the context, not from a closure.
func (e *Executor) Protect(tools ...runtime.Tool) []runtime.Tool {
	for _, tool := range tools {
		e.unplanned.Store(tool.Name, tool)
	}
	return runtime.Wrap(tools, e.deferral, e.guard)
}

func (e *Executor) protect(tools []runtime.Tool) []runtime.Tool {
	return runtime.Wrap(tools, e.deferral, e.guard, e.reviewer)
}

// Tool returns the "execute" tool, which carries out a goal in the light of the
// conversation. A retried turn gets the same execution.
func (e *Executor) Tool() runtime.Tool { return e.execute }

func (e *Executor) executeTool() runtime.Tool {
	type goal struct {
		Goal string `json:"goal,omitzero" jsonschema:"What to achieve, in one or two sentences."`
		Plan string `json:"plan,omitzero" jsonschema:"Which of the conversation's plans to run: its number, as a string. Leave it out for the current one. Write none for a task that is no part of a plan."`
	}
	const description = "Carry out a task that takes several tool calls: it is planned, run and checked. " +
		"Use it only when the user wants it done, not just planned. It reads the whole conversation."
	tool := runtime.NewTool(ToolName, description, func(ctx context.Context, in goal) (string, error) {
		actor := ledger.ActorOf(ctx)
		turn, err := actor.Ledger(ctx, true)
		if err != nil {
			return "", err
		}
		request := Request{Goal: in.Goal, History: runtime.History(ctx), Key: actor.Doing.Key, from: hold{Ledger: turn.Name, Run: actor.Run}}
		if plan, err := e.planToRun(ctx, in.Plan); err != nil {
			return "", err
		} else if plan != nil && isHeld(*plan) {
			return refuse(ctx, *plan), nil
		} else if plan != nil {
			request.Goal, request.PlanID, request.Version = "", plan.ID, plan.Version
		}
		x, err := e.Start(ctx, request)
		if err != nil {
			return "", err
		} else if x.Finished() && request.PlanID != "" {
			runtime.Annotate(ctx, `[This version of the plan had run already, and was not run again. For another task, set plan to "none".]`)
		}
		if since := writesSince(ctx, turn, x); len(since) > 0 {
			runtime.Annotate(ctx, "[This is the result from before, and nothing was done again. It may be out of date, since these came after it. "+
				"To do it anew, call the tools yourself or give another goal.]"+ledger.List(since))
		}
		x = e.await(ctx, x, patience)
		return fmt.Sprintf("Execution %s: %s.\n%s", x.ID, x.Status, x.Report()), nil
	})
	// It only waits, so it can stop with its turn; the execution goes on.
	if tool.Idempotent, tool.Polls, tool.Delegates = true, true, true; e.config.Plans == nil {
		tool.Parameters = tool.Parameters.Without("plan")
	}
	return e.config.Guard.Protect(nil, tool)[0]
}

// planToRun returns the conversation's plan that a model names, by its number, id or title, or nil for none.
func (e *Executor) planToRun(ctx context.Context, name string) (*plans.Plan, error) {
	if name = strings.TrimSpace(name); e.config.Plans == nil || strings.EqualFold(name, "none") {
		return nil, nil
	}
	c, err := e.config.Plans.Conversation(ctx, plans.OriginOf(ctx))
	if err != nil || len(c.Plans) == 0 {
		return nil, err
	}
	if name == "" || strings.EqualFold(name, "current") {
		return c.Current, nil
	} else if number, err := strconv.Atoi(name); err == nil {
		return c.Numbered(number)
	} else if i := slices.IndexFunc(c.Plans, func(plan plans.Plan) bool { return plan.ID == name || strings.EqualFold(plan.Title, name) }); i >= 0 {
		return &c.Plans[i], nil
	}
	return nil, fmt.Errorf(`%w: plan is "1" to "%d", or "none". Leave it out for the current plan`, runtime.ErrInvalid, len(c.Plans))
}

// refuse tells the user why a plan does not run, whatever the model makes of it.
func refuse(ctx context.Context, plan plans.Plan) string {
	why := "is still waiting for approval"
	if plan.Metadata.Text(plans.ApprovalKey) == plans.Rejected {
		why = "was rejected"
	}
	runtime.Say(ctx, fmt.Sprintf("(The plan %s, so it has not been run.)", why))
	return fmt.Sprintf("NOT run: the plan %s. Do not carry out its steps in any other way.", why)
}

// writesSince returns the actions of a turn that came after the last of a finished execution's.
func writesSince(ctx context.Context, turn *ledger.Ledger, x Execution) []ledger.Action {
	key, err := locate(ctx, x.ID)
	if err != nil || !x.Finished() {
		return nil
	}
	actions := turn.Filter(ledger.Action.Acted)
	for i, action := range slices.Backward(actions) {
		if strings.HasPrefix(action.Actor, key.Name) {
			return actions[i+1:]
		}
	}
	return nil
}

type deferringKey struct{}

// deferCall makes an execution of a talking agent's call that is suspended for approval, and returns
// once that is waiting for it. For a retried turn it finds the same execution, which may have finished by then.
func (e *Executor) deferCall(ctx context.Context, made runtime.Invocation, next runtime.ToolHandler) (string, error) {
	if ctx.Value(deferringKey{}) != nil || OriginOf(ctx).Execution != "" {
		return next(ctx, made) // the call above this one takes the suspension
	}
	result, err := next(context.WithValue(ctx, deferringKey{}, true), made)
	name := made.Tool.Name
	h, resume, held := holdOf(Call{Action: ledger.ActionID(name, made.Arguments, 0), Tool: name, Arguments: made.Arguments, ReadOnly: made.Tool.ReadOnly, Final: true}, err)
	if !held {
		return result, err
	}
	request := Request{
		Goal: "Run " + h.Call.Tool, Steps: []planner.Step{{ID: "s1", Description: "Run " + h.Call.Tool, Tool: name, Params: planner.Escape(made.Arguments)}},
		Verify: new(false), MaxReplans: new(0), Key: h.Key, from: h, resume: resume,
	}
	if resume != nil {
		request.History = runtime.History(ctx)
	}
	if _, protected := e.unplanned.Load(name); protected {
		request.tool = &made.Tool
	}
	x, err := e.Start(ctx, request)
	if err != nil {
		return "", err
	}
	if x = e.await(ctx, x, 10*time.Second); x.Finished() {
		return x.FinalAnswer, nil
	} else if !x.Steps[0].StartedAt.IsZero() {
		return x.Report(), nil
	}
	return fmt.Sprintf("%s has NOT run yet: it is waiting for the %s's approval, and will run by itself once approved. "+
		"Tell the user so, and do not call it again. (Execution %s)", h.Call.Tool, h.Call.Approval, x.ID), nil
}

// await returns how an execution stands after a while. The turn of ctx pays for what it has spent meanwhile.
func (e *Executor) await(ctx context.Context, x Execution, patience time.Duration) Execution {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// A new outage ends the wait too, so that the user hears of it. However it ends, this is how things stand.
	latest, _ := e.wait(waiting, x.ID, func(now Execution) bool {
		return now.Settled() || now.WaitingFor == ForModel && x.WaitingFor != ForModel
	})
	if latest.ID != "" {
		runtime.Charge(ctx, latest.SpentSince(x))
		x = latest
	}
	if listen, set := ctx.Value(listenerKey{}).(func(Execution)); set {
		listen(x)
	}
	return x
}

type listenerKey struct{}

// WithListener has listen called with each execution that [Executor.Tools] report to a model, as it stands then.
func WithListener(ctx context.Context, listen func(Execution)) context.Context {
	return context.WithValue(ctx, listenerKey{}, listen)
}
