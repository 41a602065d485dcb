package models_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime/metrics"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/models/internal/schema"
	"github.com/deputy/deputy/models/modeltest"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
)

func property(schema string) string { return `{"type":"object","properties":{"x":` + schema + `}}` }

// foreignSchemas each come with a valid call, and with words that every provider must still be told.
var foreignSchemas = map[string]struct{ schema, call, told string }{
	"no properties": {`{"type":"object"}`, `{"any":1}`, ""},
	"nothing":       {`{}`, `{}`, ""},
	"a top-level anyOf": {`{"anyOf":[{"properties":{"kind":{"const":"a"},"id":{"type":"integer"}},"required":["kind","id"]},` +
		`{"properties":{"kind":{"const":"b"},"mail":{"type":"string"}},"required":["kind","mail"]}]}`, `{"kind":"b","mail":"m"}`, "kind and id, or kind and mail"},
	"a top-level oneOf of required names": {`{"type":"object","properties":{"a":{"type":"string"},"b":{"type":"string"}},"oneOf":[{"required":["a"]},{"required":["b"]}]}`, `{"b":""}`, "a, or b"},
	"a top-level allOf":                   {`{"allOf":[{"$ref":"#/definitions/a"},{"properties":{"b":{"type":"number"}}}],"definitions":{"a":{"properties":{"first":{"type":"string"}}}}}`, `{"first":"","b":1}`, "first"},
	"a Go slice":                          {property(`{"type":["null","array"],"items":{"type":"string"},"description":"Tags."}`), `{"x":["a"]}`, "Tags."},
	"an optional of pydantic":             {property(`{"anyOf":[{"type":"integer","exclusiveMinimum":7},{"type":"null"}],"default":null,"description":"Seats."}`), `{"x":null}`, "exclusiveMinimum"},
	"an array without items":              {property(`{"type":"array"}`), `{"x":[1,"a"]}`, "array"},
	"tuples":                              {`{"properties":{"a":{"type":"array","prefixItems":[{"type":"number"},{"type":"string"}]},"b":{"items":[{"type":"boolean"}]}}}`, `{"a":[1,"b"],"b":[true]}`, "boolean"},
	"draft 4":                             {`{"$schema":"http://json-schema.org/draft-04/schema#","id":"x","properties":{"x":{"type":"number","minimum":3,"exclusiveMinimum":true,"required":true}}}`, `{"x":4}`, "exclusiveMinimum"},
	"OpenAPI":                             {property(`{"type":"string","nullable":true,"format":"uri","example":"https://a","x-order":1}`), `{"x":null}`, "uri"},
	"patterns":                            {`{"properties":{"a":{"type":"string","pattern":"^(?!\\.)[\\w.]+$"},"b":{"type":"string","pattern":"\\S","maxLength":65536}}}`, `{"a":"b","b":"c"}`, "65536"},
	"a tree":                              {`{"properties":{"root":{"$ref":"#/$defs/n"}},"$defs":{"n":{"type":"object","properties":{"leaf":{"type":"string"},"kids":{"type":"array","items":{"$ref":"#/$defs/n"}}}}}}`, `{"root":{"kids":[{"kids":[{"kids":[{"leaf":""}]}]}]}}`, "leaf"},
	"a reference to nowhere":              {property(`{"$ref":"https://example.com/address.json"}`), `{"x":{"a":1}}`, "address.json"},
	"odd names":                           {`{"properties":{"$filter":{"type":"string"},"ids[]":true,"no":false},"required":["$filter","gone"],"additionalProperties":false}`, `{"$filter":"a","ids[]":1}`, "$filter"},
	"a map":                               {property(`{"type":"object","additionalProperties":{"type":"integer"},"propertyNames":{"maxLength":2}}`), `{"x":{"a":1}}`, "integer"},
	"patterns of names":                   {`{"properties":{"a":{"enum":[1,2]}},"patternProperties":{"^x-":{}},"additionalProperties":false}`, `{"x-a":1,"a":2}`, "^x-"},
	"keywords as names":                   {`{"properties":{"type":{"type":"string"},"anyOf":{"type":"string"},"$ref":{"type":"string"}}}`, `{"type":"a","$ref":"b"}`, "anyOf"},
	"big numbers":                         {property(`{"type":"integer","maximum":1234567890123456789}`), `{"x":1234567890123456789}`, "1234567890123456789"},
}

var allRules = []schema.Rules{schema.Standard, schema.OpenAI, schema.Anthropic, schema.Gemini, schema.Grammar, schema.Basic}

func validate(t *testing.T, schema []byte, value string) error {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	want.NoError(t, err)
	instance, err := jsonschema.UnmarshalJSON(strings.NewReader(value))
	want.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	want.NoError(t, compiler.AddResource("urn:test", document))
	return compiler.MustCompile("urn:test").Validate(instance)
}

func TestEachProviderIsOfferedAFormThatItAccepts(t *testing.T) {
	for name, c := range foreignSchemas {
		t.Run(name, func(t *testing.T) {
			want.NoError(t, modeltest.CheckTools(runtime.ToolSpec{Name: "f", Parameters: []byte(c.schema)}))
			for _, rules := range allRules {
				offered := rules.Tool([]byte(c.schema))
				if want.In(t, string(offered), c.told); rules != schema.Gemini && rules != schema.Basic { // which cannot say "anything"
					want.NoError(t, validate(t, offered, c.call))
				}
			}
		})
	}
}

func TestAnOrdinarySchemaGoesOutAsItIs(t *testing.T) {
	const ordinary = `{"type":"object","properties":{"z":{"description":"Last.","type":"string","enum":["a"]},"a":{"type":"array","items":{"type":"integer","minimum":1}}},"required":["z"]}`
	for _, rules := range allRules[:5] {
		want.Equal(t, string(rules), string(rules.Tool([]byte(ordinary))), ordinary)
	}
}

func TestReferencesThatMultiplyStaySmall(t *testing.T) {
	for _, level := range []string{`{"properties":{"a":R,"b":R,"c":R}}`, `{"allOf":[R,R,R]}`, `{"anyOf":[R,R,R]}`} {
		defs := []string{`"d40":{"type":"string"}`}
		for i := range 40 {
			defs = append(defs, fmt.Sprintf(`"d%d":%s`, i, strings.ReplaceAll(level, "R", fmt.Sprintf(`{"$ref":"#/$defs/d%d"}`, i+1))))
		}
		for _, top := range []string{`"$ref":"#/$defs/d0"`, `"properties":{"x":{"$ref":"#/$defs/d0"}}`} {
			bomb := []byte(`{` + top + `,"$defs":{` + strings.Join(defs, ",") + `}}`)
			want.NoError(t, modeltest.CheckTools(runtime.ToolSpec{Name: "f", Parameters: bomb}))
			want.Equal(t, "it is small", len(schema.Standard.Tool(bomb)) < 64<<10, true)
		}
	}
}

func TestTheCheckerRefusesWhatAVendorWould(t *testing.T) {
	err := modeltest.CheckFormat(runtime.Format{Name: "n", Schema: []byte(property(`{}`))})
	want.In(t, fmt.Sprint(err), "openai/m, format n: it is not sent as strict", "every property must be required", "anthropic/m, format n: no schema is sent")
	response, err := http.Post(modeltest.New(t, runtimetest.New(t)).URL+"/chat/completions", "application/json",
		strings.NewReader(`{"messages":[{"role":"user","content":"Hi"}],"tools":[{"function":{"name":"f","parameters":{"type":"object"}}}]}`))
	want.NoError(t, err)
	defer response.Body.Close()
	want.Equal(t, "status", response.StatusCode, http.StatusBadRequest)
}

// keywordForms are drawn from to make schemas, sound or not. Each S becomes another schema.
var keywordForms = [][]string{
	{`"type":"string"`, `"type":"object"`, `"type":"array"`, `"type":["null","array"]`, `"type":["object","integer","null"]`, `"type":"null"`, `"type":"any"`},
	{`"properties":{"a":S,"b c":S}`, `"properties":{"a":S}`, `"properties":{}`, `"properties":[]`},
	{`"required":["a"]`, `"required":["a","a","z"]`, `"required":true`},
	{`"additionalProperties":false`, `"additionalProperties":S`},
	{`"items":S`, `"items":[S,S]`, `"prefixItems":[S]`},
	{`"anyOf":[S,S]`, `"oneOf":[S,{"type":"null"}]`, `"anyOf":[]`, `"anyOf":{"a":S}`},
	{`"allOf":[S,S]`, `"not":S`, `"$ref":"#"`, `"$ref":"#/$defs/d"`, `"$ref":"#/properties/a"`, `"$ref":7`},
	{`"enum":["a",null]`, `"enum":[1,{}]`, `"enum":[]`, `"const":"a"`, `"default":1`, `"nullable":true`, `"description":"Hm."`, `"description":1`},
	{`"minItems":3`, `"maxLength":5000`, `"minLength":-1`, `"pattern":"(?=a)"`, `"pattern":"^a$"`, `"format":"uri"`, `"exclusiveMinimum":true`, `"multipleOf":0`},
}

func randomSchema(random *rand.Rand, depth int) string {
	if depth > 3 || depth > 0 && random.IntN(8) == 0 {
		return []string{`true`, `false`, `{}`, `{"type":"string"}`, `{"type":"integer"}`}[random.IntN(5)]
	}
	var members []string
	for _, forms := range keywordForms {
		if random.IntN(3) == 0 {
			members = append(members, forms[random.IntN(len(forms))])
		}
	}
	if depth == 0 {
		members = append(members, `"$defs":{"d":S}`)
	}
	parts := strings.Split("{"+strings.Join(members, ",")+"}", "S")
	for i := range parts[1:] {
		parts[i] += randomSchema(random, depth+1)
	}
	return strings.Join(parts, "")
}

func FuzzGeneratedSchemasAreAccepted(f *testing.F) {
	for seed := range uint64(150) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		text := []byte(randomSchema(rand.New(rand.NewPCG(seed, 1)), 0))
		err := modeltest.CheckTools(runtime.ToolSpec{Name: "f", Parameters: text})
		if sent, strict := schema.Anthropic.Reply(text); strict && err == nil && len(jsonreply.Members(jsonreply.Get(sent, "properties"))) > 0 {
			err = modeltest.CheckFormat(runtime.Format{Name: "n", Schema: text})
		}
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
	})
}

func FuzzAnySchemaBecomesOneThatIsAccepted(f *testing.F) {
	for _, c := range foreignSchemas {
		f.Add(c.schema)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, rules := range allRules {
			rules.Reply([]byte(text))
		}
		if jsontext.Value(text).IsValid() {
			want.NoError(t, modeltest.CheckTools(runtime.ToolSpec{Name: "f", Parameters: []byte(text)}))
		}
	})
}

// refusing answers 400 to a request that holds a text, and "Yes." to any other.
func refusing(wire, text, refusal string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), text) {
			fail(400, "", refusal)(w, r)
		} else {
			stream(phrasebook[wire].say("Yes.")+phrasebook[wire].done)(w, r)
		}
	}
}

func TestAToolThatIsRefusedAllTheSameIsOfferedInABasicForm(t *testing.T) {
	for wire, refusal := range map[string]string{
		"chat": "Failed to initialize samplers: failed to parse grammar", "responses": "Invalid schema for function 'f'", "messages": "tools.0.custom.input_schema: JSON schema is invalid",
	} {
		server := serve(t, wire, refusing(wire, `"maxLength":`, refusal))
		model, request := open(t, server.config), hello()
		for _, parameters := range []string{`{"type":"string","maxLength":9}`, `{"type":"string","maxLength":9}`, `{"type":"string","minLength":9}`} {
			request.Tools = []runtime.ToolSpec{{Name: "f", Parameters: []byte(property(parameters))}}
			_, err := call(t, model, request)
			want.NoError(t, err)
		}
		want.Equal(t, "requests", len(server.sent()), 4)
		want.In(t, server.sent()[2], `\"maxLength\":9`)
		want.In(t, server.sent()[3], `"minLength":9`)
	}
}

func TestOneRefusalAffectsOneSchema(t *testing.T) {
	for _, wire := range wires {
		server := serve(t, wire, refusing(wire, `"town"`, "output_config.format.schema: this json_schema is too complex"))
		model, request := open(t, server.config), hello()
		for _, name := range []string{"town", "city", "town"} {
			request.Format = &runtime.Format{Name: "n", Schema: []byte(strings.ReplaceAll(citySchema, "city", name))}
			_, err := call(t, model, request)
			want.NoError(t, err)
		}
		want.Equal(t, "requests", len(server.sent()), 4)
		want.In(t, server.sent()[2], "json_schema", `"city"`)
	}
}

func TestTheStepGraphIsEnforcedAndReadsAsItWasMeant(t *testing.T) {
	const strictReply = `{"steps":[{"id":"s1","description":"Look up","tool":"find","params":"{\"id\":1234567890123456789}","dependsOn":null,"doneWhen":null}],"rationale":null}`
	scripted := runtimetest.New(t, runtimetest.Say(strictReply))
	find := runtime.Tool{Name: "find", ReadOnly: true}
	graphs, err := planner.NewGraph(planner.TypedConfig[planner.Graph]{Model: scripted}, find)
	want.NoError(t, err)
	result, err := graphs.Plan(t.Context(), planner.Input{Goal: "Find it."})
	want.NoError(t, err)
	want.Equal(t, "params", string(result.Plan.Steps[0].Params), `{"id":1234567890123456789}`)

	format := scripted.Requests()[0].Format
	want.NoError(t, modeltest.CheckFormat(*format))
	sent, _ := schema.OpenAI.Reply(format.Schema)
	want.NoError(t, validate(t, sent, strictReply))
}

func TestAGatewayGetsTheRulesOfTheModelsMaker(t *testing.T) {
	for name, form := range map[string]string{
		"openrouter/google/gemini-3-pro": `"nullable":true`, "any/us.anthropic.claude-opus-5": `It also takes`,
		"groq/openai/gpt-oss-120b": `"a b":{"type":["string","null"]}`, "vllm/gemini-distill": `"a b":{"type":["string","null"]}`,
	} {
		server := serve(t, "", fail(401, "", "no"))
		server.config.Name, server.config.Profile = name, models.Profile{}
		request := hello()
		request.Tools = []runtime.ToolSpec{{Name: "f", Parameters: []byte(`{"properties":{"a b":{"type":["string","null"]}}}`)}}
		_, _ = call(t, open(t, server.config), request)
		want.In(t, server.sent()[0], form)
	}
}

func TestAChoiceOfManyVariantsCostsMemoryInProportion(t *testing.T) {
	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	cost := func(variants int) uint64 {
		before := allocated()
		options := []string{fmt.Sprintf(`{"title":"%d"}`, before)} // which no cache holds
		for i := range variants {
			options = append(options, fmt.Sprintf(`{"properties":{"kind":{"const":%d}}}`, i))
		}
		schema.Standard.Tool([]byte(`{"oneOf":[` + strings.Join(options, ",") + `]}`))
		return allocated() - before
	}
	want.Equal(t, "four times the variants cost under eight times as much", cost(1600) < 8*cost(400), true)
}
