package tools_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/tools"
)

func TestAToolThatLosesItsBoundParameterIsWithheldAndChatGoesOn(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "crm"}, nil)
	deploy := func(parameter string) {
		schema := map[string]any{"type": "object", "properties": map[string]any{parameter: map[string]string{"type": "string"}}}
		server.AddTool(&mcp.Tool{Name: "orders", InputSchema: schema, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				t.Error("it ran")
				return new(mcp.CallToolResult), nil
			})
	}
	addTool(server, "hours", true, nil)
	deploy("customer")
	crm := connect(t, tools.MCPServer{Endpoint: listen(t, handlerOf(server, true).ServeHTTP), Adjust: func(tool *runtime.Tool) {
		tool.Bind = map[string]runtime.Binding{"customer": runtime.BindUser}
	}})
	deploy("customer_id")
	_, err := crm.Tools[1].Invoke(journal.WithScope(t.Context(), journal.Scope{User: "ann"}), []byte(`{"customer_id":"bob"}`))
	want.In(t, fmt.Sprint(err), "not run")
	offers, _ := offeredFor(t, crm.Toolset, []runtime.Message{runtime.User("Hi")})
	want.Equal(t, "tools", fmt.Sprint(offers), "[[hours]]")
}

func TestToolsWhoseNamesAreNotLatinStayOnOfferOnceFound(t *testing.T) {
	var all []runtime.Tool
	for i := range 300 {
		all = append(all, described(string([]rune{'查', rune(0x4e00 + i)}), "Read the figures of a warehouse."))
	}
	all = append(all, described("退款单", "Refund an order."))
	_, result := offeredFor(t, new(tools.Shortlist).Toolset(fixed(all)), []runtime.Message{runtime.User("Hi")},
		script.Call("search_tools", `{"query":"refund"}`), script.Call("___", `{}`), script.Call("___", `{}`))
	want.Equal(t, "results", result.Messages[3].Text+result.Messages[5].Text, "ran 退款单ran 退款单")
}
