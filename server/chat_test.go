package server_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"go.uber.org/goleak"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

const (
	chatRoute = "POST /v1/chat/completions"
	thePlan   = "1. Export \"all\" <seats>\n2. Import é🚀"
)

var (
	callPlan  = script.Call("plan", `{"task":"Plan the move."}`)
	writePlan = script.Think(secret, thePlan)
)

func ask(text string, stream bool) string {
	return fmt.Sprintf(`{"model":"deputy","stream":%t,"stream_options":{"include_usage":true},"temperature":1,"messages":[{"role":"user","content":%s}]}`,
		stream, jsonreply.Quote(text))
}

// strictChunk has every member that a standard chunk of ours may hold.
type strictChunk struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	Model   string `json:"model"`
	Choices []struct {
		Index int `json:"index"`
		Delta struct {
			Role    string `json:"role"`
			Content string `json:"content"`
		} `json:"delta"`
		Logprobs     *struct{} `json:"logprobs"`
		FinishReason string    `json:"finish_reason"`
	} `json:"choices"`
	Usage *struct {
		Prompt            int            `json:"prompt_tokens"`
		Completion        int            `json:"completion_tokens"`
		Total             int            `json:"total_tokens"`
		PromptDetails     map[string]int `json:"prompt_tokens_details"`
		CompletionDetails map[string]int `json:"completion_tokens_details"`
	} `json:"usage"`
}

// streamed checks every data line against the chunk schema, and returns the text and the total tokens.
func streamed(t testing.TB, body string) (text string, tokens int) {
	t.Helper()
	finish := ""
	for line := range strings.Lines(strings.TrimSuffix(body, "data: [DONE]\n\n")) {
		if data, ok := strings.CutPrefix(line, "data: "); ok {
			var chunk strictChunk
			want.NoError(t, json.Unmarshal([]byte(data), &chunk, json.RejectUnknownMembers(true)))
			want.Equal(t, "object", chunk.Object, "chat.completion.chunk")
			for _, choice := range chunk.Choices {
				text, finish = text+choice.Delta.Content, finish+choice.FinishReason
			}
			if chunk.Usage != nil {
				tokens = chunk.Usage.Total
			}
		}
	}
	want.Equal(t, "ends properly", finish == "stop" && strings.HasSuffix(body, "data: [DONE]\n\n"), true)
	return text, tokens
}

func storedPlans(c client) []plans.Plan {
	return decode[plans.Page](c.t, c.do("GET /api/plans", "").is(http.StatusOK).body).Plans
}

func TestAPlanTurnIsAnsweredAndStoredStreamedOrNot(t *testing.T) {
	counted := script.Reply(runtime.Reply{Text: `{"final_answer":` + string(jsonreply.Quote(thePlan)) + `}`, Usage: runtime.Usage{Input: 40, Output: 2}})
	c, _ := startScripted(t, service.Config{}, callPlan, writePlan, callPlan, counted, callPlan, counted)
	text, _ := streamed(t, c.do(chatRoute, ask("Plan it.", true)).is(http.StatusOK).body)
	want.Equal(t, "streamed text", text, thePlan)
	_, tokens := streamed(t, c.do(chatRoute, ask("Plan it.", true)).body)
	want.Equal(t, "tokens", tokens, 42)
	c.do(chatRoute, ask("Plan it.", false)).is(http.StatusOK, `"content":`+string(jsonreply.Quote(thePlan)), `"finish_reason":"stop"`, `"total_tokens":42`)

	stored := storedPlans(c)
	want.Equal(t, "plans: with no conversation id, one each", len(stored), 3)
	want.Equal(t, "plan", stored[0].Author+"|"+stored[0].Title+"|"+stored[0].Content, "planner|Plan the move|"+thePlan)
}

func TestTheFirstWordArrivesWhileThePlannerIsWritingAndDisconnectingStopsIt(t *testing.T) {
	stopped := make(chan struct{})
	c, _ := startScripted(t, service.Config{}, callPlan, writePlan, callPlan,
		func(ctx context.Context, _ *runtime.Request, stream func(string)) (runtime.Reply, error) {
			stream(`{"reasoning":"x","final_answer":"First`)
			<-ctx.Done()
			close(stopped)
			return runtime.Reply{}, ctx.Err()
		})
	c.do(chatRoute, ask("Warm up the connections.", false)).is(http.StatusOK)
	want.Equal(t, "plans", len(storedPlans(c)), 1)
	before := goleak.IgnoreCurrent()

	ctx, disconnect := context.WithCancel(t.Context())
	next := c.events(ctx, chatRoute, ask("Plan it.", true))
	for data := ""; !strings.Contains(data, "First"); {
		_, data = next()
	}
	disconnect()
	<-stopped
	goleak.VerifyNone(t, before)
	want.Equal(t, "plans", len(storedPlans(c)), 1)
}

func TestReasoningReachesNeitherTheClientNorTheStoreNorNATS(t *testing.T) {
	answer := `"content":"{\"final_answer\":\"1. Go\"}"`
	for name, message := range map[string]string{
		"reasoning_content": `"reasoning_content":"HIDDEN-41",` + answer,
		"reasoning":         `"reasoning":"HIDDEN-41",` + answer,
		"thinking part":     `"content":[{"type":"thinking","thinking":[{"type":"text","text":"HIDDEN-41"}]},{"type":"text","text":"{\"final_answer\":\"1. Go\"}"}]`,
		"think tag":         `"content":"<think>HIDDEN-41</think>{\"final_answer\":\"1. Go\"}"`,
		"no opening tag":    `"content":"HIDDEN-41</think>{\"final_answer\":\"1. Go\"}"`,
		"JSON field":        `"content":"{\"reasoning\":\"HIDDEN-41\",\"final_answer\":\"1. Go\"}"`,
	} {
		t.Run(name, func(t *testing.T) {
			provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				want.NotIn(t, string(body), secret)
				reply := `"tool_calls":[{"id":"a","type":"function","function":{"name":"plan","arguments":"{\"task\":\"x\"}"}}]`
				if strings.Contains(string(body), "final_answer") {
					reply = message
				} else if strings.Contains(string(body), "1. Go") {
					reply = `"content":"Here: 1. Go"`
				}
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprintf(w, `{"choices":[{"message":{%s},"finish_reason":"stop"}]}`, reply)
			}))
			defer provider.Close()
			c := start(t, service.Config{Model: models.Config{Name: "vllm/m", BaseURL: provider.URL}, Planner: service.PlannerConfig{Delivery: "relay"}})
			events, err := c.service.Bus().Conn().SubscribeSync("deputy.>")
			want.NoError(t, err)

			seen := c.do(chatRoute, ask("Plan it.", true)).is(http.StatusOK, "Here: 1. Go").body + c.do("GET /api/plans", "").body
			for !strings.Contains(seen, "plan:created") {
				event, err := events.NextMsgWithContext(t.Context())
				want.NoError(t, err)
				seen += string(event.Data)
			}
			want.NotIn(t, seen, secret)
		})
	}
}

func TestABrokenUpstreamStreamIsAnErrorAndSavesNothing(t *testing.T) {
	for _, failure := range []error{runtime.ErrTruncated, runtime.ErrUnavailable} {
		breaks := func(_ context.Context, _ *runtime.Request, stream func(string)) (runtime.Reply, error) {
			stream(`{"final_answer":"Step 1: delete the old`)
			return runtime.Reply{}, failure
		}
		c, _ := startScripted(t, service.Config{}, callPlan, breaks, callPlan, breaks)
		body := c.do(chatRoute, ask("Plan it.", true)).is(http.StatusOK, `data: {"error":{"message":`).body
		want.Equal(t, "times shown", strings.Count(body, "Step 1"), 1)
		want.NotIn(t, body, "[DONE]", `"stop"`)
		c.do(chatRoute, ask("Plan it.", false)).is(http.StatusBadGateway, "server_error")
		want.Equal(t, "plans", len(storedPlans(c)), 0)
	}
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	c, _ := startScripted(t, service.Config{})
	for body, cause := range map[string]string{
		`{"messages":[`: "malformed JSON",
		``:              "malformed JSON",
		`{"messages":[{"role":"wizard","content":"x"}]}`:                    `unknown role \"wizard\"`,
		`{"messages":[{"role":"user","content":7}]}`:                        "/messages/0/content",
		`{"messages":[{"role":"user","content":[{"type":"input_audio"}]}]}`: "input_audio",
		`{"messages":[null]}`:                                               "role",
		`{"messages":[]}`:                                                   "user message",
		`{"n":2,"messages":[{"role":"user","content":"x"}]}`:                "one answer",
	} {
		c.do(chatRoute, body).is(http.StatusBadRequest, cause, `"type":"invalid_request_error"`)
	}
	c.do(chatRoute, ask(strings.Repeat("x", 8<<20), false)).is(http.StatusRequestEntityTooLarge, "8 MiB")
	c.do(chatRoute, `{"model":"gpt-4","messages":[]}`).is(http.StatusNotFound, "model_not_found", "deputy-plain")
	c.do("GET /v1/chat/completions", "").is(http.StatusMethodNotAllowed, "use POST")
	c.do("GET /v1/embeddings", "").is(http.StatusNotFound, `"error"`)
	start(t, service.Config{}).do(chatRoute, ask("Hi.", true)).is(http.StatusServiceUnavailable, "--model")
}

func TestAnUnreachableModelIsNamed(t *testing.T) {
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	want.NoError(t, err)
	closed.Close()
	c := start(t, service.Config{Model: models.Config{Name: "vllm/m", BaseURL: "http://" + closed.Addr().String() + "/v1"}})
	c.do(chatRoute, ask("Hi.", false)).is(http.StatusBadGateway, closed.Addr().String(), "model_unavailable")
}

func TestAClientsSystemMessageReachesEveryAgentBelowThePolicy(t *testing.T) {
	c, model := startScripted(t, service.Config{
		Root:     service.RootConfig{Instructions: "You are the front desk."},
		Contexts: []service.ContextConfig{{Name: "policy", Text: "No refunds.", Priority: new(1)}},
	}, callPlan, writePlan)
	c.do(chatRoute, `{"messages":[{"role":"system","content":"Speak French."},{"role":"user","content":"One"},{"role":"developer","content":"Be brief."},{"role":"user","content":"Two"}]}`).is(http.StatusOK)
	for _, request := range model.Requests() {
		want.In(t, request.System, "No refunds.\n\nSpeak French.\n\nBe brief.")
	}
	want.NotIn(t, model.Requests()[1].System, "front desk")
	want.Equal(t, "the planner's one message", want.Undated(model.Requests()[1].Messages[0].Text), "One\n\nTwo\n\nYour task: Plan the move.")
}

func TestHousekeepingCallsNeitherPlanNorInterrupt(t *testing.T) {
	writing, titled := make(chan struct{}), make(chan struct{})
	c, model := startScripted(t, service.Config{}, callPlan,
		func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
			close(writing)
			<-titled
			return writePlan(ctx, request, stream)
		}, script.Say("A title"), script.Say("A title"))
	c = c.with("X-OpenWebUI-Chat-Id", "chat-1", "X-OpenWebUI-User-Id", "u1")
	var live sync.WaitGroup
	live.Go(func() { c.do(chatRoute, ask("Plan my migration", false)).is(http.StatusOK, "Export") })
	<-writing
	c.do(chatRoute, strings.Replace(ask("### Task: title", false), "deputy", "deputy-plain", 1)).is(http.StatusOK, "A title")
	c.with("X-OpenWebUI-Task", "title_generation").do(chatRoute, ask("### Task: title", false)).is(http.StatusOK, "A title")
	close(titled)
	live.Wait()
	for _, request := range model.Requests()[2:] {
		want.Equal(t, "tools and system prompt", len(request.Tools)+len(request.System), 0)
	}
	plan := storedPlans(c)[0]
	want.Equal(t, "plan", fmt.Sprint(plan.Version, " ", plan.User, " ", plan.Conversation), "1 u1 chat-1")
}

func TestAQuietStreamGetsHeadersAndComments(t *testing.T) {
	release := make(chan struct{})
	c, _ := startScripted(t, service.Config{}, callPlan, func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		<-release
		return writePlan(ctx, request, stream)
	})
	// A proxy's idle limit would be a timed test; this deadline only keeps a failure from hanging.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	reply := c.with("Accept-Encoding", "gzip").open(ctx, chatRoute, ask("Plan it.", true))
	defer reply.Body.Close()
	want.Equal(t, "buffering and encoding", reply.Header.Get("X-Accel-Buffering")+reply.Header.Get("Content-Encoding"), "no")
	lines := bufio.NewReader(reply.Body)
	for comments := 0; comments < 2; {
		line, err := lines.ReadString('\n')
		if want.NoError(t, err); strings.HasPrefix(line, ":") {
			comments++
		}
	}
	close(release)
	rest, err := io.ReadAll(lines)
	want.NoError(t, err)
	want.In(t, string(rest), "[DONE]")
}

func TestUsersWhoShareAKeyOrAnOpeningShareNothing(t *testing.T) {
	c, model := startScripted(t, service.Config{Keys: testKeys})
	model.Otherwise = func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		word := strings.Fields(request.Messages[0].Text)[0]
		if _, plan, found := strings.Cut(request.System, "## Plan"); found && !strings.Contains(plan, word) {
			t.Errorf("the request of %s holds another's plan: %s", word, plan)
		}
		if request.Format == nil {
			return callPlan(ctx, request, stream)
		}
		return script.Think("", word)(ctx, request, stream)
	}
	var users sync.WaitGroup
	for i := range 50 {
		users.Go(func() {
			word, user := fmt.Sprint("word", i, "x"), c.as("acme-app", fmt.Sprint("user", i)).with("X-Conversation-Id", "same")
			user.do(chatRoute, ask(word, false)).is(http.StatusOK, word)
			user.do(chatRoute, `{"messages":[{"role":"user","content":"`+word+`"},{"role":"user","content":"Again."}]}`).is(http.StatusOK, word)
			stored := storedPlans(user)
			want.Equal(t, "plans", fmt.Sprint(len(stored), stored[0].Content), "1"+word)
		})
	}
	users.Wait()

	anonymous := len(model.Requests())
	for range 2 {
		c.as("acme-app", "").do(chatRoute, `{"messages":[{"role":"user","content":"hello"},{"role":"user","content":"Again."}]}`).is(http.StatusOK)
		c.as("acme-app", "").do(chatRoute, ask("hello", false)).is(http.StatusOK)
	}
	for _, request := range model.Requests()[anonymous:] {
		want.NotIn(t, request.System, "## Plan")
	}
	want.Equal(t, "plans that an anonymous caller can list", len(storedPlans(c.as("acme-app", ""))), 0)
}

func TestAHeaderWinsOverTheBodysUser(t *testing.T) {
	c, _ := startScripted(t, service.Config{}, callPlan, writePlan, callPlan, writePlan)
	const body = `{"user":"a.b *>\u0000","messages":[{"role":"user","content":"Plan."}]}`
	c.do(chatRoute, body).is(http.StatusOK)
	c.with("X-User-Id", "header").do(chatRoute, body).is(http.StatusOK)
	stored := storedPlans(c)
	want.Equal(t, "owners", stored[0].User+"|"+stored[1].User, "header|a.b *>\x00")
}

func TestWithTheStoreDownChatGoesOnAndSaysSo(t *testing.T) {
	c, _ := startScripted(t, service.Config{}, callPlan, writePlan)
	want.NoError(t, c.service.Bus().Close())
	c.with("X-Conversation-Id", "c").do(chatRoute, ask("Plan it.", false)).is(http.StatusOK, "Export", "not saved")
	c.do("GET /readyz", "").is(http.StatusOK, "degraded")
	c.do("GET /api/plans", "").is(http.StatusServiceUnavailable, "store_unavailable")
}
