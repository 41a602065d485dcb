package wire_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models/internal/wire"
)

// walk lists the tokens of a value, as the cursor reads them.
func walk(c *wire.Cursor, tokens *strings.Builder) {
	switch c.Peek() {
	case '{':
		tokens.WriteString("{ ")
		for name := range c.Fields {
			fmt.Fprintf(tokens, "%q ", c.Unquote([]byte(`"`+string(name)+`"`)))
			walk(c, tokens)
		}
		tokens.WriteString("} ")
	case '[':
		tokens.WriteString("[ ")
		for range c.Items {
			walk(c, tokens)
		}
		tokens.WriteString("] ")
	case '"':
		fmt.Fprintf(tokens, "%q ", c.Text())
	default:
		fmt.Fprintf(tokens, "%s ", c.Raw())
	}
}

func FuzzCursorAgreesWithJSONText(f *testing.F) {
	for _, seed := range []string{
		`{"choices":[{"delta":{"content":"a\"}\\","n":-1.5e3},"x":null}, [], {}]}`, " [ true ,\r\n{ \"\\u0061\" : \"\\ud83d\\ude00\" } ] ",
		`["\ud83d x\n"]`, `{"a":1,"a":2}`, `{"a":}`, `{"a" 1}`, `[1,]`, `"\`, `{"a":"\x"}`, `{}{}`, ``,
	} {
		f.Add([]byte(seed))
	}
	lenient := []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	f.Fuzz(func(t *testing.T, data []byte) {
		var got, expected strings.Builder
		c := wire.Read(data)
		walk(c, &got)
		wire.ReadFault(wire.Read(data))
		// The cursor may accept what is invalid, as long as it comes to an end.
		if !bytes.Equal(data, bytes.ToValidUTF8(data, nil)) || !jsontext.Value(data).IsValid(lenient...) {
			return
		}
		want.NoError(t, c.Err())
		decoder := jsontext.NewDecoder(bytes.NewReader(data), lenient...)
		for token, err := decoder.ReadToken(); err == nil; token, err = decoder.ReadToken() {
			if token.Kind() == '"' {
				fmt.Fprintf(&expected, "%q ", token.String())
			} else {
				fmt.Fprintf(&expected, "%s ", token.String())
			}
		}
		want.Equal(t, "tokens", got.String(), expected.String())

		value := bytes.TrimSpace(data)
		want.Equal(t, "skipped value", string(wire.Read(data).Raw()), string(value))
		for end := 1; value[0] == '{' && end < min(len(value), 200); end++ {
			c.Reset(value[:end])
			for range c.Fields {
				c.Raw()
			}
			if c.Err() == nil {
				t.Errorf("%q reads as a whole object", value[:end])
			}
		}
	})
}
