package catalog_test

import (
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/deputy/deputy/internal/yamlfile"
	"github.com/deputy/deputy/service/internal/catalog"
)

func FuzzAToolsParametersAreRefusedOrBecomeJSON(f *testing.F) {
	f.Add("{type: object, properties: {a: &a {type: [string, null], enum: [01, 1.0, ~]}, b: *a}, required: [a]}")
	f.Add("properties:\n  n:\n    type: integer\n    enum: [0x1F, .inf]\n    ? [a]\n    : &b [*b]\n")
	f.Fuzz(func(t *testing.T, text string) {
		var parameters catalog.ToolSchema
		loader, err := yamlfile.NewLoader([]byte(text), yaml.WithKnownFields())
		if err == nil && loader.Load(&parameters) == nil && !parameters.JSON().IsValid() {
			t.Fatalf("it became %s", parameters.JSON())
		}
	})
}
