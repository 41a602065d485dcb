// Package schema checks JSON against a JSON Schema of any draft from 4 to 2020-12.
//
// Tools' schemas come from other people, so none fails to load, and a value is refused only if the
// schema certainly forbids it. What cannot be decided here passes: a malformed keyword, a format,
// a reference to another document. The validators that know all these drafts reject such schemas
// whole, and compile their meta-schemas whenever a program starts.
package schema

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// Schema is safe for concurrent use.
type Schema struct {
	root *value
	// draft is 4, 6, 7, 2019 or 2020, or 0 if the schema names none of them.
	draft int
	// embedded are the parts under an $id of their own, which changes what the references in them mean.
	embedded map[*value]bool
	patterns sync.Map // from a source to its *regexp2.Regexp, nil if it has none
}

var drafts = map[string]int{"/draft-04/": 4, "/draft-06/": 6, "/draft-07/": 7, "/2019-09/": 2019, "/2020-12/": 2020}

// Parse reads valid JSON as the schema of an object.
func Parse(text jsontext.Value) (*Schema, error) {
	root, err := decode(text)
	if err != nil {
		return nil, err
	} else if kind := root.get("type"); !root.is('{') || kind != nil && !kind.lists("object") {
		return nil, fmt.Errorf(`the schema must describe an object, not %.50s: use a struct, or "type": "object"`, cmp.Or(kind, root))
	}
	s := &Schema{root: root, embedded: map[*value]bool{}}
	for name, draft := range drafts {
		if declared := root.get("$schema"); declared != nil && strings.Contains(declared.text, name) {
			s.draft = draft
		}
	}
	walk(root, "", func(node *value, _ jsontext.Pointer) {
		for name, quoted := range node.fields { // a limit of "100" is still meant as one
			if k, known := keywords[name]; known && quoted.is('"') && !k.takes(quoted) && jsontext.Value(quoted.text).IsValid() {
				if number := (&value{kind: '0', text: quoted.text}); k.takes(number) {
					node.fields[name] = number
				}
			}
		}
		for _, id := range []*value{node.get("$id"), node.get("id")} {
			if node != root && !s.embedded[node] && id.is('"') && !strings.HasPrefix(id.text, "#") {
				walk(node, "", func(part *value, _ jsontext.Pointer) { s.embedded[part] = true })
			}
		}
	})
	return s, nil
}

// Malformed names the first keyword whose value means nothing, for an author who can mend it.
func (s *Schema) Malformed() (at jsontext.Pointer, err error) {
	walk(s.root, "", func(node *value, path jsontext.Pointer) {
		for _, name := range node.names {
			if k, known := keywords[name]; known && err == nil && !node.fields[name].is('n') && !k.takes(node.fields[name]) {
				at, err = path.AppendToken(name), fmt.Errorf("%s cannot be %.100s", name, node.fields[name])
			}
		}
		if pattern := node.get("pattern"); err == nil && pattern != nil && s.pattern(pattern.text) == nil {
			at, err = path.AppendToken("pattern"), fmt.Errorf("%s is not a regular expression", pattern)
		}
	})
	return at, err
}

// walk visits a schema and those inside it.
func walk(node *value, path jsontext.Pointer, visit func(*value, jsontext.Pointer)) {
	visit(node, path)
	for _, name := range node.names {
		child := node.fields[name]
		switch keywords[name].holds {
		case namedSchemas:
			for _, key := range child.names {
				walk(child.fields[key], path.AppendToken(name).AppendToken(key), visit)
			}
		case schemas:
			walk(child, path.AppendToken(name), visit)
			for i, item := range child.items {
				walk(item, path.AppendToken(name).AppendToken(strconv.Itoa(i)), visit)
			}
		}
	}
}

// resolve follows a node's $ref. It is nil unless that is a pointer into this document.
func (s *Schema) resolve(node *value) *value {
	ref := node.get("$ref")
	if !ref.is('"') || ref.text != "#" && !strings.HasPrefix(ref.text, "#/") {
		return nil
	}
	pointer, err := url.PathUnescape(ref.text[1:])
	if err != nil {
		return nil
	}
	target := s.root
	for token := range jsontext.Pointer(pointer).Tokens() {
		if i, err := strconv.Atoi(token); err == nil && target.is('[') && i >= 0 && i < len(target.items) {
			target = target.items[i]
		} else {
			target = target.get(token)
		}
	}
	return target
}

// applicators hold schemas that may apply to the same value.
var applicators = []string{"allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas", "dependencies"}

// subschemas returns what a node holds under a keyword.
func subschemas(node *value, keyword string) (all []*value) {
	held := node.get(keyword)
	if held == nil || keywords[keyword].holds != namedSchemas {
		return held.list()
	}
	for _, name := range held.names {
		all = append(all, held.fields[name])
	}
	return all
}

// parts returns the nodes, and the schemas that their references and applicators may apply to the same value.
func (s *Schema) parts(nodes ...*value) (parts []*value) {
	seen := map[*value]bool{nil: true}
	for pending := slices.Clone(nodes); len(pending) > 0; pending = pending[1:] {
		if part := pending[0]; !seen[part] {
			parts, seen[part], pending = append(parts, part), true, append(pending, s.resolve(part))
			for _, name := range applicators {
				pending = append(pending, subschemas(part, name)...)
			}
		}
	}
	return parts
}

// Properties returns the names of the properties that the object describes or requires, in all its variants.
func (s *Schema) Properties() []string { return s.properties(s.root) }

func (s *Schema) properties(node *value) (names []string) {
	for _, part := range s.parts(node) {
		if properties := part.get("properties"); properties != nil {
			names = append(names, properties.names...)
		}
		if required := part.get("required"); required != nil {
			for _, name := range required.items {
				names = append(names, name.text)
			}
		}
	}
	return names
}

// Numeric reports whether a property takes a number and no string.
func (s *Schema) Numeric(name string) bool {
	parts := s.parts(ofProperty(s.parts(s.root), name)...)
	return !allows(parts, "string") && (allows(parts, "integer") || allows(parts, "number"))
}

// Without returns the text of the schema less the named properties, in all its variants.
func (s *Schema) Without(names ...string) jsontext.Value {
	return s.without(s.root, names, new(int)).json()
}

// maxCopies ends references that loop or multiply.
const maxCopies = 100

func (s *Schema) without(node *value, names []string, copies *int) *value {
	if !slices.ContainsFunc(s.properties(node), func(name string) bool { return slices.Contains(names, name) }) {
		return node
	}
	for _, name := range names {
		if properties := node.get("properties"); properties.get(name) != nil {
			node = node.with("properties", properties.with(name, nil))
		}
	}
	if required := node.get("required"); required.is('[') {
		node = node.with("required", &value{kind: '[', items: slices.DeleteFunc(slices.Clone(required.items), func(name *value) bool { return slices.Contains(names, name.text) })})
	}
	// Other references may share the target, so it is copied here.
	if target := s.resolve(node); target != nil {
		node = node.with("$ref", nil)
		if *copies++; *copies <= maxCopies {
			node = node.with("allOf", &value{kind: '[', items: append(slices.Clone(node.get("allOf").list()), target)})
		}
	}
	for _, name := range applicators {
		switch held := node.get(name); {
		case held == nil:
		case keywords[name].holds == namedSchemas:
			edited := &value{kind: '{', names: held.names, fields: map[string]*value{}}
			for _, key := range held.names {
				edited.fields[key] = s.without(held.fields[key], names, copies)
			}
			node = node.with(name, edited)
		case held.is('['):
			edited := &value{kind: '['}
			for _, variant := range held.items {
				edited.items = append(edited.items, s.without(variant, names, copies))
			}
			if name == "oneOf" && node.get("anyOf") == nil && !slices.Equal(edited.items, held.items) {
				node, name = node.with(name, nil), "anyOf" // what told the variants apart may be gone
			}
			node = node.with(name, edited)
		default:
			node = node.with(name, s.without(held, names, copies))
		}
	}
	return node
}
