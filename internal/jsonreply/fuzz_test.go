package jsonreply_test

import (
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
)

func FuzzTheStreamedFieldEqualsTheParsedOne(f *testing.F) {
	for _, reply := range []string{
		`{"r":"x","a":"caf\u00e9 \ud83d\ude80"}`, `Sure {team}! {"b":1} {"a":"x\n",}`, "{\"a\":\"one\ntwo \\d \\u12\"}", `{"a":["x",]}`, `{"a":"cut`,
	} {
		f.Add(reply, uint8(0))
		f.Add(reply, uint8(4))
	}
	f.Fuzz(func(t *testing.T, reply string, size uint8) {
		reader, text := jsonreply.Reader{Field: "a"}, ""
		for rest := reply; rest != ""; {
			n := min(len(rest), int(size)+1)
			text, rest = text+reader.Write(rest[:n]), rest[n:]
		}
		object, err := reader.Object()
		if err != nil || !utf8.ValidString(reply) {
			return
		}
		if value := jsonreply.Get(object, "a"); value.Kind() == '"' && jsonreply.Text(value) != text {
			t.Fatalf("streamed %q, parsed %s", text, value)
		}
		if original := jsontext.Value(reply); original.IsValid() && jsonreply.Get(original, "a").Kind() == '"' &&
			jsonreply.Text(jsonreply.Get(original, "a")) != text {
			t.Fatalf("valid JSON was read as %q", text)
		}
	})
}
