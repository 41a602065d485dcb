package server_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/want"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/server"
	"github.com/deputy/deputy/service"
)

const greet, greeting = "POST /v1/chat/completions", `{"messages":[{"role":"user","content":"Hi"}]}`

func startLimited(t *testing.T, keys []service.Key, limits service.LimitsConfig) client {
	c, model := startScripted(t, service.Config{Keys: keys, Limits: limits})
	model.Otherwise = script.Say("Hello.")
	return c
}

func TestCallersWithNoUserIDShareTheRateOfTheirKey(t *testing.T) {
	c := startLimited(t, testKeys, service.LimitsConfig{RequestsPerMinute: 2})
	app := c.as("acme-app", "")
	app.do(greet, greeting).is(http.StatusOK)
	app.with("X-OpenWebUI-Task", "title").do(greet, greeting).is(http.StatusOK)
	refused := app.do(greet, greeting).is(http.StatusTooManyRequests, "no user id", "limits.requests_per_minute")
	want.Equal(t, "Retry-After", refused.header.Get("Retry-After") != "", true)
	for _, other := range []client{c.as("acme-app", "ann"), c.as("acme-ops", ""), c.as("globex-ops", "")} {
		other.do(greet, greeting).is(http.StatusOK)
	}
}

func TestNewConversationIDsDoNotEscapeTheRate(t *testing.T) {
	app := startLimited(t, testKeys, service.LimitsConfig{RequestsPerMinute: 1}).as("acme-app", "").with("Prefer", "respond-async")
	app.do("POST /api/conversations/c1/messages", `{"content":"Hi"}`).is(http.StatusAccepted)
	app.with("X-Conversation-Id", "c2").do(greet, greeting).is(http.StatusTooManyRequests, "no user id")
}

func TestExecutionsAndMCPCountAgainstTheRate(t *testing.T) {
	c := startLimited(t, testKeys, service.LimitsConfig{RequestsPerMinute: 1})
	for _, user := range []string{"ann", ""} {
		app := c.as("acme-app", user)
		app.do(greet, greeting).is(http.StatusOK)
		app.do("POST /api/executions", `{"goal":"Work."}`).is(http.StatusTooManyRequests, "limits.requests_per_minute")
		app.mcp(nil).fails("execute", `{"goal":"Work."}`, "limits.requests_per_minute")
		app.mcp(nil).fails("plan", `{"task":"Work."}`, "limits.requests_per_minute")
	}
}

func TestWithNoKeysTheRateIsThatOfTheAddress(t *testing.T) {
	handler := server.New(startLimited(t, nil, service.LimitsConfig{RequestsPerMinute: 1}).service, server.Config{})
	var statuses []int
	for _, address := range []string{"127.0.0.1:1001", "127.0.0.1:1002", "[::1]:1001", "[::1]:1002"} {
		request := httptest.NewRequest(http.MethodPost, "http://localhost/v1/chat/completions", strings.NewReader(greeting))
		request.RemoteAddr = address
		request.Header.Set("X-Forwarded-For", address)
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, request)
		statuses = append(statuses, response.Code)
	}
	want.Equal(t, "statuses", fmt.Sprint(statuses), "[200 429 200 429]")
}

func TestNewUserIDsDoNotEscapeTheRateOfAKey(t *testing.T) {
	c := startLimited(t, testKeys, service.LimitsConfig{RequestsPerMinute: 1, KeyRequestsPerMinute: 3})
	c.as("acme-app", "ann").do(greet, greeting).is(http.StatusOK)
	for range 5 { // what a user is refused costs the other users nothing
		c.as("acme-app", "ann").do(greet, greeting).is(http.StatusTooManyRequests, "from this user")
	}
	c.as("acme-app", "bob").do(greet, greeting).is(http.StatusOK)
	c.as("acme-app", "cat").do(greet, greeting).is(http.StatusOK)
	c.as("acme-app", "dan").do(greet, greeting).is(http.StatusTooManyRequests, "limits.key_requests_per_minute")
	c.as("acme-ops", "dan").do(greet, greeting).is(http.StatusOK)
}

func TestReadinessNamesWhatIsFailing(t *testing.T) {
	c := start(t, service.Config{})
	want.Equal(t, "when well", c.do("GET /readyz", "").is(http.StatusOK).body, `{"status":"ok"}`+"\n")
	want.NoError(t, c.service.Bus().Close())
	c.do("GET /readyz", "").is(http.StatusOK, `"status":"degraded"`, `"failing":["store"]`)
	c.do("GET /healthz", "").is(http.StatusOK, `"status":"ok"`)
}
