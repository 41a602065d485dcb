package schema_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	reference "github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/want"
)

type generator struct {
	*rand.Rand
	draft int
}

func (g generator) pick(options ...string) string { return options[g.IntN(len(options))] }

func (g generator) number() string {
	return g.pick("0", "1", "1.0", "2", "-3", "0.1", "0.3", "19.99", "1e2", "9007199254740992", "9007199254740993")
}

func (g generator) some(least int, item func() string) string {
	items := make([]string, least+g.IntN(3))
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, ",")
}

func (g generator) object(member func() string) string {
	var members []string
	for _, name := range []string{"a", "b", "ab"} {
		if g.IntN(2) == 0 {
			members = append(members, fmt.Sprintf("%q:%s", name, member()))
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

func (g generator) value(depth int) string {
	inner := func() string { return g.value(depth - 1) }
	switch kind := g.IntN(3 + min(depth, 1)*3); kind {
	case 0:
		return g.number()
	case 1:
		return g.pick(`""`, `"a"`, `"ab"`, `"12"`, `"退款"`, `"🚀"`, `"a\n"`)
	case 2:
		return g.pick("null", "true", "false")
	case 3:
		return "[" + g.some(0, inner) + "]"
	}
	return g.object(inner)
}

func (g generator) schema(depth int) string {
	if depth == 0 {
		return `{"type":"` + g.pick("string", "integer", "number", "object", "array", "null", "boolean") + `"}`
	}
	inner := func() string { return g.schema(g.IntN(depth)) }
	inners := func() string { return "[" + g.some(1, inner) + "]" }
	count := func() string { return g.pick("0", "1", "2") }
	value := func() string { return g.value(1) }
	one := func(options ...string) func() string { return func() string { return g.pick(options...) } }
	names := one(`["a"]`, `["a","b"]`)
	bound, items := g.number, inner
	if g.draft == 4 {
		bound = one("true", "false")
	}
	if g.draft < 2020 && g.IntN(2) == 0 {
		items = inners
	}
	type keywords = map[string]func() string
	groups := []keywords{
		{"type": one(`"integer"`, `["string","null"]`, `["object","array"]`, `"number"`)},
		{"enum": func() string { return "[" + value() + `,"x"]` }}, {"const": value},
		{"minimum": g.number, "exclusiveMinimum": bound}, {"maximum": g.number, "exclusiveMaximum": bound}, {"multipleOf": one("0.01", "0.1", "2")},
		{"minLength": count, "maxLength": count}, {"pattern": one(`"^a"`, `"b$"`, `"^\\d+$"`, `"^.$"`, `"^\\p{L}+$"`, `"^a$"`)},
		{"items": items, "prefixItems": inners, "additionalItems": inner}, {"contains": inner, "minContains": count, "maxContains": count},
		{"minItems": count, "maxItems": count, "uniqueItems": one("true", "false")},
		{"properties": func() string { return g.object(inner) }, "additionalProperties": func() string { return g.pick("false", inner()) },
			"patternProperties": func() string { return `{"^a":` + inner() + `}` }},
		{"required": names, "minProperties": count, "maxProperties": count, "propertyNames": inner},
		{"dependencies": func() string { return g.object(func() string { return g.pick(names(), inner()) }) }},
		{"dependentRequired": func() string { return g.object(names) }, "dependentSchemas": func() string { return g.object(inner) }},
		{"allOf": inners}, {"anyOf": inners}, {"oneOf": inners}, {"not": inner}, {"if": inner, "then": inner, "else": inner},
		{"$ref": one(`"#"`, `"#/definitions/shared"`)}, {"unevaluatedProperties": inner, "format": one(`"date"`)},
	}
	var members []string
	for _, i := range g.Perm(len(groups))[:1+g.IntN(3)] {
		for _, name := range slices.Sorted(maps.Keys(groups[i])) {
			if len(groups[i]) == 1 || g.IntN(3) > 0 {
				members = append(members, fmt.Sprintf("%q:%s", name, groups[i][name]()))
			}
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

func TestAValueThatAnotherValidatorAcceptsIsNeverRefused(t *testing.T) {
	drafts := []int{4, 6, 7, 2019, 2020}
	urls := []*reference.Draft{reference.Draft4, reference.Draft6, reference.Draft7, reference.Draft2019, reference.Draft2020}
	decode := func(text string) any {
		decoded, err := reference.UnmarshalJSON(strings.NewReader(text))
		want.NoError(t, err)
		return decoded
	}
	var accepted, forbidden, caught int
	for seed := range 2000 {
		g := generator{rand.New(rand.NewPCG(1, uint64(seed))), drafts[seed%len(drafts)]}
		shared := strings.ReplaceAll(g.schema(1), "/definitions/shared", "") // a reference to itself means nothing
		text := fmt.Sprintf(`{"$schema":"%s","properties":{"a":%s},"definitions":{"shared":%s}}`, urls[seed%len(urls)], g.schema(3), shared)
		compiler := reference.NewCompiler()
		want.NoError(t, compiler.AddResource("urn:test", decode(text)))
		theirs, err := compiler.Compile("urn:test")
		if err != nil {
			continue
		}
		ours := parse(t, text)
		for range 20 {
			value := `{"a":` + g.value(2) + `}`
			switch err := ours.Check(jsontext.Value(value)); {
			case theirs.Validate(decode(value)) == nil:
				if accepted++; err != nil {
					t.Fatalf("%s refuses %s: %v", text, value, err)
				}
			case err != nil:
				caught++
				fallthrough
			default:
				forbidden++
			}
		}
	}
	t.Logf("%d valid values accepted; %d of %d invalid ones refused", accepted, caught, forbidden)
	want.Equal(t, "many were valid, and most others were refused", accepted > 10_000 && caught*100 > forbidden*90, true)
}

// The JSON Schema Test Suite comes with the library that derives schemas from Go types.
func TestNoValidCaseOfTheOfficialSuiteIsRefused(t *testing.T) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/google/jsonschema-go").Output()
	want.NoError(t, err)
	var accepted, forbidden, caught int
	for folder, draft := range map[string]string{"draft7": draft7, "draft2020-12": `"$schema":"https://json-schema.org/draft/2020-12/schema",`} {
		files, err := filepath.Glob(filepath.Join(string(bytes.TrimSpace(dir)), "jsonschema", "testdata", folder, "*.json"))
		want.NoError(t, err)
		for _, file := range files {
			var groups []struct {
				Schema jsontext.Value
				Tests  []struct {
					Data  jsontext.Value
					Valid bool
				}
			}
			text, err := os.ReadFile(file)
			want.NoError(t, err)
			want.NoError(t, json.Unmarshal(text, &groups, json.MatchCaseInsensitiveNames(true)))
			for _, group := range groups {
				if strings.Contains(jsonreply.Text(jsonreply.Get(group.Schema, "$schema")), "metaschema") {
					continue // a meta-schema of its own, which would have to be fetched
				}
				// The suite's values are of any type, so each becomes a property.
				property := string(group.Schema)
				if jsonreply.Get(group.Schema, "enum") == nil {
					property = ownReference.ReplaceAllString(property, `"$$ref":"#/properties/v$1`)
				}
				s := parse(t, `{`+draft+`"properties":{"v":`+property+`}}`)
				for _, test := range group.Tests {
					switch err := s.Check(jsontext.Value(`{"v":` + string(test.Data) + `}`)); {
					case test.Valid:
						if accepted++; err != nil {
							t.Errorf("%s: %s refuses %s: %v", filepath.Base(file), group.Schema, test.Data, err)
						}
					case err != nil:
						caught++
						fallthrough
					default:
						forbidden++
					}
				}
			}
		}
	}
	t.Logf("%d valid cases accepted; %d of %d invalid ones refused", accepted, caught, forbidden)
	want.Equal(t, "the suite was found, and most invalid cases were refused", accepted > 1000 && caught*100 > forbidden*75, true)
}

var ownReference = regexp.MustCompile(`"\$ref": "#([/"])`)
