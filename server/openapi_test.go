package server_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"github.com/deputy/deputy/approval"
	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/server"
)

// description is the served OpenAPI file, as JSON.
type description struct {
	client
	document  jsontext.Value
	exercised map[string]bool
}

func describe(c client) description {
	var document map[string]any
	want.NoError(c.t, yaml.Load([]byte(c.do("GET /openapi.yaml", "").is(http.StatusOK).body), &document))
	encoded, err := json.Marshal(document)
	want.NoError(c.t, err)
	return description{c, encoded, map[string]bool{}}
}

// at follows a path of names, and the references on the way.
func (d description) at(names ...string) jsontext.Value {
	value := d.document
	for _, name := range names {
		value = jsonreply.Get(value, name)
		if ref := jsonreply.Get(value, "$ref"); ref != nil {
			value = d.at(strings.Split(jsonreply.Text(ref), "/")[1:]...)
		}
	}
	return value
}

func (d description) conform(what, body string, names ...string) {
	d.t.Helper()
	node := d.at(append(names, "schema")...)
	if node == nil {
		d.t.Fatalf("%s is not described", what)
	}
	whole := fmt.Sprintf(`{"type":"object","allOf":[%s],"$defs":%s}`, node, d.at("components", "schemas"))
	schema, err := runtime.ParseSchema([]byte(strings.ReplaceAll(whole, "#/components/schemas/", "#/$defs/")))
	want.NoError(d.t, err)
	if _, err := schema.Check(jsontext.Value(body)); err != nil {
		d.t.Errorf("%s: %v in %s", what, err, body)
	}
}

// exercise sends a request to a route, with these values for its wildcards, and holds both bodies to the description.
func (d description) exercise(route, body string, status int, values ...string) string {
	d.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	operation, target := []string{"paths", path, strings.ToLower(method)}, strings.NewReplacer(values...).Replace(route)
	if body != "" {
		d.conform(route+" request", body, append(operation, "requestBody", "content", "application/json")...)
	}
	outcome := fmt.Sprint(status)
	if status >= http.StatusBadRequest {
		outcome = "default"
	} else {
		d.exercised[route] = true
	}
	operation = append(operation, "responses", outcome)
	if strings.HasSuffix(route, "/watch") && outcome != "default" {
		_, data := d.events(d.t.Context(), target, "")()
		d.conform(route+" event", data, append(operation, "content", "text/event-stream")...)
		return data
	}
	reply := d.do(target, body).is(status)
	if reply.body != "" || d.at(operation...) == nil {
		d.conform(route+" response", reply.body, append(operation, "content", "application/json")...)
	}
	return reply.body
}

func (d description) exercisePlans() {
	created := d.exercise("POST /api/plans", `{"name":"a","title":"A","content":"x","metadata":{"k":[1]}}`, http.StatusCreated)
	id := []string{"{id}", jsonreply.Text(jsonreply.Get(jsontext.Value(created), "id"))}
	d.exercise("POST /api/plans/{id}/reject", `{"version":1,"reason":"no"}`, http.StatusOK, id...)
	for _, verb := range []string{"approve", "reject"} {
		d.do("POST /api/plans", `{"title":"B","metadata":{"approval":"pending"}}`).is(http.StatusCreated)
		waiting := decode[approval.Page](d.t, d.exercise("GET /api/approvals", "", http.StatusOK)).Requests[0]
		d.exercise("POST /api/approvals/{id}/"+verb, `{"version":1}`, http.StatusOK, "{id}", waiting.ID)
	}
	d.exercise("PATCH /api/plans/{id}", `{"title":null,"content":"1. y","metadata":{"k":null}}`, http.StatusOK, id...)
	d.exercise("POST /api/plans/{id}/approve", `{"version":1}`, http.StatusConflict, id...)
	d.exercise("POST /api/plans/{id}/approve", `{"version":2}`, http.StatusOK, id...)
	d.exercise("PATCH /api/plans/{id}/steps/{step}", `{"status":"done"}`, http.StatusOK, append(id, "{step}", "s1")...)
	d.exercise("POST /api/plans/{id}/restore", `{"version":1}`, http.StatusOK, id...)
	for _, suffix := range []string{"", "/{id}", "/{id}/revisions", "/{id}/diff", "/{id}/watch"} {
		d.exercise("GET /api/plans"+suffix, "", http.StatusOK, id...)
	}
	d.exercise("DELETE /api/plans/{id}", "", http.StatusNoContent, id...)
	d.exercise("GET /api/plans/{id}", "", http.StatusNotFound, id...)
}

func TestTheOpenAPIFileAndTheHandlersAgree(t *testing.T) {
	c, model := startScripted(t, openShop(t).config(t))
	model.Otherwise = script.Say("Hello.")
	d := describe(c.with("X-User-Id", "u", "X-Conversation-Id", "c"))
	d.exercisePlans()
	d.exerciseExecutions()
	d.exerciseConversations()

	var described []string
	for _, path := range jsonreply.Members(d.at("paths")) {
		for _, operation := range jsonreply.Members(path.Value) {
			if operation.Name != "parameters" {
				described = append(described, strings.ToUpper(operation.Name)+" "+path.Name)
			}
		}
	}
	served := slices.DeleteFunc(server.Routes(), func(route string) bool { return !strings.Contains(route, " /api/") })
	want.Equal(t, "described routes", fmt.Sprint(slices.Sorted(slices.Values(described))), fmt.Sprint(served))
	for _, route := range served {
		want.Equal(t, route+" is exercised", d.exercised[route], true)
	}
}
