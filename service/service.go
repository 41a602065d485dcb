// Package service is Deputy assembled: a config file turned into agents, a
// store and the rules for who may call them. The HTTP handlers, the dashboard
// and the commands all act through it, on behalf of the [journal.Scope] in their context.
package service

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service/internal/access"
	"github.com/deputy/deputy/service/traces"
	"github.com/deputy/deputy/tools"
)

// Service is safe for concurrent use.
type Service struct {
	logger   *slog.Logger
	access   *access.Policy
	bus      *bus.Bus
	plans    *plans.Store
	recorder *traces.Recorder

	healthChecks []healthCheck

	catalog    []runtime.Tool
	mcpServers []*tools.MCP
	guard      *tools.Guard
	executor   *executor.Executor

	support

	// The agents are nil without a model.
	root, plain *runtime.Agent
	planner     *planner.Planner
	// clientPriority ranks a client's system message below every context of the operator.
	clientPriority int
}

// Open checks the configuration and connects to the store. The context bounds only that.
func Open(ctx context.Context, config Config) (*Service, error) {
	agents, err := config.agents()
	if err != nil {
		return nil, err
	}
	s := &Service{logger: cmp.Or(config.Go.Logger, slog.Default())}
	if s.access, err = access.New(config.Keys, config.CORSOrigins); err != nil {
		return nil, err
	}
	if s.bus, err = openBus(ctx, config); err != nil {
		return nil, err
	}
	s.addHealthCheck("store", func(context.Context) bool { return s.bus.Connected() })
	s.plans = plans.NewStore(promptLog{s.bus})
	agents.Observers = s.record(config.Traces, agents.Observers)
	if err = s.openSupport(config, &agents); err == nil {
		err = s.openExecutor(ctx, config, &agents)
	}
	if err == nil {
		err = s.assemble(agents)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Service) assemble(agents root.Config) (err error) {
	s.clientPriority = contexts.PriorityDefault - 1
	for _, c := range agents.Contexts {
		s.clientPriority = min(s.clientPriority, cmp.Or(cmp.Or(c.Priority, contexts.PriorityDefault)-1, -1))
	}
	if agents.Planner.Model != nil {
		if s.planner, err = standalonePlanner(agents); err != nil {
			return err
		}
	}
	agents.Planner.Plans = s.plans
	if agents.Model == nil {
		return nil
	}
	if err := s.buildRoots(agents); err != nil {
		return err
	}
	s.plain, err = runtime.New(runtime.Config{
		Name: "plain", Model: agents.Model, Budget: agents.Budget, Observers: agents.Observers,
		Contexts: []contexts.Context{{Name: contexts.DateName}}, // empty, so that not even the date is added
	})
	return err
}

// Close waits for the actions under way, and disconnects from the store.
func (s *Service) Close() error {
	s.closeExecutor()
	s.recorder.Observer().Flush()
	return s.bus.Close()
}

// Bus returns the store. It does not check who is asking.
func (s *Service) Bus() *bus.Bus { return s.bus }

// Plans returns the plan documents.
func (s *Service) Plans() Plans { return Plans{s.plans, s.executor} }

// Planner returns the planner alone, which saves nothing, or nil if there is no model.
func (s *Service) Planner() *planner.Planner { return s.planner }

// Logger returns the configured logger.
func (s *Service) Logger() *slog.Logger { return s.logger }
