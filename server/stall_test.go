package server_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/deputy/deputy/devtools"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/plans"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/server"
	"github.com/deputy/deputy/service"
)

// stalledConn is the server's end of a connection on which the minute for reading, or else for writing, is up at once.
type stalledConn struct {
	net.Conn
	reading bool
	closed  context.CancelFunc
}

func skipAMinute(deadline time.Time, skip bool) time.Time {
	if left := time.Until(deadline); skip && left > 30*time.Second && left <= time.Minute {
		return time.Now()
	}
	return deadline
}

func (c stalledConn) SetReadDeadline(t time.Time) error {
	return c.Conn.SetReadDeadline(skipAMinute(t, c.reading))
}

func (c stalledConn) SetWriteDeadline(t time.Time) error {
	return c.Conn.SetWriteDeadline(skipAMinute(t, !c.reading))
}

func (c stalledConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

type connListener struct {
	net.Listener
	conns chan net.Conn
	done  context.Context
}

func (l connListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.done.Done():
		return nil, net.ErrClosed
	}
}
func (connListener) Close() error { return nil }

// stallOn sends a request that lacks some bytes of its body, or else never reads its reply, and waits until the server hangs up.
func (c client) stallOn(route, body string, missing int, headers ...string) (reply string) {
	c.t.Helper()
	ctx, stop := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	listener := connListener{conns: make(chan net.Conn, 1), done: ctx}
	handler := server.New(c.service, server.Config{Dashboard: devtools.NewDashboard(ctx, c.service, devtools.Config{})})
	running.Go(func() { _ = server.Serve(ctx, listener, handler) })

	near, far := net.Pipe()
	defer near.Close()
	open, closed := context.WithTimeout(ctx, 20*time.Second)
	defer closed()
	context.AfterFunc(open, func() { near.Close() })
	listener.conns <- stalledConn{far, missing > 0, closed}
	headers = append(headers, "Host: localhost", "Authorization: Bearer acme-ops", fmt.Sprint("Content-Length: ", len(body)+missing))
	_, err := fmt.Fprintf(near, "%s HTTP/1.1\r\n%s\r\n\r\n%s", route, strings.Join(headers, "\r\n"), body)
	want.NoError(c.t, err)
	var text []byte
	if missing > 0 {
		text, _ = io.ReadAll(near)
	}
	<-open.Done()
	want.Equal(c.t, route+" ended as", open.Err(), context.Canceled)
	return string(text)
}

var mcpHeaders = []string{"Content-Type: application/json", "Accept: application/json, text/event-stream"}

func TestABodySentHalfwayIsClosedOnEveryFace(t *testing.T) {
	c := start(t, service.Config{Keys: testKeys})
	for _, route := range []string{"POST /v1/chat/completions", "POST /api/plans", "POST /api/conversations/c1/messages"} {
		want.In(t, c.stallOn(route, `{"content":`, 10), "408", "within a minute")
	}
	c.stallOn("POST /mcp", `{"jsonrpc":`, 10, mcpHeaders...)
	for _, route := range []string{"POST /sign-in", "POST /plans/a/approve"} {
		c.stallOn(route, "key=", 10, "Content-Type: application/x-www-form-urlencoded")
	}
	for _, unread := range []string{"POST /api/nowhere", "POST /api/executions/a/cancel", "GET /healthz", "GET /runs"} {
		c.stallOn(unread, "{", 10)
	}
}

func TestAClientThatStopsReadingIsClosedAndFreesItsTurn(t *testing.T) {
	c, model := startScripted(t, service.Config{Keys: testKeys, Limits: service.LimitsConfig{ActiveTurns: 1}})
	model.Otherwise = script.Say("Hello.")
	c = c.working().as("acme-ops", "")
	plan := "/api/plans/" + decode[plans.Plan](t, c.do("POST /api/plans", `{"title":"Move"}`).is(http.StatusCreated).body).ID
	const chat, messages = "POST /v1/chat/completions", `"messages":[{"role":"user","content":"Hi"}]}`
	for _, body := range []string{`{"stream":true,` + messages, "{" + messages} {
		c.stallOn(chat, body, 0)
		c.do(chat, body).is(http.StatusOK, "Hello.")
	}
	c.stallOn("POST /api/conversations/c1/messages", `{"content":"Hi"}`, 0, "Accept: text/event-stream")
	c.stallOn("POST /mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, 0, mcpHeaders...)
	for _, path := range []string{plan, plan + "/watch", "/plans"} {
		c.stallOn("GET "+path, "", 0)
		c.stallOn("GET "+path, "", 0, "Accept: text/event-stream")
	}
}
