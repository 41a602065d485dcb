package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

// ExecutorConfig configures executions. See [executor.Config] for the defaults.
type ExecutorConfig struct {
	Instructions  string        `yaml:"instructions"`
	MaxIterations int           `yaml:"max_iterations"`
	MaxReplans    *int          `yaml:"max_replans"`
	Verify        *bool         `yaml:"verify"`
	Temperature   *float64      `yaml:"temperature"`
	Concurrency   int           `yaml:"concurrency"`
	Lease         time.Duration `yaml:"lease"`
}

// openExecutor also gives the root its tools. With an empty catalog it gets none, so that a plan ends its turn.
func (s *Service) openExecutor(ctx context.Context, config Config, agents *root.Config) (err error) {
	if s.catalog, err = s.openTools(ctx, config); err != nil {
		return err
	}
	c, model := config.Executor, agents.Model
	if model == nil {
		model = agents.Planner.Model
	}
	s.guard = &tools.Guard{Log: s.bus, Authorize: config.Go.Authorize}
	s.executor, err = executor.New(executor.Config{
		Model: model, PlannerModel: agents.Planner.Model, Instructions: c.Instructions, Contexts: agents.Contexts,
		Tools: s.catalog, Guard: s.guard, Approvers: []runtime.Approval{runtime.ApprovalUser, runtime.ApprovalOperator},
		Queue: s.bus, Plans: s.plans, Settled: s.settled, Lease: c.Lease, Logger: s.logger, Observers: agents.Observers,
		MaxIterations: c.MaxIterations, MaxReplans: c.MaxReplans, Verify: c.Verify, Temperature: c.Temperature, Concurrency: c.Concurrency,
	})
	if err == nil && len(s.catalog) > 0 {
		agents.Tools = append(agents.Tools, s.executor.Tools()...)
	}
	return err
}

func (s *Service) closeExecutor() {
	if s.executor != nil {
		s.executor.Close()
	}
	for _, server := range s.mcpServers {
		server.Close()
	}
}

// Executions returns the executor.
func (s *Service) Executions() *executor.Executor { return s.executor }

type requestKey struct{}

// WithRequestKey gives [Service.Chat] the key that a client sends again with each retry.
// Without a conversation id, it tells a retry from an equal request.
func WithRequestKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, requestKey{}, key)
}

// attempt runs the root as one attempt at a turn, whose actions happen once however many there are.
// The id is that of [tools.Guard.Begin].
func (s *Service) attempt(ctx context.Context, id string, history []runtime.Message) Turn {
	if len(s.catalog) == 0 {
		return s.rootFor(ctx).Stream(ctx, history...)
	}
	return func(yield func(runtime.Event, error) bool) {
		ctx, end := s.guard.Begin(ctx, id, history)
		answered := false
		defer func() { end(answered) }()
		for event, err := range s.rootFor(ctx).Stream(ctx, history...) {
			if !yield(event, err) || err != nil {
				return
			} else if s.couldNotRecord(event) {
				yield(runtime.Event{}, event.Err)
				return
			}
		}
		answered = ctx.Err() == nil
	}
}

// couldNotRecord reports an action that was refused because the store is down. The caller should try again later.
func (s *Service) couldNotRecord(event runtime.Event) bool {
	return event.Kind == runtime.ToolEnd && errors.Is(event.Err, journal.ErrUnavailable) &&
		(event.Tool.Call.Name == executor.ToolName || slices.ContainsFunc(s.catalog, func(t runtime.Tool) bool { return t.Name == event.Tool.Call.Name }))
}
