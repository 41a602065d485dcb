package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/deputy/deputy/contexts"
)

// Config describes an agent. Only Model is required.
type Config struct {
	// Name defaults to "agent". Name and Description are also those of [Agent.AsTool].
	Name, Description string
	Model             Model

	// Instructions open the system prompt and are never dropped.
	Instructions string
	// Contexts follow them, and reach sub-agents too unless narrowed.
	Contexts []contexts.Context
	Tools    []Tool
	// Toolsets add tools that depend on the run.
	Toolsets []Toolset
	// Middleware also wraps the calls of sub-agents and executions.
	Middleware []*Middleware
	// Output asks for a JSON object instead of free text.
	Output *Output
	// Prepare returns the conversation to work on, before the first model call. It may [Consult] the model.
	Prepare func(ctx context.Context, history []Message) ([]Message, error)

	Settings Settings
	Limits   Limits
	Budget   Budget
	// Observers also see the sub-agents.
	Observers []*Observer
}

// Budget caps the size of each request, in tokens. The model's context window always applies.
type Budget struct {
	Contexts, History int
	// Estimate defaults to [contexts.Estimate].
	Estimate contexts.Estimator
}

// Agent is a model with instructions and tools. It holds no state of a run and is safe to share.
type Agent struct {
	config Config
	tools  map[string]*Tool // by the name that the model sees
	specs  []ToolSpec
	output *output
}

// New checks a configuration and returns its agent.
func New(config Config) (*Agent, error) {
	config.Name = cmp.Or(config.Name, "agent")
	a, err := (&Agent{config: config}).with(config.Tools)
	if err == nil {
		err = a.build()
	}
	if err != nil {
		return nil, fmt.Errorf("agent %q: %w", config.Name, err)
	}
	return a, nil
}

func (a *Agent) build() (err error) {
	c := &a.config
	switch {
	case c.Model == nil:
		return errors.New("it has no Model")
	case min(c.Limits.Steps, c.Limits.Depth, c.Limits.Tokens) < 0:
		return errors.New("its Limits must not be negative")
	case min(c.Budget.Contexts, c.Budget.History) < 0:
		return errors.New("its Budget must not be negative")
	}
	c.Model = HideThinking(c.Model)
	c.Contexts, c.Observers = slices.Clone(c.Contexts), slices.Clone(c.Observers)
	c.Toolsets, c.Middleware = slices.Clone(c.Toolsets), slices.Clone(c.Middleware)
	if c.Budget.Estimate == nil {
		c.Budget.Estimate = contexts.Estimate
	}
	if c.Output != nil {
		a.output, err = newOutput(*c.Output)
	}
	return err
}

// Stream runs the agent on a conversation, which it does not change. The last
// event holds the [Result]; if the run failed, its error follows. Leaving the
// loop stops the run.
func (a *Agent) Stream(ctx context.Context, history ...Message) iter.Seq2[Event, error] {
	return a.stream(ctx, history, true)
}

func (a *Agent) stream(ctx context.Context, history []Message, watched bool) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		listening := true
		r := a.newRun(ctx, watched, func(event Event) {
			if listening && !yield(event, nil) {
				listening = false
				cancel()
			}
		})
		if err := r.execute(history); err != nil && listening {
			yield(Event{}, err)
		}
	}
}

// Run is [Agent.Stream] without the events. The result is set even with an error.
func (a *Agent) Run(ctx context.Context, history ...Message) (*Result, error) {
	return Drain(a.stream(ctx, history, false))
}

// Drain waits for the end of a stream and returns its result.
func Drain(events iter.Seq2[Event, error]) (*Result, error) {
	result := &Result{Stop: StopFailed}
	for event, err := range events {
		if err != nil {
			return result, err
		}
		result = cmp.Or(event.Result, result)
	}
	return result, nil
}
