package schema_test

import (
	"fmt"
	"testing"

	"github.com/deputy/deputy/internal/want"
)

func TestAnEmbeddedIDPutsOnlyItsOwnReferencesInDoubt(t *testing.T) {
	s := parse(t, `{"properties":{"tags":{"$ref":"#/$defs/map"},"inner":{"$ref":"#/$defs/inner"}},"$defs":{"map":{"id":"map","type":"object"},
		"inner":{"$id":"inner","properties":{"n":{"$ref":"#/$defs/map"}},"$defs":{"map":{"type":"integer"}}}}}`)
	want.NoError(t, s.Check([]byte(`{"inner":{"n":1}}`)))
	// Gemini is asked for such an object inside a string, which must not reach the tool as one.
	const encoded = `{"tags":"{\"a\":1}"}`
	want.In(t, fmt.Sprint(s.Check([]byte(encoded))), "/tags")
	want.Equal(t, "mended", string(s.Mend([]byte(encoded))), `{"tags":{"a":1}}`)
}
