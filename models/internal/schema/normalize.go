package schema

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
)

var allTypes = []string{"string", "number", "boolean", "object", "array", "null", "integer"}

// inline merges what a node's $ref and allOf stand for into it. The caller closes the references that it has opened.
func (c *converter) inline(n node, depth int) (_ node, opened []string) {
	parts := jsonreply.Members(n.take("allOf"))
	if ref := jsonreply.Text(n.take("$ref")); ref != "" {
		target := c.resolve(ref)
		if c.budget -= len(target) / 4; target == nil || c.open[ref] > 1 || depth > c.maxDepth || c.budget < 0 {
			c.loose = true
			target = slices.DeleteFunc(read(target), func(m jsonreply.Member) bool { return m.Name != "type" }).json()
			n.describe("It follows the schema " + ref + ".")
		}
		c.open[ref]++
		opened, parts = append(opened, ref), append(parts, jsonreply.Member{Value: target})
	}
	for _, part := range parts {
		if depth > 2*c.maxDepth {
			c.loose = true
			break
		}
		inner, more := c.inline(read(part.Value), depth+1)
		n, opened = merge(n, inner), append(opened, more...)
	}
	return n, opened
}

func (c *converter) close(refs []string) {
	for _, ref := range refs {
		c.open[ref]--
	}
}

// resolve returns nil for a reference that is no pointer into this schema.
func (c *converter) resolve(ref string) jsontext.Value {
	pointer, err := url.PathUnescape(strings.TrimPrefix(ref, "#"))
	if err != nil || !strings.HasPrefix(ref+"/", "#/") {
		return nil
	}
	if target, known := c.resolved[pointer]; known {
		return target
	}
	target := c.root
	for token := range jsontext.Pointer(pointer).Tokens() {
		members, isList := jsonreply.Members(target), target.Kind() == '['
		if i, err := strconv.Atoi(token); isList && err == nil && i >= 0 && i < len(members) {
			target = members[i].Value
		} else {
			target = node(members).get(token)
		}
	}
	c.resolved[pointer] = target
	return target
}

// merge returns a node that allows at least what both do. Where they differ, the first wins.
func merge(n, other node) node {
	n = slices.Clone(n)
	for _, m := range other {
		switch {
		case !n.has(m.Name):
			n = append(n, m)
		case m.Name == "required":
			n.setStrings(m.Name, append(n.strings(m.Name), other.strings(m.Name)...))
		case m.Name == "properties":
			properties := read(n.get(m.Name))
			for _, p := range read(m.Value) {
				if known := properties.get(p.Name); known != nil {
					p.Value = combine("allOf", known, p.Value)
				}
				properties.set(p.Name, p.Value)
			}
			n.set(m.Name, properties.json())
		}
	}
	return n
}

// flatten turns a choice between objects into one object with the properties of them all.
func (c *converter) flatten(n node, options []jsonreply.Member, depth int) node {
	properties, variants := read(n.get("properties")), map[string][]jsontext.Value{}
	var names, common, sets []string
	for i, option := range options {
		o, refs := c.inline(read(option.Value), depth)
		if inner := choices(&o); len(inner) > 0 && depth < c.maxDepth {
			o = c.flatten(o, inner, depth+1)
		}
		c.close(refs)
		for _, p := range read(o.get("properties")) {
			if variants[p.Name] == nil && !properties.has(p.Name) {
				names = append(names, p.Name)
			}
			variants[p.Name] = append(variants[p.Name], p.Value)
		}
		required := o.strings("required")
		if len(required) > 0 {
			sets = append(sets, strings.Join(required, " and "))
		}
		if i == 0 {
			common = required
		}
		common = slices.DeleteFunc(common, func(name string) bool { return !slices.Contains(required, name) })
	}
	if sets = slices.Compact(sets); len(sets) > 1 {
		n.describe("Give " + strings.Join(sets, ", or ") + ".")
	}
	for _, name := range names {
		properties = append(properties, jsonreply.Member{Name: name, Value: either(variants[name]...)})
	}
	n.set("properties", properties.json())
	if len(common) > 0 {
		n.setStrings("required", append(n.strings("required"), common...))
	}
	return n
}

// either returns a choice between schemas, without repeats and without nesting one choice in another.
func either(schemas ...jsontext.Value) jsontext.Value {
	var options []jsontext.Value
	seen := map[string]bool{}
	for _, schema := range schemas {
		inner := []jsonreply.Member{{Value: schema}}
		if n := read(schema); len(n) == 1 && n.has("anyOf") {
			inner = n.list("anyOf")
		}
		for _, option := range inner {
			if !seen[string(option.Value)] {
				options, seen[string(option.Value)] = append(options, option.Value), true
			}
		}
	}
	return combine("anyOf", options...)
}

// choices removes a node's options and returns them.
func choices(n *node) []jsonreply.Member {
	return append(jsonreply.Members(n.take("anyOf")), jsonreply.Members(n.take("oneOf"))...)
}

// modernize respells what older drafts and OpenAPI say differently, and what few providers read.
func modernize(n node) node {
	for _, bound := range []string{"minimum", "maximum"} {
		if exclusive := "exclusiveM" + bound[1:]; n.get(exclusive).Kind() == 't' && n.has(bound) {
			limit := n.take(bound)
			n.set(exclusive, limit)
		}
	}
	if value := n.take("const"); value != nil {
		n.set("enum", array(value))
	}
	if n.get("items").Kind() == '[' {
		tuple := n.take("items")
		n.set("prefixItems", tuple)
	}
	if tuple := n.list("prefixItems"); len(tuple) > 0 {
		var items []jsontext.Value
		for _, item := range tuple {
			items = append(items, item.Value)
		}
		if rest := n.get("items"); rest.Kind() == '{' {
			items = append(items, rest)
		}
		n.set("items", either(items...))
	}
	if n.has("patternProperties") { // which is left out, and so cannot make exceptions
		n.take("additionalProperties")
	}
	types := typesOf(n)
	if n.take("nullable").Kind() == 't' && len(types) > 0 && !slices.Contains(types, "null") {
		types = append(types, "null")
	}
	if len(types) == 0 {
		n.take("type")
	} else {
		n.setTypes(types...)
	}
	return n
}

var typeOfKind = map[jsontext.Kind]string{'"': "string", '0': "number", 't': "boolean", 'f': "boolean", '{': "object", '[': "array", 'n': "null"}

// typesOf returns the types that a node names or else implies.
func typesOf(n node) (types []string) {
	names := n.strings("type")
	switch {
	case len(names) > 0:
	case n.has("properties"):
		names = []string{"object"}
	case n.has("items"):
		names = []string{"array"}
	default:
		for _, value := range n.list("enum") {
			names = append(names, typeOfKind[value.Value.Kind()])
		}
	}
	for _, name := range names {
		if name = strings.ToLower(name); slices.Contains(allTypes, name) && !slices.Contains(types, name) {
			types = append(types, name)
		}
	}
	return types
}
