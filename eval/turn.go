package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service"
	"github.com/deputy/deputy/tools"
)

// Turn is what the bot did with a case.
type Turn struct {
	Reply string `json:"reply"`
	Calls []Call `json:"calls"`
	// Plan is the text that was saved, if any, and PlanNumber its place among the conversation's plans.
	Plan       string `json:"plan,omitzero"`
	PlanNumber int    `json:"planNumber,omitzero"`
	// Progress is the status of each step of the current plan.
	Progress []plans.Status `json:"progress,omitempty"`
	// Unstubbed names the tools that failed because the case has no result for them.
	Unstubbed []string `json:"unstubbed,omitempty"`
}

// rehearsal is one run of a case. It has a bot and a store of its own, so that no case affects another.
type rehearsal struct {
	Case

	mu    sync.Mutex
	turn  Turn
	usage runtime.Usage
	// failure is the bot's own, as opposed to a fault in its configuration.
	failure error
}

func (r *rehearsal) play(ctx context.Context, config service.Config) error {
	dir, err := os.MkdirTemp("", "deputy-eval")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	meter := &runtime.Observer{Observe: r.count}
	defer meter.Flush()
	config.Go.Observers, config.Go.Authorize = append(slices.Clip(config.Go.Observers), meter), r.recording(config.Go.Authorize)
	bot, err := service.Open(ctx, config.Rehearsal(dir, r.stub))
	if err != nil {
		return err
	}
	defer bot.Close()
	if bot.Planner() == nil {
		return service.ErrNoModel
	}

	ctx = journal.WithScope(ctx, journal.Scope{User: cmp.Or(r.User, "eval"), Conversation: "eval"})
	if err := r.seed(ctx, bot.Plans().Store); err != nil {
		return err
	}
	act := r.chat
	if r.Goal != "" {
		act = r.execute
	}
	r.turn.Reply, r.failure = act(ctx, bot)
	// The empty turn stands for the next one, so that a plan of this turn counts.
	after, err := bot.Plans().Conversation(ctx, plans.Origin{UserTurns: append(runtime.UserTurns(r.Messages), "")})
	for i, plan := range after.Plans {
		if i >= len(r.Plans) || plan.Version > 1 {
			r.turn.Plan, r.turn.PlanNumber = plan.Content, i+1
		}
	}
	for _, step := range cmp.Or(after.Current, new(plans.Plan)).Steps {
		r.turn.Progress = append(r.turn.Progress, step.Status)
	}
	return err
}

// seed stores the case's plans as if they had been written before its first message. A plan's first line is its title.
func (r *rehearsal) seed(ctx context.Context, store *plans.Store) error {
	for i, content := range r.Plans {
		title, _, _ := strings.Cut(strings.TrimSpace(content), "\n")
		conversation, err := store.Conversation(ctx, plans.Origin{UserTurns: []string{""}})
		if err == nil {
			_, err = store.Write(ctx, conversation, plans.Origin{}, plans.Writing{Title: strings.TrimLeft(title, "# "), Content: strings.TrimSpace(content)})
		}
		if err != nil {
			return fmt.Errorf("case %q, plan %d: %w", r.Name, i+1, err)
		}
	}
	return nil
}

func (r *rehearsal) chat(ctx context.Context, bot *service.Service) (reply string, _ error) {
	turn, err := bot.Chat(ctx, r.Messages...)
	if err != nil {
		return "", err
	}
	for event, err := range turn {
		if reply += event.Text; err != nil {
			return reply, err
		} else if escapesGuard(event) {
			r.record(event.Tool.Call.Name, jsontext.Value(event.Tool.Call.Arguments))
		}
	}
	return reply, nil
}

// escapesGuard reports a call to the planner or to a made-up tool, or one whose arguments were refused.
func escapesGuard(event runtime.Event) bool {
	if event.Tool != nil && (!event.Tool.Known || event.Tool.Call.Name == "plan") {
		return event.Kind == runtime.ToolStart
	}
	return event.Tool != nil && errors.Is(event.Err, runtime.ErrInvalid)
}

func (r *rehearsal) execute(ctx context.Context, bot *service.Service) (string, error) {
	x, err := bot.Executions().Run(ctx, executor.Request{Goal: r.Goal})
	if err == nil && x.Error != "" {
		err = errors.New(x.Error)
	}
	return cmp.Or(x.FinalAnswer, x.Report()), err
}

func (r *rehearsal) stub(tool runtime.Tool) runtime.Tool {
	tool.Call = func(context.Context, jsontext.Value) (string, error) {
		switch result := r.Tools[tool.Name]; result.Kind() {
		case '"':
			return jsonreply.Text(result), nil
		case 0:
			r.mu.Lock()
			defer r.mu.Unlock()
			if !slices.Contains(r.turn.Unstubbed, tool.Name) {
				r.turn.Unstubbed = append(r.turn.Unstubbed, tool.Name)
			}
			return "", fmt.Errorf("%s is not available", tool.Name)
		default:
			compact := result.Clone()
			err := compact.Compact()
			return string(compact), err
		}
	}
	return tool
}

type authorizer = func(context.Context, tools.Request) (runtime.Approval, error)

// recording notes the calls where the guard sees them: with their bound arguments, whoever makes them, before any approval.
func (r *rehearsal) recording(authorize authorizer) authorizer {
	return func(ctx context.Context, request tools.Request) (runtime.Approval, error) {
		r.record(request.Tool.Name, request.Arguments)
		if authorize == nil {
			return "", nil
		}
		return authorize(ctx, request)
	}
}

func (r *rehearsal) record(tool string, arguments jsontext.Value) {
	if !arguments.IsValid() {
		arguments = jsonreply.Quote(string(arguments))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.turn.Calls = append(r.turn.Calls, Call{tool, arguments.Clone()})
}

func (r *rehearsal) count(_ context.Context, event runtime.Event) {
	if event.Kind == runtime.ModelEnd {
		r.usage = r.usage.Add(event.Model.Reply.Usage)
	}
}
