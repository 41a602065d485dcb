package planner

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/runtime"
)

const typedInstructions = "You break a goal down into a plan. You do not carry it out. " +
	"Keep every number, date, name and limit that the user gave, and invent nothing."

// Input is what a [Typed] planner is asked to plan.
type Input struct {
	Goal   string
	Images []runtime.Image
	// History is the conversation that led to the goal.
	History []runtime.Message
	// ContextOverride is added to the system context for this call.
	ContextOverride string
}

// Text is a part of the prompt, computed for each call.
type Text func(context.Context, Input) (string, error)

// Fixed returns a [Text] that never changes.
func Fixed(text string) Text {
	return func(context.Context, Input) (string, error) { return text, nil }
}

// Result is a plan with what it took to make.
type Result[T any] struct {
	Plan  T
	Model string
	// Usage includes the cost.
	Usage    runtime.Usage
	Latency  time.Duration
	Attempts int
}

// TypedConfig describes a planner whose plans are values of T. Only Model is required.
type TypedConfig[T any] struct {
	Model runtime.Model

	// Schema defaults to that of T. With a schema of your own, T may be [jsontext.Value].
	// A top-level "reasoning" field is the model's scratch space, and is never returned.
	Schema *runtime.Schema
	// SchemaName defaults to "plan".
	SchemaName string
	// Check can refuse a plan that fits the schema, with a reason for the model.
	Check func(context.Context, T) error

	Strategy, ToolCatalog, Examples, SystemContext Text
	Contexts                                       []contexts.Context

	// Settings.Task defaults to "plan" and Settings.Temperature to 0.2.
	Settings  runtime.Settings
	Budget    runtime.Budget
	Observers []*runtime.Observer

	OnBeforeCall func(context.Context, Input)
	OnResult     func(context.Context, Input, Result[T])
	OnError      func(context.Context, Input, error)
}

// Typed writes plans as values of T, and runs nothing. It is safe to share.
type Typed[T any] struct {
	agent  *runtime.Agent
	config TypedConfig[T]
}

// NewTyped returns a planner for the caller's type. For a ready one, see [NewGraph].
func NewTyped[T any](config TypedConfig[T]) (*Typed[T], error) {
	if _, isGraph := any(new(T)).(*Graph); isGraph {
		config.Schema = cmp.Or(config.Schema, graphSchema)
	} else if config.Schema == nil {
		config.Schema = runtime.SchemaFor[T]()
	}
	config.Settings.Task = cmp.Or(config.Settings.Task, "plan")
	config.Settings.Temperature = cmp.Or(config.Settings.Temperature, new(0.2))
	p := &Typed[T]{config: config}
	var err error
	p.agent, err = runtime.New(runtime.Config{
		Name: Name, Model: config.Model, Instructions: typedInstructions,
		Output:   &runtime.Output{Name: cmp.Or(config.SchemaName, "plan"), Schema: config.Schema, Check: p.check},
		Contexts: config.Contexts, Settings: config.Settings, Budget: config.Budget, Observers: config.Observers,
	})
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Typed[T]) check(ctx context.Context, _ string, object jsontext.Value) (runtime.Stop, error) {
	plan, err := decode[T](object)
	if err == nil && p.config.Check != nil {
		err = p.config.Check(ctx, plan)
	}
	return runtime.StopAnswered, err
}

// decode follows the rules of encoding/json, which users' types expect.
func decode[T any](object jsontext.Value) (plan T, err error) {
	err = json.Unmarshal(object, &plan, jsonv1.DefaultOptionsV1())
	return plan, err
}

// Plan plans a goal. An invalid plan is sent back once with what is wrong;
// after that the error is [runtime.ErrNoAnswer], and wraps the flaw.
func (p *Typed[T]) Plan(ctx context.Context, in Input) (Result[T], error) {
	if p.config.OnBeforeCall != nil {
		p.config.OnBeforeCall(ctx, in)
	}
	result, err := p.plan(ctx, in)
	switch {
	case err != nil && p.config.OnError != nil:
		p.config.OnError(ctx, in, err)
	case err == nil && p.config.OnResult != nil:
		p.config.OnResult(ctx, in, result)
	}
	return result, err
}

func (p *Typed[T]) plan(ctx context.Context, in Input) (result Result[T], err error) {
	brief, err := runtime.Brief(in.History, in.Goal, nil)
	if err != nil {
		return result, err
	}
	brief[len(brief)-1].Images = in.Images
	sections, err := p.sections(ctx, in)
	if err != nil {
		return result, err
	}
	var object jsontext.Value
	for event, err := range p.agent.Stream(ctx, append(brief, runtime.System(sections))...) {
		switch {
		case err != nil:
			return result, err
		case event.Kind == runtime.ModelEnd:
			result.Model, result.Attempts = event.Model.Name, event.Model.Number
		case event.Result != nil:
			object, result.Usage, result.Latency = event.Result.Output, event.Result.Usage, event.Result.Duration
		}
	}
	result.Plan, err = decode[T](object)
	return result, err
}

func (p *Typed[T]) sections(ctx context.Context, in Input) (string, error) {
	var sections []string
	for _, section := range []struct {
		heading, added string
		text           Text
	}{
		{"Strategy", "", p.config.Strategy},
		{"Tools", "", p.config.ToolCatalog},
		{"Examples", "", p.config.Examples},
		{"Context", in.ContextOverride, p.config.SystemContext},
	} {
		var text string
		if section.text != nil {
			var err error
			if text, err = section.text(ctx, in); err != nil {
				return "", fmt.Errorf("compute the planner's %s: %w", strings.ToLower(section.heading), err)
			}
		}
		if text = strings.TrimSpace(text + "\n\n" + section.added); text != "" {
			sections = append(sections, "## "+section.heading+"\n"+text)
		}
	}
	return strings.Join(sections, "\n\n"), nil
}
