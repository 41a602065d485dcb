package tools_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

func TestAnHTTPToolSaysWhoAsksAndWhatCameOfIt(t *testing.T) {
	t.Setenv("SHOP_TOKEN", "Bearer dummy\n")
	var requests atomic.Int32
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		body, _ := io.ReadAll(r.Body)
		status, err := strconv.Atoi(r.URL.Path[1:])
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Location", "/200")
		w.WriteHeader(status)
		h := r.Header.Get
		fmt.Fprintln(w, h("Authorization"), h("X-Tenant-Id"), h("X-User-Id"), h("X-Conversation-Id"), h("Idempotency-Key") != "", string(body), strings.Repeat("x", 1000))
	}))
	defer shop.Close()
	closed := httptest.NewServer(nil)
	closed.Close()
	for _, test := range []struct {
		url, says string
		unknown   bool
	}{
		{shop.URL + "/200", "Bearer dummy default ann c1 true " + a7, false},
		{shop.URL + "/hang-up", "EOF", true},
		{shop.URL + "/200", "left out", false},
		{shop.URL + "/404", "HTTP 404", false},
		{shop.URL + "/503", "HTTP 503", true},
		{shop.URL + "/307", "HTTP 307", true},
		{closed.URL + "/?key=SECRET", "refused", false},
	} {
		tool, err := tools.HTTP(runtime.Tool{Name: "refund", MaxResult: 100}, tools.Endpoint{URL: test.url, HeadersEnv: map[string]string{"Authorization": "SHOP_TOKEN"}})
		want.NoError(t, err)
		result, err := tool.Invoke(journal.WithScope(t.Context(), ann), jsontext.Value(a7))
		want.In(t, fmt.Sprint(result, err), test.says)
		want.NotIn(t, fmt.Sprint(err), "SECRET")
		want.Equal(t, test.url+" is unknown", errors.Is(err, runtime.ErrOutcomeUnknown), test.unknown)
	}
	want.Equal(t, "requests, none of them resent", requests.Load(), 6)

	_, err := tools.HTTP(runtime.Tool{Name: "refund"}, tools.Endpoint{URL: shop.URL, HeadersEnv: map[string]string{"Authorization": "ABSENT_TOKEN"}})
	want.In(t, fmt.Sprint(err), "ABSENT_TOKEN")
}

func TestMCPToolsAreGatedUnlessReadOnlyAndOutliveARestart(t *testing.T) {
	crm := mcp.NewServer(&mcp.Implementation{Name: "crm"}, nil)
	type caller struct {
		User string `json:"user"`
	}
	answer := func(_ context.Context, request *mcp.CallToolRequest, in order) (*mcp.CallToolResult, caller, error) {
		if in.Order != "A7" {
			return nil, caller{}, errors.New("no such order")
		}
		return nil, caller{request.Extra.Header.Get("X-User-Id")}, nil
	}
	mcp.AddTool(crm, &mcp.Tool{Name: "find", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, answer)
	mcp.AddTool(crm, &mcp.Tool{Name: "merge"}, answer)
	mcp.AddTool(crm, &mcp.Tool{Name: "note"}, answer)
	var handler atomic.Pointer[mcp.StreamableHTTPHandler]
	restart := func() {
		handler.Store(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return crm }, nil))
	}
	restart()
	running := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler.Load().ServeHTTP(w, r) }))
	defer running.Close()

	server, err := tools.ConnectMCP(t.Context(), tools.MCPServer{Name: "crm", Endpoint: tools.Endpoint{URL: running.URL}, Adjust: func(tool *runtime.Tool) {
		if tool.Name == "note" {
			tool.Name, tool.Approval = "crm_note", ""
		}
	}})
	want.NoError(t, err)
	defer server.Close()
	find, merge, note := server.Tools[0], server.Tools[1], server.Tools[2]
	_, err = merge.Invoke(t.Context(), jsontext.Value(a7))
	want.Error(t, err, runtime.ErrNeedsApproval)
	for user, tool := range map[string]runtime.Tool{"ann": find, "bob": note} {
		restart()
		result, err := tool.Invoke(journal.WithScope(t.Context(), journal.Scope{User: user}), jsontext.Value(a7))
		want.NoError(t, err)
		want.Equal(t, "result", result, `{"user":"`+user+`"}`)
	}
	_, err = note.Invoke(t.Context(), jsontext.Value(`{"order":"B2"}`))
	want.Equal(t, "a refusal", fmt.Sprint(err), "no such order")
	running.Listener.Close()
	running.CloseClientConnections()
	_, err = note.Invoke(t.Context(), jsontext.Value(a7))
	want.Equal(t, fmt.Sprint(err, " is a certain failure"), err != nil && !errors.Is(err, runtime.ErrOutcomeUnknown), true)
}
