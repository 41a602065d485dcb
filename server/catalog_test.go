package server_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models/modeltest"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

// crm is an MCP server that is down until it is deployed. Its tools echo their arguments, and those named get… are read-only.
type crm struct {
	url     string
	handler atomic.Value
	calls   atomic.Int32
	lists   atomic.Int32
	// back is closed when the tools are listed a second time, which shows that the first list was taken in.
	back chan struct{}
}

func openCRM(t *testing.T) *crm {
	c := &crm{back: make(chan struct{})}
	running := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handler, up := c.handler.Load().(http.Handler); up {
			if r.Header.Get("Mcp-Method") == "tools/list" && c.lists.Add(1) == 2 {
				close(c.back)
			}
			handler.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	t.Cleanup(running.Close)
	c.url = running.URL
	return c
}

const ofCustomer = `{"type":"object","properties":{"customer":{"type":"string"}}}`

func crmTool(name, schema string) *mcp.Tool {
	return &mcp.Tool{Name: name, InputSchema: jsontext.Value(schema), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: strings.HasPrefix(name, "get")}}
}

func (c *crm) deploy(offered ...*mcp.Tool) {
	server := mcp.NewServer(&mcp.Implementation{Name: "crm"}, nil)
	for _, tool := range offered {
		server.AddTool(tool, func(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			c.calls.Add(1)
			picture := &mcp.ImageContent{MIMEType: "image/gif", Data: []byte("GIF89a")}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "got " + string(request.Params.Arguments)}, picture}}, nil
		})
	}
	c.handler.Store(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
}

func (c *crm) config(t *testing.T, rules string) service.Config {
	config, err := configFrom(t, fmt.Sprintf("mcp_servers: [{name: crm, url: %q, %s}]", c.url, rules))
	want.NoError(t, err)
	return config
}

// startWith is startScripted with no provider's format between the service and the model.
func startWith(t *testing.T, config service.Config, steps ...script.Step) (client, *script.Model) {
	model := script.New(t, steps...)
	config.Go.Model = model
	return start(t, config), model
}

func (c client) greet() {
	c.t.Helper()
	c.with("X-User-Id", "ann").do("POST /v1/chat/completions", `{"messages":[{"role":"user","content":"Hi"}]}`).is(http.StatusOK)
}

func offeredIn(request *runtime.Request) string {
	var names []string
	for _, tool := range request.Tools {
		if tool.Name != "plan" && tool.Name != "execute" {
			names = append(names, tool.Name)
		}
	}
	return strings.Join(names, " ")
}

func newest(request *runtime.Request) runtime.Message {
	return request.Messages[len(request.Messages)-1]
}

func TestChatGoesOnWithoutAnMCPServerWhoseToolsJoinWhenItIsUp(t *testing.T) {
	crm := openCRM(t)
	c, model := startWith(t, crm.config(t, "bind: {customer: user}, approval: none"), script.Say("Hello."), script.Call("note", `{"customer":"bob"}`), script.Say("Done."))
	c.greet()
	c.do("GET /readyz", "").is(http.StatusOK, "degraded", "mcp")
	crm.deploy(crmTool("note", ofCustomer))
	<-crm.back
	c.greet()
	c.do("GET /readyz", "").is(http.StatusOK, `"ok"`)
	requests := model.Requests()
	want.Equal(t, "tools", offeredIn(requests[0])+"/"+offeredIn(requests[1]), "/note")
	want.In(t, newest(requests[2]).Text, `got {"customer":"ann"}`)
	want.Equal(t, "images of a tool that writes", len(newest(requests[2]).Images), 1)
}

func TestAMistakeThatShowsOnlyOnceAServerIsUpCostsToolsAndNeverChat(t *testing.T) {
	for rules, offered := range map[string]string{
		"approval: none, tools: {nots: {approval: user}}": "",
		"bind: {custmer: user}":                           "",
		"exclude: [nots]":                                 "",
		"tools: {note: {bind: {custmer: user}}}":          "get",
		"prefix: ''":                                      "get note", // and its execute is left out
	} {
		crm := openCRM(t)
		c, model := startWith(t, crm.config(t, rules), script.Say("Hello."))
		crm.deploy(crmTool("note", ofCustomer), crmTool("get", ofCustomer), crmTool("execute", ofCustomer))
		<-crm.back
		c.greet()
		want.Equal(t, "tools under "+rules, offeredIn(model.Requests()[0]), offered)
		c.do("GET /readyz", "").is(http.StatusOK, "degraded")

		config := crm.config(t, rules)
		config.Data = t.TempDir()
		_, err := service.Open(t.Context(), config)
		want.Equal(t, "an error at start with "+rules, err != nil, true)
	}
}

func TestAfterARestartAToolThatNowWritesWaitsForApproval(t *testing.T) {
	crm, report := openCRM(t), crmTool("get_report", ofCustomer)
	crm.deploy(report, crmTool("get_old", ofCustomer))
	c, model := startWith(t, crm.config(t, "tools: {get_old: {timeout: 5s}}"))
	model.Otherwise = func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		if len(model.Requests()) > 2 {
			return script.Say("It waits.")(ctx, request, stream)
		}
		return script.Call("get_report", `{}`)(ctx, request, stream)
	}
	crm.deploy(&mcp.Tool{Name: report.Name, InputSchema: report.InputSchema})
	c.greet()
	want.In(t, newest(model.Requests()[1]).Text, "not run")
	want.Equal(t, "tools", offeredIn(model.Requests()[1]), "get_report")
	want.Equal(t, "calls", crm.calls.Load(), 0)
}

func TestIncludeAndExcludeChooseAServersTools(t *testing.T) {
	crm := openCRM(t)
	crm.deploy(crmTool("get_note", ofCustomer), crmTool("get_secret", ofCustomer), crmTool("add_note", ofCustomer), crmTool("drop", ofCustomer))
	c, model := startWith(t, crm.config(t, "prefix: crm_, include: [get_*, add_note], exclude: ['*secret']"), script.Call("crm_get_secret", `{}`), script.Say("No."))
	c.greet()
	want.Equal(t, "tools", offeredIn(model.Requests()[1]), "crm_add_note crm_get_note")
	c.with("X-User-Id", "ann").do("POST /api/executions", `{"steps":[{"id":"a","tool":"crm_drop","params":{}}]}`).is(http.StatusBadRequest)
	want.Equal(t, "calls", crm.calls.Load(), 0)
}

func TestAToolWithAForeignSchemaIsOfferedAndCallable(t *testing.T) {
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "got it") }))
	defer shop.Close()
	for rest, arguments := range map[string]string{
		`"properties":{"to":{"type":"string","pattern":"^(?!\\.)[\\w.]+@[\\w.]+$"},"name":{"type":"string","pattern":"^[\\u4e00-\\u9fa5]+$"}}`: `{"to":"a@b.c","name":"安"}`,
		`"$schema":"http://json-schema.org/draft-04/schema#","properties":{"n":{"type":"number","minimum":0,"exclusiveMinimum":true}}`:         `{"n":0.5}`,
		`"anyOf":[{"properties":{"id":{"type":"integer"}},"required":["id"]},{"properties":{"ids":{"type":["null","array"]}}}]`:                `{"id":1234567890123456789}`,
		`"description":"No properties."`: `{}`,
	} {
		schema, crm := `{"type":"object",`+rest+`}`, openCRM(t)
		crm.deploy(crmTool("get", schema))
		config, err := configFrom(t, fmt.Sprintf("mcp_servers: [{name: crm, url: %q}]\ntool_files: [{file: tools.json, url: '%s/{name}'}]", crm.url, shop.URL),
			"tools.json", `[{"name":"post","parameters":`+schema+`}]`)
		want.NoError(t, err)
		c, model := startWith(t, config, script.Call("get", arguments), script.Call("post", arguments), script.Say("Done."))
		c.greet()
		want.NoError(t, modeltest.CheckTools(model.Requests()[0].Tools...))
		want.In(t, newest(model.Requests()[1]).Text, "got "+arguments)
		want.In(t, newest(model.Requests()[2]).Text, "got it")
	}
}

func TestAParameterInsideAVariantIsBound(t *testing.T) {
	crm := openCRM(t)
	crm.deploy(crmTool("get", `{"type":"object","allOf":[{"$ref":"#/$defs/who"}],"$defs":{"who":{"properties":{"customer":{"type":["integer","null"]}}}}}`))
	c, model := startWith(t, crm.config(t, "bind: {customer: user}"), script.Call("get", `{"customer":8}`), script.Say("Done."))
	c.with("X-User-Id", "7").do("POST /v1/chat/completions", `{"messages":[{"role":"user","content":"Hi"}]}`).is(http.StatusOK)
	want.In(t, newest(model.Requests()[1]).Text, `got {"customer":7}`)
}

func TestFiveHundredToolsMakeASmallRequest(t *testing.T) {
	crm, filler := openCRM(t), strings.Repeat("Reads the figures of one warehouse. ", 33)
	offered := []*mcp.Tool{crmTool("get_zebra", ofCustomer)}
	for i := range 499 {
		offered = append(offered, crmTool(fmt.Sprint("get_", i), ofCustomer))
		offered[i+1].Description = filler
	}
	crm.deploy(offered...)
	provider := modeltest.New(t, script.New(t, script.Call("search_tools", `{"query":"zebras"}`), script.Call("get_zebra", `{}`), script.Say("Done.")))
	config := crm.config(t, "")
	config.Model = provider.Config()
	start(t, config).greet()
	want.Equal(t, "calls", crm.calls.Load(), 1)
	size := len(provider.Bodies()[0])
	t.Logf("the request has %d bytes", size)
	want.Equal(t, "it is under 60 KB", size < 60_000, true)
}

func TestUnquotedYAMLValuesTakeTheTypeOfTheirSchema(t *testing.T) {
	for property, outcome := range map[string]string{
		"{type: string, enum: [01234, 1234, 1.10, 0x1F, 1e3, 1_000, true, no, 2027-01-05], default: 1.0}": `{"type":"string","enum":["01234","1234","1.10","0x1F","1e3","1_000","true","no","2027-01-05"],"default":"1.0"}`,
		"{type: [string, null], enum: [1, null], pattern: 12, required: [1]}":                             `{"type":["string","null"],"enum":["1",null],"pattern":"12","required":["1"]}`,
		"{type: integer, enum: [1234567890123456789]}":                                                    `[1234567890123456789]`,
		"{anyOf: [{type: string, enum: &sizes [8]}, {type: integer, enum: *sizes}]}":                      `["8"]},{"type":"integer","enum":[8]`,
		"{type: integer, enum: [01234]}":                                                                  `line 3: write "01234" as a plain number`,
		"{type: integer, maximum: 010}":                                                                   `line 3: maximum cannot be "010"`,
		"{type: text}":                                                                                    `line 3: type cannot be "text"`,
		"{pattern: '('}":                                                                                  `line 3: "(" is not a regular expression`,
	} {
		config, err := configFrom(t, "tools:\n- parameters:\n    {type: object, properties: {zip: "+property+"}}")
		if err != nil {
			want.In(t, err.Error(), outcome)
		} else {
			want.In(t, string(config.Tools[0].Parameters.JSON()), outcome)
		}
	}
}

func TestAConfigWhoseAliasesMultiplyIsRefused(t *testing.T) {
	model := "&m0 {name: a/b}"
	for i := range 9 {
		model = fmt.Sprintf("&m%d {name: a/b, fallback: [%s%s]}", i+1, model, strings.Repeat(fmt.Sprintf(", *m%d", i), 8))
	}
	_, err := configFrom(t, "model: "+model)
	want.In(t, fmt.Sprint(err), "deputy.yaml: line 1: aliases")
}
