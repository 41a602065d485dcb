package server

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deputy/deputy/internal/version"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service"
)

const progressInterval = 2 * time.Second

// MCP returns the MCP server, to run on any transport. It acts for the scope
// of the context that it is run with, and never with an operator's reach.
func MCP(svc *service.Service) *mcp.Server {
	s := server{svc}
	m := mcp.NewServer(&mcp.Implementation{Name: "deputy", Version: version.String()}, &mcp.ServerOptions{
		Instructions: "Plans are Markdown documents that outlast this chat. Write each so that someone can read it cold.",
		// The lists are fixed, or differ by caller, so nothing is announced.
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}, Resources: &mcp.ResourceCapabilities{}},
		SetCacheable: func(_ context.Context, _ mcp.Request, c *mcp.Cacheable) { c.CacheScope = "private" },
	})
	for _, tool := range append(s.mcpPlanTools(), s.mcpExecutionTools()...) {
		addTool(m, tool)
	}
	s.addPlanResources(m)
	m.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			return next(plans.ForModel(ctx), method, request)
		}
	})
	return m
}

func (s server) mcpHandler() http.Handler {
	m := MCP(s.Service)
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return m }, &mcp.StreamableHTTPOptions{
		Stateless: true, MaxRequestBodyBytes: maxBodyBytes, PropagateRequestCancellation: true,
		// The guard has checked Host, and with keys a proxy on this machine is welcome.
		DisableLocalhostProtection: true,
	})
}

// addTool offers a tool whose result is a JSON object, both as text and as structured content.
func addTool(m *mcp.Server, tool runtime.Tool) {
	tool.MaxResult = maxBodyBytes
	m.AddTool(&mcp.Tool{
		Name: tool.Name, Description: tool.Description, InputSchema: tool.Parameters.JSON(),
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: tool.ReadOnly, IdempotentHint: tool.Idempotent},
	}, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		defer reportProgress(ctx, request)()
		text, err := tool.Invoke(ctx, jsontext.Value(request.Params.Arguments))
		result := &mcp.CallToolResult{}
		if err != nil {
			result.SetError(err)
		} else {
			result.Content, result.StructuredContent = []mcp.Content{&mcp.TextContent{Text: text}}, jsontext.Value(text)
		}
		return result, nil
	})
}

// reportProgress keeps a client that sent a progress token from timing out.
func reportProgress(ctx context.Context, request *mcp.CallToolRequest) (stop func()) {
	token := request.Params.GetProgressToken()
	if token == nil {
		return func() {}
	}
	var reporter sync.WaitGroup
	done := make(chan struct{})
	reporter.Go(func() {
		for beat := 1.0; ; beat++ {
			if request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: beat, Message: "Working"}) != nil {
				return
			}
			select {
			case <-done:
				return
			case <-time.After(progressInterval):
			}
		}
	})
	return func() {
		close(done)
		reporter.Wait()
	}
}
