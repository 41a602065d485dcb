package traces_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/bus/embedded"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/models/modeltest"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service/traces"
)

var ann = journal.Scope{Tenant: "acme", User: "ann", Conversation: "shop.eu 7*"}

// rig is an app that embeds only the library and a bus.
type rig struct {
	t        testing.TB
	bus      *bus.Bus
	recorder *traces.Recorder
	store    *traces.Store
}

func newRig(t testing.TB, config traces.Config, caps bus.Config) *rig {
	b, err := embedded.Open(t.Context(), embedded.Config{Dir: t.TempDir(), Bus: caps})
	want.NoError(t, err)
	t.Cleanup(func() { b.Close() })
	return &rig{t, b, traces.NewRecorder(b, config), traces.NewStore(b)}
}

func (r *rig) as(scope journal.Scope) context.Context { return journal.WithScope(r.t.Context(), scope) }

// run answers a conversation, and returns the id of its stored trace.
func (r *rig) run(scope journal.Scope, config root.Config, history ...runtime.Message) string {
	r.t.Helper()
	config.Observers = []*runtime.Observer{r.recorder.Observer()}
	agent, err := root.New(config)
	want.NoError(r.t, err)
	result, err := agent.Run(r.as(scope), history...)
	want.NoError(r.t, err)
	want.NoError(r.t, r.recorder.Flush(r.t.Context()))
	return traces.ID(scope, result.Run)
}

func (r *rig) read(scope journal.Scope, id string) *traces.Trace {
	r.t.Helper()
	trace, err := r.store.Get(r.as(scope), id)
	want.NoError(r.t, err)
	want.NoError(r.t, r.store.Fill(r.as(scope), trace, trace.Spans...))
	return trace
}

// stored returns all that the trace stream holds.
func (r *rig) stored() string {
	var all strings.Builder
	for record, err := range r.bus.Read(r.t.Context(), journal.Key{Stream: bus.TraceStream}, 0) {
		want.NoError(r.t, err)
		event, err := record.Event()
		want.NoError(r.t, err)
		all.Write(event)
	}
	return all.String()
}

func (r *rig) list(scope journal.Scope, query traces.Query) ([]traces.Summary, uint64) {
	runs, next, err := r.store.List(r.as(scope), query)
	want.NoError(r.t, err)
	return runs, next
}

func planning(t testing.TB) *script.Model {
	return script.New(t, script.Call("plan", `{"task":"Roll out SSO"}`), script.Think("SECRET thoughts", "1. Stage it.\n2. Ship it."))
}

func chatting(t testing.TB) root.Config {
	return root.Config{Model: script.New(t, script.Say("Noted."))}
}

// dialogue returns n messages of about 200 bytes, and a longer one starts with a shorter one.
func dialogue(n int) (history []runtime.Message) {
	random := rand.New(rand.NewPCG(7, 7))
	words := strings.Fields(`order refund 配送 "Friday" naïve seat 🙂 invoice region \ deploy`)
	for i := range n {
		text := fmt.Sprint("Message ", i)
		for len(text) < 200 {
			text += " " + words[random.IntN(len(words))]
		}
		history = append(history, runtime.Message{Role: []runtime.Role{runtime.RoleUser, runtime.RoleAssistant}[i%2], Text: text})
	}
	return history
}

func overHTTP(t testing.TB, model runtime.Model) (runtime.Model, *modeltest.Server) {
	server := modeltest.New(t, model)
	client, err := models.New(server.Config())
	want.NoError(t, err)
	return client, server
}

func TestEachAgentHasItsOwnAndItsTotalUsage(t *testing.T) {
	r := newRig(t, traces.Config{}, bus.Config{})
	model := script.New(t,
		script.Reply(runtime.Reply{Calls: []runtime.ToolCall{{ID: "c", Name: "plan", Arguments: `{"task":"x"}`}}, Usage: runtime.Usage{Input: 100, Output: 10}}),
		script.Reply(runtime.Reply{Text: `{"reasoning":"hm"}`, Usage: runtime.Usage{Input: 400, Output: 50, Reasoning: 20}}),
		script.Reply(runtime.Reply{Text: `{"final_answer":"1. Go."}`, Usage: runtime.Usage{Input: 420, Output: 60, Cached: 300}}))

	var outline strings.Builder
	trace := r.read(ann, r.run(ann, root.Config{Model: model}, runtime.User("Plan it.")))
	for _, s := range trace.Spans {
		fmt.Fprintf(&outline, "%d %s %s %d/%d %d/%d\n", s.Depth, s.Kind, s.Outcome, s.Own.Input, s.Own.Output, s.Total.Input, s.Total.Output)
	}
	want.Equal(t, "outline", outline.String(), `0 agent answered 100/10 920/120
1 model ok 100/10 100/10
1 tool ok 0/0 820/110
2 agent answered 820/110 820/110
3 model error 400/50 400/50
3 model ok 420/60 420/60
`)
	want.Equal(t, "cached", trace.Spans[0].Total.Cached, 300)
	want.Equal(t, "reasoning", trace.Spans[0].Total.Reasoning, 20)
}

func TestACallShowsItsExactBodyAndWhatWasDropped(t *testing.T) {
	r := newRig(t, traces.Config{}, bus.Config{})
	model, provider := overHTTP(t, planning(t))
	budget, history := runtime.Budget{History: 5000, Contexts: 20}, dialogue(201)
	trace := r.read(ann, r.run(ann, root.Config{
		Model: model, Budget: budget, Planner: planner.Config{Budget: budget},
		Contexts: []contexts.Context{{Name: "policy", Text: "Be kind.", Priority: 90}, {Name: "friday", Text: strings.Repeat("Never on Friday. ", 40)}},
	}, history...))

	for i, call := range []*traces.Span{trace.Spans[1], trace.Spans[4]} {
		want.Equal(t, "body", call.Content.Request, provider.Bodies()[i])
		want.Equal(t, "contexts", fmt.Sprint(call.Contexts[0].Outcome, " ", call.Contexts[1].Name, " ", call.Contexts[1].Outcome), "kept friday dropped")
		for k, m := range history {
			turn := call.Content.History[k]
			want.Equal(t, "turn", turn.Message.Text, m.Text)
			want.Equal(t, "kept", turn.Outcome == contexts.Kept, strings.Contains(call.Content.Request, fmt.Sprintf("Message %d ", k)))
		}
		want.Equal(t, "a user outranks the assistant", call.Content.History[0].Priority > call.Content.History[1].Priority, true)
		want.Equal(t, "priority of the newest", call.Content.History[200].Priority, runtime.PriorityPinned)
	}
}

func TestTheBusShowsEveryKindOfEvent(t *testing.T) {
	r := newRig(t, traces.Config{}, bus.Config{})
	events, err := r.bus.Conn().SubscribeSync("deputy.events.>")
	want.NoError(t, err)
	r.run(ann, root.Config{Model: planning(t)}, runtime.User("Plan it."))

	var kinds []string
	for len(kinds) < 10 {
		message, err := events.NextMsgWithContext(t.Context())
		want.NoError(t, err)
		want.NotIn(t, message.Subject, "shop", "*", " ")
		record, err := journal.ParseEvent(message.Data, 0)
		if want.NoError(t, err); record.Kind != "trace:content" {
			kinds = append(kinds, record.Kind)
		}
	}
	want.Equal(t, "kinds", strings.Join(kinds, " "),
		"run:start model:start model:end tool:start delegate:start model:start model:end delegate:complete tool:end run:end")
}

func TestReasoningIsStoredOnlyOnRequest(t *testing.T) {
	for _, capture := range []bool{false, true} {
		r := newRig(t, traces.Config{CaptureReasoning: capture}, bus.Config{})
		r.run(ann, root.Config{Model: planning(t)}, runtime.User("Plan it."))
		want.Equal(t, "reasoning stored", strings.Contains(r.stored(), "SECRET"), capture)
	}
}

func TestOmittingContentKeepsOnlyFigures(t *testing.T) {
	r := newRig(t, traces.Config{OmitContent: true, CaptureReasoning: true}, bus.Config{})
	lookup := runtime.NewTool("lookup", "Look up.", func(context.Context, runtime.Task) (string, error) { return "", errors.New("SECRET error") })
	model := script.New(t, script.Call("lookup", `{"task":"SECRET"}`), script.Call("SECRET_tool", `{}`),
		script.Call("plan", `{"task":"SECRET"}`), script.Think("SECRET", "1. SECRET"), script.Say("SECRET"))
	broken := contexts.Computed("crm", func(context.Context) (string, error) { return "", errors.New("SECRET") })

	trace := r.read(ann, r.run(ann, root.Config{Model: model, Tools: []runtime.Tool{lookup}, Contexts: []contexts.Context{broken}}, runtime.User("My SECRET")))

	want.NotIn(t, r.stored(), "SECRET")
	first := trace.Spans[1].Content
	want.Equal(t, "omitted, with sizes", first.Omitted && first.History[0].Tokens > 0 && first.History[0].Message.Role == runtime.RoleUser, true)
}

func TestALongHistoryIsStoredOnce(t *testing.T) {
	r, history := newRig(t, traces.Config{}, bus.Config{}), dialogue(1041)
	turn := func(length int) (id, body string) {
		model, provider := overHTTP(t, planning(t))
		// A context in front of the history changes at every turn, as a plan does.
		config := root.Config{Model: model, Contexts: []contexts.Context{contexts.Static("plan", strings.Repeat("v", length%50+1))}}
		return r.run(ann, config, history[:length]...), provider.Bodies()[1]
	}
	_, body := turn(1001)
	first := len(r.stored())
	var id string
	for length := 1003; length <= 1041; length += 2 {
		id, body = turn(length)
	}
	perTurn := (len(r.stored()) - first) / 20
	t.Logf("a request has %d bytes; the first turn stored %d, and each later one %d", len(body), first, perTurn)
	if first > len(body)*3/2 || perTurn > len(body)/8 {
		t.Error("the history was stored again")
	}
	want.Equal(t, "the last body", r.read(ann, id).Spans[4].Content.Request, body)
}

func TestErasureRemovesOneConversationAndItCanGoOn(t *testing.T) {
	r, history, bob := newRig(t, traces.Config{}, bus.Config{}), dialogue(41), journal.Scope{Tenant: "acme", User: "bob", Conversation: "c"}
	operator := journal.Scope{Tenant: "acme", Operator: true}
	erased, kept := r.run(ann, chatting(t), history...), r.run(bob, chatting(t), history...)
	runs, _ := r.list(operator, traces.Query{})
	want.Equal(t, "runs", len(runs), 2)

	want.NoError(t, r.bus.Erase(t.Context(), ann.Owned("")))

	want.NotIn(t, r.stored(), `"ann"`, "shop.eu")
	_, err := r.store.Get(r.as(operator), erased)
	want.Error(t, err, journal.ErrNotFound)
	runs, _ = r.list(operator, traces.Query{})
	want.Equal(t, "runs left", len(runs), 1)
	for _, id := range []string{kept, r.run(ann, chatting(t), history...)} {
		content := r.read(operator, id).Spans[1].Content
		want.Equal(t, "whole", !content.Lost && len(content.History) == len(history), true)
	}
}

func TestTheCapDropsOldTracesAndAConversationRecovers(t *testing.T) {
	r, history := newRig(t, traces.Config{}, bus.Config{TraceBytes: 256 << 10}), dialogue(101)
	old := r.run(ann, chatting(t), history...)
	for _, user := range "abcdefgh" {
		r.run(journal.Scope{Tenant: "acme", User: string(user)}, chatting(t), history...)
	}
	_, err := r.store.Get(r.as(ann), old)
	want.Error(t, err, journal.ErrNotFound)
	want.Equal(t, "turns", len(r.read(ann, r.run(ann, chatting(t), history...)).Spans[1].Content.History), len(history))
}

func TestAHugeResultTravelsInSmallRecords(t *testing.T) {
	r := newRig(t, traces.Config{}, bus.Config{})
	huge, err := json.Marshal(dialogue(9000))
	want.NoError(t, err)
	export := runtime.NewTool("export", "Export.", func(context.Context, struct{}) (string, error) { return string(huge), nil })
	export.ReadOnly, export.MaxResult = true, 4<<20
	model := script.New(t, script.Call("export", `{}`), script.Say("Done."))

	trace := r.read(ann, r.run(ann, root.Config{Model: model, Tools: []runtime.Tool{export}}, runtime.User("Export.")))

	want.Equal(t, "the result is whole", len(huge) > 2e6 && trace.Spans[2].Content.Output == string(huge), true)
	for record, err := range r.bus.Read(t.Context(), journal.Key{Stream: bus.TraceStream}, 0) {
		want.NoError(t, err)
		if size := len(record.Data); size > 256<<10 || size > 4<<10 && record.Kind != "trace:content" {
			t.Errorf("a %s record has %d bytes", record.Kind, size)
		}
	}
}

func TestWithoutTheBusARunFinishesAndDropsAreCounted(t *testing.T) {
	r := newRig(t, traces.Config{}, bus.Config{})
	r.bus.Close()
	agent, err := root.New(root.Config{Model: planning(t), Observers: []*runtime.Observer{r.recorder.Observer()}})
	want.NoError(t, err)
	result, err := agent.Run(r.as(ann), runtime.User("Plan it."))
	want.NoError(t, err)
	r.recorder.Observer().Flush()
	want.In(t, result.Text, "Ship it.")
	want.Equal(t, "all ten events counted", r.recorder.Dropped() >= 10, true)
}

func TestRunsAreSearchedAndPagedWithinTheCallersReach(t *testing.T) {
	r, operator := newRig(t, traces.Config{}, bus.Config{}), journal.Scope{Tenant: "acme", Operator: true}
	planned := r.run(ann, root.Config{Model: planning(t)}, runtime.User("Plan it."))
	for i := range 60 {
		r.run(journal.Scope{Tenant: "acme", User: "bob", Conversation: fmt.Sprint(i % 2)}, chatting(t), runtime.User(fmt.Sprint("Turn ", i)))
	}
	for query, count := range map[traces.Query]int{
		{User: "ann"}: 1, {Conversation: "1"}: 30, {Agent: "planner"}: 1, {Outcome: "failed"}: 0, {User: "ann", Conversation: "1"}: 0,
	} {
		runs, _ := r.list(operator, query)
		want.Equal(t, fmt.Sprint(query), len(runs), count)
	}
	newest, next := r.list(operator, traces.Query{})
	older, end := r.list(operator, traces.Query{Before: next})
	want.Equal(t, "pages", fmt.Sprint(newest[0].Title, ", ", older[0].Title, ", ", len(older), end), "Turn 59, Turn 9, 11 0")

	for _, outsider := range []journal.Scope{{Tenant: "other", Operator: true}, {Tenant: "acme", User: "eve"}} {
		runs, _ := r.list(outsider, traces.Query{})
		want.Equal(t, "an outsider's runs", len(runs), 0)
		_, err := r.store.Get(r.as(outsider), planned)
		want.Error(t, err, journal.ErrNotFound)
	}
}

func TestTracesExpireByAgeAndAConversationRecovers(t *testing.T) {
	r, history := newRig(t, traces.Config{}, bus.Config{TraceAge: 2 * time.Second}), dialogue(101)
	old := r.run(ann, chatting(t), history...)
	want.NoError(t, r.store.Refresh(t.Context()))
	for poll, deadline := time.Tick(50*time.Millisecond), time.Now().Add(time.Minute); r.stored() != ""; <-poll {
		if time.Now().After(deadline) {
			t.Fatal("the traces outlived their age")
		}
	}
	_, err := r.store.Get(r.as(ann), old)
	want.Error(t, err, journal.ErrNotFound)
	runs, _ := r.list(ann, traces.Query{})
	want.Equal(t, "runs", len(runs), 0)
	want.Equal(t, "turns", len(r.read(ann, r.run(ann, chatting(t), history...)).Spans[1].Content.History), len(history))
}

func TestAnEditedOrTrimmedHistoryIsShownAsItWasSent(t *testing.T) {
	r, history := newRig(t, traces.Config{}, bus.Config{}), dialogue(601)
	history[301].Calls, history[302] = []runtime.ToolCall{{ID: "c", Name: "lookup", Arguments: "{}"}}, runtime.Message{Role: runtime.RoleTool, CallID: "c", Text: "A7"}
	for what, edit := range map[string]func(){
		"nothing":   func() {},
		"a text":    func() { history[100].Text += "!" },
		"a call":    func() { history[301].Calls = []runtime.ToolCall{{ID: "c", Name: "lookup", Arguments: `{"a":1}`}} },
		"a failure": func() { history[302].Failed = true },
		"an image":  func() { history[200].Images = []runtime.Image{{URL: "https://example.com/a.png"}} },
	} {
		for _, trimmed := range []int{0, 2} {
			edit()
			model := script.New(t, script.Say("Noted."))
			content := r.read(ann, r.run(ann, root.Config{Model: model}, history[trimmed:]...)).Spans[1].Content
			var shown []runtime.Message
			for _, turn := range content.History {
				shown = append(shown, turn.Message)
			}
			var request runtime.Request
			want.NoError(t, json.Unmarshal([]byte(content.Request), &request))
			want.Equal(t, "the history after editing "+what, fmt.Sprint(shown) == fmt.Sprint(history[trimmed:]), true)
			want.Equal(t, "the request after editing "+what, fmt.Sprint(request.System, request.Messages, request.Tools[0].Name) == fmt.Sprint(model.Requests()[0].System, model.Requests()[0].Messages, "plan"), true)
		}
	}
}

func TestATraceThatLostACallSaysSoAndKeepsItsTotal(t *testing.T) {
	r, reply := newRig(t, traces.Config{}, bus.Config{}), script.Reply(runtime.Reply{Text: "Noted.", Usage: runtime.Usage{Input: 100}})
	want.Equal(t, "a whole trace is partial", r.read(ann, r.run(ann, root.Config{Model: planning(t)}, runtime.User("Plan it."))).Partial, false)
	agent, err := root.New(root.Config{Model: script.New(t, reply)})
	want.NoError(t, err)
	var id string
	for event, err := range agent.Stream(r.as(ann), runtime.User("Hi")) {
		if want.NoError(t, err); event.Kind == runtime.RunStart || event.Kind == runtime.RunEnd {
			id = traces.ID(ann, event.Root)
			r.recorder.Observer().Observe(r.as(ann), event)
		}
	}
	want.NoError(t, r.recorder.Flush(t.Context()))
	trace := r.read(ann, id)
	want.Equal(t, "partial, and total", fmt.Sprint(trace.Partial, trace.Spans[0].Total.Input), "true 100")
}

// BenchmarkTracedTurn includes the embedded server's work, and waits until the trace is stored.
func BenchmarkTracedTurn(b *testing.B) {
	for _, length := range []int{3, 1001} {
		b.Run(fmt.Sprint(length, "-messages"), func(b *testing.B) {
			r, history := newRig(b, traces.Config{}, bus.Config{}), dialogue(length)
			b.ReportAllocs()
			for b.Loop() {
				r.run(ann, root.Config{Model: planning(nil)}, history...)
			}
		})
	}
}

// BenchmarkRecorder is the recorder's own work on a planning turn over HTTP, with 1,001 messages that it has seen before.
func BenchmarkRecorder(b *testing.B) {
	r := newRig(b, traces.Config{}, bus.Config{})
	model, _ := overHTTP(b, planning(b))
	var events []runtime.Event
	collector := &runtime.Observer{Observe: func(_ context.Context, e runtime.Event) { events = append(events, e) }}
	agent, err := root.New(root.Config{Model: model, Observers: []*runtime.Observer{collector}})
	want.NoError(b, err)
	_, err = agent.Run(r.as(ann), dialogue(1001)...)
	want.NoError(b, err)
	collector.Flush()
	b.ReportAllocs()
	for b.Loop() {
		for _, e := range events {
			r.recorder.Observer().Observe(r.as(ann), e)
		}
	}
}
