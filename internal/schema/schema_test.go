package schema_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/schema"
	"github.com/deputy/deputy/internal/want"
)

func parse(t testing.TB, text string) *schema.Schema {
	t.Helper()
	parsed, err := schema.Parse(jsontext.Value(text))
	want.NoError(t, err)
	return parsed
}

func declares(s *schema.Schema, name string) bool { return slices.Contains(s.Properties(), name) }

const draft4, draft7 = `"$schema":"http://json-schema.org/draft-04/schema#",`, `"$schema":"http://json-schema.org/draft-07/schema#",`

func TestForeignSchemasAcceptWhatTheyAllowAndRefuseWhatTheyCertainlyForbid(t *testing.T) {
	for _, c := range []struct{ top, property, good, bad string }{
		{"", `{"pattern":"^(?!\\.)[\\w.]+@[\\w.]+$"}`, `"ann@example.com"`, `".ann@example.com"`},
		{"", `{"pattern":"^[\\u4e00-\\u9fa5]+$"}`, `"退款"`, `"refund"`},
		{"", `{"pattern":"^\\p{L}\\s(.)\\1$"}`, `"é\u00a0🚀🚀"`, `"é ab"`},
		{"", `{"pattern":"^\\w+$"}`, `"Müller"`, `"a b"`},
		{"", `{"pattern":"^\\d{3}\\-\\d+\\_$"}`, `"123-4_"`, `"12-4_"`},
		{"", `{"pattern":"(?i)^(?P<code>[[:alpha:]]+)$"}`, `"aB"`, `"a1"`},
		{"", `{"pattern":"^[a-z]+$"}`, `"ab"`, `"ab\n"`},
		{"", `{"type":"string","pattern":"("}`, `"anything"`, `1`},
		{draft4, `{"minimum":0,"exclusiveMinimum":true}`, `0.01`, `0`},
		{"", `{"maximum":5,"exclusiveMaximum":true}`, `4`, `5`},
		{draft4, `{"items":[{"type":"string"}],"additionalItems":false}`, `["a"]`, `["a","b"]`},
		{"", `{"multipleOf":0.01}`, `19.99`, `19.999`},
		{"", `{"exclusiveMaximum":9007199254740993}`, `9007199254740992`, `9007199254740993`},
		{"", `{"enum":[1234567890123456789]}`, `1234567890123456789`, `1234567890123456788`},
		{"", `{"uniqueItems":true}`, `[1234567890123456789,1234567890123456788]`, `[{"a":1,"b":2},{"b":2.0,"a":1}]`},
		{"", `{"type":"integer","maximum":100}`, `1e2`, `1e999999999`},
		{"", `{"type":"string","nullable":true,"required":true}`, `null`, `1`},
		{"", `{"maximum":"1250.50"}`, `1250.5`, `1250.51`},
		{"", `{"type":"int","minimum":1}`, `1`, `0`},
		{draft7, `{"type":"string","format":"date-time"}`, `"2027-01-05 10:00"`, `1`},
		{"", `{"type":"string","oneOf":[{"format":"date"},{"format":"date-time"}]}`, `"2027-01-05"`, `1`},
		{draft7 + `"definitions":{"a b":{"type":"integer"}},`, `{"$ref":"#/definitions/a%20b","maximum":1}`, `2`, `"2"`},
		{`"$schema":"urn:example:unheard-of",`, `{"type":"string","not":{"$ref":"#/missing"}}`, `"a"`, `1`},
		{"", `{"minimum":1,"$ref":"#/properties/v"}`, `1`, `0`},
	} {
		s := parse(t, `{`+c.top+`"properties":{"v":`+c.property+`}}`)
		if err := s.Check(jsontext.Value(`{"v":` + c.good + `}`)); err != nil {
			t.Errorf("%s refuses %s: %v", c.property, c.good, err)
		}
		want.In(t, fmt.Sprint(c.property, s.Check(jsontext.Value(`{"v":`+c.bad+`}`))), "at /v")
	}
}

func TestAReferenceToAnotherDocumentIsNeverFetched(t *testing.T) {
	host := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the reference was fetched") }))
	defer host.Close()
	s := parse(t, fmt.Sprintf(`{"$schema":%[1]q,"required":["v"],"properties":{"v":{"$ref":%[1]q}}}`, host.URL))
	want.NoError(t, s.Check([]byte(`{"v":1}`)))
	want.In(t, fmt.Sprint(s.Check([]byte(`{}`))), "required")
}

func TestACheckThatWouldNeverEndIsLeftToTheServer(t *testing.T) {
	levels := []string{`"0":{"type":"string"}`}
	for i := range 60 {
		levels = append(levels, fmt.Sprintf(`"%d":{"allOf":[{"$ref":"#/$defs/%d"},{"$ref":"#/$defs/%[2]d"}]}`, i+1, i))
	}
	want.NoError(t, parse(t, `{"properties":{"v":{"$ref":"#/$defs/60"}},"$defs":{`+strings.Join(levels, ",")+`}}`).Check([]byte(`{"v":"a"}`)))
	deep := strings.Repeat("[", 9000) + strings.Repeat("]", 9000)
	want.NoError(t, parse(t, `{"properties":{"v":{"anyOf":[{"type":"null"},{"items":{"$ref":"#/properties/v"}}]}}}`).Check([]byte(`{"v":`+deep+`}`)))
	slow := strings.Repeat(`"`+strings.Repeat("a", 50)+`!",`, 1000)
	want.NoError(t, parse(t, `{"properties":{"v":{"items":{"pattern":"^(a|a?)+(?=b)"}}}}`).Check([]byte(`{"v":[`+slow+`1]}`)))
}

func TestAPropertyIsFoundAndRemovedInEveryVariant(t *testing.T) {
	const base = `"$defs":{"base":{"properties":{"customer":{},"order":{}},"required":["customer","order"]}}}`
	for _, text := range []string{
		`{"$ref":"#/$defs/base",` + base,
		`{"oneOf":[{"$ref":"#/$defs/base"},{"$ref":"#/$defs/base","required":["order"]}],` + base,
		`{"allOf":[{"anyOf":[{"properties":{"customer":{}},"required":["customer","order"]}]}]}`,
	} {
		s := parse(t, text)
		less := parse(t, string(s.Without("customer")))
		want.Equal(t, text+" declares it, before and after", [2]bool{declares(s, "customer"), declares(less, "customer")}, [2]bool{true, false})
		want.NoError(t, less.Check([]byte(`{"order":"A7"}`)))
		want.In(t, fmt.Sprint(less.Check([]byte(`{}`))), "order")
	}
}

func TestSlipsAreMendedBehindReferencesAndVariants(t *testing.T) {
	s := parse(t, `{"properties":{"ship":{"anyOf":[{"$ref":"#/definitions/address"},{"type":"null"}]}},
		"definitions":{"address":{"type":"object","properties":{"floor":{"type":"integer"},"id":{"type":"integer"}}}}}`)
	mended := s.Mend([]byte(`{"ship":"{\"floor\":null,\"id\":1234567890123456789}"}`))
	want.Equal(t, "mended", string(mended), `{"ship":{"id":1234567890123456789}}`)
}

func FuzzAnySchemaChecksAnyValue(f *testing.F) {
	f.Add(`{"properties":{"a":{"$ref":"#"},"b":{"items":[{"multipleOf":0.5}],"contains":{"pattern":"^a"}}},"required":["a"]}`, `{"a":"{}","b":[1,null]}`)
	f.Add(`{"oneOf":[{"patternProperties":{"^a":{"enum":[1]}},"additionalProperties":false},{"if":true,"then":{"not":{}}}],"dependencies":{"a":["b"]}}`, `{"a":1e3}`)
	f.Fuzz(func(t *testing.T, text, value string) {
		s, err := schema.Parse(jsontext.Value(text))
		if err != nil || !jsontext.Value(value).IsValid() {
			return
		}
		_, _ = s.Malformed() // these must not panic
		_ = s.CheckSpelling(jsontext.Value(value))
		if err := s.Check(jsontext.Value(value)); err != nil && err.Error() == "" {
			t.Error("refused with no reason")
		}
		want.Equal(t, "the mended value is JSON", s.Mend(jsontext.Value(value)).IsValid(), true)
		want.Equal(t, "a removed property is declared", declares(parse(t, string(s.Without("a"))), "a"), false)
	})
}
