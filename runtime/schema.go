package runtime

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/schema"
)

// Schema is a JSON Schema for an object. It keeps the order of its keys, since models write them in that order.
// A nil Schema is an object with no parameters.
type Schema struct {
	raw    jsontext.Value
	parsed *schema.Schema
	err    error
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
	return schemaOf(raw)
}

func schemaOf(raw []byte) *Schema {
	parsed, err := ParseSchema(raw)
	if err != nil {
		return &Schema{err: err}
	}
	return parsed
}

// ParseSchema reads a JSON Schema of any draft. Keywords that cannot be checked here refuse nothing,
// and no reference to another document is followed.
func ParseSchema(raw []byte) (*Schema, error) {
	compact := jsontext.Value(slices.Clone(raw))
	if err := compact.Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false)); err != nil {
		return nil, fmt.Errorf("read JSON Schema: %w", err)
	}
	parsed, err := schema.Parse(compact)
	if err != nil {
		return nil, err
	}
	return &Schema{raw: compact, parsed: parsed}, nil
}

// JSON returns the schema's text, which the caller must not change.
func (s *Schema) JSON() jsontext.Value { return cmp.Or(s, anyObject).raw }

// Declares reports whether the object has a property of this name, in any of its variants.
func (s *Schema) Declares(name string) bool {
	return s != nil && s.err == nil && slices.Contains(s.parsed.Properties(), name)
}

// Without returns the schema less the named properties.
func (s *Schema) Without(names ...string) *Schema {
	if s == nil || s.err != nil {
		return s
	}
	return schemaOf(s.parsed.Without(names...))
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
	if !value.IsValid() {
		return value, fmt.Errorf("not valid JSON: %w", json.Unmarshal(value, new(jsontext.Value)))
	} else if s.parsed.Check(value) == nil {
		return value, nil
	}
	value = s.parsed.Mend(value)
	return value, s.parsed.Check(value)
}

func meansNoArguments(text string) bool {
	text = strings.TrimSpace(text)
	return text == "" || text == "null" || text == `""`
}

// without removes the named member of an object.
func without(object jsontext.Value, name string) jsontext.Value {
	return jsonreply.Join('{', slices.DeleteFunc(jsonreply.Members(object), func(m jsonreply.Member) bool { return m.Name == name }))
}
