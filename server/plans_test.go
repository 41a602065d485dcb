package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/service"
)

// createPlan returns the new plan's path.
func createPlan(c client, draft string) string {
	c.t.Helper()
	return "/api/plans/" + decode[plans.Plan](c.t, c.do("POST /api/plans", draft).is(http.StatusCreated).body).ID
}

func TestAPlanIsVersionedDiffedAndRestored(t *testing.T) {
	c := start(t, service.Config{})
	path := createPlan(c, `{"title":"Move","content":"one\ntwo","metadata":{"big":9007199254740993,"gone":1}}`)
	c.with("X-User-Id", "lead").do("POST "+path+"/approve", `{"version":1,"reason":"fine"}`).is(http.StatusOK, `"approved":true`, `"approvedBy":"lead"`, "fine")
	c.do("PATCH "+path, `{"title":"Renamed","content":"two"}`).is(http.StatusOK, `"version":2`, `"approved":false`)
	merged := c.do("PATCH "+path, `{"content":"two","metadata":{"gone":null,"status":"paused"}}`).is(http.StatusOK, `"version":2`, "9007199254740993", "Renamed")
	want.NotIn(t, merged.body, "gone")
	c.do("GET "+path+"/diff", "").is(http.StatusOK, `"from":1`, "-one")
	c.do("POST "+path+"/restore", `{"version":1}`).is(http.StatusOK, `"version":3`, `one\ntwo`)
	revisions := decode[map[string][]plans.Plan](t, c.do("GET "+path+"/revisions", "").body)["revisions"]
	want.Equal(t, "revisions", len(revisions), 5)
	c.do("DELETE "+path, "").is(http.StatusNoContent)
	c.do("GET "+path, "").is(http.StatusNotFound)
}

func TestAStaleETagIsRefusedWithTheCurrentPlan(t *testing.T) {
	c := start(t, service.Config{})
	path := createPlan(c, `{"title":"Move"}`)
	reader := c.with("If-Match", c.do("GET "+path, "").header.Get("ETag"))
	fresh := reader.do("PATCH "+path, `{"content":"first"}`).is(http.StatusOK).header.Get("ETag")
	reader.do("PATCH "+path, `{"content":"second"}`).is(http.StatusPreconditionFailed, `"current"`, `"version":2`, "first")
	reader.do("DELETE "+path, "").is(http.StatusPreconditionFailed)
	c.with("If-Match", `"other"`).do("DELETE "+path, "").is(http.StatusPreconditionFailed)
	c.with("If-Match", "W/"+fresh).do("DELETE "+path, "").is(http.StatusNoContent)
}

func TestOneOfManyDecisionsWins(t *testing.T) {
	c := start(t, service.Config{})
	path := createPlan(c, `{"title":"Refund 20"}`)
	c.do("PATCH "+path, `{"title":"Refund 200"}`).is(http.StatusOK)
	c.do("POST "+path+"/approve", `{"version":1}`).is(http.StatusConflict, "version 2")
	replies := make([]response, 20)
	var reviewers sync.WaitGroup
	for i := range replies {
		reviewers.Go(func() {
			replies[i] = c.with("X-User-Id", fmt.Sprint("r", i)).do("POST "+path+[]string{"/approve", "/reject"}[i%2], `{"version":2}`)
		})
	}
	reviewers.Wait()
	plan, winners := decode[plans.Plan](t, c.do("GET "+path, "").body), 0
	for _, reply := range replies {
		if reply.status == http.StatusOK {
			winners++
		} else {
			reply.is(http.StatusConflict, plan.Metadata.Text("approval")+" by "+plan.Author)
		}
	}
	want.Equal(t, "winners", winners, 1)
}

func TestBadWritesNameTheirCauseAndChangeNothing(t *testing.T) {
	c := start(t, service.Config{})
	path := createPlan(c, `{"name":"Move"}`)
	c.do("POST /api/plans", `{"name":" MOVE "}`).is(http.StatusConflict, "exists")
	c.do("POST /api/plans", `{"content":"x"}`).is(http.StatusBadRequest, "title")
	c.do("PATCH "+path, `{"name":"Other"}`).is(http.StatusBadRequest, "/name")
	c.do("PATCH "+path, `{"metadata":{"approval":"approved"}}`).is(http.StatusForbidden)
	c.do("PATCH "+path, `{"content":"`+strings.Repeat("x", 512<<10+1)+`"}`).is(http.StatusRequestEntityTooLarge, "512 KiB")
	c.do("PATCH "+path, `{"metadata":{"k":`+strings.Repeat("[", 9000)+strings.Repeat("]", 9000)+`}}`).is(http.StatusRequestEntityTooLarge, "64 levels")
	c.do("POST "+path+"/approve", `{}`).is(http.StatusBadRequest, "version")
	c.do("GET /api/plans?limit=ten", "").is(http.StatusBadRequest, "limit")
	c.do("GET "+path, "").is(http.StatusOK, `"revision":1`)
	c.do("PATCH "+path, `{"content":"`+strings.Repeat(`\u0001`, 512<<10)+`"}`).is(http.StatusOK)
}

func TestErasingPlansFreesAFullStore(t *testing.T) {
	c := start(t, service.Config{NATS: service.NATSConfig{MaxBytes: 4 << 20}})
	draft := `{"title":"Big","content":"` + strings.Repeat("x", 400<<10) + `"}`
	var reply response
	for range 20 {
		reply = c.do("POST /api/plans", draft)
	}
	reply.is(http.StatusInsufficientStorage, "store_full")
	for _, plan := range storedPlans(c)[:3] {
		c.do("DELETE /api/plans/"+plan.ID+"?erase=true", "").is(http.StatusNoContent)
		c.do("GET /api/plans/"+plan.ID+"/revisions", "").is(http.StatusNotFound)
	}
	createPlan(c, draft)
}

func TestTheListIsPagedAndFiltered(t *testing.T) {
	c := start(t, service.Config{})
	c.do("GET /api/plans", "").is(http.StatusOK, `{"plans":[],"next":""}`)
	for i := range 7 {
		createPlan(c, fmt.Sprintf(`{"title":"%d","metadata":{"odd":%t}}`, i, i%2 == 1))
	}
	titles := ""
	for cursor := ""; titles == "" || cursor != ""; {
		page := decode[plans.Page](t, c.do("GET /api/plans?limit=3&metadata.odd=false&cursor="+cursor, "").body)
		for _, plan := range page.Plans {
			titles += plan.Title
		}
		titles, cursor = titles+"|", page.Next
	}
	want.Equal(t, "pages", titles, "642|0|")
}

func TestAWatchGivesThePlanThenEachChangeAndResumes(t *testing.T) {
	c := start(t, service.Config{})
	path := createPlan(c, `{"title":"Move","content":"one"}`)
	expect := func(next func() (string, string), contents ...string) {
		for _, content := range contents {
			_, data := next()
			want.Equal(t, "content", decode[plans.Plan](t, data).Content, content)
		}
	}
	live := c.events(t.Context(), "GET "+path+"/watch", "")
	expect(live, "one")
	c.do("PATCH "+path, `{"content":"two"}`)
	c.do("PATCH "+path, `{"content":"three"}`)
	expect(live, "two", "three")
	expect(c.with("Last-Event-ID", "1").events(t.Context(), "GET "+path+"/watch", ""), "two", "three")
	c.do("DELETE "+path, "")
	name, _ := live()
	want.Equal(t, "last event", name, "deleted")
	name, _ = c.with("Last-Event-ID", "3").events(t.Context(), "GET "+path+"/watch", "")()
	want.Equal(t, "what a watcher missed", name, "deleted")
}
