package schema

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
)

// keyword is where a keyword applies, and what kinds of value it takes.
type keyword struct {
	types []string // nil for all
	kinds string
}

var (
	ofString, ofNumber, ofArray, ofObject = []string{"string"}, []string{"number", "integer"}, []string{"array"}, []string{"object"}

	// keywords are those that may be passed on.
	keywords = map[string]keyword{
		"type": {nil, `"[`}, "title": {nil, `"`}, "description": {nil, `"`}, "enum": {nil, "["}, "default": {nil, `"0tfn[{`},
		"format": {ofString, `"`}, "pattern": {ofString, `"`}, "minLength": {ofString, "0"}, "maxLength": {ofString, "0"},
		"minimum": {ofNumber, "0"}, "maximum": {ofNumber, "0"}, "multipleOf": {ofNumber, "0"},
		"exclusiveMinimum": {ofNumber, "0"}, "exclusiveMaximum": {ofNumber, "0"},
		"items": {ofArray, "{"}, "minItems": {ofArray, "0"}, "maxItems": {ofArray, "0"}, "uniqueItems": {ofArray, "tf"},
		"properties": {ofObject, "{"}, "required": {ofObject, "["}, "additionalProperties": {ofObject, "tf{"},
	}
	// described are never passed on, but tell the model something.
	described = []string{
		"not", "if", "then", "else", "prefixItems", "contains", "patternProperties", "propertyNames", "minProperties", "maxProperties",
		"dependencies", "dependentRequired", "dependentSchemas", "example", "examples", "deprecated", "contentEncoding", "contentMediaType",
	}
	strictFormats = []string{"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
)

// filter keeps the keywords that the provider takes.
func (c *converter) filter(n node, depth int) (kept node) {
	var left node
	types := n.strings("type")
	for _, m := range n {
		k, known := keywords[m.Name]
		applies := k.types == nil || slices.ContainsFunc(k.types, func(name string) bool { return slices.Contains(types, name) })
		switch wellFormed := known && strings.IndexByte(k.kinds, byte(m.Value.Kind())) >= 0; {
		case wellFormed && applies && c.takes(m, n) && (depth > 0 || m.Name != "enum"):
			kept = append(kept, m)
		case wellFormed && applies && m.Name == "minItems" && c.strict():
			kept = append(kept, jsonreply.Member{Name: m.Name, Value: jsontext.Value("1")}) // the most that Anthropic takes
		case wellFormed && (applies || len(types) == 0) && m.Name != "title" || slices.Contains(described, m.Name):
			left = append(left, m)
		default:
			continue
		}
		if m.Name != "properties" && m.Name != "items" && m.Name != "additionalProperties" {
			c.budget -= len(m.Value)
		}
	}
	if len(left) > 0 && !c.reply { // the prompt describes a reply
		kept.describe("Constraints: " + string(left.json()))
	}
	return kept
}

func (c *converter) takes(m jsonreply.Member, n node) bool {
	const grammarLimit = 1000 // llama.cpp refuses a grammar that repeats something 2,000 times
	text := jsonreply.Text(m.Value)
	anthropic := c.strict() && c.rules == Anthropic
	switch m.Name {
	case "type", "description", "properties", "required", "additionalProperties", "items":
		return true
	case "enum":
		return c.takesEnum(jsonreply.Members(m.Value), n)
	}
	if c.rules == Basic {
		return false
	}
	switch m.Name {
	case "default":
		return !c.strict() && c.rules != Gemini
	case "format":
		return (!c.strict() || slices.Contains(strictFormats, text)) && (c.rules != Gemini || text == "date-time")
	case "pattern":
		return c.takesPattern(text)
	case "minLength", "maxLength", "minItems", "maxItems":
		count, err := strconv.ParseUint(text, 10, 31)
		return err == nil && (!anthropic || m.Name == "minItems" && count <= 1) && (c.rules != Grammar || count <= grammarLimit)
	case "minimum", "maximum":
		return !anthropic
	case "exclusiveMinimum", "exclusiveMaximum":
		return !anthropic && c.rules != Gemini
	case "multipleOf":
		step, _ := strconv.ParseFloat(text, 64)
		return step > 0 && !anthropic && c.rules != Gemini
	case "uniqueItems":
		return !c.strict() && c.rules != Gemini
	}
	return true
}

func (c *converter) takesEnum(values []jsonreply.Member, n node) bool {
	return len(values) > 0 && !slices.ContainsFunc(values, func(v jsonreply.Member) bool {
		kind := v.Value.Kind()
		return c.singleTyped() && (kind != '"' || len(v.Value) == 2 || !n.allows("string")) || c.strict() && (kind == '{' || kind == '[')
	})
}

// takesPattern passes on only what every dialect of regular expressions reads alike.
func (c *converter) takesPattern(pattern string) bool {
	if _, err := regexp.Compile(pattern); err != nil || unportable.MatchString(pattern) {
		return false
	}
	if c.rules == Grammar {
		return strings.HasPrefix(pattern, "^") && strings.HasSuffix(pattern, "$") && !strings.Contains(pattern, `\`) && !strings.Contains(pattern, "(?")
	}
	return !c.strict() || !strings.Contains(pattern, `\b`)
}

var unportable = regexp.MustCompile(`\\[pPAzQC]|\\x\{|\(\?[^:]|\[\[:`)
