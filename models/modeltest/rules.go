package modeltest

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/deputy/deputy/internal/jsonreply"
)

// rule is one thing that a vendor refuses in any part of a schema.
type rule struct {
	flaw    string
	applies func(part) bool
}

// part is a schema, or one inside it.
type part struct {
	jsontext.Value
	top bool
}

func (p part) get(keyword string) jsontext.Value { return jsonreply.Get(p.Value, keyword) }

func (p part) text(keyword string) string { return jsonreply.Text(p.get(keyword)) }

func (p part) names(keyword string) (names []string) {
	for _, m := range jsonreply.Members(p.get(keyword)) {
		if p.get(keyword).Kind() == '[' {
			m.Name = jsonreply.Text(m.Value)
		}
		names = append(names, m.Name)
	}
	return names
}

func (p part) is(kind string) bool {
	return p.text("type") == kind || slices.Contains(p.names("type"), kind)
}

func (p part) hasAny(keywords string) bool {
	return slices.ContainsFunc(strings.Fields(keywords), func(keyword string) bool { return p.get(keyword) != nil })
}

func (p part) hasOnly(keywords string) bool {
	return !slices.ContainsFunc(jsonreply.Members(p.Value), func(m jsonreply.Member) bool { return !slices.Contains(strings.Fields(keywords), m.Name) })
}

func (p part) exceeds(keyword string, most float64) bool {
	n, _ := strconv.ParseFloat(p.text(keyword), 64)
	return n > most
}

var (
	parameterName = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)

	topIsObject = rule{"the top must be an object with properties, and no anyOf, oneOf, allOf, enum or not", func(p part) bool {
		return p.top && (p.text("type") != "object" || !p.hasAny("properties") || p.hasAny("anyOf oneOf allOf enum not"))
	}}
	arrayHasItems = rule{"an array needs items", func(p part) bool { return p.is("array") && p.get("items").Kind() != '{' }}
	isTyped       = rule{"it needs a type", func(p part) bool { return !p.hasAny("type anyOf $ref") }}
	isClosed      = rule{"an object must set additionalProperties to false", func(p part) bool {
		return p.is("object") && p.get("additionalProperties").Kind() != 'f'
	}}
	knownFormat = rule{"its format is not supported", func(p part) bool {
		return p.hasAny("format") && !slices.Contains(strings.Fields("date-time time date duration email hostname ipv4 ipv6 uuid"), p.text("format"))
	}}

	openAITool   = []rule{topIsObject, arrayHasItems}
	openAIStrict = []rule{
		topIsObject, arrayHasItems, isTyped, isClosed, knownFormat,
		{"every property must be required", func(p part) bool { return len(p.names("required")) != len(p.names("properties")) }},
		{"it has a keyword that strict mode lacks", func(p part) bool {
			return p.hasAny("allOf oneOf not if then else dependentRequired dependentSchemas patternProperties uniqueItems default")
		}},
	}
	anthropicTool = []rule{topIsObject, {"a parameter's name must match " + parameterName.String(), func(p part) bool {
		return p.top && slices.ContainsFunc(p.names("properties"), func(name string) bool { return !parameterName.MatchString(name) })
	}}}
	anthropicStrict = []rule{
		topIsObject, isTyped, isClosed, knownFormat,
		{"it has a keyword that structured output lacks", func(p part) bool {
			return p.exceeds("minItems", 1) ||
				p.hasAny("oneOf not minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength maxItems uniqueItems")
		}},
		{"anyOf may stand only beside annotations", func(p part) bool { return p.hasAny("anyOf") && !p.hasOnly("anyOf title description") }},
	}
	gemini = []rule{
		topIsObject, arrayHasItems, isTyped,
		{"it has a field that Schema lacks", func(p part) bool {
			return !p.hasOnly("type format title description nullable enum maxItems minItems properties required minProperties maxProperties " +
				"minLength maxLength pattern example anyOf propertyOrdering default items minimum maximum")
		}},
		{"its type cannot be a list", func(p part) bool { return p.get("type").Kind() == '[' }},
		{"anyOf must be the only field", func(p part) bool { return p.hasAny("anyOf") && !p.hasOnly("anyOf") }},
		{"an object needs a property", func(p part) bool { return p.is("object") && len(p.names("properties")) == 0 }},
		{"a required property is not defined", func(p part) bool {
			return slices.ContainsFunc(p.names("required"), func(name string) bool { return !slices.Contains(p.names("properties"), name) })
		}},
		{"an enum must be of strings", func(p part) bool {
			return p.hasAny("enum") && (!p.is("string") || slices.ContainsFunc(jsonreply.Members(p.get("enum")), func(m jsonreply.Member) bool { return m.Value.Kind() != '"' }))
		}},
	}
	grammar = []rule{
		topIsObject, isTyped,
		{"a pattern must be anchored, and have no class such as \\d", func(p part) bool {
			return p.hasAny("pattern") && !anchored.MatchString(p.text("pattern"))
		}},
		{"no property can be named $ref", func(p part) bool { return slices.Contains(p.names("properties"), "$ref") }},
		{"a bound of 2,000 makes too large a grammar", func(p part) bool {
			return slices.ContainsFunc(strings.Fields("minLength maxLength minItems maxItems"), func(bound string) bool { return p.exceeds(bound, 1999) })
		}},
	}
	anchored = regexp.MustCompile(`^\^[^\\]*\$$`)
)

// check holds a schema to draft 2020-12 and to a vendor's rules.
func check(what string, schema jsontext.Value, rules []rule) error {
	if schema == nil {
		return fmt.Errorf("%s: no schema is sent", what)
	}
	const name = "urn:schema"
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err = errors.Join(err, compiler.AddResource(name, document)); err == nil {
		_, err = compiler.Compile(name)
	}
	if err = errors.Join(err, walk(part{schema, true}, "#", rules)); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

func walk(p part, path string, rules []rule) (flaws error) {
	for _, r := range rules {
		if r.applies(p) {
			flaws = errors.Join(flaws, fmt.Errorf("at %s: %s", path, r.flaw))
		}
	}
	for _, m := range jsonreply.Members(p.Value) {
		switch m.Name {
		case "items", "additionalProperties":
			if m.Value.Kind() == '{' {
				flaws = errors.Join(flaws, walk(part{Value: m.Value}, path+"/"+m.Name, rules))
			}
		case "properties", "$defs", "anyOf", "oneOf", "allOf":
			for _, child := range jsonreply.Members(m.Value) {
				flaws = errors.Join(flaws, walk(part{Value: child.Value}, path+"/"+m.Name+"/"+child.Name, rules))
			}
		}
	}
	return flaws
}
