//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models/modeltest"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

const (
	thePlan   = "1. Export the accounts."
	askAPlan  = `{"messages":[{"role":"user","content":"Plan my move."}]}`
	chatRoute = "POST /v1/chat/completions"
)

// playEveryAgent answers as whichever agent is asking.
func playEveryAgent(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	step := script.Say("Done.")
	switch delegates := slices.ContainsFunc(request.Tools, func(t runtime.ToolSpec) bool { return t.Name == "plan" }); {
	case delegates && request.Messages[len(request.Messages)-1].Role == runtime.RoleUser:
		step = script.Call("plan", `{"task":"Plan the move."}`)
	case request.Format != nil && request.Format.Name == "verdict":
		step = script.Say(`{"reason":"It did.","passed":true}`)
	case request.Format != nil:
		step = script.Think("Hmm.", thePlan)
	}
	return step(ctx, request, stream)
}

// upstream is the model and the tool that a Deputy calls.
type upstream struct {
	t       *testing.T
	address string
	model   http.Handler
	server  *http.Server
	actions *actions
	// intercept, if set, sees each request first, and may hold it up.
	intercept atomic.Pointer[func(r *http.Request, body string)]
}

// actions are the idempotency keys that the tool got, by the arguments of the call.
type actions struct {
	mu   sync.Mutex
	keys map[string][]string
}

func startUpstream(t *testing.T, shared *actions) *upstream {
	model := script.New(t)
	model.Otherwise = playEveryAgent
	target, err := url.Parse(strings.TrimSuffix(modeltest.New(t, model).URL, "/v1"))
	want.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	u := &upstream{t: t, address: freeAddress(t), model: proxy, actions: shared}
	u.start()
	t.Cleanup(u.stop)
	return u
}

func (u *upstream) start() {
	listener, err := net.Listen("tcp", u.address)
	want.NoError(u.t, err)
	u.server = &http.Server{Handler: u}
	go u.server.Serve(listener) //nolint:errcheck // it ends when it is stopped
}

// stop cuts the calls in flight, and refuses connections.
func (u *upstream) stop() { u.server.Close() }

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if r.URL.Path == "/work" {
		u.actions.mu.Lock()
		u.actions.keys[string(body)] = append(u.actions.keys[string(body)], r.Header.Get("Idempotency-Key"))
		u.actions.mu.Unlock()
	}
	if intercept := u.intercept.Load(); intercept != nil {
		(*intercept)(r, string(body))
	}
	if r.Body = io.NopCloser(bytes.NewReader(body)); r.URL.Path != "/work" {
		u.model.ServeHTTP(w, r)
	}
}

// serveWith starts a Deputy on a model and a tool, with more of a config file.
func serveWith(t *testing.T, model, tool *upstream, more string) *process {
	config := fmt.Sprintf("model: {name: vllm/test, base_url: 'http://%s/v1'}\ndata: data\n"+
		"tools: [{name: work, url: 'http://%s/work', idempotent: true, parameters: {type: object, properties: {job: {type: string}}}}]\n", model.address, tool.address)
	return launch(t, deputy(t, "serve", "--listen", "127.0.0.1:0", "--config", writeConfig(t, config+more)))
}

func writeConfig(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "deputy.yaml")
	want.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// A job makes one durable request. Once that is acknowledged, it returns the check that its effect is there.
type job func(p *process, name string) (kept func(*process) error, err error)

var jobs = map[string]job{"plan": writePlan, "conversation": postMessage, "execution": startExecution}

func idOf(body string) string {
	var created struct {
		ID string `json:"id"`
	}
	_ = json.Unmarshal([]byte(body), &created) // with no id, the check fails
	return created.ID
}

// holds checks that the reply to a request has each part exactly once.
func holds(route string, parts ...string) func(*process) error {
	return func(p *process) error {
		body, err := p.try(route, "")
		if err == nil && slices.ContainsFunc(parts, func(part string) bool { return strings.Count(body, part) != 1 }) {
			err = fmt.Errorf("%s should hold each of %q once: %s", route, parts, body)
		}
		return err
	}
}

func writePlan(p *process, name string) (func(*process) error, error) {
	body, err := p.try("POST /api/plans", `{"title":"Move","content":"first `+name+`"}`)
	if err != nil {
		return nil, err
	}
	path, revisions := "/api/plans/"+idOf(body), []string{"first " + name}
	if _, err := p.try("PATCH "+path, `{"content":"second `+name+`"}`); err == nil {
		revisions = append(revisions, "second "+name)
	}
	return holds("GET "+path+"/revisions", revisions...), nil
}

func postMessage(p *process, name string) (func(*process) error, error) {
	path := "/api/conversations/" + name + "/messages"
	_, err := p.try("POST "+path, `{"content":"Stored message."}`, "Prefer", "respond-async")
	return holds("GET "+path, "Stored message.", `Done."`, `"paused":false`), err
}

func startExecution(p *process, name string) (func(*process) error, error) {
	step := `{"id":"%[1]s","description":"Work.","doneWhen":"It is done.","tool":"work","params":{"job":"%[1]s ` + name + `"}}`
	body, err := p.try("POST /api/executions", `{"goal":"Work.","steps":[`+fmt.Sprintf(step, "a")+","+fmt.Sprintf(step, "b")+`]}`)
	return func(p *process) error {
		var x executor.Execution
		body, err := p.try("GET /api/executions/"+idOf(body), "")
		if err == nil && (json.Unmarshal([]byte(body), &x) != nil || x.Status != executor.Completed || x.Replans != 0) {
			err = fmt.Errorf("the execution has not completed as planned: %s", body)
		}
		return err
	}, err
}

// traffic sends each kind of job to each Deputy, and remembers what was acknowledged.
type traffic struct {
	t       *testing.T
	stop    func()
	actions *actions

	mu       sync.Mutex
	accepted []func(*process) error
	refused  int
	newest   map[string]time.Time // by Deputy and kind: when the last job to succeed was sent
}

func startTraffic(t *testing.T, shared *actions, deputies ...*process) *traffic {
	ctx, cancel := context.WithCancel(t.Context())
	var senders sync.WaitGroup
	load := &traffic{t: t, actions: shared, newest: map[string]time.Time{}, stop: func() { cancel(); senders.Wait() }}
	t.Cleanup(load.stop)
	for _, p := range deputies {
		for kind := range jobs {
			senders.Go(func() {
				for ticks := time.Tick(250 * time.Millisecond); ctx.Err() == nil; <-ticks {
					load.send(p, kind)
				}
			})
		}
	}
	load.awaitService(time.Now(), "the load is running", time.Minute, deputies...)
	load.awaitMore(30)
	return load
}

func (l *traffic) awaitMore(count int) {
	l.t.Helper()
	accepted := func() int {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.accepted)
	}
	before := accepted()
	eventually(l.t, fmt.Sprint(count, " more jobs are accepted"), time.Minute, func() error {
		if more := accepted() - before; more < count {
			return fmt.Errorf("only %d", more)
		}
		return nil
	})
}

func (l *traffic) send(p *process, kind string) {
	sent := time.Now()
	kept, err := jobs[kind](p, rand.Text())
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.accepted, l.newest[p.url+kind] = append(l.accepted, kept), sent
	} else if _, killed := errors.AsType[*url.Error](err); !killed {
		l.refused++
		want.In(l.t, err.Error(), "503", "store_unavailable")
	}
}

// awaitService waits until these Deputies have each accepted a job of every kind that was sent after start.
func (l *traffic) awaitService(start time.Time, what string, limit time.Duration, deputies ...*process) {
	l.t.Helper()
	since(l.t, start, what, limit, func() (err error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, p := range deputies {
			for kind := range jobs {
				if l.newest[p.url+kind].Before(start) {
					err = errors.Join(err, fmt.Errorf("%s has accepted no %s", p.url, kind))
				}
			}
		}
		return err
	})
}

// acknowledged returns the check that all that has been accepted so far is stored and finished.
func (l *traffic) acknowledged(p *process) func() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	left := slices.Clone(l.accepted)
	return func() error {
		for ; len(left) > 0; left = left[1:] {
			if err := left[0](p); err != nil {
				return err
			}
		}
		return nil
	}
}

// finish stops the load, checks all of it, and returns the number of tool calls that were repeated.
func (l *traffic) finish(p *process) (repeated int) {
	l.t.Helper()
	l.stop()
	eventually(l.t, "all that was accepted is stored and finished", 45*time.Second, l.acknowledged(p))
	l.actions.mu.Lock()
	defer l.actions.mu.Unlock()
	for call, keys := range l.actions.keys {
		repeated += len(keys) - 1
		want.Equal(l.t, "idempotency keys of "+call, len(slices.Compact(keys)), 1)
	}
	l.t.Logf("%d jobs accepted, %d refused; %d actions, %d sent again", len(l.accepted), l.refused, len(l.actions.keys), repeated)
	return repeated
}
