//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/deputy/deputy/internal/want"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func TestE2EAPlanGoesFromRequestToResultThroughACrash(t *testing.T) {
	var mu sync.Mutex
	var calls []string
	release := make(chan struct{})
	backend := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		<-release
		mu.Lock()
		defer mu.Unlock()
		calls = append(calls, r.URL.Path+string(body))
	}))
	t.Cleanup(backend.Close)
	proceed := sync.OnceFunc(func() { close(release) })
	t.Cleanup(proceed)
	config := filepath.Join(t.TempDir(), "deputy.yaml")
	want.NoError(t, os.WriteFile(config, fmt.Appendf(nil, `
planner: {approval: operator}
executor: {verify: false, lease: 1s}
support: {lease: 1s}
tools: [{name: migrate, url: "%[1]s/migrate"}, {name: announce, url: "%[1]s/announce"}]`, backend.URL), 0o600))

	plan := func(users int) script.Step {
		return script.Say(fmt.Sprintf(`{"language":"en","final_answer":{"objective":"Move the team","constraints":["%d users"],
			"steps":["Migrate %[1]d users","Get security's sign-off","Announce it"]}}`, users))
	}
	ask, okay := script.Call("plan", `{"task":"Plan it"}`), script.Say("OK.")
	model := script.New(t, ask, plan(40), okay, ask, plan(25), okay, okay, script.Say(`{"steps":[
		{"id":"a","planStep":1,"description":"Migrate","tool":"migrate","params":{"users":25}},
		{"id":"b","planStep":3,"description":"Announce","tool":"announce","params":{}}]}`))
	model.Otherwise = okay
	flags := append(modelFlags(t, model), "--config", config, "--data", t.TempDir())
	server, b := serve(t, flags...), newBrowser(t)
	b.watch(server.url + "/playground")
	b.say("Plan the move of 40 users.")
	b.say("Make it 25 users.")
	b.see("#log", "v1 → v2")
	b.say("Thanks. Not on a Friday, by the way.")

	b.click("#changes")
	b.see(".diff .removed", "40 users")
	b.see(".diff .added", "25 users")
	b.see("#since", "Not on a Friday")
	planPage := b.eval("location.origin + location.pathname")
	b.click("#constraints a")
	b.see(":target", "Make it 25 users.")
	b.watch(planPage)
	b.click("#approve")
	b.click("#run")
	b.see("#progress footer", "for approval")
	b.click("#execution")
	b.see("#approval", "announce")
	b.see("#approval", `"users": 25`)
	b.click("#approve")
	b.see("#state", "running")

	b.watch(planPage)
	b.see(".checklist .doing", "Migrate 25 users")
	proceed()
	b.see(".checklist .done", "Migrate 25 users")
	b.see("#progress footer", "for a tick")
	b.expectRefusals.Store(true)
	server.kill()
	serve(t, append(flags, "--listen", strings.TrimPrefix(server.url, "http://"))...)
	b.click(".checklist li:nth-child(2) [role=checkbox]")
	b.see("#progress", "3 of 3 finished")
	b.see("#progress footer", "completed")
	b.see(".decided", "Version 2 was approved")
	b.notReloaded()
	mu.Lock()
	defer mu.Unlock()
	want.Equal(t, "calls", strings.Join(calls, " "), `/migrate{"users":25} /announce{}`)
}
