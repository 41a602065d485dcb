package schema

import (
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
)

// converter rewrites one schema.
type converter struct {
	task
	root     jsontext.Value
	resolved map[string]jsontext.Value
	open     map[string]int // how often each reference is being expanded
	maxDepth int
	budget   int  // in bytes
	loose    bool // some value cannot be described exactly
}

// strict is set if the provider is to enforce the result.
func (c *converter) strict() bool { return c.reply && (c.rules == OpenAI || c.rules == Anthropic) }

// singleTyped is set if each value needs exactly one type.
func (c *converter) singleTyped() bool { return c.rules == Gemini || c.rules == Basic }

func (c *converter) convert(n node, depth int) node {
	n, opened := c.inline(n, depth)
	defer c.close(opened)
	options := choices(&n)
	if c.budget -= 16; depth > c.maxDepth || c.budget < 0 && depth > 0 {
		c.loose, options = true, nil
		n = slices.DeleteFunc(n, func(m jsonreply.Member) bool { return m.Name != "type" && m.Name != "description" })
	}
	if len(options) > 0 && depth > 0 && !n.has("properties") {
		return c.choice(n, options, depth)
	} else if len(options) > 0 {
		n = c.flatten(n, options, depth)
	}
	if n = modernize(n); depth == 0 {
		n.setTypes("object")
	}
	types := n.strings("type")
	switch {
	case len(types) == 0 && c.singleTyped():
		types = allTypes[:3]
	case len(types) == 0 && c.rules == Grammar:
		n.setTypes(allTypes[:6]...)
	case len(types) == 0:
		c.loose = true
	}
	if len(types) > 1 && c.singleTyped() {
		for _, name := range types {
			options = append(options, jsonreply.Member{Value: node{{Name: "type", Value: jsonreply.Quote(name)}}.json()})
		}
		n.take("type")
		return c.choice(n, options, min(depth, c.maxDepth)-1)
	}
	n = c.filter(n, depth)
	if n.allows("array") && (n.has("items") || c.rules != Grammar) {
		n.set("items", c.convert(read(n.get("items")), depth+1).json())
	}
	if n.allows("object") {
		return c.object(n, depth)
	}
	return n
}

// choice returns a node with nothing beside its anyOf but a description: the other keywords go into each option.
func (c *converter) choice(shared node, options []jsonreply.Member, depth int) node {
	var n node
	n.describe(jsonreply.Text(shared.take("description")))
	var converted []jsontext.Value
	nullable := false
	for _, option := range options {
		if option.Value.Kind() == 'f' || c.budget < 0 && len(converted) > 0 {
			continue
		}
		o := c.convert(merge(read(option.Value), shared), depth+1)
		switch {
		case c.singleTyped() && o.allows("null"):
			nullable = true
		case c.rules == Basic && len(converted) > 0:
			n.describe("It may also follow the schema " + string(o.json()) + ".")
		case len(o) == 1 && o.has("anyOf"):
			for _, inner := range o.list("anyOf") {
				converted = append(converted, inner.Value)
			}
		default:
			converted = append(converted, o.json())
		}
	}
	if len(converted) == 0 {
		converted = append(converted, jsontext.Value(`{"type":"string"}`))
	}
	if len(converted) > 1 && !c.singleTyped() {
		return append(n, read(combine("anyOf", converted...))...)
	}
	// Gemini takes nothing at all beside anyOf.
	first := annotate(read(converted[0]), jsonreply.Text(n.get("description")), nullable && c.rules == Gemini)
	converted[0] = first.json()
	return read(combine("anyOf", converted...))
}

func annotate(n node, description string, nullable bool) node {
	if n.describe(description); nullable {
		n.set("nullable", jsontext.Value("true"))
	}
	return n
}

// plainName is what Anthropic allows as the name of a tool's parameter.
var plainName = regexp.MustCompile(`^[\w.-]{1,64}$`)

func (c *converter) takesName(name string, depth int) bool {
	if name == "$ref" && (c.rules == Grammar || c.rules == Basic) { // llama.cpp takes it for a reference wherever it stands
		return false
	}
	return depth > 0 || c.reply || c.rules != Anthropic && c.rules != Basic || plainName.MatchString(name)
}

func (c *converter) object(n node, depth int) node {
	required, extra := n.strings("required"), n.get("additionalProperties")
	var properties node
	var kept []string
	for _, p := range read(n.get("properties")) {
		if p.Value.Kind() == 'f' {
			continue
		}
		child, needed := c.convert(read(p.Value), depth+1), slices.Contains(required, p.Name)
		if !c.takesName(p.Name, depth) {
			verb := map[bool]string{true: "needs", false: "takes"}[needed]
			n.describe("It also " + verb + " the property " + string(jsonreply.Quote(p.Name)) + ": " + string(child.json()) + ".")
			extra = jsontext.Value("true")
			continue
		}
		if p.Value = child.json(); !needed && c.strict() && c.rules == OpenAI {
			needed, p.Value = true, orNull(child)
		}
		if properties = append(properties, p); needed {
			kept = append(kept, p.Name)
		}
	}
	declaredOpen := extra.Kind() == 't' || extra.Kind() == '{'
	freeForm := len(properties) == 0 && !n.closed() || declaredOpen
	switch {
	case depth == 0 && c.rules == Gemini && len(properties) == 0 && c.reply:
		return read(c.root)
	case depth == 0 && c.rules == Gemini && len(properties) == 0:
		return read(jsontext.Value(NoParameters))
	case depth > 0 && (c.singleTyped() && len(properties) == 0 || c.strict() && freeForm):
		return c.asString(n)
	case c.strict():
		c.loose, extra = c.loose || freeForm, jsontext.Value("false")
	case extra.Kind() == '{':
		extra = c.convert(read(extra), depth+1).json()
	case depth == 0 && extra == nil && !n.has("properties"):
		extra = jsontext.Value("true") // to llama.cpp, the empty list below would close it
	}
	if n.has("properties") || depth == 0 || c.strict() {
		n.set("properties", properties.json())
	}
	if len(kept) > 0 || c.strict() {
		n.setStrings("required", kept)
	} else {
		n.take("required")
	}
	if extra == nil || c.singleTyped() {
		n.take("additionalProperties")
	} else {
		n.set("additionalProperties", extra)
	}
	return n
}

// asString asks for an object as text, where only those with fixed properties can be described.
func (c *converter) asString(object node) (n node) {
	types := slices.DeleteFunc(object.strings("type"), func(name string) bool { return name != "null" })
	n.setTypes(append(types, "string")...)
	n.describe(jsonreply.Text(object.take("description")))
	if object.take("type"); len(read(object.get("properties")))+len(read(object.get("additionalProperties"))) > 0 {
		n.describe("Its schema is " + string(object.json()) + ".")
	}
	n.describe("Write this JSON object inside a string.")
	return n
}

func orNull(n node) jsontext.Value {
	const null = `{"type":"null"}`
	if n.allows("null") {
		return n.json()
	}
	description := jsonreply.Text(n.take("description"))
	return annotate(read(either(n.json(), jsontext.Value(null))), description, false).json()
}
