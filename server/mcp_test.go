package server_test

import (
	"context"
	"maps"
	"net/http"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service"
)

// RoundTrip lets an MCP client send the client's headers.
func (c client) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	maps.Copy(r.Header, c.header)
	return http.DefaultTransport.RoundTrip(r)
}

type mcpClient struct {
	*mcp.ClientSession
	t testing.TB
}

func (c client) mcp(options *mcp.ClientOptions) mcpClient {
	c.t.Helper()
	transport := &mcp.StreamableClientTransport{Endpoint: c.url + "/mcp", HTTPClient: &http.Client{Transport: c}}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, options).Connect(c.t.Context(), transport, nil)
	want.NoError(c.t, err)
	c.t.Cleanup(func() { session.Close() })
	return mcpClient{session, c.t}
}

func (m mcpClient) call(tool, arguments string, fails bool, parts ...string) string {
	m.t.Helper()
	result, err := m.CallTool(m.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: jsontext.Value(arguments)})
	want.NoError(m.t, err)
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError != fails || (result.StructuredContent == nil) != fails {
		m.t.Fatalf("%s %s: error %t, structured %v: %s", tool, arguments, result.IsError, result.StructuredContent, text)
	}
	want.In(m.t, text, parts...)
	return text
}

func (m mcpClient) ok(tool, arguments string, parts ...string) string {
	m.t.Helper()
	return m.call(tool, arguments, false, parts...)
}

func (m mcpClient) fails(tool, arguments string, parts ...string) {
	m.t.Helper()
	m.call(tool, arguments, true, parts...)
}

func TestUpdatePlanKeepsWhatItOmits(t *testing.T) {
	m := start(t, service.Config{}).mcp(nil)
	want.Equal(t, "empty list", m.ok("list_entities", `null`), `{"plans":[]}`)
	m.ok("update_plan", `{"name":"Café","summary":"s","body":"one"}`, `"status":"active"`, `"version":1`)
	m.ok("update_plan", `{"name":" CAFE\u0301 ","status":"paused","body":null,"summary":null}`, `"version":1`, `"body":"one"`, `"summary":"s"`)
	m.ok("update_plan", `{"name":"café","body":"two","status":null,"version":1}`, `"status":"paused"`, `"version":2`)
	m.fails("update_plan", `{"name":"café","body":"late","version":1}`, "version 2", "two")
	m.fails("update_plan", `{"name":"café","status":"done"}`, "active", "paused", "completed", "archived")
	m.fails("update_plan", `{"name":"café","metadata":{"approval":"approved"}}`, "metadata")
	m.fails("get_entity", `{"type":"plan","name":"other"}`, "not found")
	m.ok("get_entity", `{"type":"plan","name":"café"}`, `"body":"two"`, `"version":2`, `"approved":false`)
	want.NotIn(t, m.ok("list_entities", `{"type":"plan","status":"paused"}`, "Café"), "body")
	want.Equal(t, "filtered list", m.ok("list_entities", `{"status":"active"}`), `{"plans":[]}`)
}

func TestToolSchemasArePlainObjects(t *testing.T) {
	c, _ := startScripted(t, service.Config{})
	listed, err := c.mcp(nil).ListTools(t.Context(), nil)
	want.NoError(t, err)
	for _, tool := range listed.Tools {
		schema, err := json.Marshal(tool.InputSchema)
		want.NoError(t, err)
		_, err = runtime.ParseSchema(schema)
		want.NoError(t, err)
		want.NotIn(t, string(schema), ":true", `"null"`)
	}
}

func TestMCPSeesOnlyItsCallersPlansEvenWithAnOperatorKey(t *testing.T) {
	c := start(t, service.Config{Keys: testKeys})
	ann, bob := c.as("acme-app", "ann").mcp(nil), c.as("acme-ops", "bob").mcp(nil)
	ann.ok("update_plan", `{"name":"rollout","body":"ann's"}`)
	bob.ok("update_plan", `{"name":"rollout","body":"bob's"}`, `"version":1`)

	listed, err := ann.ListResources(t.Context(), nil)
	want.NoError(t, err)
	want.Equal(t, "resources", len(listed.Resources), 1)
	uri := &mcp.ReadResourceParams{URI: listed.Resources[0].URI}
	read, err := ann.ReadResource(t.Context(), uri)
	want.NoError(t, err)
	want.Equal(t, "resource", read.Contents[0].Text, "# rollout\n\nann's")
	if _, err := bob.ReadResource(t.Context(), uri); err == nil {
		t.Error("another user read the plan")
	}
}

func TestThePlanToolStoresItsPlanAndReportsProgress(t *testing.T) {
	progressed := make(chan struct{}, 8)
	c, model := startScripted(t, service.Config{}, func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		<-progressed
		return writePlan(ctx, request, stream)
	})
	m := c.mcp(&mcp.ClientOptions{ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { progressed <- struct{}{} }})
	params := &mcp.CallToolParams{Name: "plan", Arguments: map[string]string{"task": "Plan the move.", "context": "We have 63 seats."}}
	params.SetProgressToken("token")
	result, err := m.CallTool(t.Context(), params)
	want.NoError(t, err)
	text := result.Content[0].(*mcp.TextContent).Text
	want.NotIn(t, text, secret)
	want.In(t, model.Requests()[0].Messages[0].Text, "63 seats")
	id := decode[plans.Plan](t, text).ID
	m.ok("get_entity", `{"id":"`+id+`"}`, "Export", `"status":"active"`)
	m.ok("update_plan", `{"name":"`+id+`","body":"Edited"}`, id, `"version":2`)
}
