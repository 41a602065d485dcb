//go:build e2e && unix

package e2e

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/bus/embedded"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

const crashConfig = `
executor: {lease: 1s}
tools:
  - {name: find, url: "%[1]s/find", read_only: true}
  - {name: tag, url: "%[1]s/tag", idempotent: true}
  - {name: email, url: "%[1]s/email"}
  - name: refund
    url: "%[1]s/refund"
    parameters: {type: object, properties: {customer: {type: string}}}
    bind: {customer: user}
    approval: operator
`

const crashSteps = `{"steps":[
	{"id":"find","tool":"find","params":{}},
	{"id":"email","tool":"email","params":{}},
	{"id":"tag","tool":"tag","params":{},"dependsOn":["find"]},
	{"id":"refund","tool":"refund","params":{"customer":"${find.id}"},"dependsOn":["email","tag"]},
	{"id":"check","tool":"find","params":{}},
	{"id":"thank","tool":"email","params":{"again":true}}]}`

func TestE2EExecutionsSurviveKilledAndPausedWorkers(t *testing.T) {
	const executions = 200
	var mu sync.Mutex
	keys := map[string][]string{} // of each call that reached the shop
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		call := fmt.Sprint(r.Header.Get("X-User-Id"), " ", r.URL.Path, " ", string(body))
		mu.Lock()
		keys[call] = append(keys[call], r.Header.Get("Idempotency-Key"))
		mu.Unlock()
		time.Sleep(rand.N(200 * time.Millisecond)) // long enough to be killed in
		fmt.Fprint(w, `{"id":"42"}`)
	}))
	defer shop.Close()
	data := t.TempDir()
	store, err := embedded.Open(t.Context(), embedded.Config{Dir: data})
	want.NoError(t, err)
	defer store.Close()
	config := filepath.Join(t.TempDir(), "deputy.yaml")
	want.NoError(t, os.WriteFile(config, fmt.Appendf(nil, crashConfig, shop.URL), 0o600))
	worker := func() *process { return serve(t, "--config", config, "--data", data) }
	workers := []*process{worker(), worker(), worker()}
	desk, err := executor.New(executor.Config{Queue: store}) // it reads and approves, and takes no work
	want.NoError(t, err)
	operator := journal.WithScope(t.Context(), journal.Scope{Operator: true})

	var all []executor.Execution
	started, kills, pauses := 0, 0, 0
	chance := rand.New(rand.NewPCG(1, 2))
	deadline := time.Now().Add(5 * time.Minute)
	for busy := true; busy; {
		for range min(10, executions-started) {
			workers[0].do("POST /api/executions", crashSteps, "X-User-Id", fmt.Sprint("user", started))
			started++
		}
		time.Sleep(time.Duration(chance.IntN(300)) * time.Millisecond)
		if i := chance.IntN(len(workers)); chance.IntN(3) == 0 {
			want.NoError(t, workers[i].command.Process.Signal(syscall.SIGSTOP))
			time.Sleep(1500 * time.Millisecond) // past its lease
			want.NoError(t, workers[i].command.Process.Signal(syscall.SIGCONT))
			pauses++
		} else {
			workers[i].kill()
			workers[i] = worker()
			kills++
		}
		page, err := desk.List(operator, executor.Query{Limit: executions})
		want.NoError(t, err)
		all, busy = page.Executions, started < executions
		for _, x := range all {
			if busy = busy || !x.Finished() && x.WaitingFor != executor.ForResolution; x.WaitingFor == executor.ForApproval {
				_, err := desk.Approve(operator, x.PlanID, x.Version, "")
				want.NoError(t, err)
			}
		}
		if time.Now().After(deadline) {
			t.Fatal("the executions did not settle")
		}
	}
	for _, w := range workers {
		w.stop(syscall.SIGTERM)
	}

	completed := 0
	want.Equal(t, "executions", len(all), executions)
	for _, x := range all {
		unknown := slices.ContainsFunc(x.Steps, func(s executor.Step) bool { return s.Status == executor.StepUnknown })
		if x.Status == executor.Completed {
			completed++
		} else if x.Status != executor.Waiting || !unknown {
			t.Errorf("%s is %s: %s", x.User, x.Status, x.Report())
		}
		for _, step := range x.Steps {
			if step.Call == nil {
				continue
			}
			sent := keys[fmt.Sprint(x.User, " /", step.Tool, " ", step.Call.Arguments)]
			switch {
			case step.Status == executor.StepCompleted && len(sent) == 0:
				t.Errorf("%s: %s is completed and was never sent", x.User, step.ID)
			case step.Tool == "tag" && len(slices.Compact(slices.Clone(sent))) > 1:
				t.Errorf("%s: tag was sent under several keys: %v", x.User, sent)
			case (step.Tool == "email" || step.Tool == "refund") && len(sent) > 1:
				t.Errorf("%s: %s was sent %d times", x.User, step.ID, len(sent))
			case step.Tool == "refund":
				want.In(t, string(step.Call.Arguments), `"`+x.User+`"`)
			}
		}
	}
	done := map[string]bool{}
	takeovers := 0
	for record, err := range store.Read(t.Context(), journal.Key{Stream: executor.Stream}, 0) {
		want.NoError(t, err)
		var change struct {
			planner.Step
			Status  executor.StepStatus `json:"status"`
			Attempt int                 `json:"attempt"`
		}
		if record.Kind != executor.KindTaskUpdated && record.Kind != "work:claimed" {
			continue
		}
		want.NoError(t, json.Unmarshal(record.Data, &change))
		step := record.Scope.User + " " + change.ID
		if change.Attempt > 1 {
			takeovers++
		}
		want.Equal(t, step+" changed after it was completed", done[step], false)
		done[step] = change.Status == executor.StepCompleted
	}
	want.Equal(t, "some work changed hands", takeovers > 0, true)
	t.Logf("%d kills, %d pauses, %d takeovers: %d completed, %d wait on an unknown step", kills, pauses, takeovers, completed, executions-completed)
}

func TestE2EAnMCPServerThatIsACommandGivesItsTools(t *testing.T) {
	server, err := tools.ConnectMCP(t.Context(), tools.MCPServer{Name: "notes", Command: []string{build(t, "cmd/deputy"), "mcp", "--data", t.TempDir()}})
	want.NoError(t, err)
	defer server.Close()
	list := server.Tools[slices.IndexFunc(server.Tools, func(tool runtime.Tool) bool { return tool.Name == "list_entities" })]
	result, err := list.Invoke(t.Context(), nil)
	want.NoError(t, err)
	want.Equal(t, "result", result, `{"plans":[]}`)
}
