// Package planner writes plans. A [Planner] reads a conversation and a task,
// reasons in private, and gives back only the plan's text.
package planner

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

// Name is the planner's name as an agent, by which a context can be narrowed to it.
const Name = "planner"

const (
	defaultSystem       = "You are an expert at turning a conversation into a plan of action."
	defaultInstructions = "Read the whole conversation, then plan the task at its end. " +
		"Every number, date, name, limit and approval that the user mentioned is a constraint: carry each one into the plan. Invent nothing."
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
	System, Instructions, ExpectedOutput string
	// Description tells the calling agent when to use the tool.
	Description string

	// Plans, if set, stores each plan. Within a conversation the planner reads its current plan and revises that.
	Plans *plans.Store

	// Inject picks what the planner sees of the conversation. The default is all of it.
	Inject   runtime.Injection
	Contexts []contexts.Context
	Tools    []runtime.Tool

	// Settings.Task defaults to "plan".
	Settings  runtime.Settings
	Limits    runtime.Limits
	Budget    runtime.Budget
	Observers []*runtime.Observer
}

// Planner writes plans as text. It is safe to share.
type Planner struct {
	agent  *runtime.Agent
	config Config
}

type reply struct {
	Reasoning   string `json:"reasoning" jsonschema:"your private notes, kept short"`
	FinalAnswer string `json:"final_answer" jsonschema:"the complete plan as Markdown text, and is all that the user sees"`
	NeedsInput  bool   `json:"needs_input" jsonschema:"false, unless you cannot plan at all and final_answer is a question instead"`
}

var replySchema = runtime.SchemaFor[reply]()

// New returns a planner.
func New(config Config) (*Planner, error) {
	config.Settings.Task = cmp.Or(config.Settings.Task, "plan")
	agent, err := runtime.New(runtime.Config{
		Name: Name, Model: config.Model,
		Instructions: strings.Join([]string{
			cmp.Or(config.System, defaultSystem),
			cmp.Or(config.Instructions, defaultInstructions),
			cmp.Or(config.ExpectedOutput, defaultExpectedOutput),
		}, "\n\n"),
		Output:   &runtime.Output{Name: "plan", Schema: replySchema, Field: "final_answer", Check: classify},
		Contexts: config.Contexts, Tools: config.Tools,
		Settings: config.Settings, Limits: config.Limits, Budget: config.Budget, Observers: config.Observers,
	})
	if err != nil {
		return nil, err
	}
	return &Planner{agent: agent, config: config}, nil
}

var (
	numberedStep = regexp.MustCompile(`(?:^|\s)[1-9][.)]\s`)
	bullet       = regexp.MustCompile(`(?m)^\s*[-*•]\s`)
	question     = regexp.MustCompile(`[?؟][*_"]*(?:\s|$)|？`)
)

// classify tells a question from a plan. Small models set the flag at random, so the text must bear it out.
func classify(_ context.Context, text string, object jsontext.Value) (runtime.Stop, error) {
	if !strings.ContainsFunc(text, unicode.IsLetter) {
		return "", errors.New("the plan holds no words")
	}
	flagged := jsonreply.Get(object, "needs_input").Kind() == 't'
	if !flagged && !strings.ContainsAny(text, "?؟？") {
		return runtime.StopAnswered, nil
	}
	count := func(pattern *regexp.Regexp) int { return len(pattern.FindAllStringIndex(text, -1)) }
	steps, questions := count(numberedStep), count(question)
	onlyAsks := questions > 0 && questions >= steps+count(bullet) && strings.Count(text, "\n") <= 2*questions+1
	if onlyAsks || flagged && (steps < 3 || questions >= steps) {
		return runtime.StopNeedsInput, nil
	}
	return runtime.StopAnswered, nil
}
