package schema

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
)

// node is a JSON object whose members keep their order, since models write properties in the order that they read them.
type node []jsonreply.Member

// read returns an empty node, which allows anything, for what is not an object.
func read(value jsontext.Value) node {
	if value.Kind() != '{' {
		return nil
	}
	return jsonreply.Members(value)
}

func (n node) json() jsontext.Value { return jsonreply.Join('{', n) }

func (n node) index(name string) int {
	return slices.IndexFunc(n, func(m jsonreply.Member) bool { return m.Name == name })
}

func (n node) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return n.index(name) >= 0 })
}

func (n node) get(name string) jsontext.Value {
	if i := n.index(name); i >= 0 {
		return n[i].Value
	}
	return nil
}

func (n *node) set(name string, value jsontext.Value) {
	if i := n.index(name); i >= 0 {
		(*n)[i].Value = value
	} else {
		*n = append(*n, jsonreply.Member{Name: name, Value: value})
	}
}

// take removes a member and returns its value.
func (n *node) take(name string) jsontext.Value {
	value := n.get(name)
	*n = slices.DeleteFunc(*n, func(m jsonreply.Member) bool { return m.Name == name })
	return value
}

func (n node) list(name string) []jsonreply.Member { return jsonreply.Members(n.get(name)) }

// strings reads a string, or those in a list, without repeats.
func (n node) strings(name string) (all []string) {
	items, seen := n.list(name), map[string]bool{}
	for _, item := range append(items, jsonreply.Member{Value: n.get(name)}) {
		if text := jsonreply.Text(item.Value); item.Value.Kind() == '"' && !seen[text] {
			all, seen[text] = append(all, text), true
		}
	}
	return all
}

func (n *node) setStrings(name string, texts []string) {
	values := make([]jsontext.Value, len(texts))
	for i, text := range texts {
		values[i] = jsonreply.Quote(text)
	}
	n.set(name, array(values...))
}

func (n *node) setTypes(types ...string) {
	if len(types) == 1 {
		n.set("type", jsonreply.Quote(types[0]))
	} else {
		n.setStrings("type", types)
	}
}

func (n node) allows(kind string) bool { return slices.Contains(n.strings("type"), kind) }

func (n node) closed() bool { return n.get("additionalProperties").Kind() == 'f' }

// describe adds a sentence to the description.
func (n *node) describe(text string) {
	if text != "" {
		n.set("description", jsonreply.Quote(strings.TrimSpace(jsonreply.Text(n.get("description"))+" "+text)))
	}
}

func array(values ...jsontext.Value) jsontext.Value {
	items := make([]jsonreply.Member, len(values))
	for i, value := range values {
		items[i].Value = value
	}
	return jsonreply.Join('[', items)
}

// combine returns a schema of the values under a keyword such as "anyOf", or the value itself if they are all the same.
func combine(keyword string, values ...jsontext.Value) jsontext.Value {
	if values = slices.CompactFunc(values, slices.Equal); len(values) == 1 {
		return values[0]
	}
	return node{{Name: keyword, Value: array(values...)}}.json()
}
