package devtools_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/devtools"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

// measured returns a site and a function that scrapes its metrics.
func measured(t *testing.T, model runtime.Model, tools ...runtime.Tool) (site, func() string) {
	registry := prometheus.NewPedanticRegistry()
	metrics := devtools.NewMetrics(registry)
	config := withModel(model, metrics.Observer())
	config.Go.Tools = tools
	s := open(t, config)
	metrics.Watch(s.Service)
	return s, func() string {
		metrics.Observer().Flush()
		response := httptest.NewRecorder()
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
		return response.Body.String()
	}
}

func TestMetricsCountATurnAndNameNobody(t *testing.T) {
	model := script.New(t, append([]script.Step{script.Call("invented", "{}")}, planning()...)...)
	model.ModelInfo.Name = "m"
	s, scrape := measured(t, model)
	s.chat(s.as(ann), runtime.User("Plan it."))
	want.In(t, scrape(),
		`deputy_runs_total{agent="root",outcome="answered"} 1`, "deputy_runs_in_flight 0",
		`deputy_delegations_total{agent="planner",outcome="answered"} 1`,
		`deputy_model_calls_total{agent="planner",model="m",outcome="error"} 1`,
		`deputy_tokens_total{agent="planner",model="m",type="input"} 520`, `deputy_tokens_total{agent="planner",model="m",type="cache_read"} 300`,
		`deputy_tokens_total{agent="planner",model="m",type="output"} 90`, `deputy_tokens_total{agent="planner",model="m",type="reasoning"} 20`,
		`deputy_unreported_usage_total{agent="root",model="m"} 1`, `deputy_cost_total{agent="planner",model="m"} 0.25`,
		`deputy_time_to_first_word_seconds_count{agent="root"} 1`,
		`deputy_tool_calls_total{agent="root",outcome="error",tool="unknown"} 1`,
		`deputy_plan_events_total{kind="plan:created"} 1`, `deputy_events_dropped_total{observer="traces"} 0`, "deputy_store_up 1")
	want.NotIn(t, scrape(), "invented", `"ann"`, `"c1"`)
}

func TestMetricsFollowWhatIsStored(t *testing.T) {
	lookup := runtime.NewTool("lookup", "Look up.", func(context.Context, struct{}) (string, error) { return "", errors.New("no such order") })
	refund := runtime.NewTool("refund", "Refund.", func(context.Context, struct{}) (string, error) { return "done", nil })
	lookup.ReadOnly, refund.Approval = true, runtime.ApprovalOperator
	plan := func(tool string) script.Step {
		return script.Say(`{"steps":[{"id":"` + tool + `","description":"Do it","tool":"` + tool + `","params":{}}]}`)
	}
	s, scrape := measured(t, script.New(t, plan("lookup"), plan("refund")), lookup, refund)
	_, err := s.Plans().Create(s.as(ann), plans.Draft{Title: "T", Metadata: plans.Metadata{plans.ApprovalKey: plans.Text(plans.Pending)}})
	want.NoError(t, err)
	_, err = s.Executions().Run(s.as(ann), executor.Request{Goal: "Refund", Verify: new(false)})
	want.NoError(t, err)
	want.In(t, scrape(), "deputy_approvals_waiting 2", "deputy_replans_total 1", `deputy_steps_total{status="failed"} 1`, `deputy_executions_waiting{reason="approval"} 1`)

	want.NoError(t, s.Bus().Erase(t.Context(), ann.Owned("")))
	want.In(t, scrape(), "deputy_approvals_waiting 0")
	s.Bus().Close()
	want.In(t, scrape(), "deputy_store_up 0")
}
