package devtools_test

import (
	"cmp"
	"context"

	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/deputy/deputy/devtools"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
	"github.com/deputy/deputy/service/traces"
)

var ann = journal.Scope{User: "ann", Conversation: "c1"}

// site is a service and its dashboard.
type site struct {
	*service.Service
	t         testing.TB
	dashboard http.Handler
}

func open(t testing.TB, config service.Config) site {
	config.Data = t.TempDir()
	svc, err := service.Open(t.Context(), config)
	want.NoError(t, err)
	t.Cleanup(func() { svc.Close() })
	return site{svc, t, devtools.NewDashboard(t.Context(), svc, devtools.Config{})}
}

func withModel(model runtime.Model, observers ...*runtime.Observer) service.Config {
	return service.Config{Go: service.Extensions{Model: model, Observers: observers}}
}

// planning is a turn that delegates once. The planner needs two attempts.
func planning() []script.Step {
	return []script.Step{
		script.Reply(runtime.Reply{Calls: []runtime.ToolCall{{ID: "c", Name: "plan", Arguments: `{"task":"Roll out SSO"}`}}, Usage: runtime.Usage{Input: 100, Output: 10}}),
		script.Reply(runtime.Reply{Text: `{"reasoning":"HIDDEN"}`, Usage: runtime.Usage{Input: 400, Output: 50, Reasoning: 20}}),
		script.Reply(runtime.Reply{Text: `{"reasoning":"HIDDEN","final_answer":"1. Stage it."}`, Usage: runtime.Usage{Input: 420, Output: 60, Cached: 300, Cost: 0.25}}),
	}
}

func (s site) as(scope journal.Scope) context.Context { return journal.WithScope(s.t.Context(), scope) }

// chat runs a turn, and returns the path of its page.
func (s site) chat(ctx context.Context, history ...runtime.Message) string {
	s.t.Helper()
	turn, err := s.Chat(ctx, history...)
	want.NoError(s.t, err)
	result, _ := runtime.Drain(turn) // a failed run has a page too
	want.NoError(s.t, s.Recorder().Flush(ctx))
	return "/runs/" + traces.ID(journal.ScopeOf(ctx), result.Run)
}

// send makes a request such as "GET /runs" from this machine, with headers as names and values.
func (s site) send(route, form string, headers ...string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(route, " ")
	request := httptest.NewRequestWithContext(s.t.Context(), method, "http://localhost"+path, strings.NewReader(form))
	request.RemoteAddr = "127.0.0.1:1234"
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	response := httptest.NewRecorder()
	s.dashboard.ServeHTTP(response, request)
	return response
}

func (s site) page(path string, headers ...string) string {
	s.t.Helper()
	response := s.send("GET "+path, "", headers...)
	if response.Code != http.StatusOK {
		s.t.Fatalf("%s: %d: %s", path, response.Code, response.Body)
	}
	return response.Body.String()
}
