package service

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/textfile"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
)

// ErrNoModel refuses what needs a model when none is configured.
var ErrNoModel = errors.New("no model is configured: pass --model PROVIDER/MODEL, or --local to run an open model on this machine")

// agentNames are those that a configured context can be narrowed to.
var agentNames = []string{root.Name, planner.Name, executor.Name, executor.WorkerName, executor.VerifierName}

// NewPlanner returns the configured planner alone. It needs no store and saves nothing.
func NewPlanner(config Config) (*planner.Planner, error) {
	agents, err := config.agents()
	if err != nil {
		return nil, err
	}
	if agents.Planner.Model == nil {
		return nil, ErrNoModel
	}
	return standalonePlanner(agents)
}

// standalonePlanner gives the planner what it would otherwise get from the root.
func standalonePlanner(agents root.Config) (*planner.Planner, error) {
	config := agents.Planner
	config.Contexts, config.Limits, config.Observers, config.Middleware = agents.Contexts, agents.Limits, agents.Observers, agents.Middleware
	return planner.New(config)
}

// agents opens the models and reads the contexts. A model that is not configured is nil.
func (c Config) agents() (agents root.Config, err error) {
	budget := runtime.Budget{History: c.Limits.HistoryTokens, Contexts: c.Limits.ContextTokens}
	agents = root.Config{
		Instructions: c.Root.Instructions, Delivery: c.Planner.Delivery, Observers: c.Go.Observers, Middleware: c.Go.Middleware,
		Limits: runtime.Limits{Steps: c.Limits.Steps, Depth: c.Limits.Depth, Tokens: c.Limits.Tokens}, Budget: budget,
		Planner: planner.Config{System: c.Planner.System, Instructions: c.Planner.Instructions, ExpectedOutput: c.Planner.ExpectedOutput, Budget: budget},
	}
	if err := c.Planner.Delivery.Check(); err != nil {
		return agents, err
	}
	agents.Planner.NeedsApproval = c.Planner.Approval == string(runtime.ApprovalOperator)
	if !agents.Planner.NeedsApproval && cmp.Or(c.Planner.Approval, "none") != "none" {
		return agents, fmt.Errorf("planner: unknown approval %q: use none or operator", c.Planner.Approval)
	}
	if agents.Model, err = openModel(c.Go.Model, c.Model); err != nil {
		return agents, fmt.Errorf("model: %w", err)
	}
	if agents.Planner.Model, err = openModel(c.Go.PlannerModel, c.Planner.Model); err != nil {
		return agents, fmt.Errorf("planner model: %w", err)
	}
	if agents.Planner.Model == nil {
		agents.Planner.Model = agents.Model
	}
	for i, configured := range c.Contexts {
		loaded, err := configured.load()
		if err != nil {
			return agents, fmt.Errorf("context %d (%s): %w", i+1, cmp.Or(configured.Name, configured.File), err)
		}
		agents.Contexts = append(agents.Contexts, loaded)
	}
	agents.Contexts = append(agents.Contexts, c.Go.Contexts...)
	if c.Timezone != "" {
		zone, err := time.LoadLocation(c.Timezone)
		if err != nil {
			return agents, fmt.Errorf("timezone: %w: use a name such as Europe/Berlin", err)
		}
		agents.Contexts = append(agents.Contexts, contexts.Date(zone))
	}
	return agents, nil
}

func openModel(supplied runtime.Model, config models.Config) (runtime.Model, error) {
	switch {
	case supplied != nil:
		return runtime.HideThinking(supplied), nil
	case reflect.ValueOf(config).IsZero():
		return nil, nil
	}
	return models.New(config)
}

func (c ContextConfig) load() (contexts.Context, error) {
	loaded := contexts.Context{Name: c.Name, Text: c.Text, Short: c.Short, Required: c.Required, Agents: c.Agents}
	if c.Priority != nil {
		loaded.Priority = *c.Priority
	}
	switch {
	case c.Name == "":
		return loaded, errors.New("it needs a name")
	case (c.File == "") == (c.Text == ""):
		return loaded, errors.New("give it either a file or a text")
	case c.Priority != nil && *c.Priority < 1:
		return loaded, errors.New("its priority must be 1 or more")
	}
	for _, agent := range c.Agents {
		if !slices.Contains(agentNames, agent) {
			return loaded, fmt.Errorf("there is no agent %q: use %s", agent, strings.Join(agentNames, ", "))
		}
	}
	if c.File != "" {
		text, err := textfile.Read(c.File)
		if err != nil {
			return loaded, err
		}
		loaded.Text = string(text)
	}
	if loaded.Text = strings.TrimSpace(loaded.Text); loaded.Text == "" && c.Required {
		return loaded, errors.New("it is required, but empty")
	}
	return loaded, nil
}
