// Package root builds the agent that talks to the user and hands planning to a planner.
package root

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

// Name is the root's name as an agent, by which a context can be narrowed to it.
const Name = "root"

const (
	defaultInstructions = "You are a helpful assistant."
	delegation          = "When the user asks for a plan, rollout, checklist, roadmap or next steps, or wants one changed, " +
		"call the plan tool with a short task."
)

// Delivery says how a plan reaches the user.
type Delivery string

const (
	// Show streams the plan to the user as the planner writes it. If the root has no other tools, the turn ends there.
	Show Delivery = "show"
	// Relay gives the plan to the root alone, which words the answer.
	Relay Delivery = "relay"
)

// Check refuses an unknown delivery.
func (d Delivery) Check() error {
	if d != "" && d != Show && d != Relay {
		return fmt.Errorf("unknown delivery %q: use %s or %s", d, Show, Relay)
	}
	return nil
}

// Config describes a root agent. Only Model is required.
type Config struct {
	Model runtime.Model
	// Instructions are for the root alone. A line on when to call the planner is added.
	Instructions string
	// Contexts, such as a policy, reach the planner too unless they are narrowed.
	Contexts []contexts.Context
	// Tools, and what Toolsets choose for a run, are offered beside the plan tool.
	Tools    []runtime.Tool
	Toolsets []runtime.Toolset
	// Middleware also wraps the calls of the planner, other sub-agents and executions.
	Middleware []*runtime.Middleware

	// StepMiddleware, such as a guard's, wraps update_step, which is offered while a conversation has a stored plan with steps.
	StepMiddleware []*runtime.Middleware

	// Planner.Model defaults to Model.
	Planner planner.Config
	// Delivery defaults to [Show].
	Delivery Delivery

	Settings  runtime.Settings
	Limits    runtime.Limits
	Budget    runtime.Budget
	Observers []*runtime.Observer
}

// New returns a root agent with its planner.
func New(config Config) (*runtime.Agent, error) {
	if err := config.Delivery.Check(); err != nil {
		return nil, err
	}
	if config.Model == nil {
		return nil, fmt.Errorf("agent %q: it has no Model", Name)
	}
	model := runtime.HideThinking(config.Model)
	if config.Planner.Model == nil {
		config.Planner.Model = model
	}
	specialist, err := planner.New(config.Planner)
	if err != nil {
		return nil, err
	}
	plan := specialist.Tool()
	if plan.Show = config.Delivery != Relay; plan.Show && len(config.Tools) == 0 {
		plan = endsTurn(plan, config.Toolsets)
	}
	if store := config.Planner.Plans; store != nil {
		config.Contexts = append(slices.Clip(config.Contexts), planner.CurrentPlan(store, Name))
		config.Toolsets = append(slices.Clip(config.Toolsets), stepTools(store, config.StepMiddleware))
	}
	instructions := cmp.Or(config.Instructions, defaultInstructions)
	if plan.Cue == nil || !model.Info(context.Background()).Guided { // with a cue, the model never sees the tool
		instructions += "\n\n" + delegation
	}
	return runtime.New(runtime.Config{
		Name: Name, Model: model, Instructions: instructions,
		Contexts: config.Contexts, Tools: append([]runtime.Tool{plan}, config.Tools...), Toolsets: config.Toolsets, Middleware: config.Middleware,
		Settings: config.Settings, Limits: config.Limits, Budget: config.Budget, Observers: config.Observers,
	})
}

func stepTools(store *plans.Store, middleware []*runtime.Middleware) runtime.Toolset {
	return func(ctx context.Context) (tools []runtime.Tool, _ error) {
		if journal.ScopeOf(ctx).Conversation == "" {
			return nil, nil
		}
		// It is read as a context is, so that chat goes on at once while the store is down.
		_, err := contexts.Resolve(ctx, contexts.Computed("", func(ctx context.Context) (string, error) {
			c, err := store.Conversation(ctx, plans.OriginOf(ctx))
			if slices.ContainsFunc(c.Plans, func(plan plans.Plan) bool { return len(plan.Steps) > 0 }) {
				tools = runtime.Wrap([]runtime.Tool{store.StepTool(c)}, middleware...)
			}
			return "", err
		}))
		return tools, err
	}
}

// endsTurn has the tool end a turn in which there is no other to call.
func endsTurn(tool runtime.Tool, toolsets []runtime.Toolset) runtime.Tool {
	call := tool.Call
	tool.Call = func(ctx context.Context, arguments jsontext.Value) (string, error) {
		text, err := call(ctx, arguments)
		offers := func(toolset runtime.Toolset) bool {
			tools, _ := toolset(ctx) // the next step reports its error
			return len(tools) > 0
		}
		if !slices.ContainsFunc(toolsets, offers) {
			runtime.EndTurn(ctx, "")
		}
		return text, err
	}
	return tool
}
