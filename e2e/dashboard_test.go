//go:build e2e

package e2e

import (
	"context"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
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

func (b *browser) say(message string) {
	b.t.Helper()
	turns := b.eval(`document.querySelectorAll(".trace").length + 1`)
	b.press("#message", message+"\t\r")
	b.await(`document.querySelectorAll(".trace").length == `+turns+` && !document.querySelector("[aria-busy]")`, "true")
}

// execute starts an execution, and returns the path of its page.
func (p *process) execute(request string) string {
	p.t.Helper()
	var started struct {
		ID string `json:"id"`
	}
	want.NoError(p.t, json.Unmarshal([]byte(p.do("POST /api/executions", request, "X-User-Id", "ann")), &started))
	return "/executions/" + started.ID
}

func TestE2EAPlanIsMadeRevisedApprovedAndRestoredByKeyboard(t *testing.T) {
	server, b := serve(t, "--config", shopConfig(t, shopModel)), newBrowser(t)
	b.watch(server.url + "/playground")

	b.say("Create a rollout plan.")
	b.see("#plan", "five on Friday")
	b.see("#trace", "planner")
	b.press("#approve", "\r")
	b.see("#plan", "Version 1 was approved by operator")
	b.say("Change the plan: not on a Friday.")
	b.see("#plan", "five on Tuesday")
	b.notReloaded()

	b.press("#changes", "\r")
	b.see(".diff .removed", "five on Friday")
	b.see(".diff .added", "five on Tuesday")
	b.see(".caption", "From v1 (approved) to v2")
	b.press("[name=reason]", "Looks right\r")
	b.press("[name=reason]", "\t\r")
	b.see(".decided", "Version 2 was approved by operator: Looks right")

	b.see("#version-2", "planner")
	b.press("#version-1 a", "\r")
	b.press("#restore", "\r")
	b.see("#approve", "Approve v3")
	b.see("article", "five on Friday")

	b.press("#why", "\r")
	b.see("#contexts", "release-calendar")
	b.see("#history", "not on a Friday")
	b.press("#request", "\r")
	b.see("#inspector > pre", `"response_format"`)
}

func TestE2EAnAnswerShowsWhileItIsBeingWritten(t *testing.T) {
	seen := make(chan struct{})
	model := script.New(t, func(ctx context.Context, _ *runtime.Request, stream func(string)) (runtime.Reply, error) {
		stream("First words")
		select {
		case <-seen:
		case <-ctx.Done():
		}
		stream(", last words.")
		return runtime.Reply{Text: "First words, last words."}, nil
	})
	b := newBrowser(t)
	b.watch(openShop(t, service.Config{Go: service.Extensions{Model: model}}).url + "playground")
	b.press("#message", "Hello\r")
	b.see("#log", "First words")
	b.see("#trace", "running")
	b.press("#message", "half typed")
	close(seen)
	b.see("#log", "last words.")
	b.see("#trace", "unknown")
	want.Equal(t, "the next message", b.eval("message.value.trim()"), "half typed")
}

func TestE2EThePlaygroundSpeaksAsTheTypedUserAndReopensItsChats(t *testing.T) {
	server, b := serve(t, "--config", shopConfig(t, shopModel)), newBrowser(t)
	b.watch(server.url + "/playground")
	b.press("#user", "ann")
	b.say("Create a rollout plan.")
	b.see("#speaker", "as ann")
	b.see("#plan", "five on Friday")
	b.say("Change the plan: not on a Friday.")
	b.see("#plan", "five on Tuesday")
	b.notReloaded()

	b.click("#new")
	b.see("#log", "Talk to the agent")
	b.await(`document.querySelector("#user").value`, "ann")
	b.click("#chats .row-link")
	b.see("#log", "not on a Friday")
}

func TestE2EAnExecutionIsApprovedResolvedAndCancelled(t *testing.T) {
	server, b := serve(t, "--config", shopConfig(t, shopModel)), newBrowser(t)
	refund := `{"goal":"Refund order A7","steps":` + refundSteps + `}`
	b.watch(server.url)
	path := server.execute(refund)
	b.see("#waiting", "Refund order A7")

	b.watch(server.url + "/plans?tab=pending")
	b.click(".row-link")
	b.await("location.pathname", path)
	b.watch(server.url + path)
	b.see("#approval pre", `"order": "A7"`)
	b.see(".node.warn", "Refund the unused seats")
	b.click("#approve")
	b.see("#state", "completed")
	b.await(`document.querySelectorAll(".node.good").length`, "4")
	b.see("#answer", "on its way")
	b.notReloaded()
	b.click(`[href^="runs?execution="]`)
	b.see("tbody", "verifier")

	b.watch(server.url + server.execute(`{"steps":[{"id":"s1","tool":"notify","params":{"order":"lost"}}]}`))
	b.see(".node", "unknown")
	b.click("[value=completed]")
	b.see("#state", "completed")

	b.watch(server.url + server.execute(refund))
	b.see("#approval", "refund")
	b.click("#cancel")
	b.see("#state", "cancelled")
}

func TestE2EAPageMissesNothingOverARestart(t *testing.T) {
	t.Setenv("DEPUTY_API_KEY", "test-key")
	data, b := t.TempDir(), newBrowser(t)
	create := func(server *process, title string) {
		server.do("POST /api/plans", `{"title":"`+title+`","content":"x"}`, "Authorization", "Bearer test-key")
	}
	first := serve(t, "--data", data)
	b.expectRefusals.Store(true)
	b.open(first.url + "/plans")
	b.press("[name=key]", "test-key\r")
	b.see("main", "No plans yet")
	b.watch(first.url + "/plans")
	create(first, "Before")
	b.see("tbody", "Before")

	first.kill()
	b.see("#connection", "Reconnecting")
	elsewhere := serve(t, "--data", data)
	create(elsewhere, "Meanwhile")
	elsewhere.kill()
	second := serve(t, "--data", data, "--listen", strings.TrimPrefix(first.url, "http://"))
	b.see("tbody", "Meanwhile")
	create(second, "After")
	b.see("tbody", "After")
	b.see("#connection", "Live")
	b.notReloaded()

	b.click(`[action="sign-out"] button`)
	b.see("h1", "Sign in")
	b.checkFit("sign-in")
}

func TestE2EMarkupStaysTextOnEveryPage(t *testing.T) {
	server, b := serve(t, "--config", shopConfig(t, shopModel)), newBrowser(t)
	harmless := func(selector string) {
		t.Helper()
		b.see(selector, "<script>window.attacked=1</script>")
		b.see("#connection", "Live")
		want.Equal(t, "what got through", b.eval(`window.attacked ?? document.querySelectorAll('main script, main img, [href^="javascript" i]').length`), "0")
	}
	b.watch(server.url + "/playground?user=" + url.QueryEscape("<script>window.attacked=1</script>"))
	b.say("Make a plan " + hostile)
	harmless("#plan")
	b.say("Find order " + hostile)
	harmless("#log")
	b.see("#trace .tool", "lookup")
	b.click("#trace .tool a")
	harmless("#inspector pre:last-of-type")

	quoted := strconv.Quote(hostile)
	server.do("POST /api/plans", `{"title":`+quoted+`,"content":`+quoted+`,"metadata":{"approval":"pending",`+quoted+`:`+quoted+`}}`)
	execution := server.execute(`{"goal":` + quoted + `,"steps":[{"id":"s","description":` + quoted + `,"tool":"refund","params":{"order":` + quoted + `}}]}`)
	for _, path := range []string{"/", "/runs", "/executions", execution, "/plans"} {
		b.open(server.url + path)
		harmless("main")
	}
	b.click(`.row-link[href^="plans/"]`)
	harmless("article")
	b.click("#changes")
	harmless(".diff")
}

func TestE2EOneDashboardShowsTheRunsOfOtherProcesses(t *testing.T) {
	t.Setenv("DEPUTY_NATS_TOKEN", "test-token")
	address, b := freeAddress(t), newBrowser(t)
	server := serve(t, "--config", shopConfig(t, shopModel), "--nats-listen", address)
	viewer := launch(t, deputy(t, "dashboard", "--listen", "127.0.0.1:0", "--nats", "nats://test-token@"+address))
	b.watch(viewer.url + "/runs")
	b.see("main", "No runs yet")
	server.do("POST /v1/chat/completions", askForPlan)
	b.see("tbody", "answered")
	b.click(".row-link")
	b.see(".waterfall", "planner")
}

func TestE2EAnOutageDoesNotHoldUpTheFirstTurn(t *testing.T) {
	t.Setenv("DEPUTY_NATS_TOKEN", "test-token")
	address, config := freeAddress(t), filepath.Join(t.TempDir(), "deputy.yaml")
	want.NoError(t, os.WriteFile(config, []byte("memory: true\n"), 0o600))
	nats, model := serve(t, "--nats-listen", address), script.New(t, script.Say("Hello."))
	server := serve(t, append(modelFlags(t, model), "--config", config, "--nats", "nats://test-token@"+address)...)

	nats.kill()
	eventually(t, "the outage is noticed", time.Second, func() error { return holds("GET /readyz", "degraded")(server) })
	eventually(t, "a turn is answered", time.Second, func() error {
		want.In(t, server.do(chatRoute, askAPlan, "X-User-Id", "ann", "X-Conversation-Id", "c"), "Hello.")
		return nil
	})
	want.In(t, model.Requests()[0].System, `"plan" context could not be read`, `"facts" context could not be read`)
}

func TestE2EAHandOffWaitsOnTheOverviewUntilItIsGivenBack(t *testing.T) {
	config := filepath.Join(t.TempDir(), "deputy.yaml")
	want.NoError(t, os.WriteFile(config, []byte("support: {hand_off: true}\n"), 0o600))
	model := script.New(t, script.Call("hand_off", `{"summary":`+strconv.Quote(hostile)+`}`), script.Say("I will help you myself."))
	server, b := serve(t, append(modelFlags(t, model), "--config", config)...), newBrowser(t)
	b.watch(server.url)

	server.do("POST /api/conversations/c1/messages", `{"content":`+strconv.Quote(hostile)+`}`, "X-User-Id", "ann")
	b.see("#waiting", "take over")
	b.notReloaded()
	b.press("#waiting .row-link", "\r")
	b.see("#takeover", hostile)
	b.see(".question", hostile)
	b.see("#connection", "Live")
	b.press("#resume", "\r")
	b.see("#state", "with the bot")
	b.see(".log", "I will help you myself.")
	want.Equal(t, "what ran", b.eval("window.attacked"), "undefined")
}
