// Package service is Deputy assembled: a config file turned into agents, a
// store and the rules for who may call them. The HTTP handlers, the dashboard
// and the commands all act through it, on behalf of the [journal.Scope] in their context.
package service

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/approval"
	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service/internal/access"
	"github.com/deputy/deputy/service/internal/admission"
	"github.com/deputy/deputy/service/internal/catalog"
	"github.com/deputy/deputy/service/internal/chat"
	"github.com/deputy/deputy/service/internal/erasure"
	"github.com/deputy/deputy/service/traces"
)

// Service is safe for concurrent use.
type Service struct {
	logger    *slog.Logger
	access    *access.Policy
	admission *admission.Controller
	bus       *bus.Bus
	recorder  *traces.Recorder

	healthChecks []healthCheck

	plans     *plans.Store
	catalog   *catalog.Catalog
	executor  *executor.Executor
	approvals approval.Inbox
	eraser    *erasure.Eraser
	// mayServe fails if the store is another bot's.
	mayServe func(until context.Context) error

	bot           chat.Bot
	conversations *memory.Conversations
	notes         *memory.Notes // nil unless memory is on
	chatwoot      *Chatwoot
	retention     time.Duration
	// drafts is the prefix of the subjects on which replies are streamed.
	drafts string
	// stopped ends when Work has returned, after which no answer can be expected from this process.
	stopped context.Context
	stop    context.CancelFunc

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
	if err == nil {
		err = s.openUpkeep(config)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Service) assemble(agents root.Config) (err error) {
	s.approvals = approval.Inbox{s.executor.Approvals(), s.plans.Approvals()}
	s.bot.Bus, s.bot.Plans, s.bot.Conversations, s.bot.Notes, s.bot.Logger = s.bus, s.plans, s.conversations, s.notes, s.logger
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
	agents.Toolsets = s.bot.Toolsets()
	if s.root, err = root.New(agents); err != nil {
		return err
	}
	s.bot.Root = s.root
	s.plain, err = runtime.New(runtime.Config{
		Name: "plain", Model: agents.Model, Budget: agents.Budget, Observers: agents.Observers, Middleware: agents.Middleware,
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
func (s *Service) Plans() Plans { return Plans{s.plans, s.executor, s.eraser} }

// Approvals returns all that waits for a person.
func (s *Service) Approvals() approval.Inbox { return s.approvals }

// Planner returns the planner alone, which saves nothing, or nil if there is no model.
func (s *Service) Planner() *planner.Planner { return s.planner }

// Logger returns the configured logger.
func (s *Service) Logger() *slog.Logger { return s.logger }

// Work takes the queued work of every process until ctx ends, and then hands over what is unfinished.
// A process that does not call it runs only the executions that it starts, and answers no stored conversation.
func (s *Service) Work(ctx context.Context) error {
	defer s.stop()
	if err := s.beginWork(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.executor.Work(ctx) })
	if s.root != nil {
		group.Go(func() error { return s.conversations.Work(ctx) })
	}
	if s.retention > 0 {
		group.Go(func() error { return s.retain(ctx) })
	}
	return group.Wait()
}

// Conversations returns the stored conversations. Unlike the service's own methods, it checks neither roles nor limits.
func (s *Service) Conversations() *memory.Conversations { return s.conversations }

// Notes returns what is remembered of users, or nil if memory is off.
func (s *Service) Notes() *memory.Notes { return s.notes }
