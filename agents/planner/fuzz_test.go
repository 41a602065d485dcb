package planner_test

import (
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/internal/want"
)

func FuzzReferencesResolveToJSONAndEscapedOnesToThemselves(f *testing.F) {
	const result = `{"items":[{"unit price":2.5}],"a.b":"${s1}","quote":"\""}`
	for _, params := range []string{
		`{"a":"${s1}"}`, `{"a":["${s1.items[0].unit price}"],"${s1}":"cost ${s1.items.0}"}`, `{"a":"$${s1} $$${s1.a.b} \u0024{s1.quote}"}`, `{"a":"${s1.none} ${"}`,
	} {
		f.Add(params, result)
	}
	f.Fuzz(func(t *testing.T, params, result string) {
		var given, restored map[string]any
		if json.Unmarshal([]byte(params), &given) != nil || given == nil || !jsontext.Value(result).IsValid() {
			return
		}
		resolved, err := planner.Resolve(jsontext.Value(params), nil, func(string) jsontext.Value { return jsontext.Value(result) })
		if err == nil && !resolved.IsValid() {
			t.Fatalf("resolved to %s", resolved)
		}
		resolved, err = planner.Resolve(planner.Escape(jsontext.Value(params)), nil, func(step string) jsontext.Value {
			t.Errorf("an escaped reference to %q was looked up", step)
			return nil
		})
		want.NoError(t, err)
		want.NoError(t, json.Unmarshal(resolved, &restored))
		if !reflect.DeepEqual(restored, given) {
			t.Fatalf("escaped and resolved to %s", resolved)
		}
	})
}
