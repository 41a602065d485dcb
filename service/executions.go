package service

import (
	"context"
	"errors"
	"time"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/approval"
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

// ApprovalsConfig says how long a call waits for each role. The defaults are a day and a week.
type ApprovalsConfig struct {
	UserExpiry     Age `yaml:"user_expiry"`
	OperatorExpiry Age `yaml:"operator_expiry"`
}

func (s *Service) openExecutor(ctx context.Context, config Config, agents *root.Config) (err error) {
	if config.Limits.ToolTokens < 0 {
		return errors.New("limits: tool_tokens must be positive")
	}
	if s.catalog, err = s.openCatalog(ctx, config); err != nil {
		return err
	}
	c, model := config.Executor, agents.Model
	if model == nil {
		model = agents.Planner.Model
	}
	guard := &tools.Guard{Log: s.bus, Authorize: config.Go.Authorize}
	agents.StepMiddleware = []*runtime.Middleware{guard.Middleware(nil)}
	s.executor, err = executor.New(executor.Config{
		Model: model, PlannerModel: agents.Planner.Model, Instructions: c.Instructions, Contexts: agents.Contexts,
		Toolset: s.catalog.Tools, ToolTokens: config.Limits.ToolTokens, Guard: guard, Middleware: agents.Middleware,
		Approvers: []runtime.Approval{runtime.ApprovalUser, runtime.ApprovalOperator},
		Expiry:    approval.Expiry{User: time.Duration(config.Approvals.UserExpiry), Operator: time.Duration(config.Approvals.OperatorExpiry)},
		Queue:     s.bus, Plans: s.plans, Review: agents.Planner.NeedsApproval, Settled: s.bot.Settled, Lease: c.Lease, Logger: s.logger, Observers: agents.Observers,
		MaxIterations: c.MaxIterations, MaxReplans: c.MaxReplans, Verify: c.Verify, Temperature: c.Temperature, Concurrency: c.Concurrency,
	})
	if s.bot.Executor = s.executor; !s.catalog.Empty() || config.Memory || s.bot.HandOffMessage != "" {
		s.bot.Guard = guard
	}
	return err
}

func (s *Service) closeExecutor() {
	if s.executor != nil {
		s.executor.Close()
	}
	if s.catalog != nil {
		s.catalog.Close()
	}
}

// Executions returns the executor.
func (s *Service) Executions() *executor.Executor { return s.executor }
