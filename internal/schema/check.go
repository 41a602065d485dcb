package schema

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxFlaws     = 20
	maxDepth     = 100
	matchTimeout = 100 * time.Millisecond
	// A check may apply baseSteps schemas, and stepsPerByte more for each byte of the value. Only references that multiply need more.
	baseSteps, stepsPerByte = 100_000, 20
)

// verdict is ordered so that min is "and" and max is "or".
type verdict int

const (
	invalid verdict = iota - 1
	unknown
	valid
)

// checker is one check of one value.
type checker struct {
	*Schema
	steps    int
	path     []string
	flaws    []string
	active   map[[2]*value]bool // the references being followed, each with its value
	timedOut bool
}

func (s *Schema) checker(text jsontext.Value) *checker {
	return &checker{Schema: s, steps: baseSteps + stepsPerByte*len(text)}
}

// Check returns an error that names each place where valid JSON breaks the schema.
func (s *Schema) Check(text jsontext.Value) error {
	v, err := decode(text)
	if err != nil {
		return err
	}
	c := s.checker(text)
	if !v.is('{') {
		c.fail("type", "%.100s is not an object", v)
	} else if c.check(s.root, v) != invalid {
		return nil
	}
	return errors.New(strings.Join(c.flaws, "; "))
}

func (c *checker) fail(keyword, format string, args ...any) verdict {
	if len(c.flaws) < maxFlaws {
		var at jsontext.Pointer
		for _, token := range c.path {
			at = at.AppendToken(token)
		}
		c.flaws = append(c.flaws, fmt.Sprintf("at %.300s: %s: %s", cmp.Or(at, "/"), keyword, fmt.Sprintf(format, args...)))
	}
	return invalid
}

// require turns the verdict of a keyword's test into a flaw.
func (c *checker) require(result verdict, keyword, format string, args ...any) verdict {
	if result == invalid {
		return c.fail(keyword, format, args...)
	}
	return result
}

func holds(condition bool) verdict {
	if condition {
		return valid
	}
	return invalid
}

// try is check without a record of the flaws.
func (c *checker) try(node, v *value) verdict {
	before := len(c.flaws)
	result := c.check(node, v)
	c.flaws = c.flaws[:before]
	return result
}

func (c *checker) child(token string, node, v *value) verdict {
	c.path = append(c.path, token)
	result := c.check(node, v)
	c.path = c.path[:len(c.path)-1]
	return result
}

func (c *checker) check(node, v *value) verdict {
	switch c.steps--; {
	case node == nil || node.is('t'):
		return valid
	case node.is('f'):
		return c.fail("false", "nothing is allowed here")
	case !node.is('{') || c.steps < 0 || len(c.path) > maxDepth || v.is('n') && node.get("nullable").is('t'): // the last is OpenAPI's
		return unknown
	case node.get("$ref") != nil && c.draft != 0 && c.draft <= 7: // which ignore its siblings
		return c.reference(node, v)
	}
	result := valid
	for _, name := range node.names {
		if _, known := keywords[name]; !known {
			continue
		} else if c.keyword(node, name) == nil {
			result = min(result, unknown)
		} else {
			result = min(result, c.apply(name, node, v))
		}
	}
	return result
}

// keyword returns a keyword's value, unless it is malformed or belongs to another draft.
func (c *checker) keyword(node *value, name string) *value {
	k, argument := keywords[name], node.get(name)
	if argument == nil || !k.takes(argument) || c.draft != 0 && (c.draft < k.since || k.until != 0 && c.draft > k.until) {
		return nil
	}
	return argument
}

func (c *checker) apply(name string, node, v *value) verdict {
	argument := node.get(name)
	switch name {
	case "type":
		return c.require(c.hasType(argument, v), name, "%.100s is not of type %s", v, argument)
	case "const":
		return c.require(holds(equal(argument, v)), name, "%.100s is not %.200s", v, argument)
	case "enum":
		listed := slices.ContainsFunc(argument.items, func(option *value) bool { return equal(option, v) })
		return c.require(holds(listed), name, "%.100s is not one of %.300s", v, argument)
	case "$ref":
		return c.reference(node, v)
	case "allOf", "anyOf", "oneOf":
		return c.combine(name, argument.items, v)
	case "not":
		return c.require(-c.try(argument, v), name, "%.100s must not fit %.200s", v, argument)
	case "if":
		return c.condition(node, v)
	case "format", "contentEncoding", "contentMediaType", "$dynamicRef", "$recursiveRef", "unevaluatedItems", "unevaluatedProperties":
		return unknown
	}
	switch v.kind {
	case '0':
		return c.number(name, node, v)
	case '"':
		return c.text(name, argument, v)
	case '[':
		return c.array(name, node, v)
	case '{':
		return c.object(name, node, v)
	}
	return valid
}

func equal(a, b *value) bool {
	if a.kind != b.kind || a.kind == '"' {
		return a.kind == b.kind && a.text == b.text
	}
	return a.key() == b.key()
}

func (c *checker) hasType(types, v *value) verdict {
	result := invalid
	for _, name := range types.list() {
		switch {
		case !kinds(typeKinds[name.text])(v):
		case name.text != "integer" || !strings.ContainsAny(v.text, ".eE"):
			return valid
		case isNumber(v) && v.number().IsInt():
			if result = valid; c.draft == 4 { // which is unclear about 1.0
				result = unknown
			}
		}
	}
	return result
}

func (c *checker) reference(node, v *value) verdict {
	target := c.resolve(node)
	visit := [2]*value{target, v}
	if target == nil || c.embedded[node] || c.active[visit] {
		return unknown
	} else if c.active == nil {
		c.active = map[[2]*value]bool{}
	}
	c.active[visit] = true
	defer delete(c.active, visit)
	return c.check(target, v)
}

func (c *checker) combine(name string, variants []*value, v *value) verdict {
	before, count := len(c.flaws), map[verdict]int{}
	for _, variant := range variants {
		if count[c.check(variant, v)]++; name == "anyOf" && count[valid] > 0 {
			break
		}
	}
	switch {
	case name == "allOf" && count[invalid] > 0:
		return invalid
	case count[invalid] == len(variants):
		reasons := strings.Join(c.flaws[before:], ", or ")
		c.flaws = c.flaws[:before]
		return c.fail(name, "it fits no variant (%.600s)", reasons)
	}
	switch c.flaws = c.flaws[:before]; {
	case name == "oneOf" && count[valid] > 1:
		return c.fail(name, "it fits more than one variant")
	case count[unknown] == 0 || name == "anyOf" && count[valid] > 0:
		return valid
	}
	return unknown
}

func (c *checker) condition(node, v *value) verdict {
	switch c.try(node.get("if"), v) {
	case valid:
		return c.check(node.get("then"), v)
	case invalid:
		return c.check(node.get("else"), v)
	}
	return unknown
}

func (c *checker) number(name string, node, v *value) verdict {
	if !strings.HasSuffix(name, "imum") && name != "multipleOf" {
		return valid
	}
	n, argument := v.number(), node.get(name)
	bound := argument.number()
	switch {
	case n == nil:
		return c.fail(name, "a number may have at most %d digits", maxDigits)
	case bound == nil: // draft 4's flag, which minimum or maximum reads
		return valid
	case name == "multipleOf":
		return c.require(holds(n.Quo(n, bound).IsInt()), name, "%s is not a multiple of %s", v, argument)
	case name == "exclusiveMinimum" || name == "minimum" && node.get("exclusiveMinimum").is('t'):
		return c.require(holds(n.Cmp(bound) > 0), name, "%s is not more than %s", v, argument)
	case name == "exclusiveMaximum" || name == "maximum" && node.get("exclusiveMaximum").is('t'):
		return c.require(holds(n.Cmp(bound) < 0), name, "%s is not less than %s", v, argument)
	case name == "minimum":
		return c.require(holds(n.Cmp(bound) >= 0), name, "%s is less than %s", v, argument)
	}
	return c.require(holds(n.Cmp(bound) <= 0), name, "%s is more than %s", v, argument)
}

// size applies a keyword such as minItems or maxLength.
func (c *checker) size(name string, limit *value, count int, unit string) verdict {
	order := big.NewRat(int64(count), 1).Cmp(limit.number())
	if strings.HasPrefix(name, "min") {
		return c.require(holds(order >= 0), name, "it has %d %s, and needs at least %s", count, unit, limit)
	}
	return c.require(holds(order <= 0), name, "it has %d %s, and may have at most %s", count, unit, limit)
}

func (c *checker) text(name string, argument, v *value) verdict {
	switch name {
	case "minLength", "maxLength":
		return c.size(name, argument, utf8.RuneCountInString(v.text), "characters")
	case "pattern":
		return c.require(c.match(argument.text, v.text), name, "%.100s does not match %.300s", v, argument.text)
	}
	return valid
}

func (c *checker) match(source, text string) verdict {
	pattern := c.pattern(source)
	if pattern == nil || c.timedOut {
		return unknown
	}
	matched, err := pattern.MatchString(text)
	if c.timedOut = errors.Is(err, regexp2.ErrMatchTimeout); err != nil {
		return unknown
	}
	// In Python and Rust, which many servers are written in, these classes reach beyond ASCII.
	if len(text) > utf8.RuneCountInString(text) && !matched && (strings.Contains(source, `\w`) || strings.Contains(source, `\b`)) {
		return unknown
	}
	return holds(matched)
}

func (s *Schema) pattern(source string) *regexp2.Regexp {
	if cached, ok := s.patterns.Load(source); ok {
		return cached.(*regexp2.Regexp)
	}
	pattern, err := regexp2.Compile(source, regexp2.ECMAScript|regexp2.Unicode)
	if err != nil || strings.Contains(source, "[:") { // it was written for another language
		pattern, err = regexp2.Compile(source, regexp2.RE2)
	}
	if err == nil {
		pattern.MatchTimeout = matchTimeout
	}
	s.patterns.Store(source, pattern)
	return pattern
}

func (c *checker) array(name string, node, v *value) verdict {
	argument, result := node.get(name), valid
	switch name {
	case "minItems", "maxItems":
		return c.size(name, argument, len(v.items), "items")
	case "uniqueItems":
		seen := map[string]bool{}
		for i := 0; i < len(v.items) && argument.is('t'); i++ {
			key := v.items[i].key()
			if seen[key] {
				return c.fail(name, "%.100s is there twice", v.items[i])
			}
			seen[key] = true
		}
	case "contains":
		return c.contains(node, v)
	case "prefixItems", "items", "additionalItems":
		for i, item := range v.items {
			if keyword, schema := itemSchema(node, i); keyword == name {
				result = min(result, c.child(strconv.Itoa(i), schema, item))
			}
		}
	}
	return result
}

// itemSchema returns the schema of an array's item, and the keyword that holds it.
func itemSchema(node *value, index int) (string, *value) {
	first, rest := "prefixItems", "items"
	if node.get("items").is('[') {
		first, rest = "items", "additionalItems"
	}
	if tuple := node.get(first).list(); index < len(tuple) {
		return first, tuple[index]
	}
	return rest, node.get(rest)
}

func (c *checker) contains(node, v *value) verdict {
	count := map[verdict]int{}
	for _, item := range v.items {
		count[c.try(node.get("contains"), item)]++
	}
	least := &value{kind: '0', text: "1"}
	if node.get("minContains") != nil {
		if least = c.keyword(node, "minContains"); least == nil {
			return unknown
		}
	}
	result := c.size("minContains", least, count[valid]+count[unknown], "fitting items")
	if most := c.keyword(node, "maxContains"); most != nil {
		result = min(result, c.size("maxContains", most, count[valid], "fitting items"))
	}
	if count[unknown] > 0 {
		return min(result, unknown)
	}
	return result
}

func (c *checker) object(name string, node, v *value) verdict {
	argument, result := node.get(name), valid
	switch name {
	case "minProperties", "maxProperties":
		return c.size(name, argument, len(v.names), "properties")
	case "required":
		return c.required(name, argument, v)
	case "dependencies", "dependentRequired", "dependentSchemas":
		for _, key := range argument.names {
			if needs := argument.fields[key]; v.get(key) != nil && needs.is('[') {
				result = min(result, c.required(name, needs, v))
			} else if v.get(key) != nil {
				result = min(result, c.check(needs, v))
			}
		}
	case "properties", "patternProperties", "additionalProperties", "propertyNames":
		for _, key := range v.names {
			result = min(result, c.property(name, node, key, v.fields[key]))
		}
	}
	return result
}

func (c *checker) required(keyword string, names, v *value) verdict {
	missing := slices.DeleteFunc(slices.Clone(names.items), func(name *value) bool { return v.get(name.text) != nil })
	return c.require(holds(len(missing) == 0), keyword, "missing properties %s", missing)
}

func (c *checker) property(name string, node *value, key string, v *value) verdict {
	argument := node.get(name)
	switch name {
	case "properties":
		return c.child(key, argument.get(key), v)
	case "propertyNames":
		return c.child(key, argument, &value{kind: '"', text: key})
	}
	result, declared := valid, holds(node.get("properties").get(key) != nil)
	if patterns := node.get("patternProperties"); patterns != nil {
		for _, source := range patterns.names {
			matched := c.match(source, key)
			if declared = max(declared, matched); matched == unknown {
				result = min(result, unknown)
			} else if matched == valid && name == "patternProperties" {
				result = min(result, c.child(key, patterns.fields[source], v))
			}
		}
	}
	switch {
	case name == "patternProperties" || declared != invalid:
		return result
	case argument.is('f'):
		return c.fail(name, "there is no property %.100q", key)
	}
	return c.child(key, argument, v)
}
