package planner_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	rt "github.com/deputy/deputy/runtime/runtimetest"
)

type checklist struct {
	Items []struct {
		What  string `json:"what"`
		Hours int    `json:"hours"`
	} `json:"items"`
}

func ExampleNewTyped() {
	model := rt.New(nil, rt.Say(`{"items":[{"what":"Export the users","hours":2}]}`))
	p, err := planner.NewTyped(planner.TypedConfig[checklist]{Model: model, Strategy: planner.Fixed("Prefer small steps.")})
	if err != nil {
		log.Fatal(err)
	}
	result, err := p.Plan(context.Background(), planner.Input{Goal: "Move to SSO"})
	fmt.Println(result.Plan.Items, err)
	// Output: [{Export the users 2}] <nil>
}

func TestATypedPlannerBuildsItsPromptAndReportsToItsHooks(t *testing.T) {
	usage := runtime.Usage{Input: 10, Output: 5, Cost: 0.25}
	model := rt.New(t,
		rt.Reply(runtime.Reply{Text: `{"items":[{"what":"a","hours":"two"}]}`, Usage: usage}),
		rt.Reply(runtime.Reply{Text: "Here:\n```json\n" + `{"items":"[{\"what\":\"a\",\"hours\":2}]"}` + "\n```", Usage: usage}))
	var hooks []string
	p, err := planner.NewTyped(planner.TypedConfig[checklist]{
		Model: model, SchemaName: "move-plan", Settings: runtime.Settings{Priority: 7, MaxOutputTokens: 300},
		Strategy: planner.Fixed("Depth first."), ToolCatalog: planner.Fixed("export()"), Examples: planner.Fixed("Goal: tidy up"),
		SystemContext: func(_ context.Context, in planner.Input) (string, error) { return "About: " + in.Goal, nil },
		OnBeforeCall:  func(context.Context, planner.Input) { hooks = append(hooks, "before") },
		OnResult: func(_ context.Context, _ planner.Input, r planner.Result[checklist]) {
			hooks = append(hooks, fmt.Sprint(r.Model, " ", r.Attempts, r.Usage.Input, r.Usage.Cost, r.Latency > 0))
		},
	})
	want.NoError(t, err)
	result, err := p.Plan(t.Context(), planner.Input{Goal: "Move", ContextOverride: "Today is Friday.", Images: []runtime.Image{{URL: "data:image/png;base64,AA=="}}})
	want.NoError(t, err)
	want.Equal(t, "hours", result.Plan.Items[0].Hours, 2)
	want.Equal(t, "hooks", strings.Join(hooks, ", "), "before, test/scripted 2 20 0.5 true")
	first := model.Requests()[0]
	want.In(t, first.System, "Depth first.", "export()", "Goal: tidy up", "About: Move\n\nToday is Friday.")
	want.Equal(t, "settings", fmt.Sprintln(first.Format.Name, first.Task, *first.Temperature, first.Priority, first.MaxOutputTokens, len(first.Messages[0].Images)), "move-plan plan 0.2 7 300 1\n")
	want.In(t, model.Requests()[1].Messages[2].Text, "/hours")
}

func TestAPlanThatStaysInvalidIsATypedError(t *testing.T) {
	cycle := rt.Say(`{"steps":[{"id":"a","description":"x","dependsOn":["a"]}]}`)
	var reported error
	p, err := planner.NewGraph(planner.TypedConfig[planner.Graph]{
		Model: rt.New(t, cycle, cycle), OnError: func(_ context.Context, _ planner.Input, err error) { reported = err },
	})
	want.NoError(t, err)
	_, err = p.Plan(t.Context(), planner.Input{Goal: "Go"})
	want.Error(t, err, runtime.ErrNoAnswer)
	want.Error(t, reported, planner.ErrInvalidGraph)
}

func TestAPlannerTakesAJSONSchema(t *testing.T) {
	schema, err := runtime.ParseSchema([]byte(`{"type":"object","required":["n"],"properties":{"reasoning":{"type":"string"},"n":{"type":"integer"}}}`))
	want.NoError(t, err)
	p, err := planner.NewTyped(planner.TypedConfig[jsontext.Value]{Model: rt.New(t, rt.Say(`{"reasoning":"private","n":1}`)), Schema: schema})
	want.NoError(t, err)
	result, err := p.Plan(t.Context(), planner.Input{Goal: "Go"})
	want.NoError(t, err)
	want.Equal(t, "plan", string(result.Plan), `{"n":1}`)
}

func TestAGraphIsChecked(t *testing.T) {
	type payment struct {
		Cents    int    `json:"cents"`
		Customer string `json:"customer"`
	}
	pay := runtime.NewTool("pay", "", func(context.Context, payment) (string, error) { return "", errors.ErrUnsupported })
	pay.Bind = map[string]runtime.Binding{"customer": runtime.BindUser}
	const a, b = `{"id":"a","description":"x"},`, `{"id":"b","description":"x"},`
	for steps, flaw := range map[string]string{
		a + b + `{"id":"c","tool":"pay","params":{"cents":"${a.total}"}}`:             "",
		a + `{"id":"c","tool":"pay","params":{"cents":1,"customer":42}}`:              "",
		a + `{"id":"c","tool":"pay","params":{"cents":"${a}"},"dependsOn":[]}`:        `"c" refers to "a", which is not one of its dependencies`,
		a + `{"id":"c","tool":"pay","params":{"cents":"${c}"}}`:                       "not one of its dependencies",
		a + `{"id":"c","tool":"pay","params":{"cents":"${HOME}"}}`:                    `unknown step "HOME"`,
		a + `{"id":"c","tool":"pay","params":{"cents":"12"}}`:                         `"c" has params that do not fit pay`,
		a + `{"id":"c","tool":"pay","params":[]}`:                                     "not a JSON object",
		a + `{"id":"c","tool":"steal"}`:                                               `unknown tool "steal"`,
		a + `{"id":" ","description":"x"}`:                                            "needs an id",
		`{"id":"a","description":"x","dependsOn":["b"]},{"id":"b","description":"x"}`: "cycle",
	} {
		var graph planner.Graph
		want.NoError(t, json.Unmarshal([]byte(`{"steps":[`+steps+`]}`), &graph))
		err := graph.Check([]runtime.Tool{pay})
		want.Equal(t, fmt.Sprint(steps, " passes, with ", err), err == nil, flaw == "")
		want.In(t, fmt.Sprint(err), flaw)
	}
}

func TestReferencesKeepTheirTypes(t *testing.T) {
	result := func(string) jsontext.Value {
		return jsontext.Value(`{"n":12345678901234567890,"items":[{"unit price":1.50}],"a.b":true,"none":null,"text":"say \"${s1}\""}`)
	}
	for params, resolved := range map[string]string{
		`{"x":"${s1.n}"}`: `{"x":12345678901234567890}`,
		`{"x":[{"y":"${s1.items[0].unit price}"}]}`: `{"x":[{"y":1.50}]}`,
		`{"x":"${s1.a.b}","y":"${s1.none}"}`:        `{"x":true,"y":null}`,
		`{"x":"${s1.items} and ${s1.text}"}`:        `{"x":"[{\"unit price\":1.50}] and say \"${s1}\""}`,
		`{"${s1}":"$${s1} costs $5"}`:               `{"${s1}":"${s1} costs $5"}`,
		`{"x":"${s1.items[1]}"}`:                    "resolve ${s1.items[1]}: the result has no [1]; there it has [0]",
	} {
		got, err := planner.Resolve(jsontext.Value(params), nil, result)
		if err != nil {
			got = jsontext.Value(err.Error())
		}
		want.Equal(t, params, string(got), resolved)
	}
}

func TestEscapedArgumentsResolveToThemselves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		arguments, _ := json.Marshal(map[string]string{"x": rapid.StringOf(rapid.RuneFrom([]rune(`${}a."`))).Draw(t, "text")})
		got, err := planner.Resolve(planner.Escape(arguments), nil, func(string) jsontext.Value { return nil })
		if err != nil || string(got) != string(arguments) {
			t.Fatalf("%s became %s: %v", arguments, got, err)
		}
	})
}

func TestANumberMayBeAnExactSumAndNothingElseIsCalculated(t *testing.T) {
	type payment struct {
		Amount float64 `json:"amount,omitzero"`
		Note   string  `json:"note,omitzero"`
	}
	pay := runtime.Tool{Name: "pay", Parameters: runtime.SchemaFor[payment]()}
	result := func(string) jsontext.Value {
		return jsontext.Value(`{"x":0.1,"y-1":-0.2,"text":"1 + 1","huge":1e999999}`)
	}
	for params, outcome := range map[string]string{
		`{"amount":"${a.x} - ${a.y-1}"}`:  `{"amount":0.3}`,
		`{"amount":"10-${a.x}+0.1"}`:      `{"amount":10}`,
		`{"note":"${a.x} + ${a.x}"}`:      `{"note":"0.1 + 0.1"}`,
		`{"amount":"${a.x} + ${a.text}"}`: "cannot add ${a.text}",
		`{"amount":"${a.x} + ${a.huge}"}`: "cannot add ${a.huge}",
		`{"amount":"${a.x} * 2"}`:         `step "b" has params that do not fit pay`,
	} {
		var got jsontext.Value
		err := planner.Graph{Steps: []planner.Step{{ID: "b", Tool: "pay", Params: jsontext.Value(params)}}}.Check([]runtime.Tool{pay}, "a")
		if err == nil {
			got, err = planner.Resolve(jsontext.Value(params), pay.Parameters, result)
		}
		if err != nil {
			got = jsontext.Value(err.Error())
		}
		want.In(t, string(got), outcome)
	}
}
