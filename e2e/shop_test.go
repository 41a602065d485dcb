//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models/modeltest"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

const (
	rolloutPlan = `## Objective
Move all 40 AcmeCloud users to the Team plan with SSO, without downtime.

## Steps
1. **Set up SSO in staging** and test it with two admins.
2. Get sign-off from security.
3. Move a pilot group of five on Friday.
4. Move the other 35 users, and keep passwords working for a week.

## Next action
Send us the identity provider's metadata.`

	// hostile is text that would run or load something if a page took it for markup.
	hostile = `<script>window.attacked=1</script><img src=x onerror="window.attacked=1"> [link](javascript:window.attacked=1) ![pixel](http://127.0.0.1:1/pixel.png)`

	refundSteps = `[
		{"id": "order", "description": "Look up order A7", "tool": "lookup", "params": {"order": "A7"}, "dependsOn": []},
		{"id": "seats", "description": "Count the seats that were never used", "tool": "lookup", "params": {"order": "seats"}, "dependsOn": []},
		{"id": "refund", "description": "Refund the unused seats", "tool": "refund", "params": {"order": "${order.order}"}, "dependsOn": ["order", "seats"]},
		{"id": "confirm", "description": "Check that the refund shows on the order", "tool": "lookup", "params": {"order": "A7"}, "dependsOn": ["refund", "order"]}]`
)

// shopModel plans when it is asked to, looks up orders, and otherwise agrees.
func shopModel(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	last, all := request.Messages[len(request.Messages)-1], fmt.Sprint(request.Messages)
	step := script.Say("Noted. ", "Is there anything else that I should know?")
	switch plans := strings.Contains(request.System, "final_answer"); {
	case strings.Contains(last.Text, "outage"):
		step = script.Fail(&runtime.ModelError{Kind: runtime.ErrRejected, Message: "the model is being replaced"})
	case request.Format != nil && request.Format.Name == "verdict":
		step = script.Say(`{"reason":"It matches.","passed":true}`)
	case plans && strings.Contains(all, "<script>"):
		step = script.Think("private", "1. "+hostile)
	case plans && strings.Contains(all, "not on a Friday"):
		step = script.Think("private", strings.Replace(rolloutPlan, "Friday", "Tuesday", 1))
	case plans:
		step = script.Think("private", rolloutPlan)
	case len(request.Tools) == 0:
		step = script.Say("The refund for order A7 is on its way.")
	case last.Role == runtime.RoleTool:
		step = script.Say("Tell me if you would like to change anything.")
	case strings.Contains(last.Text, "order"):
		step = script.Call("lookup", fmt.Sprintf(`{"order":%q}`, want.Undated(last.Text)))
	case strings.Contains(last.Text, "plan"):
		step = script.Call("plan", `{"task":"Roll out SSO to 40 users"}`)
	}
	reply, err := step(ctx, request, stream)
	input := (len(request.System) + len(all)) / 4
	reply.Usage = runtime.Usage{Input: input, Cached: min(input/2, 256), Output: 20 + len(reply.Text)/4}
	return reply, err
}

// shopConfig writes the config of a support bot. Its tools echo their arguments, and a refund of the order "lost" gets no answer.
func shopConfig(t testing.TB, step script.Step) string {
	tools := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arguments, _ := io.ReadAll(r.Body)
		if strings.Contains(string(arguments), "lost") {
			w.WriteHeader(http.StatusBadGateway)
		}
		_, _ = w.Write(arguments)
	}))
	t.Cleanup(tools.Close)
	model := script.New(t)
	model.Otherwise = step
	path := filepath.Join(t.TempDir(), "deputy.yaml")
	want.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `
model: {name: vllm/scripted, base_url: %[1]q, thinking: tagged, price: {input: 2, output: 8}}
limits: {history_tokens: 260, context_tokens: 220}
contexts:
  - {name: policy, text: Never promise a refund before it is approved., priority: 90, required: true}
  - {name: catalog, text: %[3]q, short: "We sell Starter, Team and Enterprise.", priority: 60}
  - {name: release-calendar, text: %[4]q, priority: 30}
tools:
  - {name: lookup, description: Look up an order., url: %[2]q, read_only: true, parameters: &order {type: object, properties: {order: {type: string}}}}
  - {name: refund, description: Refund an order., url: %[2]q, approval: operator, parameters: *order}
  - {name: notify, description: Tell the warehouse., url: %[2]q, parameters: *order}
`, modeltest.New(t, model).URL, tools.URL, strings.Repeat("Team has SSO and audit logs. ", 60), strings.Repeat("No changes on Fridays. ", 60)), 0o600))
	return path
}

// migration is a conversation that outgrows the shop's budget, and ends by asking for a plan.
func migration() []runtime.Message {
	const advice = " Most teams start in a staging workspace, connect the identity provider, check group mapping with a few admins, and then invite everyone else in waves."
	return []runtime.Message{
		runtime.User("We want to move from Starter to the Team plan."),
		runtime.Assistant("Happy to help. Team adds SSO, audit logs and shared billing." + advice),
		runtime.User("We have 40 users, and SSO goes through Okta."),
		runtime.Assistant("Okta works over SAML or OIDC, and SCIM keeps the users in step." + advice + advice),
		runtime.User("Security has to sign off first, and we can't have downtime."),
		runtime.Assistant("Understood. Passwords can stay on while SSO is phased in."),
		runtime.User("Create a rollout plan for this migration."),
	}
}
