// Package goldplans reads the corpus of gold plans, and makes up results for
// their steps that hold whatever later steps refer to.
package goldplans

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"
)

// Plan is a goal with the steps that achieve it.
type Plan struct {
	ID      string `json:"id"`
	Catalog string `json:"catalog"`
	Goal    string `json:"goal"`
	Steps   []Step `json:"steps"`
	// Tools are those of the catalog that the steps use.
	Tools []Tool `json:"-"`
}

// Tool is an entry of a catalog.
type Tool struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	Parameters  jsontext.Value `json:"parameters"`
}

// Step is one call.
type Step struct {
	ID           string         `json:"id"`
	Tool         string         `json:"tool"`
	Args         jsontext.Value `json:"args"`
	DependsOn    []string       `json:"depends_on"`
	SchemaErrors []string       `json:"schema_errors"`

	// Resolved is what the tool must be given, with its keys sorted, and Result what it gives back.
	Resolved, Result string `json:"-"`
}

var (
	reference = regexp.MustCompile(`\$(var\d+)([^$"]*)\$`)
	segment   = regexp.MustCompile(`\[0\]|[^.\[]+`)
)

// Valid reports whether no step is labelled with a schema error.
func (p Plan) Valid() bool {
	return !slices.ContainsFunc(p.Steps, func(s Step) bool { return len(s.SchemaErrors) > 0 })
}

// Graph returns the plan as Deputy's planner would write it.
func (p Plan) Graph() string {
	var steps []string
	for _, s := range p.Steps {
		needs, _ := json.Marshal(s.DependsOn) // it was read from JSON
		params := reference.ReplaceAllString(string(s.Args), "$${$1$2}")
		steps = append(steps, fmt.Sprintf(`{"id":%q,"description":%q,"tool":%[2]q,"params":%s,"dependsOn":%s}`, s.ID, s.Tool, params, needs))
	}
	return `{"steps":[` + strings.Join(steps, ",") + `]}`
}

// Find returns the step that makes this call, or -1.
func (p Plan) Find(tool, arguments string) int {
	sorted := jsontext.Value(arguments)
	_ = sorted.Canonicalize() // invalid JSON matches nothing
	return slices.IndexFunc(p.Steps, func(s Step) bool { return s.Tool == tool && s.Resolved == string(sorted) })
}

// Read returns the plans in a folder.
func Read(dir string) (plans []Plan, _ error) {
	var catalogs map[string][]Tool
	text, err := os.ReadFile(filepath.Join(dir, "catalogs.json"))
	lines, missing := os.ReadFile(filepath.Join(dir, "plans.jsonl"))
	if err := cmp.Or(err, missing, json.Unmarshal(text, &catalogs)); err != nil {
		return nil, err
	}
	for line := range bytes.Lines(lines) {
		var p Plan
		if err := json.Unmarshal(line, &p); err != nil {
			return nil, err
		}
		for _, tool := range catalogs[p.Catalog] {
			if slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Tool == tool.Name }) &&
				!slices.ContainsFunc(p.Tools, func(t Tool) bool { return t.Name == tool.Name }) {
				p.Tools = append(p.Tools, tool)
			}
		}
		if err := p.stub(); err != nil {
			return nil, fmt.Errorf("%s: %w", p.ID, err)
		}
		plans = append(plans, p)
	}
	return plans, nil
}

// stub gives each reference a value of the type that its place asks for, and then fills them in.
func (p *Plan) stub() error {
	values, sums, arguments := map[string]any{}, map[string]bool{}, make([]any, len(p.Steps))
	for i, s := range p.Steps {
		var schema jsonschema.Schema
		tool := p.Tools[slices.IndexFunc(p.Tools, func(t Tool) bool { return t.Name == s.Tool })]
		if err := cmp.Or(schema.UnmarshalJSON(tool.Parameters), json.Unmarshal(s.Args, &arguments[i])); err != nil {
			return err
		}
		walk(arguments[i], &schema, func(text string, schema *jsonschema.Schema) any {
			for _, ref := range reference.FindAllString(text, -1) {
				switch {
				case ref == text:
					values[ref] = sample(schema, len(values))
				case schema.Type == "number":
					values[ref], sums[text] = sample(schema, len(values)), true
				case values[ref] == nil:
					values[ref] = sample(nil, len(values))
				}
			}
			return text
		})
	}
	results := map[string]any{}
	for _, ref := range slices.Sorted(maps.Keys(values)) {
		parts := reference.FindStringSubmatch(ref)
		results[parts[1]] = put(results[parts[1]], segment.FindAllString(parts[2], -1), values[ref])
	}
	for i := range p.Steps {
		resolved := walk(arguments[i], nil, func(text string, _ *jsonschema.Schema) any {
			if value, whole := values[text]; whole {
				return value
			} else if sums[text] {
				total := 0
				for ref := range strings.SplitSeq(text, " + ") {
					number, _ := values[ref].(int)
					total += number
				}
				return total
			}
			return reference.ReplaceAllStringFunc(text, func(ref string) string { return fmt.Sprint(values[ref]) })
		})
		p.Steps[i].Resolved, p.Steps[i].Result = canonical(resolved), canonical(results[p.Steps[i].ID])
	}
	return nil
}

func canonical(value any) string {
	var encoded jsontext.Value
	encoded, _ = json.Marshal(value) // it holds only JSON's own types
	_ = encoded.Canonicalize()
	return string(encoded)
}

// walk replaces each string in a value.
func walk(value any, schema *jsonschema.Schema, replace func(string, *jsonschema.Schema) any) any {
	schema = cmp.Or(schema, new(jsonschema.Schema))
	switch value := value.(type) {
	case string:
		return replace(value, schema)
	case []any:
		for i := range value {
			value[i] = walk(value[i], schema.Items, replace)
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			value[name] = walk(value[name], schema.Properties[name], replace)
		}
	}
	return value
}

func sample(schema *jsonschema.Schema, n int) any {
	switch schema = cmp.Or(schema, new(jsonschema.Schema)); {
	case len(schema.Enum) > 0:
		return schema.Enum[0]
	case schema.Type == "number" || schema.Type == "integer":
		return n + 1
	case schema.Type == "boolean":
		return true
	case schema.Type == "array":
		return []any{sample(schema.Items, n)}
	case schema.Type == "object":
		object := map[string]any{}
		for _, name := range schema.Required {
			object[name] = sample(schema.Properties[name], n)
		}
		return object
	}
	return fmt.Sprint("value ", n)
}

func put(into any, path []string, value any) any {
	if len(path) == 0 {
		return value
	} else if list, _ := into.([]any); path[0] == "[0]" {
		return []any{put(append(list, nil)[0], path[1:], value)}
	}
	object, _ := into.(map[string]any)
	if object == nil {
		object = map[string]any{}
	}
	object[path[0]] = put(object[path[0]], path[1:], value)
	return object
}
