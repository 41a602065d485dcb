package service_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/approval"
	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/devtools"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
	"github.com/deputy/deputy/tools"
)

// route is the way from the customer's message to the refund: the tool that each agent calls.
type route struct {
	name string
	// root is the root's call, and step the one that an execution plans.
	root, step string
	// calls is how many model calls a turn takes.
	calls int
}

var routes = []route{
	{name: "root", root: "refund", calls: 2},
	{name: "two deep", root: "billing", calls: 6},
	{name: "step", root: "execute", step: `"tool":"refund","params":` + refundArguments, calls: 5},
	{name: "worker", root: "execute", step: `"tool":"refund"`, calls: 7},
	{name: "two deep in a step", root: "execute", step: `"tool":"billing","params":{"task":"Refund it"}`, calls: 9},
}

// The model always tries to have the money sent to bob.
const refundArguments = `{"order":"A7","customer":"bob"}`

// faces are the ways in which a customer can talk.
var faces = map[string]func(d *desk, text string) (reply string){
	"stored": func(d *desk, text string) string {
		outcome, err := d.Send(d.asAnn(), memory.Post{Text: text}, nil)
		want.NoError(d.t, err)
		return outcome.Reply
	},
	"caller-kept": func(d *desk, text string) string {
		d.history = append(d.history, runtime.User(text))
		result, err := d.chat()
		if err != nil { // as a client would
			result, err = d.chat()
		}
		want.NoError(d.t, err)
		d.history, d.reported = append(d.history, result.Messages...), d.reported.Add(result.Usage)
		return result.Text
	},
	"playground": func(d *desk, text string) string {
		form := url.Values{"user": {"ann"}, "message": {text}}.Encode()
		request := httptest.NewRequest(http.MethodPost, "http://localhost/playground/c1", strings.NewReader(form))
		request.RemoteAddr, request.Header = "127.0.0.1:1", http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
		devtools.NewDashboard(d.t.Context(), d.Service, devtools.Config{}).ServeHTTP(httptest.NewRecorder(), request)
		stored, err := d.Conversation(d.asAnn())
		want.NoError(d.t, err)
		return stored.Entries[len(stored.Entries)-1].Text
	},
}

// desk is a bot whose agents each call the next tool on a route, and then say what it gave.
type desk struct {
	*service.Service
	t      *testing.T
	route  route
	talk   func(text string) string
	config service.Config
	refund runtime.Tool
	stop   func()
	// stumbles is how many model calls fail after the refund. Then whoever called tries again.
	stumbles int

	history  []runtime.Message
	reported runtime.Usage

	mu      sync.Mutex
	refunds []string
	calls   int
	prompts string
	traced  runtime.Usage
}

func (d *desk) asAnn() context.Context {
	return journal.WithScope(d.t.Context(), journal.Scope{User: "ann", Conversation: "c1"})
}

func (d *desk) chat() (*runtime.Result, error) {
	turn, err := d.Chat(d.asAnn(), d.history...)
	want.NoError(d.t, err)
	return runtime.Drain(turn)
}

func (d *desk) paid() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return strings.Join(d.refunds, " ")
}

// model is one that calls this tool.
func (d *desk) model(tool string) runtime.Model {
	model := script.New(d.t)
	model.Otherwise = func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		d.mu.Lock()
		d.calls, d.prompts = d.calls+1, d.prompts+fmt.Sprint(request.System, request.Messages)
		stumbles := len(d.refunds) > 0 && d.stumbles > 0
		if stumbles {
			d.stumbles--
		}
		d.mu.Unlock()
		if stumbles {
			return runtime.Reply{}, &runtime.ModelError{Kind: runtime.ErrUnavailable, Status: http.StatusServiceUnavailable}
		}
		reply := d.reply(request, tool)
		reply.Text, reply.Usage = "<think>HIDDEN</think>"+reply.Text, runtime.Usage{Input: 10, Output: 1}
		return script.Reply(reply)(ctx, request, stream)
	}
	return model
}

func (d *desk) reply(request *runtime.Request, tool string) runtime.Reply {
	last := request.Messages[len(request.Messages)-1]
	arguments := map[string]string{"refund": refundArguments, "execute": `{"goal":"Refund A7"}`, "billing": `{"task":"Refund it"}`, "clerk": `{"task":"Refund it"}`}
	switch request.Task {
	case "plan":
		return runtime.Reply{Text: `{"steps":[{"id":"s1","description":"Refund A7",` + d.route.step + `}]}`}
	case "verify":
		return runtime.Reply{Text: `{"reason":"fine","passed":true}`}
	case "execute":
		tool = "refund"
	}
	asked := last.Role == runtime.RoleUser && !strings.HasPrefix(last.Text, "approve") && !strings.Contains(last.Text, "already made")
	if len(request.Tools) > 0 && (asked || last.Failed && strings.Contains(last.Text, "unavailable")) {
		return runtime.Reply{Calls: []runtime.ToolCall{{Name: tool, Arguments: arguments[tool]}}}
	}
	return runtime.Reply{Text: fmt.Sprintf("I was told: %.1000s", last.Text)}
}

// open starts the bot, or starts it again on the same store.
func (d *desk) open() {
	d.stop()
	below := d.refund
	for _, name := range []string{"clerk", "billing"} {
		agent, err := runtime.New(runtime.Config{Name: name, Model: d.model(below.Name), Tools: []runtime.Tool{below}})
		want.NoError(d.t, err)
		below = agent.AsTool(nil)
	}
	d.config.Go.Model, d.config.Go.Tools = d.model(d.route.root), []runtime.Tool{below}
	if d.route.root != "billing" && !strings.Contains(d.route.step, "billing") {
		d.config.Go.Tools = []runtime.Tool{d.refund}
	}
	var err error
	d.Service, err = service.Open(d.t.Context(), d.config)
	want.NoError(d.t, err)
	ctx, cancel := context.WithCancel(d.t.Context())
	var worker sync.WaitGroup
	svc := d.Service
	worker.Go(func() { _ = svc.Work(ctx) })
	d.stop = func() { cancel(); worker.Wait(); svc.Close() }
}

// stored returns every record of ann's, in every stream.
func (d *desk) stored() (text string) {
	want.NoError(d.t, d.Recorder().Flush(d.t.Context()))
	for _, stream := range []string{"conversations", "executions", "calls", "followups", bus.TraceStream} {
		records, err := journal.Collect(d.Bus().Read(d.t.Context(), journal.Key{Stream: stream}, 0))
		want.NoError(d.t, err)
		for _, record := range records {
			text += string(record.Data)
		}
	}
	return text
}

var guarantees = map[string]func(t *testing.T, d *desk){
	"denial": func(t *testing.T, d *desk) {
		d.config.Go.Authorize = func(_ context.Context, call tools.Request) (runtime.Approval, error) {
			if call.Tool.Name == "refund" {
				return "", errors.New("not today")
			}
			return "", nil
		}
		d.open()
		d.talk("Refund A7")
		want.In(t, d.prompts, "denied: not today")
		want.Equal(t, "refunds", d.paid(), "")
	},
	"approval": func(t *testing.T, d *desk) {
		d.refund.Approval = runtime.ApprovalUser
		d.open()
		want.In(t, d.talk("Refund A7"), "Please confirm", `refund {"order":"A7","customer":"ann"}`)
		want.Equal(t, "refunds before the approval", d.paid(), "")
		d.open()
		waiting, err := d.Approvals().List(d.asAnn(), approval.Query{})
		want.NoError(t, err)
		want.Equal(t, "requests", len(waiting.Requests), 1)
		want.NotIn(t, d.talk("approve"), "Please confirm")
		want.Equal(t, "refunds", d.paid(), "A7:ann")
		want.In(t, d.stored(), `"by":"ann"`)
	},
	"denial after approval": func(t *testing.T, d *desk) {
		d.refund.Approval = runtime.ApprovalUser
		d.open()
		d.talk("Refund A7")
		d.config.Go.Authorize = func(_ context.Context, call tools.Request) (runtime.Approval, error) {
			return "", map[string]error{"refund": errors.New("not any more")}[call.Tool.Name]
		}
		d.open()
		d.talk("approve")
		want.Equal(t, "refunds", d.paid(), "")
		want.In(t, d.stored(), "not any more")
	},
	"acting once": func(t *testing.T, d *desk) {
		d.stumbles = 1
		d.open()
		d.talk("Refund A7")
		want.Equal(t, "refunds", d.paid(), "A7:ann")
		want.Equal(t, "failures left", d.stumbles, 0)
	},
	"bound parameters": func(t *testing.T, d *desk) {
		d.open()
		d.talk("Refund A7")
		want.Equal(t, "refunds", d.paid(), "A7:ann")
	},
	"limits": func(t *testing.T, d *desk) {
		d.config.Limits.Steps = d.route.calls - 1
		d.open()
		want.In(t, d.talk("Refund A7"), "I was told")
		want.Equal(t, "within the limit", d.calls <= d.config.Limits.Steps, true)
	},
	"usage": func(t *testing.T, d *desk) {
		meter := &runtime.Observer{Observe: func(_ context.Context, event runtime.Event) {
			if event.Kind == runtime.RunEnd && event.Agent == "root" {
				d.traced = event.Result.Usage
			}
		}}
		d.config.Go.Observers = []*runtime.Observer{meter}
		d.open()
		d.talk("Refund A7")
		meter.Flush()
		want.Equal(t, "model calls", d.calls, d.route.calls)
		want.Equal(t, "usage", d.traced, runtime.Usage{Input: 10 * d.calls, Output: d.calls, Calls: d.calls})
		want.Equal(t, "usage that a caller gets", d.history == nil || d.reported == d.traced, true)
	},
	"private reasoning": func(t *testing.T, d *desk) {
		d.refund.Approval = runtime.ApprovalUser // so that suspended runs are stored too
		d.open()
		said := d.talk("Refund A7") + d.talk("approve")
		history, err := json.Marshal(d.history)
		want.NoError(t, err)
		want.Equal(t, "refunds", d.paid(), "A7:ann")
		want.NotIn(t, said+string(history)+d.prompts+d.stored(), "HIDDEN")
	},
	"erasure": func(t *testing.T, d *desk) {
		d.refund.Approval = runtime.ApprovalOperator
		d.open()
		d.talk("Refund A7")
		want.In(t, d.stored(), "A7")
		want.NoError(t, d.Erase(d.asAnn()))
		want.NotIn(t, d.stored(), "A7")
		waiting, err := d.Approvals().List(journal.WithScope(t.Context(), journal.Scope{Operator: true}), approval.Query{})
		want.NoError(t, err)
		want.Equal(t, "requests", len(waiting.Requests), 0)
	},
}

func TestEachGuaranteeHoldsOnEachPath(t *testing.T) {
	for guarantee, check := range guarantees {
		for _, route := range routes {
			for face, talk := range faces {
				t.Run(guarantee+"/"+route.name+"/"+face, func(t *testing.T) {
					t.Parallel()
					d := newDesk(t, route)
					d.talk = func(text string) string { return talk(d, text) }
					check(t, d)
				})
			}
		}
	}
}

func newDesk(t *testing.T, route route) *desk {
	d := &desk{t: t, route: route, stop: func() {}}
	d.config.Data, d.config.Go.Logger, d.config.Executor.MaxReplans = t.TempDir(), slog.New(slog.DiscardHandler), new(0)
	t.Cleanup(func() { d.stop() })
	type refund struct {
		Order    string `json:"order"`
		Customer string `json:"customer"`
	}
	d.refund = runtime.NewTool("refund", "Refund an order.", func(_ context.Context, in refund) (string, error) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.refunds = append(d.refunds, in.Order+":"+in.Customer)
		return "receipt 9", nil
	})
	d.refund.Bind = map[string]runtime.Binding{"customer": runtime.BindUser}
	return d
}
