package docs_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/devtools"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/server"
	"github.com/deputy/deputy/service"
	"github.com/deputy/deputy/tools"
)

func open(t *testing.T, config service.Config) *service.Service {
	config.Data = t.TempDir()
	svc := must(service.Open(t.Context(), config))
	t.Cleanup(func() { svc.Close() })
	background(t, svc.Work)
	return svc
}

func TestAServiceAnswersAndStaffTakeOver(t *testing.T) {
	model := script.New(t, script.Call("track", `{"order":"A7"}`), script.Say("I may not look."))
	model.Otherwise = script.Say("Welcome back.")
	svc := open(t, service.Config{Go: service.Extensions{
		Model: model, Tools: []runtime.Tool{trackTool()}, Contexts: []contexts.Context{contexts.Static("tone", "Be warm.")},
		Authorize: func(context.Context, tools.Request) (runtime.Approval, error) { return "", errors.New("not today") },
	}})
	ann, staff := as(t, journal.Scope{User: "ann", Conversation: "c1"}), as(t, journal.Scope{Conversation: "c1", Operator: true})
	var drafts string
	outcome := must(svc.Send(ann, memory.Post{Text: "Where is A7?"}, func(d service.Draft) { drafts += d.Text }))
	want.Equal(t, "reply and drafts", outcome.Reply+drafts, "I may not look.I may not look.")
	want.In(t, prompt(model.Requests()[1]), "Be warm.", "not today")

	want.NoError(t, svc.Pause(staff))
	must(svc.Post(ann, memory.Post{Text: "Anyone there?"}))
	must(svc.Reply(staff, memory.Post{Text: "It is in Porto."}))
	want.Equal(t, "paused", must(svc.Conversation(ann)).Takeover != nil, true)
	want.NoError(t, svc.Resume(staff))
	want.Equal(t, "reply", must(svc.Send(ann, memory.Post{Text: "Thanks."}, nil)).Reply, "Welcome back.")

	want.NoError(t, svc.Erase(ann))
	_, err := svc.Conversation(ann)
	want.Error(t, err, journal.ErrNotFound)
}

func TestAnyAgentGetsAQueueAndNotes(t *testing.T) {
	log, ann := new(journal.Memory), as(t, journal.Scope{User: "ann", Conversation: "c1"})
	notes, model := memory.NewNotes(log), script.New(t, script.Call("remember", `{"fact":"Is vegan"}`), script.Say("Noted."), script.Say("Falafel."))
	agent := must(root.New(root.Config{
		Model: model, Tools: notes.Tools(), Contexts: []contexts.Context{notes.FactsContext(), notes.ScratchpadContext(), notes.RecentContext()},
	}))
	conversations := memory.NewConversations(memory.Config{Queue: log, Answer: func(ctx context.Context, turn memory.Turn) (memory.Reply, error) {
		result, err := agent.Run(ctx, turn.History...)
		if err != nil {
			return memory.Reply{}, err
		}
		return memory.Reply{Text: result.Text, Messages: result.Messages}, nil
	}})
	background(t, conversations.Work)
	want.Equal(t, "reply", must(conversations.Send(ann, "I am vegan.")).Reply, "Noted.")
	must(conversations.Send(as(t, journal.Scope{User: "ann", Conversation: "c2"}), "What is for lunch?"))
	want.In(t, prompt(model.Requests()[2]), "Is vegan")
}

func TestAnAppMountsTheHandlersAndObservers(t *testing.T) {
	t.Setenv("DESK_SECRET", "dummy")
	registry, spans := prometheus.NewRegistry(), tracetest.NewSpanRecorder()
	metrics := devtools.NewMetrics(registry)
	observers := []*runtime.Observer{metrics.Observer(), devtools.Spans(trace.NewTracerProvider(trace.WithSpanProcessor(spans)), devtools.SpanConfig{})}
	svc := open(t, service.Config{
		Chatwoot: &service.ChatwootConfig{URL: "http://127.0.0.1:1", Account: 1, TokenEnv: "DESK_SECRET", SecretEnv: "DESK_SECRET"},
		Go:       service.Extensions{Model: script.New(t, script.Say("Hi.")), Observers: observers},
	})
	metrics.Watch(svc)
	mux := http.NewServeMux()
	mux.Handle("/deputy/", devtools.NewDashboard(t.Context(), svc, devtools.Config{Prefix: "/deputy"}))
	mux.Handle("/deputy-plan.js", server.PlanElement())
	mux.Handle("/desk", server.Chatwoot(svc))
	mux.Handle("/", server.New(svc, server.Config{}))
	for route, status := range map[string]int{"GET /deputy/runs": 200, "GET /deputy-plan.js": 200, "POST /desk": 401, "POST /v1/chat/completions": 200} {
		method, path, _ := strings.Cut(route, " ")
		request := httptest.NewRequest(method, "http://localhost"+path, strings.NewReader(`{"messages":[{"role":"user","content":"Hello"}]}`))
		request.RemoteAddr = "127.0.0.1:1234"
		response := httptest.NewRecorder()
		mux.ServeHTTP(response, request)
		want.Equal(t, route, response.Code, status)
	}

	for _, observer := range observers {
		observer.Flush()
	}
	want.In(t, fmt.Sprint(must(registry.Gather())), "deputy_", `"root"`)
	want.Equal(t, "spans of the run and its model call", len(spans.Ended()), 2)
}
