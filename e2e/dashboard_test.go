//go:build e2e

package e2e

import (
	"testing"

	"github.com/deputy/deputy/internal/want"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

const askForPlan = `{"model":"deputy","messages":[{"role":"user","content":"Create a rollout plan for this migration."}]}`

func TestE2EANewPlanShowsOnThePageAndInMetrics(t *testing.T) {
	model := script.New(t, script.Call("plan", `{"task":"Roll out SSO"}`), script.Think("private", "1. Stage it.\n2. Ship it."))
	server, b := serve(t, modelFlags(t, model)...), newBrowser(t)
	b.watch(server.url + "/plans")
	b.see("main", "No plans yet")

	server.do("POST /v1/chat/completions", askForPlan)

	b.see("tbody", "Roll out SSO")
	b.see("tbody", "plan:created")
	b.notReloaded()
	want.In(t, server.do("GET /metrics", ""), `deputy_plan_events_total{kind="plan:created"} 1`)
	b.click(".row-link")
	b.see("article li:last-child", "Ship it.")
}
