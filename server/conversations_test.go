package server_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

const (
	postMessage  = "POST /api/conversations/c1/messages"
	listMessages = "GET /api/conversations/c1/messages"
)

// working has the server take queued work until the test ends.
func (c client) working() client {
	ctx, stop := context.WithCancel(context.Background())
	var worker sync.WaitGroup
	worker.Go(func() { want.Equal(c.t, "Work", c.service.Work(ctx), nil) })
	c.t.Cleanup(func() { stop(); worker.Wait() })
	return c
}

func (c client) say(text string) response {
	c.t.Helper()
	return c.do(postMessage, fmt.Sprintf(`{"content":%q}`, text))
}

// submit posts without waiting for the answer, and returns where that will be.
func (c client) submit(text string) string {
	c.t.Helper()
	return c.with("Prefer", "respond-async").say(text).is(http.StatusAccepted).header.Get("Location")
}

// transcript is the conversation's texts, without its tool rounds.
func (c client) transcript() string {
	c.t.Helper()
	var texts []string
	for _, m := range decode[struct {
		Messages []runtime.Message `json:"messages"`
	}](c.t, c.do(listMessages, "").is(http.StatusOK).body).Messages {
		if m.Role != runtime.RoleTool && m.Text != "" {
			texts = append(texts, m.Text)
		}
	}
	return strings.Join(texts, "|")
}

// awaitRecord waits for a record of any conversation that holds text.
func (c client) awaitRecord(text string) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), 20*time.Second)
	defer cancel()
	for record, err := range c.service.Bus().Follow(ctx, journal.Key{Stream: memory.ConversationStream}, 0) {
		if want.NoError(c.t, err); strings.Contains(record.Kind+string(record.Data), text) {
			return
		}
	}
}

// gate holds a step of the model until it is opened, or the call is cancelled.
type gate struct{ reached, open, cancelled chan struct{} }

func newGate() gate { return gate{make(chan struct{}), make(chan struct{}), make(chan struct{})} }

func (g gate) before(step script.Step) script.Step {
	return func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		close(g.reached)
		select {
		case <-g.open:
			return step(ctx, request, stream)
		case <-ctx.Done():
			close(g.cancelled)
			return runtime.Reply{}, ctx.Err()
		}
	}
}

func promptOf(request *runtime.Request) string {
	text := request.System
	for _, m := range request.Messages {
		text += "\n" + m.Text
	}
	return text
}

func toolsOf(request *runtime.Request) (names string) {
	for _, tool := range request.Tools {
		names += tool.Name + " "
	}
	return names
}

func (d description) exerciseConversations() {
	d.working()
	const path = " /api/conversations/{id}"
	ids := []string{"{id}", "c1", "{message}", "1"}
	d.exercise("POST"+path+"/messages", `{"content":"Hello"}`, http.StatusOK, ids...)
	d.exercise("GET"+path+"/messages/{message}", "", http.StatusOK, ids...)
	d.exercise("POST"+path+"/pause", "", http.StatusOK, ids...)
	d.exercise("POST"+path+"/messages", `{"content":[{"type":"text","text":"Anyone?"}]}`, http.StatusAccepted, ids...)
	d.exercise("POST"+path+"/messages", `{"content":"Yes.","role":"staff"}`, http.StatusCreated, ids...)
	d.exercise("GET"+path+"/messages", "", http.StatusOK, ids...)
	d.exercise("GET /api/conversations", "", http.StatusOK)
	d.exercise("POST"+path+"/resume", "", http.StatusOK, ids...)
	d.exercise("DELETE"+path, "", http.StatusNoContent, ids...)
	d.exercise("GET"+path+"/messages", "", http.StatusNotFound, ids...)
	d.exercise("DELETE /api/users/{id}", "", http.StatusNoContent, "{id}", "u")
}

func TestABurstIsAnsweredTogetherWithoutRepeatingACall(t *testing.T) {
	store, slow := openShop(t), newGate()
	c, model := startScripted(t, store.config(t), script.Call("refund", `{"order":"7"}`), slow.before(script.Say("Refunded.")), script.Say("Moved."))
	first := c.working().submit("refund order 7")
	<-slow.reached
	c.submit("ref K-204")
	last := c.submit("to Tuesday")
	c.do("GET "+last, "").is(http.StatusOK, `"pending"`)
	close(slow.open)
	c.awaitRecord("Moved.")
	c.do("GET "+first, "").is(http.StatusOK, `"reply":"Refunded."`, `"tool_calls"`)
	c.do("GET "+last, "").is(http.StatusOK, `"reply":"Moved."`)
	want.Equal(t, "history", c.transcript(), "refund order 7|Refunded.|ref K-204|to Tuesday|Moved.")
	want.In(t, promptOf(model.Requests()[2]), "receipt", "Refunded.\nref K-204\n\nto Tuesday")
	want.Equal(t, "calls", strings.Count(store.log(), "/refund"), 1)
}

func TestARetryWithTheSameKeyGetsTheSameAnswer(t *testing.T) {
	slow := newGate()
	c, _ := startScripted(t, service.Config{}, slow.before(script.Say("Once.")))
	c = c.working().with("Idempotency-Key", "k")
	var callers sync.WaitGroup
	callers.Go(func() { c.say("hello").is(http.StatusOK, "Once.") })
	<-slow.reached
	during := c.with("Accept", "text/event-stream").events(t.Context(), postMessage, `{"content":"hello"}`)
	close(slow.open)
	_, data := during()
	want.In(t, data, "Once.")
	callers.Wait()
	c.say("hello").is(http.StatusOK, "Once.")
	c.say("something else").is(http.StatusConflict, "idempotency key")
	want.Equal(t, "history", c.transcript(), "hello|Once.")
}

func TestAReplyStreamsAndOutlivesItsClient(t *testing.T) {
	slow := newGate()
	c, _ := startScripted(t, service.Config{}, func(ctx context.Context, r *runtime.Request, stream func(string)) (runtime.Reply, error) {
		stream("First half, ")
		_, err := slow.before(script.Say("second half."))(ctx, r, stream)
		return runtime.Reply{Text: "First half, second half."}, err
	})
	ctx, disconnect := context.WithCancel(t.Context())
	name, data := c.working().with("Accept", "text/event-stream").events(ctx, postMessage, `{"content":"hello"}`)()
	want.In(t, name+data, `delta{"text":"First half,`)
	disconnect()
	close(slow.open)
	c.awaitRecord("First half, second half.")
}

func TestStaffTakeOverWhileThePlannerRuns(t *testing.T) {
	planning := newGate()
	c, model := startScripted(t, service.Config{Keys: testKeys},
		script.Call("plan", `{"task":"Move it."}`), planning.before(script.Think("", "1. Withheld")), script.Say("As Sam said."))
	ann, staff := c.working().as("acme-app", "ann"), c.as("acme-ops", "")
	first := ann.submit("plan my move")
	<-planning.reached
	ann.do("POST /api/conversations/c1/pause", "").is(http.StatusForbidden)
	ann.do(postMessage, `{"role":"staff","content":"Refund approved."}`).is(http.StatusForbidden)
	c.as("globex-ops", "").do("POST /api/conversations/c1/pause", "").is(http.StatusNotFound)
	c.as("acme-app", "bob").do(listMessages, "").is(http.StatusNotFound)
	c.as("acme-app", "").do(listMessages, "").is(http.StatusNotFound)

	staff.do("POST /api/conversations/c1/pause", "").is(http.StatusOK, `"paused":true`)
	<-planning.cancelled
	ann.do("GET "+first, "").is(http.StatusOK, `"paused"`)
	staff.do(postMessage, `{"role":"staff","content":"Sam here: Tuesday is free."}`).is(http.StatusCreated)
	ann.say("is it?").is(http.StatusAccepted, `"paused"`)
	staff.do("POST /api/conversations/c1/resume", "").is(http.StatusOK, `"paused":false`)
	c.awaitRecord("As Sam said.")
	want.Equal(t, "history", ann.transcript(), "plan my move|Sam here: Tuesday is free.|is it?|As Sam said.")
	want.In(t, promptOf(model.Requests()[2]), "staff] Sam here: Tuesday is free.")
	staff.do(listMessages, "").is(http.StatusOK, `"name":"staff"`)
	staff.do("GET /api/plans", "").is(http.StatusOK, `"plans":[]`)

	c.as("acme-app", "bob").do(postMessage, `{"content":" "}`).is(http.StatusBadRequest, "empty")
	ann.say(strings.Repeat("a", 256<<10+1)).is(http.StatusRequestEntityTooLarge, "256 KiB")
}

func TestAHandOffLeavesStaffTheConstraintsAndThePlan(t *testing.T) {
	c, model := startScripted(t, service.Config{Support: service.SupportConfig{HandOff: true, HandOffMessage: "One moment."}},
		script.Call("plan", `{"task":"Move it."}`), script.Think("", "1. Export"),
		script.Call("hand_off", `{"summary":"Wants a discount.","constraints":["63 seats"]}`), script.Say("Hi."))
	c.working().say("Move us by Friday, and get me a person.").is(http.StatusOK, `1. Export\n\nOne moment."`, `"handedOff":true`)
	c.do(listMessages, "").is(http.StatusOK, `"paused":true`, `"summary":"Wants a discount."`, `["63 seats"]`, `"said":["Move us by Friday`, `"plan":"1. Export"`)
	c.say("hello?").is(http.StatusAccepted)
	c.do("GET /api/conversations?status=paused", "").is(http.StatusOK, `"id":"c1"`, "Wants a discount.")

	c.do("POST /v1/chat/completions", `{"messages":[{"role":"user","content":"hi"}]}`).is(http.StatusOK)
	want.Equal(t, "tools where there is no one to hand off to", toolsOf(model.Requests()[3]), "plan ")
}

func TestACustomerGetsTheFallbackAndThenTheAnswer(t *testing.T) {
	c, model := startScripted(t, service.Config{Support: service.SupportConfig{FallbackMessage: "We will call you.", Patience: 50 * time.Millisecond}})
	var down atomic.Bool
	down.Store(true)
	model.Otherwise = func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		if down.Load() {
			return runtime.Reply{}, runtime.ErrUnavailable
		}
		return script.Say("Hi.")(ctx, request, stream)
	}
	later := c.working().say("hello").is(http.StatusOK, `"reply":"We will call you."`, `"delayed":true`).header.Get("Location")
	c.do(listMessages, "").is(http.StatusOK, `"paused":false`, "unavailable")
	c.do("GET /api/conversations?status=delayed", "").is(http.StatusOK, `"id":"c1"`)
	c.say("anyone?").is(http.StatusAccepted, `"delayed":true`)

	down.Store(false)
	c.awaitRecord("message:replied")
	want.NotIn(t, c.do("GET "+later, "").is(http.StatusOK, `"reply":"Hi."`).body, "delayed")
	want.Equal(t, "transcript", c.transcript(), "hello|We will call you.|anyone?|Hi.")
}

func TestMemoryFollowsAUserToEveryAgent(t *testing.T) {
	c, model := startScripted(t, service.Config{Memory: true},
		script.Call("remember", `{"fact":"Is vegan"}`), script.Say("Noted."),
		script.Call("plan", `{"task":"Plan dinner."}`), script.Think("", "1. Tofu"), script.Say("Enjoy."), script.Say("Hi."), script.Say("Hi."))
	c.working().with("X-User-Id", "ann").say("I live in Porto").is(http.StatusOK)
	const chat, body = "POST /v1/chat/completions", `{"messages":[{"role":"user","content":"Plan dinner"}]}`
	for _, user := range []string{"ann", "bob", ""} {
		c.with("X-User-Id", user, "X-Conversation-Id", "c2").do(chat, body).is(http.StatusOK)
	}
	requests := model.Requests()
	want.In(t, requests[2].System, "Is vegan", "I live in Porto")
	want.In(t, requests[3].System, "Is vegan", "I live in Porto")
	want.NotIn(t, promptOf(requests[5])+promptOf(requests[6]), "vegan", "Porto")
	want.Equal(t, "tools without a user", toolsOf(requests[6]), "plan ")
}

func TestLimitsRefuseWithRetryAfter(t *testing.T) {
	slow := newGate()
	c, model := startScripted(t, service.Config{Limits: service.LimitsConfig{RequestsPerMinute: 2, ActiveTurns: 1}}, slow.before(script.Say("Hi.")))
	model.Otherwise = script.Say("Hi.")
	const chat, body = "POST /v1/chat/completions", `{"messages":[{"role":"user","content":"hi"}]}`
	var first sync.WaitGroup
	first.Go(func() { c.do(chat, body).is(http.StatusOK) })
	<-slow.reached
	want.Equal(t, "Retry-After", c.do(chat, body).is(http.StatusTooManyRequests, "active_turns").header.Get("Retry-After"), "1")
	c.say("hi").is(http.StatusTooManyRequests)
	close(slow.open)
	first.Wait()

	ann := c.with("X-User-Id", "ann")
	ann.do(chat, body).is(http.StatusOK)
	ann.submit("hi")
	want.Equal(t, "Retry-After", ann.do(chat, body).is(http.StatusTooManyRequests, "rate_limited").header.Get("Retry-After") != "", true)
	c.with("X-User-Id", "bob").do(chat, body).is(http.StatusOK)
}

func TestTheDefaultLimitsAdmitTwoThousandTurnsAtOnce(t *testing.T) {
	c, _ := startScripted(t, service.Config{})
	for range 2000 {
		_, err := c.service.Chat(t.Context(), runtime.User("hi"))
		want.NoError(t, err)
	}
}

func TestAPlanThatWasCutOffByAnOutageIsStillDelivered(t *testing.T) {
	store, plan := openShop(t), script.Call("plan", `{"task":"Move it."}`)
	config := store.config(t)
	config.Support.Patience = time.Second
	c, model := startScripted(t, config, script.Call("refund", `{"order":"7"}`), plan, script.Think("", "1. Lost"), script.Fail(runtime.ErrUnavailable),
		plan, script.Think("", "1. Export"), script.Say("Anything else?"))
	stream := c.working().with("Accept", "text/event-stream").say("refund 7, and plan my move").is(http.StatusOK, `"reply":"1. Export\n\nAnything else?"`)
	want.In(t, stream.body, `"reset":true`)
	want.In(t, promptOf(model.Requests()[4]), "receipt")
	want.NotIn(t, promptOf(model.Requests()[4]), "1. Lost", "already been shown")
	want.Equal(t, "calls", strings.Count(store.log(), "/refund"), 1)
}

func TestAWaitingClientIsToldToComeBackWhenTheWorkHasStopped(t *testing.T) {
	c, _ := startScripted(t, service.Config{})
	stopped, stop := context.WithCancel(t.Context())
	stop()
	want.NoError(t, c.service.Work(stopped))
	want.Equal(t, "Location", c.say("hello").is(http.StatusAccepted, `"pending"`).header.Get("Location"), "/api/conversations/c1/messages/1")
}

func TestTheContextsOfAStoredMessageReachEveryAgent(t *testing.T) {
	c, model := startScripted(t, service.Config{}, script.Call("plan", `{"task":"Plan it."}`), script.Think("", "1. Export"))
	ctx := journal.WithScope(t.Context(), journal.Scope{User: "ann", Conversation: "c1"})
	ctx = runtime.WithContexts(ctx, contexts.Context{Name: "account", Text: "Ann is on the gold tier.", Required: true})
	_, err := c.working().service.Send(ctx, memory.Post{Text: "plan my move"}, nil)
	want.NoError(t, err)
	want.In(t, promptOf(model.Requests()[0]), "gold tier")
	want.In(t, promptOf(model.Requests()[1]), "gold tier")
}

func TestAStoredMessageKeepsItsFilesAndItsSpeaker(t *testing.T) {
	c, model := startScripted(t, service.Config{}, script.Say("Read."))
	const file = `{"type":"file","file":{"filename":"order.txt","file_data":"data:text/plain;base64,dHdvIGhhdHM="}}`
	c.working().do(postMessage, `{"name":"Rui","content":[`+file+`]}`).is(http.StatusOK)
	want.In(t, model.Requests()[0].Messages[0].AsText(), "Rui", "two hats")
	c.do(listMessages, "").is(http.StatusOK, "order.txt", `"name":"Rui"`)
}

func TestAProviderThatSendsOnlyHeadersGetsTheFallbackSent(t *testing.T) {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			w.Header().Set("Content-Type", "text/event-stream")
			want.Equal(t, "flush", http.NewResponseController(w).Flush(), nil)
			<-r.Context().Done()
		}
	}))
	t.Cleanup(provider.Close)
	config := service.Config{Support: service.SupportConfig{FallbackMessage: "Back soon.", Patience: 50 * time.Millisecond}}
	config.Model.Name, config.Model.BaseURL = "vllm/test", provider.URL
	c := start(t, config).working()
	c.say("hello").is(http.StatusOK, `"reply":"Back soon."`, `"delayed":true`)
	c.do(listMessages, "").is(http.StatusOK, "sent nothing")
	c.do("POST /api/conversations/c1/pause", "").is(http.StatusOK) // which ends the call
}
