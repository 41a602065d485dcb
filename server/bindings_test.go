package server_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/tools"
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

func TestALateToolThatIsFoundBySearchIsStillBoundGatedAndDenied(t *testing.T) {
	crm, offered := openCRM(t), []*mcp.Tool{crmTool("zebra_read", ofCustomer), crmTool("zebra_sell", ofCustomer), crmTool("zebra_drop", ofCustomer)}
	for i := range 150 {
		offered = append(offered, crmTool(fmt.Sprint("get_", i), ofCustomer))
	}
	config := crm.config(t, "bind: {customer: user}, tools: {zebra_read: {read_only: true}}")
	config.Go.Authorize = func(_ context.Context, call tools.Request) (runtime.Approval, error) {
		if call.Tool.Name == "zebra_drop" {
			return "", errors.New("never")
		}
		return "", nil
	}
	const bobs = `{"customer":"bob"}`
	c, model := startWith(t, config, script.Call("search_tools", `{"query":"zebra"}`),
		script.Call("zebra_read", bobs), script.Call("zebra_drop", bobs), script.Call("zebra_sell", bobs), script.Say("It waits."), script.Say("Hello."))
	crm.deploy(offered...)
	<-crm.back
	c.greet()
	for i, told := range []string{`got {"customer":"ann"}`, "denied: never", "has NOT run"} {
		want.In(t, newest(model.Requests()[i+2]).Text, told)
	}
	want.Equal(t, "calls", crm.calls.Load(), 1)
	c.with("X-User-Id", "bob").do("POST /v1/chat/completions", `{"messages":[{"role":"user","content":"Hi"}]}`).is(http.StatusOK)
	want.NotIn(t, offeredIn(model.Requests()[0])+offeredIn(model.Requests()[5]), "zebra")
}
