package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

// ErrNotSaved means that a plan was written but could not be stored.
var ErrNotSaved = errors.New("the plan was not saved")

const maxTitleRunes, maxShortBytes = 120, 4 << 10

// Outcome is what came of planning a task.
type Outcome struct {
	// Text is the plan. With NeedsInput it is a question for the user, and with NoPlan a reply to one who wanted no plan.
	Text               string
	NeedsInput, NoPlan bool
	// Title is the plan's objective, or else comes from the task.
	Title string
	// Brief is what the plan was checked against.
	Brief []Constraint
	// Saved is the stored plan, if there is a store.
	Saved *plans.Plan
	// Note tells the user what a revision changed, and whether the plan waits for approval.
	Note  string
	Usage runtime.Usage
}

// Plan plans a task in the light of a conversation. With [ErrNotSaved], the outcome still holds the text.
func (p *Planner) Plan(ctx context.Context, task string, history ...runtime.Message) (Outcome, error) {
	return p.plan(ctx, task, history, false, everyEvent)
}

func everyEvent(runtime.Event) bool { return true }

// Stream is [Planner.Plan] as a stream of events. After a question, the result's Stop is [runtime.StopNeedsInput].
func (p *Planner) Stream(ctx context.Context, task string, history ...runtime.Message) iter.Seq2[runtime.Event, error] {
	return func(yield func(runtime.Event, error) bool) {
		listening := true
		_, err := p.plan(ctx, task, history, false, func(event runtime.Event) bool {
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
		outcome, err := p.plan(ctx, in.Task, runtime.History(ctx), true, everyEvent)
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
			if runtime.Shown(ctx) {
				runtime.Say(ctx, outcome.Note)
			}
			return strings.TrimSuffix(outcome.Text+"\n\n"+outcome.Note, "\n\n"), nil
		}
		return fmt.Sprintf("%s\n\n(%v)", outcome.Text, err), nil
	})
	// It acts on nothing but its own document.
	tool.Delegates, tool.ReadOnly = true, true
	if p.config.Description == "" {
		tool.Cue = cue
	}
	return tool
}

// prepare returns a draft, and the run that will write it.
func (p *Planner) prepare(ctx context.Context, task string, history []runtime.Message, delegated bool) (*draft, iter.Seq2[runtime.Event, error], error) {
	origin := plans.Origin{Run: runtime.RunID(ctx)}
	if p.config.Plans != nil {
		origin.UserTurns = runtime.UserTurns(history)
	}
	if p.config.Inject != nil {
		history = p.config.Inject(slices.Clone(history))
	}
	messages, err := runtime.Brief(history, task, nil)
	if err != nil {
		return nil, nil, err
	}
	d := newDraft(task, history, delegated)
	d.origin, d.guided = origin, p.config.Model.Info(ctx).Guided
	if store := p.config.Plans; store != nil {
		var unread error
		d.stored, unread = store.Conversation(ctx, origin)
		if d.current = d.stored.Current; d.guided && d.current != nil {
			messages = withoutPlans(messages)
		}
		stored := planContext(func(context.Context) (plans.Conversation, error) { return d.visible(), unread })
		stored.Volatile = d.guided // so that a slow server need not read the conversation again
		ctx = runtime.WithContexts(ctx, stored)
	}
	agent := p.agent
	if d.guided {
		agent = p.guided[job{briefed: d.isLong(), revising: d.current != nil || d.shown > 0}]
	} else if d.current != nil {
		agent = p.reviser
	}
	return d, agent.Stream(context.WithValue(ctx, draftKey{}, d), messages...), nil
}

func (p *Planner) plan(ctx context.Context, task string, history []runtime.Message, delegated bool, yield func(runtime.Event) bool) (Outcome, error) {
	d, events, err := p.prepare(ctx, task, history, delegated)
	if err != nil {
		return Outcome{}, err
	}
	var own string
	for event, err := range events {
		own = cmp.Or(own, event.Run)
		switch {
		case err != nil:
			return Outcome{}, err
		case event.Run == own && event.Result != nil && event.Err == nil && event.Result.Stop != runtime.StopSuspended:
			// Whoever sees the last event may rely on the plan being stored.
			d.origin.Run = event.Root
			outcome, err := p.conclude(ctx, event.Result, d)
			yield(event)
			return outcome, err
		case !yield(event):
			return Outcome{}, context.Canceled
		}
	}
	return Outcome{}, runtime.ErrNoAnswer
}

// withoutPlans leaves a small model one version to revise: the stored one.
func withoutPlans(messages []runtime.Message) []runtime.Message {
	for i, m := range messages {
		if m.Role == runtime.RoleAssistant && isPlan(m.Text) {
			messages[i].Text = "(I wrote the plan.)"
		}
	}
	return messages
}

func (p *Planner) conclude(ctx context.Context, result *runtime.Result, d *draft) (Outcome, error) {
	for _, m := range jsonreply.Members(result.Output) { // a model may put them after its answer
		d.aim(m.Name, m.Value)
	}
	outcome := Outcome{
		Text: result.Text, Title: title(cmp.Or(d.page.objective, d.task)), Brief: d.constraints(), Usage: result.Usage,
		NeedsInput: result.Stop == runtime.StopNeedsInput, NoPlan: declined(result) || d.page.objective != "" && d.page.steps == 0,
	}
	if d.current != nil && (d.page.objective == "" || strings.HasPrefix(d.current.Content, "## "+d.page.objective+"\n")) {
		outcome.Title = d.current.Title // which a person may have chosen
	}
	if outcome.NeedsInput || outcome.NoPlan || p.config.Plans == nil {
		return outcome, nil
	}
	content, added := d.withFinished(outcome.Text)
	saved, err := p.config.Plans.Write(ctx, d.stored, d.origin, plans.Writing{
		Revises: d.current, Title: outcome.Title, Content: content, Constraints: d.page.sourced(), Pending: p.config.NeedsApproval,
	})
	if err != nil {
		return outcome, fmt.Errorf("%w: %w", ErrNotSaved, err)
	}
	notes := []string{added}
	if d.current != nil && d.current.ID == saved.ID {
		notes = append(notes, describeChanges(*d.current, saved, d.page.headings))
	}
	if saved.Metadata.Text(plans.ApprovalKey) == plans.Pending {
		notes = append(notes, "("+d.page.headings.orEnglish().pending+")")
	}
	outcome.Saved, outcome.Note = &saved, strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "\n\n")
	return outcome, nil
}

func title(task string) string {
	runes := []rune(strings.TrimSuffix(strings.Join(strings.Fields(task), " "), "."))
	if len(runes) > maxTitleRunes {
		return string(runes[:maxTitleRunes-1]) + "…"
	}
	return cmp.Or(string(runes), "Plan")
}

// CurrentPlan returns a context that holds the conversation's stored plans and how they stand, for the agents so named.
func CurrentPlan(store *plans.Store, agents ...string) contexts.Context {
	current := planContext(func(ctx context.Context) (plans.Conversation, error) {
		return store.Conversation(ctx, plans.OriginOf(ctx))
	})
	current.Agents = agents
	return current
}

// planContext gives up the other plans' content before the current one's.
func planContext(read func(context.Context) (plans.Conversation, error)) contexts.Context {
	return contexts.Context{Name: "plan", Priority: contexts.PriorityPlan, Compute: func(ctx context.Context) (string, string, error) {
		c, err := read(ctx)
		var whole, short []string
		for i, plan := range c.Plans {
			label, current := "", plan.ID == c.Current.ID
			if len(c.Plans) > 1 {
				label = fmt.Sprintf("Plan number %d%s:\n", i+1, map[bool]string{true: ", the current one"}[current])
			}
			if whole = append(whole, label+plans.Full(plan)); !current || len(c.Plans) == 1 || len(plan.Content) > maxShortBytes {
				plan.Content = "(Its content was left out to save space.)" // the usual short form points to getPlan, which these agents lack
			}
			short = append(short, label+plans.Full(plan))
		}
		return strings.Join(whole, "\n\n"), strings.Join(short, "\n\n"), err
	}}
}
