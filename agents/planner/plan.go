package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

// ErrNotSaved means that a plan was written but could not be stored.
var ErrNotSaved = errors.New("the plan was not saved")

const maxTitleRunes = 120

// Outcome is what came of planning a task.
type Outcome struct {
	// Text is the plan or, if NeedsInput is set, a question for the user.
	Text       string
	NeedsInput bool
	// Title comes from the task. A revision keeps the title that the plan has.
	Title string
	// Saved is the stored plan, if there is a store.
	Saved *plans.Plan
	Usage runtime.Usage
}

// Plan plans a task in the light of a conversation. With [ErrNotSaved], the outcome still holds the text.
func (p *Planner) Plan(ctx context.Context, task string, history ...runtime.Message) (Outcome, error) {
	return p.plan(ctx, task, history, func(runtime.Event) bool { return true })
}

// Stream is [Planner.Plan] as a stream of events. After a question, the result's Stop is [runtime.StopNeedsInput].
func (p *Planner) Stream(ctx context.Context, task string, history ...runtime.Message) iter.Seq2[runtime.Event, error] {
	return func(yield func(runtime.Event, error) bool) {
		listening := true
		_, err := p.plan(ctx, task, history, func(event runtime.Event) bool {
			listening = yield(event, nil)
			return listening
		})
		if err != nil && listening {
			yield(runtime.Event{}, err)
		}
	}
}

// Tool returns the "plan" tool, whose only parameter is the task.
func (p *Planner) Tool() runtime.Tool {
	tool := runtime.NewTool("plan", cmp.Or(p.config.Description, defaultDescription), func(ctx context.Context, in runtime.Task) (string, error) {
		outcome, err := p.Plan(ctx, in.Task, runtime.History(ctx)...)
		switch {
		case errors.Is(err, ErrNotSaved) && errors.Is(err, plans.ErrConflict):
			runtime.Say(ctx, "(This plan was not saved, because the stored one changed while it was being written.)")
		case errors.Is(err, ErrNotSaved) && errors.Is(err, plans.ErrTooLarge):
			runtime.Say(ctx, "(This plan was not saved, because it is longer than 512 KiB.)")
		case errors.Is(err, ErrNotSaved):
			runtime.Say(ctx, "(This plan was not saved, because of a storage problem. Please keep a copy.)")
		case err != nil:
			return "", err
		default:
			return outcome.Text, nil
		}
		return fmt.Sprintf("%s\n\n(%v)", outcome.Text, err), nil
	})
	// It acts on nothing but its own document.
	tool.Delegates, tool.ReadOnly = true, true
	return tool
}

func (p *Planner) plan(ctx context.Context, task string, history []runtime.Message, yield func(runtime.Event) bool) (Outcome, error) {
	brief, err := runtime.Brief(history, task, p.config.Inject)
	if err != nil {
		return Outcome{}, err
	}
	origin := plans.Origin{Run: runtime.RunID(ctx), UserTurns: runtime.UserTurns(history)}
	head, name := 0, title(task)
	if store := p.config.Plans; store != nil {
		ctx = runtime.WithContexts(ctx, planContext(func(ctx context.Context) (current *plans.Plan, err error) {
			if current, head, err = store.Current(ctx, origin); current != nil {
				name = current.Title
			}
			return current, err
		}))
	}
	var own string
	for event, err := range p.agent.Stream(ctx, brief...) {
		own = cmp.Or(own, event.Run)
		switch {
		case err != nil:
			return Outcome{}, err
		case event.Run == own && event.Result != nil && event.Err == nil:
			// Whoever sees the last event may rely on the plan being stored.
			origin.Run = event.Root
			outcome, err := p.conclude(ctx, event.Result, origin, head, name)
			yield(event)
			return outcome, err
		case !yield(event):
			return Outcome{}, context.Canceled
		}
	}
	return Outcome{}, runtime.ErrNoAnswer
}

func (p *Planner) conclude(ctx context.Context, result *runtime.Result, origin plans.Origin, head int, title string) (Outcome, error) {
	outcome := Outcome{Text: result.Text, Title: title, NeedsInput: result.Stop == runtime.StopNeedsInput, Usage: result.Usage}
	if outcome.NeedsInput || p.config.Plans == nil {
		return outcome, nil
	}
	saved, err := p.config.Plans.Save(ctx, origin, head, title, outcome.Text)
	if err != nil {
		return outcome, fmt.Errorf("%w: %w", ErrNotSaved, err)
	}
	outcome.Saved = &saved
	return outcome, nil
}

func title(task string) string {
	runes := []rune(strings.TrimSuffix(strings.Join(strings.Fields(task), " "), "."))
	if len(runes) > maxTitleRunes {
		return string(runes[:maxTitleRunes-1]) + "…"
	}
	return cmp.Or(string(runes), "Plan")
}

// CurrentPlan returns a context that holds the conversation's stored plan, for the agents so named.
func CurrentPlan(store *plans.Store, agents ...string) contexts.Context {
	current := planContext(func(ctx context.Context) (*plans.Plan, error) {
		plan, _, err := store.Current(ctx, plans.Origin{Run: runtime.RunID(ctx), UserTurns: runtime.UserTurns(runtime.History(ctx))})
		return plan, err
	})
	current.Agents = agents
	return current
}

func planContext(read func(context.Context) (*plans.Plan, error)) contexts.Context {
	return contexts.Context{Name: "plan", Priority: contexts.PriorityPlan, Compute: func(ctx context.Context) (string, string, error) {
		plan, err := read(ctx)
		if plan == nil {
			return "", "", err
		}
		// The usual short form points to getPlan, which these agents lack.
		outline := *plan
		outline.Content = "(Its content was left out to save space.)"
		return plans.Full(*plan), plans.Full(outline), nil
	}}
}
