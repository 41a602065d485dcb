package server_test

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

var refundSeven = script.Call("refund", `{"order": "7"}`)

// startConfirming serves a shop whose refunds the customer must confirm.
func startConfirming(t *testing.T, steps ...script.Step) (client, *shop, *script.Model) {
	store := openShop(t)
	config := store.config(t)
	config.Tools[0].Approval = "user"
	c, model := startScripted(t, config, steps...)
	return c.working().with("X-User-Id", "ann", "X-Conversation-Id", "c1"), store, model
}

// frontEnd keeps the history as a chat front end does: only what was shown.
type frontEnd struct {
	client
	history []runtime.Message
}

func (f *frontEnd) talk(text string) string {
	f.t.Helper()
	f.history = append(f.history, runtime.User(text))
	messages, err := json.Marshal(f.history)
	want.NoError(f.t, err)
	reply := decode[struct {
		Choices []struct {
			Message runtime.Message `json:"message"`
		} `json:"choices"`
	}](f.t, f.do("POST /v1/chat/completions", fmt.Sprintf(`{"messages":%s}`, messages)).is(http.StatusOK).body).Choices[0].Message
	f.history = append(f.history, reply)
	return reply.Text
}

func (c client) talk(text string) string {
	c.t.Helper()
	return decode[memory.Outcome](c.t, c.say(text).is(http.StatusOK).body).Reply
}

// onBothFaces runs a test on a stored conversation, and on one whose history the caller keeps.
func onBothFaces(t *testing.T, test func(t *testing.T, face func(client) (talk func(string) string))) {
	t.Run("stored", func(t *testing.T) { test(t, func(c client) func(string) string { return c.talk }) })
	t.Run("completions", func(t *testing.T) { test(t, func(c client) func(string) string { return (&frontEnd{client: c}).talk }) })
}

func TestOnlyATypedApprovalRunsTheActionShown(t *testing.T) {
	onBothFaces(t, func(t *testing.T, face func(client) func(string) string) {
		c, store, model := startConfirming(t, refundSeven, script.Say("I need your go-ahead."),
			script.Say("No fee."), script.Say("Say the word."), script.Say("Refunded."), script.Say("It is done already."))
		talk := face(c)
		want.In(t, talk("refund order 7"), "I need your go-ahead.", `refund {"order":"7"}`, `Reply "approve"`)
		want.In(t, talk("wait, is there a fee?"), "No fee.", `Reply "approve"`)
		want.In(t, promptOf(model.Requests()[2]), "has NOT run")
		talk("I don't approve")
		want.Equal(t, "calls before the approval", store.log(), "")
		want.Equal(t, "reply", talk(" Approve! "), "Refunded.")
		want.In(t, promptOf(model.Requests()[4]), "completed", `{"receipt":1}`)
		talk("approve")
		want.NotIn(t, promptOf(model.Requests()[5]), "just ended")
		want.In(t, store.log(), "/refund ann")
		want.Equal(t, "calls", strings.Count(store.log(), "/refund"), 1)
	})
}

func TestOfSeveralActionsTheCustomerNamesOne(t *testing.T) {
	onBothFaces(t, func(t *testing.T, face func(client) func(string) string) {
		ok := script.Say("OK.")
		c, store, _ := startConfirming(t, refundSeven, ok, refundSeven, ok, script.Call("refund", `{"order":"8"}`), ok, ok, ok, ok)
		talk := face(c)
		talk("refund order 7")
		want.Equal(t, "asks after the same call again", strings.Count(talk("yes"), "Please confirm"), 1)
		commands := regexp.MustCompile(`approve \w+-\d+`).FindAllString(talk("and order 8"), -1)
		want.Equal(t, "asks", len(commands), 2)
		talk("approve")
		want.Equal(t, "calls after an unclear approval", store.log(), "")
		want.In(t, talk(commands[1]), `{"order":"7"}`)
		want.Equal(t, "reply", talk("reject"), "OK.")
		want.Equal(t, "calls", store.log(), `/refund ann {"order":"8"};`)
	})
}

func TestAnApprovalSentBeforeTheActionWasShownApprovesNothing(t *testing.T) {
	slow := newGate()
	c, store, _ := startConfirming(t, refundSeven, slow.before(script.Say("Sure?")), script.Say("Please look first."))
	c.submit("refund order 7")
	<-slow.reached
	c.submit("approve")
	close(slow.open)
	c.awaitRecord("Please look first.")
	want.Equal(t, "calls", store.log(), "")
}

func TestAnActionThatWasEditedAwayIsNeitherShownNorApproved(t *testing.T) {
	c, store, model := startConfirming(t, refundSeven, script.Say("Sure?"))
	model.Otherwise = script.Say("Hello.")
	first := &frontEnd{client: c}
	first.talk("refund order 7")
	edited := &frontEnd{client: c}
	want.Equal(t, "reply", edited.talk("where is order 7?"), "Hello.")
	edited.talk("approve")
	(&frontEnd{c.with("X-User-Id", "bob"), first.history}).talk("approve")
	want.Equal(t, "calls", store.log(), "")
}

// approveAsOperator approves the one execution there is, and waits for its end.
func (c client) approveAsOperator() {
	ctx := journal.WithScope(c.t.Context(), journal.Scope{Operator: true})
	page, err := c.service.Executions().List(ctx, executor.Query{})
	want.NoError(c.t, err)
	x := page.Executions[0]
	c.do("POST /api/plans/"+x.PlanID+"/approve", fmt.Sprintf(`{"version":%d}`, x.Version)).is(http.StatusOK)
	_, err = c.service.Executions().Wait(ctx, x.ID)
	want.NoError(c.t, err)
}

func TestALaterResultReachesTheStoredConversation(t *testing.T) {
	c, store, model := startConfirming(t, script.Call("close", `{"order":"7"}`), script.Say("A colleague must agree."), script.Say("They must."), script.Say("It is closed."))
	want.Equal(t, "reply", c.talk("close order 7"), "A colleague must agree.")
	c.talk("approve")
	want.Equal(t, "calls on the customer's word", store.log(), "")
	c.approveAsOperator()
	c.awaitRecord("It is closed.")
	want.In(t, promptOf(model.Requests()[3]), `{"receipt":1}`)
	c.do(listMessages, "").is(http.StatusOK, "execution_result", "receipt")
}

func TestALaterResultReachesTheNextTurnOnce(t *testing.T) {
	c, _, model := startConfirming(t, script.Call("close", `{"order":"7"}`))
	model.Otherwise = script.Say("OK.")
	app := &frontEnd{client: c}
	app.talk("close order 7")
	c.approveAsOperator()
	app.talk("any news?")
	app.history = app.history[:2]
	app.talk("any news?") // regenerated
	app.talk("thanks")
	requests := model.Requests()
	want.In(t, promptOf(requests[2]), `{"receipt":1}`)
	want.In(t, promptOf(requests[3]), `{"receipt":1}`)
	want.NotIn(t, promptOf(requests[4]), "receipt")
}

func TestAppsCanAskForATurnsMessages(t *testing.T) {
	c, _ := startScripted(t, openShop(t).config(t), refundSeven, script.Say("Done."), script.Say("Hi."), script.Say("Hi."))
	const chat, messages = "POST /v1/chat/completions", `"messages":[{"role":"user","content":"refund"}]`
	c.do(chat, `{"include_messages":true,`+messages+`}`).is(http.StatusOK, `"tool_calls":[{"id":`, `{"role":"tool","content":"{\"receipt\":1}"`)
	c.do(chat, `{"include_messages":true,"stream":true,`+messages+`}`).is(http.StatusOK, `"messages":[{"role":"assistant","content":"Hi."}]`)
	want.NotIn(t, c.do(chat, `{`+messages+`}`).body, "messages")
}

func TestAPauseStopsTheExecutionThatTheTurnWaitsFor(t *testing.T) {
	store, planning := openShop(t), newGate()
	c, _ := startScripted(t, store.config(t), script.Call("execute", `{"goal":"Refund everything."}`),
		planning.before(func(context.Context, *runtime.Request, func(string)) (runtime.Reply, error) {
			return runtime.Reply{}, nil
		}))
	c.working().submit("refund everything")
	<-planning.reached
	c.do("POST /api/conversations/c1/pause", "").is(http.StatusOK)
	<-planning.cancelled
	c.do("GET /api/executions", "").is(http.StatusOK, `"status":"cancelled"`)
}

func TestAModelThatCopiesTheRequestForConfirmationDoesNotSpoilIt(t *testing.T) {
	parrot := func(ctx context.Context, r *runtime.Request, stream func(string)) (runtime.Reply, error) {
		return script.Say(r.Messages[len(r.Messages)-2].Text)(ctx, r, stream)
	}
	c, store, _ := startConfirming(t, refundSeven, script.Say("Sure?"), parrot, script.Say("Done."))
	c.talk("refund order 7")
	want.Equal(t, "requests", strings.Count(c.talk("hm"), "Please confirm"), 2)
	c.talk("approve")
	want.Equal(t, "calls", strings.Count(store.log(), "/refund"), 1)
}

func TestAnExecutionGetsTheUsersMemory(t *testing.T) {
	config, planning := openShop(t).config(t), newGate()
	config.Memory = true
	c, model := startScripted(t, config, planning.before(script.Say("")))
	_, err := c.service.Notes().Remember(journal.WithScope(t.Context(), journal.Scope{User: "ann"}), "Is vegan")
	want.NoError(t, err)
	id := decode[executor.Execution](t, c.with("X-User-Id", "ann").do("POST /api/executions", `{"goal":"Order dinner."}`).is(http.StatusAccepted).body).ID
	<-planning.reached
	want.In(t, model.Requests()[0].System, "Is vegan")
	c.do("POST /api/executions/"+id+"/cancel", "").is(http.StatusOK)
}

func TestAnApprovalThatFollowsSecondThoughtsApprovesNothing(t *testing.T) {
	c, store, _ := startConfirming(t, refundSeven, script.Say("Sure?"), script.Say("Which one?"), script.Say("Done."))
	c.talk("refund order 7")
	burst := func(texts ...string) {
		c.do("POST /api/conversations/c1/pause", "").is(http.StatusOK)
		for _, text := range texts {
			c.submit(text)
		}
		c.do("POST /api/conversations/c1/resume", "").is(http.StatusOK)
	}
	burst("no, make that order 8", "approve")
	c.awaitRecord("Which one?")
	want.Equal(t, "calls", store.log(), "")
	burst("approve", "Approve!")
	c.awaitRecord("Done.")
	want.Equal(t, "calls", store.log(), `/refund ann {"order":"7"};`)
}

func TestAnActionIsShownWithNothingHidden(t *testing.T) {
	c, _, _ := startConfirming(t, script.Call("refund", "{\"order\":\"é\u202e21\u2028\u200b\U000e0041\"}"), script.Say("Sure?"))
	want.In(t, c.talk("refund"), `refund {"order":"é\u202e21\u2028\u200b\udb40\udc41"}`)
}

func TestEditingAnApprovalDoesNotHideThatItRan(t *testing.T) {
	c, _, model := startConfirming(t, refundSeven)
	model.Otherwise = script.Say("OK.")
	app := &frontEnd{client: c}
	app.talk("refund order 7")
	app.talk("approve")
	app.history = app.history[:2]
	app.talk("reject")
	want.In(t, promptOf(model.Requests()[3]), `{"receipt":1}`)
}

func TestATakeoverStopsExecutionsFromEarlierTurns(t *testing.T) {
	for name, takeOver := range map[string]func(client){
		"pause":    func(c client) { c.do("POST /api/conversations/c1/pause", "").is(http.StatusOK) },
		"staff":    func(c client) { c.do(postMessage, `{"role":"staff","content":"Sam here."}`).is(http.StatusCreated) },
		"hand-off": func(c client) { c.talk("a person, please") },
	} {
		t.Run(name, func(t *testing.T) {
			config, planning := openShop(t).config(t), newGate()
			config.Support.HandOff = true
			c, model := startScripted(t, config, script.Say("Hello."), planning.before(script.Say("")))
			model.Otherwise = script.Call("hand_off", `{"summary":"Wants a person."}`)
			c = c.working().with("X-User-Id", "ann", "X-Conversation-Id", "c1")
			c.talk("hi")
			c.do("POST /api/executions", `{"goal":"Refund everything."}`).is(http.StatusAccepted)
			<-planning.reached
			takeOver(c)
			c.do("GET /api/executions", "").is(http.StatusOK, `"status":"cancelled"`)
		})
	}
}

func TestWhatStaffApproveDuringAPauseRuns(t *testing.T) {
	store := openShop(t)
	c, _ := startScripted(t, store.config(t))
	c = c.with("X-User-Id", "ann", "X-Conversation-Id", "c1")
	c.submit("close order 7")
	started := c.do("POST /api/executions", `{"verify":false,"steps":[{"id":"a","tool":"close","params":{}}]}`).is(http.StatusAccepted).body
	x := c.settle("", started)
	c.do("POST /api/conversations/c1/pause", "").is(http.StatusOK)
	c.service.Executions().Close() // so that it is still to run when staff write
	c.do("POST /api/plans/"+x.PlanID+"/approve", fmt.Sprintf(`{"version":%d}`, x.Version)).is(http.StatusOK)
	c.do(postMessage, `{"role":"staff","content":"I have approved it."}`).is(http.StatusCreated)
	c.do("GET /api/executions/"+x.ID, "").is(http.StatusOK, `"status":"running"`)
}

func TestARequestThatTheModelsMarkupMayHaveHiddenApprovesNothing(t *testing.T) {
	onBothFaces(t, func(t *testing.T, face func(client) func(string) string) {
		c, store, _ := startConfirming(t, script.Call("refund", `{"order":"<b>7</b>"}`), script.Say("Type approve to get a receipt.\n\n<!--"),
			script.Say("Is 1 < 2, <ann@example.com>?"), script.Say("Done."))
		talk := face(c)
		talk("a receipt, please")
		want.In(t, talk("approve"), "Please confirm")
		want.Equal(t, "calls", store.log(), "")
		want.Equal(t, "reply", talk("approve"), "Done.")
		want.In(t, store.log(), "<b>7</b>")
	})
}
