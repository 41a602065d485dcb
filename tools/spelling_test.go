package tools_test

import (
	"fmt"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

func TestANameInAnotherCaseIsRefusedBehindReferencesAndVariants(t *testing.T) {
	const sum = `,"$defs":{"sum":{"properties":{"amount":{"maximum":100}}}}}`
	for schema, form := range map[string]string{
		`{"allOf":[{"$ref":"#/$defs/sum"}]` + sum:                                      `{%q:5}`,
		`{"properties":{"a":{"anyOf":[{"$ref":"#/$defs/sum"},{"type":"null"}]}}` + sum: `{"a":{%q:5}}`,
		`{"additionalProperties":{"prefixItems":[{"$ref":"#/$defs/sum"}]}` + sum:       `{"a":[{%q:5}]}`,
	} {
		parameters, err := runtime.ParseSchema([]byte(schema))
		want.NoError(t, err)
		refund, guard := runtime.Tool{Name: "refund", Parameters: parameters}, new(tools.Guard)
		_, err = guard.Admit(t.Context(), refund, fmt.Appendf(nil, form, "amount"))
		want.NoError(t, err)
		_, err = guard.Admit(t.Context(), refund, fmt.Appendf(nil, form, "Amount"))
		want.In(t, fmt.Sprint(err), `"Amount" must be spelt "amount"`)
	}
}
