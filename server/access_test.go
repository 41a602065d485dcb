package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/server"
	"github.com/deputy/deputy/service"
)

func TestEveryRouteNeedsAKeyOfTheRightRole(t *testing.T) {
	c := start(t, service.Config{Keys: testKeys})
	for _, route := range server.Routes() {
		c.do(route, "{}").is(http.StatusUnauthorized, "invalid_api_key")
		c.as("acme-op", "").do(route, "{}").is(http.StatusUnauthorized)
		c.as("scraper", "").do(route, "{}").is(http.StatusForbidden)
		c.as("acme-ops", "").with("Origin", "https://elsewhere.example").do(route, "{}").is(http.StatusForbidden, "cors_origins")
	}
	c.do("GET /healthz", "").is(http.StatusOK)
	c.do("GET /readyz", "").is(http.StatusOK, "ok")
	c.as("acme-app", "").with("Host", "deputy.example").do("GET /v1/models", "").is(http.StatusOK, `"id":"deputy"`, `"id":"deputy-plain"`)
}

func TestMetricsNeedTheirRoleOnceThereAreSeveralTenants(t *testing.T) {
	shared := start(t, service.Config{Keys: testKeys})
	shared.do("GET /metrics", "").is(http.StatusUnauthorized)
	shared.as("acme-ops", "").do("GET /metrics", "").is(http.StatusForbidden, "metrics role")
	shared.as("scraper", "").do("GET /metrics", "").is(http.StatusOK)

	single := start(t, service.Config{Keys: testKeys[:2]})
	single.as("acme-ops", "").do("GET /metrics", "").is(http.StatusOK)
	single.as("acme-app", "").do("GET /metrics", "").is(http.StatusForbidden)
}

func TestWithoutKeysOnlyThisMachinesOwnPagesAreServed(t *testing.T) {
	c := start(t, service.Config{})
	c.with("Origin", c.url).do("GET /api/plans", "").is(http.StatusOK)
	c.with("Host", "localhost:7878").do("GET /api/plans", "").is(http.StatusOK)
	c.with("Host", "rebound.example").do("GET /api/plans", "").is(http.StatusForbidden, "DEPUTY_API_KEY")
	for _, origin := range []string{"null", "http://127.0.0.1:1", "https://elsewhere.example"} {
		c.with("Origin", origin).do("POST /api/plans", `{"title":"x"}`).is(http.StatusForbidden)
		c.with("Origin", origin).do("POST /mcp", "{}").is(http.StatusForbidden)
	}
}

func TestPreflightIsAnsweredForConfiguredOriginsOnly(t *testing.T) {
	c := start(t, service.Config{Keys: testKeys, CORSOrigins: []string{"https://App.example/"}})
	c = c.with("Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", "x-stainless-new-thing")
	allowed := c.with("Origin", "https://app.example").do("OPTIONS /v1/chat/completions", "").is(http.StatusNoContent).header
	want.Equal(t, "allowed", allowed.Get("Access-Control-Allow-Origin")+" "+allowed.Get("Access-Control-Allow-Headers"), "https://app.example x-stainless-new-thing")
	refused := c.with("Origin", "https://other.example").do("OPTIONS /v1/chat/completions", "").is(http.StatusForbidden).header
	want.Equal(t, "allowed origin", refused.Get("Access-Control-Allow-Origin"), "")
}

func TestAnotherTenantsOrUsersPlanIsNotFound(t *testing.T) {
	c := start(t, service.Config{Keys: testKeys})
	for _, user := range []string{"ann", "a.b", "*", ">", "a b", strings.Repeat("x", 5000)} {
		owner := c.as("acme-app", user)
		path := createPlan(owner, `{"name":"* > .\u0000","content":"mine"}`)
		for _, route := range server.Routes() {
			if !strings.Contains(route, "/api/plans/{id}") {
				continue
			}
			body := `{"version":1}`
			if strings.HasSuffix(route, "{step}") {
				body = `{"status":"done"}`
			} else if strings.HasPrefix(route, "PATCH") {
				body = `{"content":"theirs"}`
			}
			for _, other := range []client{c.as("acme-app", "bob"), c.as("acme-app", ""), c.as("globex-ops", user)} {
				other.do(strings.Replace(route, "/api/plans/{id}", path, 1), body).is(http.StatusNotFound)
			}
		}
		want.Equal(t, "the owner's plans", len(storedPlans(owner)), 1)
		owner.do("POST "+path+"/approve", `{"version":1}`).is(http.StatusForbidden)
		c.as("acme-ops", "").do("GET "+path, "").is(http.StatusOK, "mine")
	}
	want.Equal(t, "the other tenant's plans", len(storedPlans(c.as("globex-ops", "*"))), 0)
	for _, id := range []string{"*", "%3E", "a.b", "%00", strings.Repeat("a", 5000)} {
		c.as("acme-ops", "").do("GET /api/plans/"+id, "").is(http.StatusNotFound)
	}
	c.as("acme-app", strings.Repeat("x", 9000)).do("GET /api/plans", "").is(http.StatusBadRequest, "8192")
}
