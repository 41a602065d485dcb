package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// MCPServer describes a server, which has either a URL or a Command.
type MCPServer struct {
	Name string
	Endpoint
	// Command starts a server that speaks over stdio. Of the environment it gets
	// PATH, HOME and the variables named in Env.
	Command, Env []string
	// Adjust may change each tool: its name, approval, bound parameters or limits.
	Adjust func(*runtime.Tool)
}

// MCP is a connection to an MCP server. It connects again after the server has gone away.
type MCP struct {
	// Tools need an operator's approval unless the server marks them read-only.
	Tools []runtime.Tool
	// Unusable says why each of the other tools was left out.
	Unusable []error

	server  MCPServer
	mu      sync.Mutex
	session *mcp.ClientSession
}

// ConnectMCP connects to a server and lists its tools.
func ConnectMCP(ctx context.Context, server MCPServer) (*MCP, error) {
	m := &MCP{server: server}
	if err := m.list(ctx); err != nil {
		m.Close()
		return nil, fmt.Errorf("MCP server %q: %w", server.Name, err)
	}
	return m, nil
}

func (m *MCP) list(ctx context.Context) error {
	session, err := m.connect(ctx)
	if err != nil {
		return err
	}
	for listed, err := range session.Tools(ctx, nil) {
		if err != nil {
			return err
		}
		tool := runtime.Tool{Name: listed.Name, Description: listed.Description, Approval: runtime.ApprovalOperator}
		schema, err := json.Marshal(listed.InputSchema, json.Deterministic(true))
		if err == nil {
			tool.Parameters, err = runtime.ParseSchema(schema)
		}
		if err != nil {
			m.Unusable = append(m.Unusable, fmt.Errorf("tool %q of MCP server %q: %w", listed.Name, m.server.Name, err))
			continue
		}
		if hints := listed.Annotations; hints != nil && hints.ReadOnlyHint {
			tool.ReadOnly, tool.Approval = true, ""
		} else if hints != nil {
			tool.Idempotent = hints.IdempotentHint
		}
		tool.Call = func(ctx context.Context, arguments jsontext.Value) (string, error) {
			return m.call(ctx, tool, &mcp.CallToolParams{Name: listed.Name, Arguments: arguments})
		}
		if m.server.Adjust != nil {
			m.server.Adjust(&tool)
		}
		m.Tools = append(m.Tools, tool)
	}
	return nil
}

func (m *MCP) connect(ctx context.Context) (*mcp.ClientSession, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.session != nil {
		return m.session, nil
	}
	transport, err := m.server.transport()
	if err != nil {
		return nil, err
	}
	// The session is shared, so it must keep nothing of the caller who happens to open it.
	opening, cancel := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, cancel)()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "deputy", Version: "1"}, nil).Connect(opening, transport, nil)
	if err != nil {
		cancel()
		return nil, err
	}
	m.session = session
	go func() {
		defer cancel()
		_ = session.Wait() // the next call reports what is wrong
		m.forget(session)
	}()
	return session, nil
}

func (m *MCP) forget(session *mcp.ClientSession) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.session == session {
		m.session = nil
	}
}

func (s MCPServer) transport() (mcp.Transport, error) {
	if (s.URL == "") == (len(s.Command) == 0) {
		return nil, errors.New("give it either a url or a command")
	}
	if s.URL != "" {
		client, err := s.client(false)
		return &mcp.StreamableClientTransport{Endpoint: s.URL, HTTPClient: client, DisableStandaloneSSE: true}, err
	}
	command := exec.Command(s.Command[0], s.Command[1:]...)
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}
	for _, variable := range s.Env {
		value, set := os.LookupEnv(variable)
		if !set {
			return nil, fmt.Errorf("the environment variable %s is not set", variable)
		}
		command.Env = append(command.Env, variable+"="+value)
	}
	return &mcp.CommandTransport{Command: command}, nil
}

func (m *MCP) call(ctx context.Context, tool runtime.Tool, params *mcp.CallToolParams) (string, error) {
	params.Meta = mcp.Meta{"deputy/scope": journal.ScopeOf(ctx)}
	if key := IdempotencyKey(ctx); key != "" {
		params.Meta["deputy/idempotencyKey"] = key
	}
	session, err := m.connect(ctx)
	// A restarted server has forgotten the session. Finding that out with the call itself would leave its outcome in doubt.
	if err == nil && session.ID() != "" && session.Ping(ctx, nil) != nil && ctx.Err() == nil {
		m.forget(session)
		go session.Close()
		session, err = m.connect(ctx)
	}
	if err != nil {
		return "", fmt.Errorf("connect to MCP server %q: %s", m.server.Name, m.redact(err.Error()))
	}
	ctx, connected := traceConnection(ctx)
	result, err := session.CallTool(ctx, params)
	if err == nil {
		return textOf(result)
	}
	failure, answered := errors.AsType[*jsonrpc.Error](err)
	refused := answered && (failure.Code == jsonrpc.CodeInvalidParams || failure.Code == jsonrpc.CodeMethodNotFound)
	unsent := m.server.URL != "" && m.server.Transport == nil && !connected.Load()
	return "", doubt(tool, !refused && !unsent, errors.New(m.redact(err.Error())))
}

// redact keeps the URL, which may hold a secret, from the model.
func (m *MCP) redact(text string) string {
	if m.server.URL == "" {
		return text
	}
	return strings.ReplaceAll(text, m.server.URL, m.server.Name)
}

// textOf prefers the text, in which large numbers are exact, unless only the structured content is JSON.
func textOf(result *mcp.CallToolResult) (string, error) {
	var parts []string
	for _, content := range result.Content {
		switch content := content.(type) {
		case *mcp.TextContent:
			parts = append(parts, content.Text)
		case *mcp.ResourceLink:
			parts = append(parts, content.URI)
		case *mcp.EmbeddedResource:
			if content.Resource != nil {
				parts = append(parts, content.Resource.Text)
			}
		default:
			parts = append(parts, "[Content that is not text was left out.]")
		}
	}
	text := strings.Join(parts, "\n")
	if result.IsError {
		return "", fmt.Errorf("%.2000s", text)
	}
	if result.StructuredContent == nil || jsontext.Value(text).IsValid() {
		return text, nil
	}
	structured, err := json.Marshal(result.StructuredContent, json.Deterministic(true))
	return string(structured), err
}

// Close ends the connection, and the server if it was started by a Command.
func (m *MCP) Close() {
	m.mu.Lock()
	session := m.session
	m.mu.Unlock()
	if session != nil {
		_ = session.Close() // there is nothing left to do about it
	}
}
