package wire_test

import (
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models/internal/wire"
)

func FuzzStringsAreQuotedAsTheLibraryDoes(f *testing.F) {
	for b := range 256 {
		f.Add("a \"long\" line\n" + string([]byte{byte(b)}) + " and then some more é")
	}
	f.Add("")
	f.Add("é")
	f.Fuzz(func(t *testing.T, text string) {
		expected, _ := jsontext.AppendQuote([]byte(":"), text)
		want.Equal(t, "quoted", string(new(wire.Body).String(":", text).Bytes), string(expected))
	})
}
