package planner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/runtime"
)

// maxSteps limits a [Graph].
const maxSteps = 10_000

// ErrInvalidGraph is what [Graph.Check] fails with.
var ErrInvalidGraph = errors.New("invalid plan")

// Step is one node of a [Graph].
type Step struct {
	ID          string `json:"id"`
	Description string `json:"description"`
	Tool        string `json:"tool,omitzero"`
	// Params are the tool's arguments, which may hold references: see [Resolve].
	// Without them, an agent has to work the step out.
	Params jsontext.Value `json:"params,omitzero"`
	// DependsOn, if nil, means the step before. An empty list makes the step independent.
	DependsOn []string `json:"dependsOn,omitzero"`
	// DoneWhen is what a verifier holds the result to.
	DoneWhen string `json:"doneWhen,omitzero"`
	// PlanStep is the number of the stored plan's step that it carries out, if any.
	PlanStep int `json:"planStep,omitzero"`
}

// Refers reports whether the step's call depends on another's result.
func (s Step) Refers() bool { return len(references(s.Params)) > 0 }

// Graph is a plan whose steps depend on each other.
type Graph struct {
	Steps     []Step `json:"steps"`
	Rationale string `json:"rationale,omitzero"`
}

var graphSchema, _ = runtime.ParseSchema([]byte(`{"type": "object", "required": ["steps"], "properties": {
	"steps": {"type": "array", "items": {"type": "object", "required": ["id", "description"], "properties": {
		"id": {"type": "string", "description": "Short and unique, such as s1."},
		"description": {"type": "string"},
		"tool": {"type": "string", "description": "The exact name of one tool. Leave it out for a step of thinking or writing."},
		"params": {"type": "object", "additionalProperties": true, "description": "The tool's arguments. The string ${s1} stands for the result of step s1, and ${s1.items[0].id} for a part of it. A number may be a sum, as in ${s1.price} + ${s2}. Leave params out if they must be worked out in any other way from earlier results."},
		"dependsOn": {"type": "array", "items": {"type": "string"}, "description": "The steps that must finish first, including all that params refers to. With [] the step runs at once, beside the others."},
		"doneWhen": {"type": "string", "description": "What a good result shows."}}}},
	"rationale": {"type": "string"}}}`))

// PlanGraphSchema is the schema of a [Graph] that carries out a stored plan.
var PlanGraphSchema, _ = runtime.ParseSchema(bytes.Replace(graphSchema.JSON(), []byte(`"tool":{`),
	[]byte(`"planStep":{"type":"integer","description":"The number of the agreed plan's step that this carries out."},"tool":{`), 1))

// NewGraph returns a planner of graphs over tools. It describes them to the
// model, unless config has a ToolCatalog, and sends back a graph that fails [Graph.Check].
func NewGraph(config TypedConfig[Graph], tools ...runtime.Tool) (*Typed[Graph], error) {
	if config.ToolCatalog == nil {
		config.ToolCatalog = Fixed(Catalog(tools))
	}
	check := config.Check
	config.Check = func(ctx context.Context, g Graph) error {
		if err := g.Check(tools); err != nil || check == nil {
			return err
		}
		return check(ctx, g)
	}
	return NewTyped(config)
}

// Catalog describes tools to a planner.
func Catalog(tools []runtime.Tool) string {
	if len(tools) == 0 {
		return "There are no tools."
	}
	var text strings.Builder
	for _, tool := range tools {
		note := ""
		if tool.Approval != "" {
			note = " (waits for approval by itself: plan no step for that)"
		} else if !tool.ReadOnly {
			note = " (changes things)"
		}
		fmt.Fprintf(&text, "- %s%s: %s\n  Parameters: %s\n", tool.Name, note, tool.Description, tool.Offered().JSON())
	}
	return text.String()
}

// Explicit returns the steps with each DependsOn spelled out and free of repeats, and a null Params as none.
func (g Graph) Explicit() []Step {
	steps := slices.Clone(g.Steps)
	for i := range steps {
		step := &steps[i]
		if step.DependsOn == nil && i > 0 {
			step.DependsOn = []string{steps[i-1].ID}
		}
		unique, seen := []string{}, map[string]bool{}
		for _, id := range step.DependsOn {
			if !seen[id] {
				unique, seen[id] = append(unique, id), true
			}
		}
		step.DependsOn = unique
		if step.Params.Kind() == 'n' {
			step.Params = nil
		}
	}
	return steps
}
