package devtools_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/deputy/deputy/devtools"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

// serving has the site take queued work until the test ends.
func (s site) serving() site {
	ctx, stop := context.WithCancel(context.Background())
	var worker sync.WaitGroup
	worker.Go(func() { want.Equal(s.t, "Work", s.Work(ctx), nil) })
	s.t.Cleanup(func() { stop(); worker.Wait() })
	return s
}

// chatLog is the part of a playground's page that holds its messages.
func (s site) chatLog(path string) string {
	s.t.Helper()
	_, log, _ := strings.Cut(s.page(path), `id="log"`)
	log, _, _ = strings.Cut(log, "<footer>")
	return log
}

func TestAConfirmationInThePlaygroundIsTheTypedUsers(t *testing.T) {
	var refundedFor []string
	refund := runtime.NewTool("refund", "Refunds.", func(ctx context.Context, _ struct{}) (string, error) {
		refundedFor = append(refundedFor, journal.ScopeOf(ctx).User)
		return "refunded", nil
	})
	refund.Approval = runtime.ApprovalUser
	model := script.New(t, script.Call("refund", "{}"))
	model.Otherwise = script.Say("All right.")
	config := withModel(model)
	config.Go.Tools = []runtime.Tool{refund}
	s := open(t, config).serving()

	s.send("POST /playground/p", "user=ann&message=Refund+it")
	want.In(t, s.page("/playground/p"), "as ann", "Please confirm")
	s.send("POST /playground/p", "message=approve")
	want.Equal(t, "refunds", fmt.Sprint(refundedFor), "[ann]")

	streams, err := s.Bus().Streams(t.Context())
	want.NoError(t, err)
	var stored strings.Builder
	for _, stream := range streams {
		for record, err := range s.Bus().Read(t.Context(), journal.Key{Stream: stream}, 0) {
			want.NoError(t, err)
			stored.Write(record.Data)
		}
	}
	want.In(t, stored.String(), `"by":"ann"`)
	want.NotIn(t, stored.String(), `"by":"planner"`, `"by":"operator"`)
}

func TestThePlaygroundHandsOffLikeAnyConversation(t *testing.T) {
	config := withModel(script.New(t, script.Call("hand_off", `{"summary":"Wants a discount."}`)))
	config.Support.HandOff = true
	s := open(t, config).serving()
	s.send("POST /playground/p", "message=A+person")
	want.In(t, s.chatLog("/playground/p"), "passing you", "Staff have this conversation", "Wants a discount.")
	want.In(t, s.page("/conversations"), "Wants a discount.", "take over")
}

func TestEarlierPlaygroundChatsAreListedAndReopened(t *testing.T) {
	s := open(t, withModel(script.New(t, append(planning(), script.Say("To Bob."), script.Say("To a customer."))...))).serving()
	s.send("POST /playground/p1", "user=ann&message=Plan+the+rollout")
	s.send("POST /playground/p2", "user=bob&message=Second+chat")
	_, err := s.Send(s.as(ann), memory.Post{Text: "A real question"}, nil)
	want.NoError(t, err)

	page := s.page(s.send("GET /playground?user=eve", "").Header().Get("Location"))
	want.In(t, page, `name="user" value="eve"`, `href="playground/p1?user=ann">Plan the rollout`, `href="playground/p2?user=bob">Second chat`)
	want.NotIn(t, page, "A real question")
	log := s.chatLog("/playground/p1?user=ann")
	want.In(t, log, "Plan the rollout", "Stage it")
	want.Equal(t, "links to traces", strings.Count(log, `href="runs/`), 1)
}

func TestAWrongChatwootTokenShowsInTheInboxAndInAMetric(t *testing.T) {
	t.Setenv("BOT_TOKEN", "wrong")
	t.Setenv("BOT_SECRET", "secret")
	desk := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	t.Cleanup(desk.Close)
	config := withModel(script.New(t, script.Say("Hello.")))
	config.Chatwoot = &service.ChatwootConfig{URL: desk.URL, Account: 1, TokenEnv: "BOT_TOKEN", SecretEnv: "BOT_SECRET"}
	s, registry := open(t, config).serving(), prometheus.NewPedanticRegistry()
	devtools.NewMetrics(registry).Watch(s.Service)

	const body = `{"event":"message_created","id":1,"content":"hi","message_type":"incoming","sender":{"id":7},"conversation":{"id":12,"status":"pending"}}`
	now, mac := fmt.Sprint(time.Now().Unix()), hmac.New(sha256.New, []byte("secret"))
	fmt.Fprintf(mac, "%s.%s", now, body)
	header := http.Header{"X-Chatwoot-Timestamp": {now}, "X-Chatwoot-Signature": {fmt.Sprintf("sha256=%x", mac.Sum(nil))}}
	want.NoError(t, s.Chatwoot().Receive(t.Context(), header, []byte(body)))
	for record, err := range s.Bus().Follow(t.Context(), journal.Key{Stream: memory.ConversationStream}, 0) {
		if want.NoError(t, err); record.Kind == "message:undelivered" {
			break
		}
	}

	want.In(t, s.page("/conversations"), "401 Unauthorized", "retrying")
	want.In(t, s.page("/conversation?id=chatwoot-12&user=chatwoot-7"), "token_env")
	metrics := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(metrics, httptest.NewRequest(http.MethodGet, "/", nil))
	want.In(t, metrics.Body.String(), `deputy_degraded{part="chatwoot"} 1`, `deputy_degraded{part="store"} 0`)
}
