package runtime

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/deputy/deputy/internal/jsonreply"
)

const maxFlaws = 20

// flaws finds all the places where a value fails its schema. The validator stops at
// the first, so each object, list and scalar is put to it alone.
type flaws struct {
	defs  map[string]*jsonschema.Schema
	alone map[*jsonschema.Schema]*jsonschema.Resolved
	found []string
}

func (f *flaws) find(node *jsonschema.Schema, value jsontext.Value, path jsontext.Pointer) {
	if node == nil || len(f.found) == maxFlaws {
		return
	} else if name, ok := strings.CutPrefix(node.Ref, "#/$defs/"); ok && f.defs[name] != nil {
		node = f.defs[name]
	}
	var decoded any
	if own := f.withoutChildren(node); own != nil && json.Unmarshal(value, &decoded) == nil {
		if err := own.Validate(decoded); err != nil {
			f.found = append(f.found, fmt.Sprintf("at /%s: %.300s", strings.TrimPrefix(string(path), "/"), strings.TrimPrefix(err.Error(), "validating root: ")))
		}
	}
	for i, m := range jsonreply.Members(value) {
		if value.Kind() == '{' {
			f.find(node.Properties[m.Name], m.Value, path.AppendToken(m.Name))
		} else if i >= len(node.PrefixItems) {
			f.find(node.Items, m.Value, path.AppendToken(strconv.Itoa(i)))
		}
	}
}

// withoutChildren is nil for a node that cannot stand alone.
func (f *flaws) withoutChildren(node *jsonschema.Schema) *jsonschema.Resolved {
	if _, known := f.alone[node]; !known {
		own := *node
		own.Defs, own.Properties = f.defs, map[string]*jsonschema.Schema{}
		for name := range node.Properties {
			own.Properties[name] = new(jsonschema.Schema)
		}
		if own.Items != nil {
			own.Items = new(jsonschema.Schema)
		}
		f.alone[node], _ = own.CloneSchemas().Resolve(nil)
	}
	return f.alone[node]
}
