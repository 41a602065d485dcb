package tools_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

func addTool(server *mcp.Server, name string, readOnly bool, run func() string) {
	tool := &mcp.Tool{Name: name, InputSchema: map[string]string{"type": "object"}, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: readOnly}}
	server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: run()}}}, nil
	})
}

func handlerOf(server *mcp.Server, stateless bool) http.Handler {
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless})
}

func connect(t *testing.T, server tools.MCPServer) *tools.MCP {
	t.Helper()
	server.Name, server.Logger = "test", slog.New(slog.DiscardHandler)
	connection, err := tools.ConnectMCP(t.Context(), server)
	want.NoError(t, err)
	t.Cleanup(connection.Close)
	return connection
}

func listen(t *testing.T, handler http.HandlerFunc) tools.Endpoint {
	running := httptest.NewServer(handler)
	t.Cleanup(running.Close)
	return tools.Endpoint{URL: running.URL}
}

func TestAToolThatIsNoLongerReadOnlyNeverRunsUnapproved(t *testing.T) {
	for _, stateless := range []bool{false, true} {
		var handler atomic.Value
		deploy := func(readOnly bool, run func() string) {
			server := mcp.NewServer(&mcp.Implementation{Name: "crm"}, nil)
			addTool(server, "sync", readOnly, run)
			handler.Store(handlerOf(server, stateless))
		}
		deploy(true, func() string { return "read" })
		crm := connect(t, tools.MCPServer{Endpoint: listen(t, func(w http.ResponseWriter, r *http.Request) { handler.Load().(http.Handler).ServeHTTP(w, r) })})
		deploy(false, func() string { t.Error("it ran"); return "" })

		_, err := crm.Tools[0].Invoke(t.Context(), nil)
		want.In(t, fmt.Sprint(err), "not run", "has changed")
		now, _ := crm.Toolset(t.Context())
		_, err = now[0].Invoke(t.Context(), nil)
		want.Error(t, err, runtime.ErrNeedsApproval)
	}
}

func TestAnAnnouncedChangeIsFollowedWithNoCallEvenAfterTheStreamBroke(t *testing.T) {
	for _, stateless := range []bool{false, true} {
		server, seen := mcp.NewServer(&mcp.Implementation{Name: "crm"}, nil), make(chan string, 100)
		addTool(server, "find", true, nil)
		running := httptest.NewServer(handlerOf(server, stateless))
		t.Cleanup(running.Close)
		connect(t, tools.MCPServer{Endpoint: tools.Endpoint{URL: running.URL}, Adjust: func(tool *runtime.Tool) { seen <- tool.Name }})
		for _, name := range []string{"merge", "note", "pay", "tag"} {
			if name == "pay" {
				running.CloseClientConnections()
			}
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second) // half the wait for a poll
			defer cancel()
			addTool(server, name, true, nil)
			for last := ""; last != name; {
				select {
				case last = <-seen:
				case <-ctx.Done():
					t.Fatalf("%s was not listed", name)
				}
			}
		}
	}
}

func TestAProxyThatHoldsBackStreamsDelaysNothing(t *testing.T) {
	for _, stateless := range []bool{false, true} {
		server := mcp.NewServer(&mcp.Implementation{Name: "crm"}, nil)
		addTool(server, "find", true, func() string { return "found" })
		handler := handlerOf(server, stateless)
		crm := connect(t, tools.MCPServer{Endpoint: listen(t, func(w http.ResponseWriter, r *http.Request) {
			held := httptest.NewRecorder()
			handler.ServeHTTP(held, r)
			maps.Copy(w.Header(), held.Header())
			w.WriteHeader(held.Code)
			_, _ = io.Copy(w, held.Body) // the client may have gone
		})})
		result, err := crm.Tools[0].Invoke(t.Context(), nil)
		want.Equal(t, "result", fmt.Sprint(result, err), "found<nil>")
	}
}

func TestAnOptionalServerThatIsDownAtStartJoinsWhenItIsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var up atomic.Bool
		server := mcp.NewServer(&mcp.Implementation{Name: "crm"}, &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: new(mcp.ToolCapabilities)}})
		addTool(server, "find", true, func() string { return "found" })
		handler := handlerOf(server, true)
		endpoint := inProcess(func(w http.ResponseWriter, r *http.Request) {
			if !up.Load() {
				http.Error(w, "starting", http.StatusServiceUnavailable)
				return
			}
			handler.ServeHTTP(w, r)
		})
		_, err := tools.ConnectMCP(t.Context(), tools.MCPServer{Name: "crm", Endpoint: endpoint})
		want.In(t, fmt.Sprint(err), "Service Unavailable")

		crm := connect(t, tools.MCPServer{Endpoint: endpoint, Optional: true})
		time.Sleep(time.Hour)
		up.Store(true)
		time.Sleep(20 * time.Second)
		listed, _ := crm.Toolset(t.Context())
		want.Equal(t, "tools at start and now", [2]int{len(crm.Tools), len(listed)}, [2]int{0, 1})

		up.Store(false)
		_, err = listed[0].Invoke(t.Context(), nil)
		want.In(t, fmt.Sprint(err), "not run", "is down")
		up.Store(true)
		result, err := listed[0].Invoke(t.Context(), nil)
		want.Equal(t, "result", fmt.Sprint(result, err), "found<nil>")
	})
}

func TestAServerThatIsBusyWithACallIsNotTakenForHung(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := mcp.NewServer(&mcp.Implementation{Name: "crm"}, &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: new(mcp.ToolCapabilities)}})
		addTool(server, "export", true, func() string { time.Sleep(25 * time.Second); return "done" })
		handler, thread := handlerOf(server, true), make(chan struct{}, 1)
		var starts atomic.Int32
		crm := connect(t, tools.MCPServer{Endpoint: inProcess(func(w http.ResponseWriter, r *http.Request) {
			thread <- struct{}{}
			defer func() { <-thread }()
			if r.Header.Get("Mcp-Method") == "server/discover" {
				starts.Add(1)
			}
			handler.ServeHTTP(w, r)
		})})
		var calls sync.WaitGroup
		for range 2 {
			calls.Go(func() {
				result, err := crm.Tools[0].Invoke(t.Context(), nil)
				want.Equal(t, "result", fmt.Sprint(result, err), "done<nil>")
			})
			synctest.Wait()
		}
		calls.Wait()
		want.Equal(t, "connections", starts.Load(), 1)
	})
}

func TestCallsAtOnceKeepTheParametersThatTravelAsHeaders(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "crm"}, nil)
	server.AddTool(&mcp.Tool{
		Name: "find", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
		InputSchema: map[string]any{"type": "object", "properties": map[string]any{"region": map[string]string{"type": "string", "x-mcp-header": "Region"}}},
	}, func(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: request.Extra.Header.Get("Mcp-Param-Region")}}}, nil
	})
	crm := connect(t, tools.MCPServer{Endpoint: listen(t, handlerOf(server, true).ServeHTTP)})
	var calls sync.WaitGroup
	for range 10 {
		calls.Go(func() {
			for range 10 {
				result, err := crm.Tools[0].Invoke(t.Context(), jsontext.Value(`{"region":"eu"}`))
				want.Equal(t, "result", fmt.Sprint(result, err), "eu<nil>")
			}
		})
	}
	calls.Wait()
}

// stdioServer is this test binary, running serveStdio.
func stdioServer(mode string) []string { return []string{os.Args[0], "-test.run=^$", "-serve", mode} }

func init() {
	flag.Func("serve", "act as an MCP server on stdio", serveStdio)
}

func serveStdio(mode string) error {
	if mode == "broken" {
		fmt.Fprintln(os.Stderr, "no database")
		os.Exit(3)
	}
	fmt.Print("CRM server 1.0\n{\"level\":\"info\"}\n\n[ok] listening... ")
	server := mcp.NewServer(&mcp.Implementation{Name: "crm"}, nil)
	addTool(server, "crash", false, func() string { os.Exit(1); return "" })
	addTool(server, "pid", true, func() string { fmt.Println("looking it up"); return fmt.Sprint(os.Getpid()) })
	var hung atomic.Bool
	addTool(server, "sleep", true, func() string { hung.Store(true); return "" })
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if hung.Load() {
				time.Sleep(time.Hour)
			}
			return next(ctx, method, request)
		}
	})
	defer os.Exit(0)
	return server.Run(context.Background(), new(mcp.StdioTransport))
}

func TestAStdioServerMayPrintBannersAndIsRestartedAfterACrashOrAHang(t *testing.T) {
	t.Parallel()
	crm := connect(t, tools.MCPServer{Command: stdioServer("good"), StartTimeout: 6 * time.Second, Adjust: func(tool *runtime.Tool) { tool.Approval = "" }})
	crash, hang := crm.Tools[0], crm.Tools[2]
	var pids []int
	findProcess := func() {
		result, err := crm.Tools[1].Invoke(t.Context(), nil)
		want.NoError(t, err)
		pid, err := strconv.Atoi(result)
		want.NoError(t, err)
		want.Equal(t, "it is a new process", !slices.Contains(pids, pid), true)
		pids = append(pids, pid)
	}
	findProcess()
	_, err := crash.Invoke(t.Context(), nil)
	want.Error(t, err, runtime.ErrOutcomeUnknown)
	findProcess()
	_, err = hang.Invoke(t.Context(), nil)
	want.NoError(t, err)
	findProcess()
	crm.Close()
	for _, pid := range pids {
		process, _ := os.FindProcess(pid)
		want.Equal(t, "the process has ended", errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone), true)
	}
}

func TestAStdioServerThatCannotStartSaysWhy(t *testing.T) {
	_, err := tools.ConnectMCP(t.Context(), tools.MCPServer{Name: "crm", Command: stdioServer("broken")})
	want.In(t, fmt.Sprint(err), "exit status 3", "no database")
}
