package server_test

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/internal/sse"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models/modeltest"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/server"
	"github.com/deputy/deputy/service"
)

const secret = "HIDDEN-41"

// testKeys are named after their secrets.
var testKeys = []service.Key{
	{Secret: "acme-app", Tenant: "acme", Role: service.RoleApp},
	{Secret: "acme-ops", Tenant: "acme", Role: service.RoleOperator},
	{Secret: "globex-ops", Tenant: "globex", Role: service.RoleOperator},
	{Secret: "scraper", Role: service.RoleMetrics},
}

// client calls a running server with a fixed set of headers.
type client struct {
	t       testing.TB
	url     string
	header  http.Header
	service *service.Service
}

// start serves a configuration on a fresh embedded store.
func start(t testing.TB, config service.Config) client {
	t.Helper()
	config.Data, config.Go.Logger = cmp.Or(config.Data, t.TempDir()), slog.New(slog.DiscardHandler)
	svc, err := service.Open(t.Context(), config)
	want.NoError(t, err)
	metrics := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	running := httptest.NewServer(server.New(svc, server.Config{Metrics: metrics}))
	t.Cleanup(func() {
		running.CloseClientConnections()
		running.Close()
		svc.Close()
	})
	return client{t, running.URL, http.Header{}, svc}
}

// startScripted is start with a scripted model behind real HTTP.
func startScripted(t testing.TB, config service.Config, steps ...script.Step) (client, *script.Model) {
	t.Helper()
	model := script.New(t, steps...)
	config.Model = modeltest.New(t, model).Config()
	return start(t, config), model
}

// with adds headers, given as names and values.
func (c client) with(pairs ...string) client {
	c.header = c.header.Clone()
	for i := 0; i < len(pairs); i += 2 {
		c.header.Set(pairs[i], pairs[i+1])
	}
	return c
}

func (c client) as(key, user string) client {
	return c.with("Authorization", "Bearer "+key, "X-User-Id", user)
}

type response struct {
	t      testing.TB
	status int
	header http.Header
	body   string
}

// open sends a request such as "GET /api/plans" and leaves its body to be read.
func (c client) open(ctx context.Context, route, body string) *http.Response {
	c.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, strings.NewReader(body))
	want.NoError(c.t, err)
	request.Header, request.Host = c.header.Clone(), c.header.Get("Host")
	reply, err := http.DefaultClient.Do(request)
	want.NoError(c.t, err)
	return reply
}

func (c client) do(route, body string) response {
	c.t.Helper()
	reply := c.open(c.t.Context(), route, body)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	want.NoError(c.t, err)
	return response{c.t, reply.StatusCode, reply.Header, string(text)}
}

// events opens a stream, and returns a function that waits for its next event's name and data.
func (c client) events(ctx context.Context, route, body string) func() (name, data string) {
	c.t.Helper()
	reply := c.open(ctx, route, body)
	c.t.Cleanup(func() { reply.Body.Close() })
	want.Equal(c.t, route, reply.StatusCode, http.StatusOK)
	reader := sse.NewReader(reply.Body)
	return func() (string, string) {
		c.t.Helper()
		event, err := reader.Next()
		want.NoError(c.t, err)
		return string(event.Name), string(event.Data)
	}
}

// is ends the test unless the response has this status, and checks that its body holds the parts.
func (r response) is(status int, parts ...string) response {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("status %d, want %d: %.500s", r.status, status, r.body)
	}
	want.In(r.t, r.body, parts...)
	return r
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	want.NoError(t, json.Unmarshal([]byte(text), &value))
	return value
}
