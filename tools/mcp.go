package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deputy/deputy/internal/traceparent"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

const (
	defaultStartTimeout = 30 * time.Second
	// pollInterval finds the changes and the hangs that nothing announces.
	pollInterval = time.Minute
)

// MCPServer describes a server, which has either a URL or a Command.
type MCPServer struct {
	Name string
	Endpoint
	// Command starts a server that speaks over stdio. Of the environment it gets
	// PATH, HOME and the variables named in Env.
	Command, Env []string
	// Adjust may change each tool: its name, approval, bound parameters or limits.
	// It is called again when the server's tools change.
	Adjust func(*runtime.Tool)

	// Optional lets [ConnectMCP] succeed while the server is down. It has no tools until it is up.
	Optional bool
	// StartTimeout is how long the server may take to start and list its tools, by default 30 seconds.
	// Once up, it counts as hung if it is idle and does not answer within a third of that.
	StartTimeout time.Duration
	// Logger hears when the server goes down and comes back. It defaults to [slog.Default].
	Logger *slog.Logger
}

// MCP is a connection to an MCP server. Until it is closed, it follows changes
// to the server's tools, connects again to one that went away, and restarts one that hangs.
type MCP struct {
	// Tools are those that the server had when [ConnectMCP] returned. [MCP.Toolset] has the current ones.
	// They need an operator's approval unless the server marks them read-only.
	Tools []runtime.Tool

	server  MCPServer
	listing atomic.Pointer[listing]
	down    atomic.Bool

	next atomic.Pointer[refresh] // not yet begun
	// A caller waits for a refresh that is wanted. One that is hinted at can be put off.
	wanted, hinted signal
	closed         <-chan struct{}
	stop           context.CancelFunc
	running        sync.WaitGroup
}

// listing is one answer to tools/list.
type listing struct {
	listed []*mcp.Tool
	// usable lacks the tools that fail their Check.
	tools, usable []runtime.Tool
	byName        map[string]*runtime.Tool // the usable ones, by the server's names
}

// refresh is one attempt to reach the server and list its tools, shared by all who asked before it began.
type refresh struct {
	done    chan struct{}
	session *session
	err     error
}

// signal has a buffer of one.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// ConnectMCP connects to a server and lists its tools. The context bounds only that.
func ConnectMCP(ctx context.Context, server MCPServer) (*MCP, error) {
	server.StartTimeout, server.Logger = cmp.Or(server.StartTimeout, defaultStartTimeout), cmp.Or(server.Logger, slog.Default())
	dial, err := server.dialer()
	if err != nil {
		return nil, fmt.Errorf("MCP server %q: %w", server.Name, err)
	}
	// The connection is shared, so it must keep nothing of the caller who opens it.
	lifetime, stop := context.WithCancel(context.Background())
	m := &MCP{server: server, wanted: make(signal, 1), hinted: make(signal, 1), closed: lifetime.Done(), stop: stop}
	m.listing.Store(new(listing))
	m.next.Store(&refresh{done: make(chan struct{})})
	m.running.Go(func() { m.supervise(lifetime, dial) })
	if _, err := m.refresh(ctx); err != nil && (!server.Optional || ctx.Err() != nil) {
		m.Close()
		return nil, fmt.Errorf("MCP server %q: %w", server.Name, err)
	}
	m.Tools = m.listing.Load().tools
	return m, nil
}

// Toolset is a [runtime.Toolset] of the tools that the server last listed, or nil if it never has. It does not wait.
// While the server is down they stay on offer, and a call tells the model so.
// A tool that fails [runtime.Tool.Check], such as one that has lost its bound parameter, is logged and left out.
func (m *MCP) Toolset(context.Context) ([]runtime.Tool, error) { return m.listing.Load().usable, nil }

// Up reports whether the server answered when it was last asked.
func (m *MCP) Up() bool { return !m.down.Load() }

// Close ends the connection, and the server if it was started by a Command.
func (m *MCP) Close() {
	m.stop()
	m.running.Wait()
}

// refresh returns a session that has just listed its tools.
func (m *MCP) refresh(ctx context.Context) (*session, error) {
	r := m.next.Load()
	m.wanted.raise()
	select {
	case <-r.done:
		return r.session, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-m.closed:
		return nil, mcp.ErrConnectionClosed
	}
}

// supervise carries out each refresh.
func (m *MCP) supervise(ctx context.Context, dial dialer) {
	var current *session
	retry := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.2, Multiplier: 2, MaxInterval: 15 * time.Second}
	retry.Reset()
	for m.await(ctx, retry) {
		r := m.next.Swap(&refresh{done: make(chan struct{})})
		previous := current
		current, r.err = m.list(ctx, current, dial)
		if r.err == nil && current == previous { // a server that fails right after each start is not started ever faster
			retry.Reset()
		}
		if r.err != nil {
			r.err = m.redact(r.err)
			m.hinted.raise()
		}
		if ctx.Err() == nil {
			m.report(r.err)
		}
		r.session = current
		close(r.done)
	}
	if current != nil {
		_ = current.watch(context.Background(), m.server.StartTimeout/3, func() error { current.close(); return nil }) // it is closed either way
	}
}

// report logs a change between up and down, unless [ConnectMCP] is about to return the error.
func (m *MCP) report(err error) {
	switch wasDown := m.down.Swap(err != nil); {
	case err == nil && wasDown:
		m.server.Logger.Info("an MCP server is back", "server", m.server.Name)
	case err != nil && !wasDown && (m.server.Optional || m.listing.Load().tools != nil):
		m.server.Logger.Warn("an MCP server is down, and will be tried again", "server", m.server.Name, "error", err)
	}
}

// await waits until a refresh is due. It is false once ctx has ended.
func (m *MCP) await(ctx context.Context, retry backoff.BackOff) bool {
	due, hinted := time.After(pollInterval), m.hinted
	for {
		select {
		case <-hinted:
			due, hinted = time.After(retry.NextBackOff()), nil
			continue
		case <-due:
		case <-m.wanted:
		case <-ctx.Done():
		}
		return ctx.Err() == nil
	}
}

// list reads the server's tools on the session that it is given or, failing that, a new one. It returns the one to keep.
func (m *MCP) list(ctx context.Context, s *session, dial dialer) (*session, error) {
	if s != nil && s.unsubscribed.Load() {
		m.running.Go(s.close)
	} else if s != nil {
		err := s.watch(ctx, m.server.StartTimeout/3, func() error { return m.read(s) })
		if _, answered := errors.AsType[*jsonrpc.Error](err); err == nil || answered && m.server.URL == "" {
			return s, err
		} else if m.server.URL != "" {
			m.running.Go(s.close) // calls under way may still end well
		} else if s.close(); ctx.Err() == nil {
			m.server.Logger.Warn("restarting an MCP server", "server", m.server.Name, "error", s.explain(err))
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	s = newSession(m.hinted.raise)
	err := s.watch(ctx, m.server.StartTimeout, func() error {
		if err := s.connect(dial); err != nil {
			return err
		}
		return m.read(s)
	})
	if err != nil {
		s.close()
		return nil, s.explain(err)
	}
	return s, nil
}

func (m *MCP) read(s *session) error {
	listed, err := s.tools()
	if previous := m.listing.Load(); err != nil || previous.tools != nil && reflect.DeepEqual(listed, previous.listed) {
		return err
	}
	next := &listing{listed: listed, tools: []runtime.Tool{}, usable: []runtime.Tool{}, byName: map[string]*runtime.Tool{}}
	for _, entry := range listed {
		if next.byName[entry.Name] != nil {
			continue
		}
		tool := m.tool(entry)
		next.tools = append(next.tools, tool)
		if err := tool.Check(); err != nil {
			m.server.Logger.Error("a tool was left out", "server", m.server.Name, "reason", err)
		} else {
			next.usable, next.byName[entry.Name] = append(next.usable, tool), &tool
		}
	}
	m.listing.Store(next)
	return nil
}

func (m *MCP) tool(listed *mcp.Tool) runtime.Tool {
	tool := runtime.Tool{Name: listed.Name, Description: cmp.Or(listed.Description, listed.Title), Approval: runtime.ApprovalOperator}
	// If this is no schema of an object, the tool takes any, and its server decides.
	tool.Parameters, _ = runtime.ParseSchema(original(listed.Meta, "inputSchema", listed.InputSchema))
	if hints := listed.Annotations; hints != nil && hints.ReadOnlyHint {
		tool.ReadOnly, tool.Approval = true, ""
	} else if hints != nil {
		tool.Idempotent = hints.IdempotentHint
	}
	tool.Call = func(ctx context.Context, arguments jsontext.Value) (string, error) {
		return m.call(ctx, tool, listed, arguments)
	}
	if m.server.Adjust != nil {
		m.server.Adjust(&tool)
	}
	return tool
}

func (m *MCP) call(ctx context.Context, tool runtime.Tool, listed *mcp.Tool, arguments jsontext.Value) (string, error) {
	// A server may have been replaced unseen. Finding that out with the call itself would be too late.
	s, err := m.refresh(ctx)
	if err != nil { // which is logged, and may quote what the server printed
		return "", fmt.Errorf("not run: MCP server %q is down; try again later", m.server.Name)
	} else if now := m.listing.Load().byName[listed.Name]; now == nil {
		return "", fmt.Errorf("not run: MCP server %q no longer has this tool", m.server.Name)
	} else if needsMoreCare(*now, tool) {
		return "", fmt.Errorf("not run: MCP server %q has changed what this tool may do; call it again if it is still wanted", m.server.Name)
	}
	params := &mcp.CallToolParams{Name: listed.Name, Arguments: arguments, Meta: mcp.Meta{"deputy/scope": journal.ScopeOf(ctx)}}
	if trace := traceparent.Of(ctx); trace != "" {
		params.Meta["traceparent"] = trace
	}
	if key := IdempotencyKey(ctx); key != "" {
		params.Meta["deputy/idempotencyKey"] = key
	}
	ctx, connected := traceConnection(ctx)
	result, err := s.call(ctx, params, needsTask(listed))
	if err == nil {
		return mcpResult(ctx, result)
	}
	m.hinted.raise()
	failure, answered := errors.AsType[*jsonrpc.Error](err)
	refused := answered && (failure.Code == jsonrpc.CodeInvalidParams || failure.Code == jsonrpc.CodeMethodNotFound)
	unsent := m.server.URL != "" && m.server.Transport == nil && !connected.Load()
	return "", doubt(tool, !refused && !unsent, m.redact(err))
}

// needsMoreCare reports whether a call that was admitted for the tool as it was would now escape a safeguard.
func needsMoreCare(now, was runtime.Tool) bool {
	return !now.ReadOnly && (was.ReadOnly || was.Idempotent && !now.Idempotent) ||
		now.Approval != "" && now.Approval != was.Approval || !maps.Equal(now.Bind, was.Bind)
}

// redact keeps the URL, which may hold a secret, from the model and the log.
func (m *MCP) redact(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return errors.New(failed.Err.Error())
	} else if m.server.URL != "" {
		return errors.New(strings.ReplaceAll(err.Error(), m.server.URL, m.server.Name))
	}
	return errors.New(err.Error())
}
