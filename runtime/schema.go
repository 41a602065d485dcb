package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/deputy/deputy/internal/jsonreply"
)

// Schema is a JSON Schema for an object. It keeps the order of its keys, since models write them in that order.
// A nil Schema is an object with no parameters.
type Schema struct {
	raw      jsontext.Value
	resolved *jsonschema.Resolved
	err      error
}

var anyObject, _ = ParseSchema([]byte(`{"type":"object","properties":{}}`))

// SchemaFor derives a schema from a struct. Fields are required unless tagged
// omitempty or omitzero, and a jsonschema tag describes one. If T has no
// schema, whatever is given the result reports that.
func SchemaFor[T any]() *Schema {
	derived, err := jsonschema.For[T](nil)
	if err != nil {
		return &Schema{err: err}
	}
	if derived.Type == "object" && derived.Properties == nil {
		derived.Properties = map[string]*jsonschema.Schema{} // providers insist on the key
	}
	raw, err := derived.MarshalJSON()
	if err != nil {
		return &Schema{err: err}
	}
	schema, err := ParseSchema(raw)
	if err != nil {
		return &Schema{err: err}
	}
	return schema
}

// ParseSchema reads a JSON Schema.
func ParseSchema(raw []byte) (*Schema, error) {
	compact := jsontext.Value(slices.Clone(raw))
	var parsed jsonschema.Schema
	if err := cmp.Or(compact.Compact(), parsed.UnmarshalJSON(raw)); err != nil {
		return nil, fmt.Errorf("read JSON Schema: %w", err)
	}
	if parsed.Type != "object" {
		return nil, errors.New(`the schema must describe an object: use a struct, or "type": "object"`)
	}
	resolved, err := parsed.Resolve(nil)
	if err != nil {
		return nil, fmt.Errorf("read JSON Schema: %w", err)
	}
	return &Schema{raw: compact, resolved: resolved}, nil
}

// JSON returns the schema's text, which the caller must not change.
func (s *Schema) JSON() jsontext.Value { return cmp.Or(s, anyObject).raw }

// Without returns the schema less the named properties.
func (s *Schema) Without(names ...string) *Schema {
	if s == nil || s.err != nil {
		return s
	}
	members := jsonreply.Members(s.raw)
	for i, m := range members {
		if m.Name == "properties" || m.Name == "required" {
			members[i].Value = without(m.Value, names...)
		}
	}
	schema, err := ParseSchema(jsonreply.Join('{', members))
	if err != nil {
		return &Schema{err: err}
	}
	return schema
}

// without removes the named members of an object, or those strings from an array.
func without(value jsontext.Value, names ...string) jsontext.Value {
	kind := value.Kind()
	return jsonreply.Join(kind, slices.DeleteFunc(jsonreply.Members(value), func(m jsonreply.Member) bool {
		if kind == '[' {
			m.Name = jsonreply.Text(m.Value)
		}
		return slices.Contains(names, m.Name)
	}))
}

// Check validates what a model wrote and returns it with harmless slips
// mended: nothing at all means {}, a list or object that was encoded twice is
// decoded, and a null for an optional property is left out. The error names the paths that failed.
func (s *Schema) Check(value jsontext.Value) (jsontext.Value, error) {
	s = cmp.Or(s, anyObject)
	if s.err != nil {
		return nil, s.err
	}
	if meansNoArguments(string(value)) {
		value = jsontext.Value("{}")
	}
	if s.validate(value) == nil {
		return value, nil
	}
	if !value.IsValid() {
		return value, s.validate(value)
	}
	root := s.resolved.Schema()
	value = s.mend(root, value)
	err := s.validate(value)
	if err != nil {
		f := flaws{defs: root.Defs, alone: map[*jsonschema.Schema]*jsonschema.Resolved{}}
		if f.find(root, value, ""); len(f.found) > 0 {
			err = errors.New(strings.Join(f.found, "; "))
		}
	}
	return value, err
}

func meansNoArguments(text string) bool {
	text = strings.TrimSpace(text)
	return text == "" || text == "null" || text == `""`
}

func (s *Schema) validate(value jsontext.Value) error {
	var decoded any
	if err := json.Unmarshal(value, &decoded); err != nil {
		return fmt.Errorf("not valid JSON: %w", err)
	}
	if err := s.resolved.Validate(decoded); err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "validating root: "))
	}
	return nil
}

func (s *Schema) mend(node *jsonschema.Schema, value jsontext.Value) jsontext.Value {
	if node == nil {
		return value
	}
	if name, ok := strings.CutPrefix(node.Ref, "#/$defs/"); ok {
		node = cmp.Or(s.resolved.Schema().Defs[name], node)
	}
	if value.Kind() == '"' && !allows(node, "string") {
		inner := jsontext.Value(jsonreply.Text(value))
		if inner.IsValid() && (inner.Kind() == '{' && allows(node, "object") || inner.Kind() == '[' && allows(node, "array")) {
			value = inner
		}
	}
	kind := value.Kind()
	if kind != '{' && kind != '[' {
		return value
	}
	var members []jsonreply.Member
	for _, m := range jsonreply.Members(value) {
		child := node.Items
		if kind == '{' {
			child = node.Properties[m.Name]
			if child != nil && m.Value.Kind() == 'n' && !allows(child, "null") && !slices.Contains(node.Required, m.Name) {
				continue
			}
		}
		members = append(members, jsonreply.Member{Name: m.Name, Value: s.mend(child, m.Value)})
	}
	return jsonreply.Join(kind, members)
}

func allows(node *jsonschema.Schema, kind string) bool {
	return node.Type == kind || slices.Contains(node.Types, kind) ||
		slices.ContainsFunc(node.AnyOf, func(option *jsonschema.Schema) bool { return allows(option, kind) })
}
