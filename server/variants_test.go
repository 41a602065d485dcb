package server_test

import (
	"testing"

	"github.com/deputy/deputy/internal/want"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func TestABindingForAllToolsReachesAParameterHoweverItIsDeclared(t *testing.T) {
	for _, rest := range []string{
		`"allOf":[{"$ref":"#/$defs/who"}],"$defs":{"who":{"id":"who","properties":{"customer":{"type":"string"}}}}`,
		`"allOf":[{"$ref":"#/$defs/who"}],"$defs":{"who":{"$id":"who","properties":{"customer":{"type":"string"}}}}`,
		`"if":{"required":["all"]},"else":{"properties":{"customer":{"type":"string"}}}`,
		`"dependentSchemas":{"order":{"properties":{"customer":{"type":"string"}}}}`,
		`"required":["customer"]`,
	} {
		crm := openCRM(t)
		crm.deploy(crmTool("get", `{"type":"object",`+rest+`}`), crmTool("get_name", ofCustomer))
		c, model := startWith(t, crm.config(t, "bind: {customer: user}"), script.Call("get", `{"customer":"bob"}`), script.Say("Done."))
		c.greet()
		want.In(t, rest+newest(model.Requests()[1]).Text, `got {"customer":"ann"}`)
	}
}
