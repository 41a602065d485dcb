// Package schema rewrites any JSON Schema into a form that a provider accepts.
//
// The result only guides the model: calls and replies are still checked against the original.
// A constraint that has to be left out of a tool's schema moves into the description.
package schema

import (
	"hash/maphash"

	"github.com/go-json-experiment/json/jsontext"
	lru "github.com/hashicorp/golang-lru/v2"
)

// Rules names a part of JSON Schema that some providers accept.
type Rules string

// The rules. Each adds to Standard: draft 2020-12 with no references, a plain object at the top, and items for every array.
const (
	Standard Rules = "standard"
	// OpenAI enforces a reply's schema if every object is closed and requires all its properties.
	OpenAI Rules = "openai"
	// Anthropic restricts the names of a tool's properties, and takes no bounds in a reply's schema.
	Anthropic Rules = "anthropic"
	// Gemini takes a part of OpenAPI 3.0: one type for each value, and no object without properties.
	Gemini Rules = "gemini"
	// Grammar is for llama.cpp and Ollama, which fail on many patterns and on large bounds.
	Grammar Rules = "llamacpp"
	// Basic is names, types and descriptions, for when a provider has refused its own rules.
	Basic Rules = "basic"
)

// NoParameters is what a tool without any comes to under [Gemini], which wants it left out.
const NoParameters = `{"type":"object","properties":{}}`

// Tool returns the parameters of a tool. The caller must not change them.
func (r Rules) Tool(schema []byte) []byte { return rewrite(task{rules: r}, schema).schema }

// Reply returns the schema of a reply, and whether the provider can be asked to enforce it exactly.
// That may take a null for a property that is left out, and a free-form object as a string: see [runtime.Schema.Check].
func (r Rules) Reply(schema []byte) (_ []byte, strict bool) {
	result := rewrite(task{rules: r, reply: true}, schema)
	return result.schema, result.strict
}

type task struct {
	rules Rules
	reply bool
	hash  uint64
}

type result struct {
	schema []byte
	strict bool
}

var (
	seed     = maphash.MakeSeed()
	cache, _ = lru.New[task, result](4096)
)

func rewrite(t task, schema []byte) result {
	t.hash = maphash.Bytes(seed, schema)
	done, found := cache.Get(t)
	if !found {
		done = t.run(jsontext.Value(schema).Clone())
		cache.Add(t, done)
	}
	return done
}

func (t task) run(schema jsontext.Value) result {
	if t.reply && t.rules == Standard {
		return result{schema, isStrict(schema, 0)}
	}
	var c converter
	var converted jsontext.Value
	// References can multiply a schema's size, and then it is cut at a lesser depth.
	for _, depth := range []int{24, 8, 4, 2, 1} {
		c = converter{task: t, root: schema, maxDepth: depth, budget: 4*len(schema) + 16<<10}
		c.open, c.resolved = map[string]int{"#": 1}, map[string]jsontext.Value{}
		if converted = c.convert(read(schema), 0).json(); c.budget >= 0 {
			break
		}
	}
	switch {
	case !c.strict():
		return result{converted, t.reply && isStrict(converted, 0)}
	case c.loose: // OpenAI still takes it as a hint, and enforces it if it only refers to itself
		return result{schema, t.rules == OpenAI && isStrict(schema, 0)}
	}
	return result{converted, true}
}

// isStrict reports whether every object is closed and requires all its properties, and no keyword is beyond a strict mode.
func isStrict(schema jsontext.Value, depth int) bool {
	const maxDepth = 10
	n := read(schema)
	if depth > maxDepth || n.has("allOf", "oneOf", "not", "if", "patternProperties", "dependentRequired", "uniqueItems") ||
		!n.has("type", "$ref", "enum", "const", "anyOf") || depth == 0 && n.has("anyOf") ||
		n.allows("object") && (!n.closed() || len(n.list("required")) != len(n.list("properties"))) {
		return false
	}
	for _, keyword := range []string{"properties", "$defs", "anyOf"} {
		for _, child := range n.list(keyword) {
			if !isStrict(child.Value, depth+1) {
				return false
			}
		}
	}
	return !n.has("items") || isStrict(n.get("items"), depth+1)
}
