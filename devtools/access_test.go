package devtools_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

var keys = []service.Key{
	{Secret: "acme-key", Tenant: "acme", Role: service.RoleOperator},
	{Secret: "other-key", Tenant: "other", Role: service.RoleOperator},
	{Secret: "app-key", Tenant: "acme", Role: service.RoleApp},
	{Secret: "metrics-key", Role: service.RoleMetrics},
}

func TestOnlyAnOperatorsKeyGetsIn(t *testing.T) {
	s := open(t, service.Config{Keys: keys})
	want.In(t, s.send("GET /runs", "").Body.String(), "Sign in", `value="/runs"`)
	for key, status := range map[string]int{"": 401, "wrong": 401, "app-key": 403, "metrics-key": 403, "acme-key": 200} {
		want.Equal(t, "bearer "+key, s.send("GET /", "", "Authorization", "Bearer "+key).Code, status)
		signIn := s.send("POST /sign-in", "key="+key)
		want.Equal(t, "a session for "+key, signIn.Header().Get("Set-Cookie") != "", status == http.StatusOK)
	}
}

func TestASessionStandsForTheKeyUntilItExpires(t *testing.T) {
	s := open(t, service.Config{Keys: keys})
	signIn := s.send("POST /sign-in", "key=+acme-key%0A&next=/runs%3Fuser%3Dann")
	want.Equal(t, "next page", signIn.Header().Get("Location"), "/runs?user=ann")
	cookie := signIn.Header().Get("Set-Cookie")
	want.In(t, cookie, "HttpOnly", "SameSite")
	want.NotIn(t, cookie, "acme-key")
	session, _, _ := strings.Cut(cookie, ";")
	want.In(t, s.page("/", "Cookie", session), "acme")

	var expired string
	synctest.Test(t, func(*testing.T) { expired, _ = s.Sessions().Start("acme-key") }) // its clock starts in the year 2000
	unknown, _ := s.Sessions().Start("removed-key")
	for what, cookie := range map[string]string{
		"expired":  "deputy_session=" + expired,
		"extended": strings.Replace(session, "=", "=9", 1),
		"unknown":  "deputy_session=" + unknown,
	} {
		want.Equal(t, what, s.send("GET /", "", "Cookie", cookie).Code, http.StatusUnauthorized)
	}
}

func TestSigningInNeverLeadsToAnotherSite(t *testing.T) {
	s := open(t, service.Config{Keys: keys})
	for _, next := range []string{"//example.com", `/\example.com`, "https://example.com", "/\t/example.com", `a/../\example.com`, "a/..//example.com"} {
		location := s.send("POST /sign-in", "key=acme-key&next="+url.QueryEscape(next)).Header().Get("Location")
		if location[0] != '/' || strings.ContainsAny(location[1:2], "/\\\t") {
			t.Errorf("%q leads to %q", next, location)
		}
	}
}

func TestAChangeNeedsASameOriginRequest(t *testing.T) {
	s := open(t, service.Config{CORSOrigins: []string{"https://app.example.com"}})
	plan, err := s.Plans().Create(t.Context(), plans.Draft{Title: "Refund"})
	want.NoError(t, err)
	approve := "POST /plans/" + plan.ID + "/approve"
	for _, header := range [][]string{
		{"Origin", "https://example.com"}, {"Origin", "https://app.example.com"}, {"Origin", "null"}, {"Sec-Fetch-Site", "same-site"}, {"Host", "example.com"},
	} {
		want.Equal(t, header[1], s.send(approve, "version=1", header...).Code, http.StatusForbidden)
	}
	want.Equal(t, "a version that was not reviewed", s.send(approve, "version=2").Code, http.StatusConflict)
	want.Equal(t, "the page's own", s.send(approve, "version=1", "Origin", "http://localhost").Code, http.StatusSeeOther)
	want.In(t, s.page("/plans?tab=approved"), "Refund")
	want.NotIn(t, s.page("/plans?tab=rejected"), "Refund")
}

func TestAnOperatorSeesNothingOfAnotherTenant(t *testing.T) {
	model := script.New(t, append(planning(), script.Say("A private answer"))...)
	model.Otherwise = script.Fail(runtime.ErrRejected)
	config := withModel(model)
	config.Keys = keys
	s, acme, other := open(t, config), []string{"Authorization", "Bearer acme-key"}, []string{"Authorization", "Bearer other-key"}
	ctx := s.as(journal.Scope{Tenant: "acme", User: "ann", Conversation: "c1"})
	run := s.chat(ctx, runtime.User("Roll out SSO"))
	want.Equal(t, "playground", s.send("POST /playground/p1", "message=Hi", acme...).Code, http.StatusSeeOther)
	plan, err := s.Plans().OfConversation(ctx)
	want.NoError(t, err)
	x, err := s.Executions().Run(ctx, executor.Request{Goal: "Roll out SSO"})
	want.NoError(t, err)

	for path, text := range map[string]string{
		"/": "planner", "/runs": "Roll out", "/plans": "Roll out", "/executions": "Roll out",
		"/playground/p1": "private answer", "/playground/c1?user=ann": "Roll out",
	} {
		want.In(t, s.page(path, acme...), text)
		want.NotIn(t, s.page(path, other...), text)
	}
	for _, path := range []string{run, run + "/export", run + "/2/request", "/plans/" + plan.ID, "/executions/" + x.ID} {
		s.page(path, acme...)
		want.Equal(t, path, s.send("GET "+path, "", other...).Code, http.StatusNotFound)
	}
	for _, path := range []string{"/plans/" + plan.ID + "/approve", "/plans/" + plan.ID + "/restore", "/executions/" + x.ID + "/cancel"} {
		want.Equal(t, path, s.send("POST "+path, "version=1", other...).Code, http.StatusNotFound)
	}
}
