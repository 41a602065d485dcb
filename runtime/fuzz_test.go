package runtime_test

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func FuzzAnyHistoryIsRefusedOrRepairedForAStrictProvider(f *testing.F) {
	f.Add(`[{"role":"user","name":"a","content":[{"type":"file","file":{"filename":"a.txt","file_data":"YQ=="}},{"type":"input_audio","input_audio":{"data":"YQ=="}},{"type":"x"}]}]`, true)
	const ask, call = `{"role":"user","content":"Hi"}`, `{"id":"a","type":"function","function":{"name":"look up","arguments":"{\"q\":"}}`
	for _, history := range []string{
		`[` + ask + `]`,
		`{"messages":[{"role":"system","content":"Be brief."},{"role":"assistant","content":"<think>a</think>b"},` + ask + `,` + ask + `]}`,
		ask + "\n" + `{"role":"assistant","tool_calls":[` + call + `,` + call + `]}` + "\n" + `{"role":"tool","tool_call_id":"a","content":""}`,
		`[{"role":"tool","tool_call_id":"lost","content":"1"},{"role":"user","content":[{"type":"text","text":"Hi"}]},{"role":"assistant","content":" "}]`,
	} {
		f.Add(history, true)
		f.Add(history, false)
	}
	f.Fuzz(func(t *testing.T, text string, withTool bool) {
		history, err := runtime.ParseHistory([]byte(text))
		if err == nil {
			model := script.New(t) // which fails the test on a request that a provider would refuse
			model.Otherwise = script.Say("Done.")
			config := runtime.Config{Name: "test", Model: model}
			if withTool {
				config.Tools = []runtime.Tool{runtime.NewTool("look", "Look.", func(context.Context, struct{}) (string, error) { return "", nil })}
			}
			_, err = newAgent(t, config).Run(t.Context(), history...)
		}
		if err != nil && !errors.Is(err, runtime.ErrInvalid) {
			t.Fatal(err)
		}
	})
}

func FuzzMendedArgumentsFitTheirTypeAndNeedNoMoreMending(f *testing.F) {
	type order struct {
		ID    string   `json:"id"`
		Price float64  `json:"price,omitzero"`
		Rush  bool     `json:"rush,omitzero"`
		Tags  []string `json:"tags,omitzero"`
		Ship  *struct {
			City string `json:"city"`
		} `json:"ship,omitzero"`
	}
	for _, arguments := range []string{
		`{"id":"a","price":1.5,"tags":["x"]}`, `{"id":"a","rush":null}`, `{"id":"a","tags":"[\"x\"]","ship":"{\"city\":\"Bern\"}"}`,
		`"{\"id\":\"a\"}"`, "```json\n{\"id\":\"a\",\"rush\":null,}\n```", `{"id":"cut`, "", "null",
	} {
		f.Add(arguments)
	}
	schema := runtime.SchemaFor[order]()
	f.Fuzz(func(t *testing.T, arguments string) {
		mended, err := schema.Check(jsontext.Value(arguments))
		if err != nil {
			return
		}
		want.NoError(t, json.Unmarshal(mended, new(order)))
		if again, err := schema.Check(mended); err != nil || !bytes.Equal(again, mended) {
			t.Fatalf("%s became %s, %v", mended, again, err)
		}
	})
}
