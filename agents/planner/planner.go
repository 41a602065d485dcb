// Package planner writes plans. A [Planner] reads a conversation and a task,
// reasons in private, and gives back only the plan's text.
package planner

import (
	"cmp"
	"context"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/deputy/deputy/agents/planner/internal/brief"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

// Name is the planner's name as an agent, by which a context can be narrowed to it.
const Name = "planner"

const (
	defaultSystem       = "You are an expert at turning a conversation into a plan of action."
	defaultInstructions = "Read the whole conversation, then plan the task at its end. " +
		"Every number, date, name, limit and approval that the user mentioned is a constraint: carry each one into the plan, " +
		"with only its newest value. Take facts from the conversation, not from the task. Invent nothing."
	defaultExpectedOutput = `Write a concise action plan in the user's language, with:
- a one-line objective
- the key constraints
- 3 to 5 numbered steps
- the next action`
	defaultDescription = "Create or revise an action plan, rollout, checklist or roadmap. It already sees the whole conversation."
)

// Config describes a planner. Only Model is required.
type Config struct {
	Model runtime.Model

	// System says who the planner is, Instructions how it works, and ExpectedOutput what
	// a plan looks like: by default an objective, constraints, 3 to 5 steps and a next action.
	// With an ExpectedOutput of your own, the model writes the text itself, and code does not check it.
	System, Instructions, ExpectedOutput string
	// Description tells the calling agent when to use the tool.
	Description string

	// Plans, if set, stores each plan. Within a conversation the planner revises the one that is meant, or starts another.
	Plans *plans.Store
	// NeedsApproval has each plan that it stores wait for an operator.
	NeedsApproval bool

	// Inject picks what the planner sees of the conversation. The default is all of it.
	Inject   runtime.Injection
	Contexts []contexts.Context
	Tools    []runtime.Tool
	// Middleware is added to any that it inherits.
	Middleware []*runtime.Middleware

	// Settings.Task defaults to "plan".
	Settings  runtime.Settings
	Limits    runtime.Limits
	Budget    runtime.Budget
	Observers []*runtime.Observer
}

// Planner writes plans as text. It is safe to share.
type Planner struct {
	config Config
	// agent writes the brief and the plan in one reply, and reviser also says which plan. A guided model has a simpler form for each job.
	agent, reviser *runtime.Agent
	guided         map[job]*runtime.Agent
	notes          *lru.Cache[noteKey, brief.Notes]
}

// job says whether a guided model is briefed message by message, and whether there is a plan already.
type job struct{ briefed, revising bool }

// New returns a planner.
func New(config Config) (*Planner, error) {
	config.Settings.Task = cmp.Or(config.Settings.Task, "plan")
	notes, failure := lru.New[noteKey, brief.Notes](notedMessages)
	p := &Planner{config: config, notes: notes, guided: map[job]*runtime.Agent{}}
	agent := func(fields []property, form string, prepare func(context.Context, []runtime.Message) ([]runtime.Message, error), chooses bool) *runtime.Agent {
		if config.ExpectedOutput != "" {
			fields, form = textFields, textForm
		}
		if chooses {
			fields, form = slices.Insert(slices.Clone(fields), 1, newPlan, revises), form+choiceForm
		}
		agent, err := runtime.New(runtime.Config{
			Name: Name, Model: config.Model, Prepare: prepare,
			Instructions: strings.Join([]string{
				cmp.Or(config.System, defaultSystem),
				cmp.Or(config.Instructions, defaultInstructions),
				cmp.Or(config.ExpectedOutput, defaultExpectedOutput),
			}, "\n\n"),
			Output:   &runtime.Output{Name: "plan", Schema: schema(fields...), Form: form, Field: answerField, Render: render, Check: classify},
			Contexts: config.Contexts, Tools: config.Tools, Middleware: config.Middleware,
			Settings: config.Settings, Limits: config.Limits, Budget: config.Budget, Observers: config.Observers,
		})
		failure = cmp.Or(failure, err)
		return agent
	}
	p.agent, p.reviser = agent(wholeFields, wholeForm, nil, false), agent(wholeFields, wholeForm, nil, true)
	for _, j := range []job{{}, {briefed: true}, {revising: true}, {briefed: true, revising: true}} {
		p.guided[j] = agent(j.fields(), guidedForm, func(ctx context.Context, history []runtime.Message) ([]runtime.Message, error) {
			if err := draftOf(ctx).choosePlan(ctx); err != nil || !j.briefed {
				return history, err
			}
			return p.gather(ctx, history)
		}, false)
	}
	if failure != nil {
		return nil, failure
	}
	return p, nil
}
