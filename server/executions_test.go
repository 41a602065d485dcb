package server_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

// shop is the service behind the configured tools.
type shop struct {
	url   string
	mu    sync.Mutex
	calls []string
}

func openShop(t testing.TB) *shop {
	s := new(shop)
	running := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls = append(s.calls, fmt.Sprintf("%s %s %s;", r.URL.Path, r.Header.Get("X-User-Id"), body))
		if r.URL.Path == "/flaky" {
			w.WriteHeader(http.StatusBadGateway)
		}
		fmt.Fprintf(w, `{"receipt":%d}`, len(s.calls))
	}))
	t.Cleanup(running.Close)
	s.url = running.URL
	return s
}

func (s *shop) log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.calls, "")
}

func (s *shop) config(t testing.TB) service.Config {
	path := filepath.Join(t.TempDir(), "deputy.yaml")
	want.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `
tools:
  - {name: refund, url: "%[1]s/refund", timeout: 20s, parameters: &order {type: object, properties: {order: {type: string}, customer: {type: string}}}}
  - {name: flaky, url: "%[1]s/flaky"}
  - {name: close, url: "%[1]s/close", parameters: *order, bind: {customer: user}, approval: operator}
`, s.url), 0o600))
	config, err := service.LoadConfig(path)
	want.NoError(t, err)
	return config
}

// settle waits for an execution, and runs it if no one else does.
func (c client) settle(tenant, body string) executor.Execution {
	c.t.Helper()
	ctx := journal.WithScope(c.t.Context(), journal.Scope{Tenant: tenant, Operator: true})
	x, err := c.service.Executions().Wait(ctx, decode[executor.Execution](c.t, body).ID)
	want.NoError(c.t, err)
	return x
}

func (d description) exerciseExecutions() {
	started := d.exercise("POST /api/executions", `{"goal":"Try","verify":false,"maxReplans":0,"steps":[
		{"id":"a","tool":"flaky","params":{}},{"id":"b","tool":"close","params":{}}]}`, http.StatusAccepted)
	id := []string{"{id}", d.settle("", started).ID, "{step}", "a"}
	d.exercise("POST /api/executions/{id}/steps/{step}/resolve", `{"status":"completed","result":{"n":1}}`, http.StatusOK, id...)
	d.exercise("POST /api/executions/{id}/steps/{step}/resolve", `{"status":"failed"}`, http.StatusConflict, id...)
	d.settle("", started)
	for _, route := range []string{"GET /api/executions", "GET /api/executions/{id}", "GET /api/executions/{id}/watch", "GET /api/plans/{id}"} {
		d.exercise(route, "", http.StatusOK, id...)
	}
	d.exercise("POST /api/executions/{id}/cancel", "", http.StatusOK, id...)
}

func TestAnExecutionIsApprovedThroughItsPlan(t *testing.T) {
	shop := openShop(t)
	config := shop.config(t)
	config.Keys = testKeys
	c := start(t, config)
	ann, ops := c.as("acme-app", "ann"), c.as("acme-ops", "")
	stored := decode[plans.Plan](t, ann.do("POST /api/plans", `{"title":"Stored"}`).is(http.StatusCreated).body)
	const request = `{"steps":[{"id":"a","tool":"close","params":{"order":"A7","customer":"42"}}]}`
	started := ann.with("Idempotency-Key", "k").do("POST /api/executions", request).is(http.StatusAccepted).body
	x := c.settle("acme", started)
	ann.with("Idempotency-Key", "k").do("POST /api/executions", request).is(http.StatusAccepted, x.ID)
	ann.do("POST /api/executions", `{"goal":"Needs a model"}`).is(http.StatusServiceUnavailable, "no model")
	ann.do("POST /api/executions", `{"steps":[{"id":"a","tool":"nope"}]}`).is(http.StatusBadRequest, "unknown tool")

	plan, version := "/api/plans/"+x.PlanID, fmt.Sprintf(`{"version":%d}`, x.Version)
	first := decode[plans.Page](t, ops.do("GET /api/plans?limit=1", "").is(http.StatusOK, x.PlanID, "Asked by: ann").body)
	ops.do("GET /api/plans?limit=1&cursor="+first.Next, "").is(http.StatusOK, stored.ID, `"next":""`)
	ops.do("GET "+plan+"/diff", "").is(http.StatusOK, "A7")
	ops.do("PATCH "+plan, `{"content":"x"}`).is(http.StatusConflict, "cannot be changed")
	for _, stranger := range []client{c.as("acme-app", "bob"), c.as("globex-ops", "")} {
		stranger.do("GET "+plan, "").is(http.StatusNotFound)
		stranger.do("GET /api/executions/"+x.ID, "").is(http.StatusNotFound)
		want.NotIn(t, stranger.do("GET /api/executions", "").body+stranger.do("GET /api/plans", "").body, x.ID)
	}
	next := ops.events(t.Context(), "GET "+plan+"/watch", "")
	_, pending := next()
	want.In(t, pending, `"approval":"pending"`)
	ann.do("POST "+plan+"/approve", version).is(http.StatusForbidden)
	ops.do("POST "+plan+"/approve", `{"version":1}`).is(http.StatusConflict)
	want.Equal(t, "calls before approval", shop.log(), "")
	ops.do("POST "+plan+"/approve", version).is(http.StatusOK, `"approved":true`)
	ops.do("POST "+plan+"/reject", version).is(http.StatusConflict, "already approved by operator")
	_, approved := next()
	want.In(t, approved, `"approved":true`)

	done := c.settle("acme", started)
	want.Equal(t, "calls", shop.log(), `/close ann {"order":"A7","customer":"ann"};`)
	missed := ann.with("Last-Event-ID", fmt.Sprint(x.Revision)).do("GET /api/executions/"+x.ID+"/watch", "").is(http.StatusOK, "execution:finished")
	want.Equal(t, "events since the wait", strings.Count(missed.body, "data: "), 4)
	ann.with("Last-Event-ID", fmt.Sprint(done.Revision)).do("GET /api/executions/"+x.ID+"/watch", "").is(http.StatusNoContent)
}

func TestAChatThatRefundsThenFailsThenIsRetriedRefundsOnce(t *testing.T) {
	for name, headers := range map[string][]string{
		"anonymous": nil, "user": {"X-User-Id", "ann"}, "conversation": {"X-Conversation-Id", "c"}, "key": {"Idempotency-Key", "k"},
	} {
		t.Run(name, func(t *testing.T) {
			shop, refund := openShop(t), script.Call("refund", `{"order":"A7"}`)
			c, model := startScripted(t, shop.config(t),
				refund, script.Fail(&runtime.ModelError{Kind: runtime.ErrRejected, Status: http.StatusBadRequest}),
				refund, script.Say("Refunded."), refund, script.Say("Refunded again."))
			c = c.with(headers...)
			const ask = `{"role":"user","content":"Refund A7"}`
			c.do("POST /v1/chat/completions", `{"messages":[`+ask+`]}`).is(http.StatusBadGateway)
			c.do("POST /v1/chat/completions", `{"messages":[`+ask+`]}`).is(http.StatusOK, "Refunded.")
			want.Equal(t, "refunds", strings.Count(shop.log(), "/refund"), 1)
			want.In(t, model.Requests()[3].Messages[2].Text, `{"receipt":1}`)

			c.with("Idempotency-Key", "later").do("POST /v1/chat/completions", `{"messages":[`+ask+`,{"role":"assistant","content":"Refunded."},`+ask+`]}`).is(http.StatusOK)
			want.Equal(t, "refunds after a later turn", strings.Count(shop.log(), "/refund"), 2)
		})
	}
}

func TestAnMCPClientGetsAnIDAtOnceAndTheStatusAfterARestart(t *testing.T) {
	config := openShop(t).config(t)
	config.Data = t.TempDir()
	var id string
	t.Run("before", func(t *testing.T) {
		c, _ := startScripted(t, config, script.Say(`{"steps":[{"id":"s1","description":"Close it","tool":"close","params":{"order":"A7"}}]}`))
		id = c.settle("", c.with("X-User-Id", "ann").mcp(nil).ok("execute", `{"goal":"Close A7"}`, `"status":"running"`)).ID
	})
	c, _ := startScripted(t, config)
	ann, arguments := c.with("X-User-Id", "ann").mcp(nil), `{"id":"`+id+`"}`
	ann.ok("get_execution", arguments, `"status":"waiting"`, `"waitingFor":"approval"`)
	c.with("X-User-Id", "bob").mcp(nil).fails("get_execution", arguments, "not found")
	ann.ok("cancel_execution", arguments, `"status":"cancelled"`)
}

func TestTheToolsOfAnMCPServerJoinTheCatalog(t *testing.T) {
	other := start(t, service.Config{})
	c := start(t, service.Config{MCPServers: []service.MCPServerConfig{{Name: "notes", URL: other.url + "/mcp", Prefix: "notes_"}}}).with("X-User-Id", "ann")
	started := c.do("POST /api/executions", `{"steps":[{"id":"a","tool":"notes_list_entities","params":{}},
		{"id":"b","tool":"notes_update_plan","params":{"name":"from afar"}}]}`).is(http.StatusAccepted).body
	x := c.settle("", started)
	want.Equal(t, "only the tool that writes waits", x.Steps[0].Status == executor.StepCompleted && x.Steps[1].AwaitsApproval(), true)
	c.do("POST /api/plans/"+x.PlanID+"/approve", fmt.Sprintf(`{"version":%d}`, x.Version)).is(http.StatusOK)
	c.settle("", started)
	other.do("GET /api/plans", "").is(http.StatusOK, "from afar", `"user":"ann"`)
}

func TestWithTheStoreDownAToolThatWritesIsNotCalled(t *testing.T) {
	shop := openShop(t)
	c, _ := startScripted(t, shop.config(t), script.Call("refund", `{"order":"A7"}`))
	want.NoError(t, c.service.Bus().Close())
	c.do("POST /v1/chat/completions", `{"messages":[{"role":"user","content":"Refund A7"}]}`).is(http.StatusServiceUnavailable, "was not run")
	want.Equal(t, "calls", shop.log(), "")
}

func TestAMisspeltBindingOfAnMCPServerIsRefused(t *testing.T) {
	url, rules := start(t, service.Config{}).url+"/mcp", service.ToolRules{Bind: map[string]runtime.Binding{"owner": runtime.BindUser}}
	for _, server := range []service.MCPServerConfig{
		{Name: "notes", URL: url, ToolRules: rules},
		{Name: "notes", URL: url, Tools: map[string]service.ToolRules{"update_plan": rules}},
	} {
		svc, err := service.Open(t.Context(), service.Config{Data: t.TempDir(), MCPServers: []service.MCPServerConfig{server}})
		if err == nil {
			svc.Close()
		}
		want.In(t, fmt.Sprint(err), `"owner"`)
	}
}

func BenchmarkSuppliedSteps(b *testing.B) {
	for _, size := range []int{250, 1000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			c, steps := start(b, openShop(b).config(b)), make([]string, size)
			for i := range steps {
				steps[i] = fmt.Sprintf(`{"id":"s%d","tool":"refund","params":{"order":"%[1]d"}}`, i)
			}
			for b.Loop() {
				started := c.do("POST /api/executions", `{"steps":[`+strings.Join(steps, ",")+`]}`).is(http.StatusAccepted)
				want.Equal(b, "status", c.settle("", started.body).Status, executor.Completed)
			}
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N*size), "ms/step")
		})
	}
}
