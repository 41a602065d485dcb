package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync/atomic"
	"testing"

	"github.com/deputy/deputy/internal/want"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func TestRunShowsItsStepsAndWaitsForApproval(t *testing.T) {
	var refunds atomic.Int32
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, refunds.Add(1)) }))
	defer shop.Close()
	plan := script.Say(`{"steps":[{"id":"s1","description":"Refund A7","tool":"refund","params":{"order":"A7"}}]}`)
	pass := script.Say(`{"reason":"ok","passed":true}`)
	useModel(t, plan, pass, script.Say("Refunded."), plan, pass, script.Say("Refunded at once."), plan)
	t.Setenv("DEPUTY_CONFIG", write(t, "deputy.yaml", "tools: [{name: refund, approval: operator, url: "+shop.URL+"}]"))

	paused := deputy(t, "", "run", "Refund", "A7")
	want.Equal(t, "status", paused.status, statusWaiting)
	want.In(t, paused.stderr, "s1: Refund A7", `refund {"order":"A7"}`)
	want.Equal(t, "refunds before approval", refunds.Load(), 0)
	hint := regexp.MustCompile(`approve (\w+) (\d+)`).FindStringSubmatch(paused.stderr)
	deputy(t, "", "plans", "list").prints(hint[1], "pending")
	deputy(t, "", "plans", "approve", hint[1], hint[2]).prints("approved")
	want.Equal(t, "answer", deputy(t, "", "run", "--resume", hint[1]).prints(), "Refunded.\n")

	deputy(t, "yes\n", "run", "Refund A7").prints("Refunded at once.")
	declined := deputy(t, "no\n", "run", "Refund A7")
	want.Equal(t, "status", declined.status, 1)
	want.In(t, declined.stdout, "Not done:")
	want.Equal(t, "refunds", refunds.Load(), 2)
}

func TestABadToolConfigNamesItsCause(t *testing.T) {
	useModel(t)
	const tool = "tools: [{name: t, url: 'http://127.0.0.1:9/', "
	for config, cause := range map[string]string{
		tool + "approve: user}]":                  `unknown key "approve"`,
		tool + "approval: boss}]":                 "none, user or operator",
		tool + "bind: {customer: user}}]":         "not among its parameters",
		tool + "bind: {customer: model}}]":        "user, tenant or conversation",
		tool + "parameters: {type: string}}]":     "must describe an object",
		tool + "headers_env: {A: ABSENT_TOKEN}}]": "ABSENT_TOKEN",
		tool + "timeout: 30}]":                    "line 1",
		"tools: [{name: t, url: shop.example}]":   "http://",
		"mcp_servers: [{name: crm}]":              "either a url or a command",
	} {
		deputy(t, "", "run", "Go", "--config", write(t, "deputy.yaml", config)).fails(cause)
	}
}
