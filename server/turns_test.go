package server_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
	"github.com/deputy/deputy/tools"
)

const completions = "POST /v1/chat/completions"

func oneMessage(text string) string {
	return fmt.Sprintf(`{"messages":[{"role":"user","content":%q}]}`, text)
}

var (
	okay         = script.Say("OK.")
	lock, unlock = script.Call("lock", `{}`), script.Call("unlock", `{}`)
)

// card serves tools that lock and unlock a card, and lists their calls.
func card(t *testing.T, idempotent bool, steps ...script.Step) (_ client, calls func() string, _ *script.Model) {
	store := openShop(t)
	var config service.Config
	for _, name := range []string{"lock", "unlock"} {
		tool := service.ToolConfig{Name: name, URL: store.url + "/" + name}
		tool.Idempotent = &idempotent
		config.Tools = append(config.Tools, tool)
	}
	c, model := startScripted(t, config, steps...)
	return c.working(), func() string { return strings.Join(regexp.MustCompile(`\w*lock`).FindAllString(store.log(), -1), " ") }, model
}

func TestARequestInTheSameWordsIsANewTurnOnceAnotherHasFollowed(t *testing.T) {
	for name, headers := range map[string]func(n int) []string{
		"a user":         func(int) []string { return []string{"X-User-Id", "ann"} },
		"a conversation": func(int) []string { return []string{"X-Conversation-Id", "c1"} },
		"fresh keys":     func(n int) []string { return []string{"X-Conversation-Id", "c1", "Idempotency-Key", fmt.Sprint(n)} },
	} {
		t.Run(name, func(t *testing.T) {
			c, calls, _ := card(t, false, lock, okay, unlock, okay, lock, okay, okay, lock, okay)
			for n, text := range []string{"lock my card", "unlock my card", "lock my card", "thanks", "lock my card"} {
				c.with(headers(n)...).do(completions, oneMessage(text)).is(http.StatusOK)
			}
			want.Equal(t, "calls", calls(), "lock unlock lock lock")
		})
	}
}

func TestARetryRepeatsTheLatestTurnOrAnUndeliveredOne(t *testing.T) {
	c, calls, _ := card(t, false, lock, script.Fail(&runtime.ModelError{Kind: runtime.ErrRejected}), okay, lock, okay, lock, okay)
	c = c.with("X-User-Id", "ann")
	c.do(completions, oneMessage("lock my card")).is(http.StatusBadGateway)
	for _, text := range []string{"hello?", "lock my card", "lock my card"} {
		c.do(completions, oneMessage(text)).is(http.StatusOK)
	}
	want.Equal(t, "calls", calls(), "lock")
}

func TestAnIdempotentCallRunsAgainAfterADifferentWrite(t *testing.T) {
	c, calls, model := card(t, true, lock, unlock, lock, okay, lock, okay)
	for range 2 { // the second is a retry
		c.with("X-User-Id", "ann").do(completions, oneMessage("test my card")).is(http.StatusOK)
	}
	want.Equal(t, "calls", calls(), "lock unlock lock")
	want.In(t, promptOf(model.Requests()[5]), "recorded result", "may be out of date", "unlock")
}

func TestAnyOtherCallNeedsConfirmationAfterADifferentWrite(t *testing.T) {
	onBothFaces(t, func(t *testing.T, face func(client) func(string) string) {
		c, calls, model := card(t, false, lock, unlock, lock, okay, okay)
		talk := face(c.with("X-User-Id", "ann", "X-Conversation-Id", "c1"))
		want.In(t, talk("test my card"), "Please confirm. This has been done once already", "lock {}")
		want.In(t, promptOf(model.Requests()[3]), "has NOT run yet")
		want.Equal(t, "calls", calls(), "lock unlock")
		talk("approve")
		want.Equal(t, "calls", calls(), "lock unlock lock")
	})
}

func TestAnExecutionGetsNoOutdatedResultFromItsTurn(t *testing.T) {
	relock := script.Say(`{"steps":[{"id":"a","description":"Lock","tool":"lock","params":{}}]}`)
	c, calls, model := card(t, true, lock, unlock, script.Call("execute", `{"goal":"Lock it"}`), relock, script.Say(`{"reason":"","passed":true}`))
	model.Otherwise = okay
	c.with("X-User-Id", "ann").do(completions, oneMessage("test my card")).is(http.StatusOK)
	want.Equal(t, "calls", calls(), "lock unlock lock")
}

func TestAConfirmationThatCannotBeAskedForIsRefusedAtOnce(t *testing.T) {
	refundStep := script.Say(`{"steps":[{"id":"a","description":"Refund","tool":"refund","params":{}}]}`)
	store := openShop(t)
	config := store.config(t)
	config.Tools[0].Approval, config.Executor.MaxReplans = "user", new(0)
	c, model := startScripted(t, config, refundSeven, script.Call("execute", `{"goal":"Refund 7"}`), refundStep, okay)
	c.with("X-User-Id", "ann").do(completions, oneMessage("refund order 7")).is(http.StatusOK)
	want.Equal(t, "refusals", strings.Count(promptOf(model.Requests()[3]), "no conversation id") >= 2, true)
	c.do("GET /api/approvals", "").is(http.StatusOK, `"approvals":[]`)
	want.Equal(t, "calls", store.log(), "")
}

func TestOneIdempotencyKeyGivesOnePlanAndOneAnswer(t *testing.T) {
	c, _ := startScripted(t, service.Config{}, script.Call("plan", `{"task":"SSO"}`), script.Think("", "1. Stage it."))
	c = c.with("X-User-Id", "ann", "Idempotency-Key", "k")
	c.do(completions, oneMessage("Plan SSO")).is(http.StatusOK, "1. Stage it.")
	c.do(completions, oneMessage("Plan SSO")).is(http.StatusOK, "1. Stage it.")
	c.do(completions, `{"stream":true,`+oneMessage("Plan SSO")[1:]).is(http.StatusOK, "1. Stage it.", "[DONE]")
	c.do(completions, oneMessage("Plan a party")).is(http.StatusConflict, "already used")
	want.Equal(t, "plans", len(decode[plans.Page](t, c.do("GET /api/plans", "").body).Plans), 1)
}

func TestAuthorizeSeesDeputysOwnTools(t *testing.T) {
	config := service.Config{Memory: true, Support: service.SupportConfig{HandOff: true}}
	config.Go.Authorize = func(context.Context, tools.Request) (runtime.Approval, error) { return "", errors.New("no") }
	c, _ := startScripted(t, config, script.Call("remember", `{"fact":"Is vegan"}`), script.Call("hand_off", `{"summary":"x"}`), okay)
	want.Equal(t, "reply", c.working().with("X-User-Id", "ann").talk("I am vegan"), "OK.")
	facts, err := c.service.Notes().Facts(journal.WithScope(t.Context(), journal.Scope{User: "ann"}))
	want.NoError(t, err)
	want.Equal(t, "facts", len(facts), 0)
}

func TestAnExecutionGetsItsTurnsContextsAndOutlastsTheDefaultSteps(t *testing.T) {
	var steps []string
	for i := range 35 {
		steps = append(steps, fmt.Sprintf(`{"id":"s%d","description":"Refund","tool":"refund","params":{"order":"%[1]d"},"dependsOn":[]}`, i))
	}
	config := openShop(t).config(t)
	config.Executor.MaxIterations = 40
	c, model := startScripted(t, config, script.Call("execute", `{"goal":"Refund all"}`), script.Say(`{"steps":[`+strings.Join(steps, ",")+`]}`))
	model.Otherwise = script.Say(`{"reason":"fine","passed":true}`)
	turn, err := c.working().service.Chat(t.Context(), runtime.System("Amounts are in euros."), runtime.User("Refund all"))
	want.NoError(t, err)
	result, err := runtime.Drain(turn)
	want.NoError(t, err)
	want.Equal(t, "outcome", fmt.Sprint(result.Stop, " ", result.Usage.Calls, " ", result.ByAgent[executor.VerifierName].Calls), "answered 39 35")
	for _, request := range model.Requests() {
		want.In(t, request.System, "Amounts are in euros.")
	}
}

func TestAnApprovalIsRecognisedInAWindowOfTheHistoryAndBehindRetrievedText(t *testing.T) {
	const retrieved = "### Task:\nUse the context.\n<context>\n<source id=\"1\">Refunds take a day.</source>\n</context>\n"
	c, store, model := startConfirming(t, okay, refundSeven)
	model.Otherwise = okay
	app := &frontEnd{client: c}
	app.talk("hello")
	app.talk("refund order 7")
	app.talk(retrieved + "make it order 8\napprove")
	want.Equal(t, "calls", store.log(), "")
	app.history = app.history[len(app.history)-1:]
	app.talk(retrieved + "approve")
	want.In(t, store.log(), "/refund")
}

func TestAChargeThatDidNotHappenIsNotSentAgainByTheTurnThatReportsIt(t *testing.T) {
	store, flaky := openShop(t), script.Call("flaky", `{}`)
	config := store.config(t)
	config.Executor.MaxReplans = new(0)
	c, _ := startScripted(t, config, script.Call("execute", `{"goal":"Charge"}`),
		script.Say(`{"steps":[{"id":"a","description":"Charge","tool":"flaky","params":{}}]}`), okay, flaky, flaky, script.Say("Staff will look."))
	c = c.working().with("X-User-Id", "ann", "X-Conversation-Id", "c1")
	c.talk("charge me")
	x := decode[executor.Page](t, c.do("GET /api/executions", "").body).Executions[0]
	c.do("POST /api/executions/"+x.ID+"/steps/a/resolve", `{"status":"failed","error":"paid cash"}`).is(http.StatusOK)
	c.awaitRecord("Staff will look.")
	want.Equal(t, "charges", strings.Count(store.log(), "/flaky"), 1)
	c.do("GET /api/approvals", "").is(http.StatusOK, `"role":"operator"`, `"tool":"flaky"`)
}

func TestParamsThatAreNestedTooDeeplyAreRefused(t *testing.T) {
	c := start(t, openShop(t).config(t))
	deep := strings.Repeat("[", 9995) + strings.Repeat("]", 9995)
	c.do("POST /api/executions", `{"steps":[{"id":"a","tool":"flaky","params":{"x":`+deep+`}}]}`).is(http.StatusBadRequest, "nested")

	record, err := journal.NewRecord(executor.KindCreated, nil) // as it could once be stored
	want.NoError(t, err)
	record.Key, record.Data = journal.Scope{}.Key(executor.Stream, "deep"), []byte(`{"goal":"g","steps":[{"id":"a","tool":"flaky","params":{"x":`+deep+`}}]}`)
	_, err = c.service.Bus().Append(t.Context(), journal.Record{}, record)
	want.NoError(t, err)
	c.do("POST /api/executions", `{"steps":[{"id":"sound","tool":"refund","params":{}}]}`).is(http.StatusAccepted)
	c.do("GET /api/executions", "").is(http.StatusOK, "sound")
}
