package server_test

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

// standIn plays Chatwoot: it signs webhooks, and takes the calls that a bot's token may make.
type standIn struct {
	client
	calls    chan string
	failures atomic.Int32
	revoked  atomic.Bool
}

func startChatwoot(t *testing.T, steps ...script.Step) (*standIn, *script.Model) {
	t.Setenv("BOT_TOKEN", "token")
	t.Setenv("BOT_SECRET", "secret")
	s, mux := &standIn{calls: make(chan string, 16)}, http.NewServeMux()
	mux.HandleFunc("POST /api/v1/accounts/3/conversations/12/{action}", func(w http.ResponseWriter, r *http.Request) {
		// Rails would take either spelling, but nginx lets only this one through.
		if body, _ := io.ReadAll(r.Body); r.Header.Get("Api-Access-Token") != "token" || s.revoked.Load() {
			http.Error(w, `{"error":"Invalid Access Token"}`, http.StatusUnauthorized)
		} else if s.failures.Add(-1) >= 0 {
			w.WriteHeader(http.StatusBadGateway)
		} else {
			s.calls <- r.PathValue("action") + " " + string(body)
		}
	})
	api := httptest.NewServer(mux)
	t.Cleanup(api.Close)
	c, model := startScripted(t, service.Config{
		Keys: testKeys, Chatwoot: &service.ChatwootConfig{URL: api.URL + "/", Account: 3, TokenEnv: "BOT_TOKEN", SecretEnv: "BOT_SECRET", Tenant: "acme"},
	}, steps...)
	s.client = c.working()
	return s, model
}

func (s *standIn) signed(secret string, at time.Time, body string) response {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "%d.%s", at.Unix(), body)
	return s.with("X-Chatwoot-Timestamp", fmt.Sprint(at.Unix()), "X-Chatwoot-Signature", fmt.Sprintf("sha256=%x", mac.Sum(nil))).do("POST /chatwoot", body)
}

func (s *standIn) hook(body string) {
	s.t.Helper()
	s.signed("secret", time.Now(), body).is(http.StatusOK)
}

const (
	fromCustomer = `"message_type":"incoming","private":false,"sender":{"id":7,"name":"Ann"}`
	fromStaff    = `"message_type":"outgoing","private":false,"sender":{"id":2,"name":"Sam","type":"user"}`
)

func created(id int, status, from, content string) string {
	return fmt.Sprintf(`{"event":"message_created","id":%d,"content":%q,%s,"content_attributes":{},"source_id":null,"account":{"id":3,"name":"Acme"},
		"conversation":{"id":12,"status":%q,"meta":{"sender":{"id":7,"type":"contact"},"assignee":null}}}`, id, content, from, status)
}

func TestChatwootGetsOneReplyToARepeatedWebhook(t *testing.T) {
	slow := newGate()
	s, _ := startChatwoot(t, slow.before(script.Say("Hello {{contact.email}}.")), script.Say("Bye."))
	message := created(1, "pending", fromCustomer, "hi")
	s.do("POST /chatwoot", message).is(http.StatusUnauthorized, "signature")
	s.signed("guess", time.Now(), message).is(http.StatusUnauthorized, "signature")
	s.signed("secret", time.Now().Add(-6*time.Minute), message).is(http.StatusUnauthorized, "five minutes")
	s.signed("secret", time.Now(), strings.Replace(message, `"id":3`, `"id":4`, 1)).is(http.StatusForbidden, "account")

	s.hook(message) // answered while the model is still held
	s.hook(message)
	s.failures.Store(2)
	close(slow.open)
	reply := <-s.calls
	want.In(t, reply, `messages {"content":"Hello `, `"message_type":"outgoing","private":false}`)
	want.NotIn(t, reply, "{{")

	s.hook(message)
	s.hook(created(2, "pending", `"message_type":"outgoing","sender":{"id":1,"type":"agent_bot"}`, "its own reply"))
	s.hook(created(3, "pending", strings.Replace(fromStaff, "false", "true", 1), "a private note"))
	s.hook(`{"event":"webwidget_triggered","id":5,"current_conversation":null}`)
	s.hook(created(4, "pending", fromCustomer+`,"attachments":[{"file_type":"image"}]`, ""))
	want.In(t, <-s.calls, "Bye.")
	stored := s.as("acme-ops", "").do("GET /api/conversations/chatwoot-12/messages", "").is(http.StatusOK, "attachment (image)").body
	want.Equal(t, "messages", strings.Count(stored, `"role"`), 4)
}

func TestChatwootStaffGetThePlanAndCanGiveTheConversationBack(t *testing.T) {
	s, model := startChatwoot(t, script.Call("plan", `{"task":"Move."}`), script.Think("", "1. Export"),
		script.Call("hand_off", `{"summary":"Wants a discount.","constraints":["63 seats"]}`), script.Say("Sam agreed."), script.Say("Welcome back."))
	s.hook(created(1, "pending", fromCustomer, "a person, please"))
	want.In(t, <-s.calls, "1. Export", `"private":false`)
	want.Equal(t, "hand-off", <-s.calls, `toggle_status {"status":"open"}`)
	want.In(t, <-s.calls, "Wants a discount.", "- 63 seats", `plan:\n1. Export`, `"private":true`)

	s.hook(created(2, "open", fromStaff, "10% off"))
	s.hook(created(3, "open", fromCustomer, "how much?"))
	s.hook(`{"event":"conversation_status_changed","id":12,"status":"pending","meta":{"sender":{"id":7}}}`)
	want.In(t, <-s.calls, "Sam agreed.")
	want.In(t, promptOf(model.Requests()[3]), "staff] 10% off\nhow much?")

	s.hook(`{"event":"conversation_resolved","id":12,"status":"resolved","meta":{"sender":{"id":7}}}`)
	s.hook(created(4, "pending", fromCustomer, "me again"))
	want.In(t, <-s.calls, "Welcome back.")
}

func TestOpeningAChatwootConversationStopsTheBotMidAnswer(t *testing.T) {
	slow := newGate()
	s, _ := startChatwoot(t, slow.before(script.Say("late")))
	s.hook(created(1, "pending", fromCustomer, "hi"))
	<-slow.reached
	s.hook(`{"event":"conversation_opened","id":12,"status":"open","meta":{"sender":{"id":7}}}`)
	<-slow.cancelled
}

func TestALateChatwootWebhookDoesNotTakeTheConversationFromStaff(t *testing.T) {
	s, _ := startChatwoot(t, script.Say("Back again."))
	at := func(time, body string) string {
		return strings.Replace(body, `"status":`, `"updated_at":`+time+`,"status":`, 1)
	}
	const changed = `{"event":"conversation_status_changed","id":12,"status":%q,"meta":{"sender":{"id":7}}}`
	s.hook(at("1800000002.25", fmt.Sprintf(changed, "open")))
	s.hook(at("1800000004.25", fmt.Sprintf(changed, "open")))
	s.hook(at("1800000001.5", created(1, "pending", fromCustomer, "hi")))
	s.hook(at("1800000004.125", fmt.Sprintf(changed, "pending")))
	s.as("acme-ops", "").do("GET /api/conversations/chatwoot-12/messages", "").is(http.StatusOK, `"hi"`, `"paused":true`)
	s.hook(at("1800000004.5", created(2, "pending", fromCustomer, "anyone?")))
	want.In(t, <-s.calls, "Back again.")
}

// on sets the channel of a webhook's conversation.
func on(channel, body string) string {
	return strings.Replace(body, `"status":`, channel+`,"status":`, 1)
}

func withAttributes(attributes, body string) string {
	return strings.Replace(body, `"content_attributes":{}`, `"content_attributes":`+attributes, 1)
}

func (s *standIn) stored() response {
	s.t.Helper()
	return s.as("acme-ops", "").do("GET /api/conversations/chatwoot-12/messages", "")
}

func TestAWrongChatwootTokenShowsUntilItIsMended(t *testing.T) {
	s, _ := startChatwoot(t, script.Say("Hello."))
	s.revoked.Store(true)
	s.hook(created(1, "pending", fromCustomer, "hi"))
	s.awaitRecord("message:undelivered")
	s.do("GET /readyz", "").is(http.StatusOK, "degraded", "chatwoot")
	s.as("acme-ops", "").do("GET /api/conversations?status=delayed", "").is(http.StatusOK, "chatwoot-12", "401", "token_env")

	s.revoked.Store(false)
	want.In(t, <-s.calls, "Hello.")
	s.awaitRecord("message:delivered")
	s.do("GET /readyz", "").is(http.StatusOK, `"ok"`)
	want.NotIn(t, s.stored().is(http.StatusOK).body, "delay")
}

func TestAnAutomaticMailIsStoredAndNotAnswered(t *testing.T) {
	s, model := startChatwoot(t, script.Say("Welcome back."))
	s.hook(withAttributes(`{"email":{"subject":"Out of office","auto_reply":true}}`, created(1, "pending", fromCustomer, "I am away")))
	conversation, err := s.service.Conversation(journal.WithScope(t.Context(), journal.Scope{Tenant: "acme", Conversation: "chatwoot-12", Operator: true}))
	want.NoError(t, err)
	want.Equal(t, "messages, and whether a turn is due", fmt.Sprint(len(conversation.Entries), conversation.Answering), "1 false")

	s.hook(created(2, "pending", fromCustomer, "I am back"))
	want.In(t, <-s.calls, "Welcome back.")
	want.In(t, promptOf(model.Requests()[0]), "I am away", "I am back")
}

func TestStaffWhoAnswerInAChannelsOwnAppTakeOver(t *testing.T) {
	slow := newGate()
	s, _ := startChatwoot(t, slow.before(script.Say("late")))
	s.hook(created(1, "pending", fromCustomer, "hi"))
	<-slow.reached
	const noSender = `"message_type":"outgoing","private":false,"sender":null`
	s.hook(withAttributes(`{"automation_rule_id":4}`, created(2, "pending", noSender, "a rule's message")))
	s.stored().is(http.StatusOK, `"paused":false`)
	s.hook(withAttributes(`{"external_echo":true}`, created(3, "pending", noSender+`,"attachments":[{"file_type":"image","data_url":"https://desk.example/a.jpg"}]`, "From my phone")))
	<-slow.cancelled
	s.hook(created(4, "pending", fromCustomer, "thanks"))
	s.stored().is(http.StatusOK, `"paused":true`, "From my phone", `"name":"staff"`)
}

func TestALongReplyIsSplitForItsChannel(t *testing.T) {
	long := strings.Repeat("Ünïcödé wörds gö hérè. ", 100) + strings.Repeat("長", 900)
	s, model := startChatwoot(t)
	model.Otherwise = script.Say(long)
	for i, test := range []struct {
		channel string
		limit   int
	}{
		{`"channel":"Channel::Instagram"`, 1000},
		{`"channel":"Channel::FacebookPage","additional_attributes":{"type":"instagram_direct_message"}`, 1000},
		{`"channel":"Channel::FacebookPage","additional_attributes":{}`, 2000},
	} {
		s.hook(on(test.channel, created(i+1, "pending", fromCustomer, "tell me all")))
		whole, longest := "", 0
		for len(whole) < len(long) {
			part := decode[map[string]any](t, strings.TrimPrefix(<-s.calls, "messages "))["content"].(string)
			if whole == "" && i == 0 {
				s.failures.Store(1) // what has gone is not sent again
			}
			whole, longest = whole+part, max(longest, len(part))
		}
		want.Equal(t, "the parts together", whole, long)
		want.Equal(t, "the longest part is within the limit, and near it", longest <= test.limit && longest > test.limit/2, true)
	}
}

func TestAReplyThatTheChannelLosesOpensTheConversation(t *testing.T) {
	s, _ := startChatwoot(t, script.Say("Hello."), script.Say("Again."))
	s.hook(created(1, "pending", fromCustomer, "hi"))
	<-s.calls
	updated := strings.Replace(created(2, "pending", `"message_type":"outgoing","sender":{"id":1,"type":"agent_bot"}`, "Hello."), "_created", "_updated", 1)
	s.hook(withAttributes(`{"external_error":null}`, updated))
	s.stored().is(http.StatusOK, `"paused":false`)

	failed := withAttributes(`{"external_error":"10 - This message is sent outside of allowed window."}`, updated)
	s.hook(failed)
	want.Equal(t, "hand-off", <-s.calls, `toggle_status {"status":"open"}`)
	want.In(t, <-s.calls, "outside of allowed window", `"private":true`)

	s.hook(`{"event":"conversation_status_changed","id":12,"status":"pending","meta":{"sender":{"id":7}}}`)
	s.hook(failed)
	s.hook(created(3, "pending", fromCustomer, "hello?"))
	want.In(t, <-s.calls, "Again.")
}

func TestStaffAreToldOfAHandOffThatTheModelOnlyClaims(t *testing.T) {
	s, _ := startChatwoot(t, script.Say("I have transferred you to a colleague."))
	s.hook(created(1, "pending", fromCustomer, "a person, please"))
	want.In(t, <-s.calls, "I have transferred you")
	want.Equal(t, "hand-off", <-s.calls, `toggle_status {"status":"open"}`)
	want.In(t, <-s.calls, "a person, please", `"private":true`)
}

func TestWhateverAChatwootMessageCarriesReachesTheModel(t *testing.T) {
	s, model := startChatwoot(t)
	model.Otherwise = script.Say("Seen.")
	for i, test := range []struct{ attributes, attachment, text, want string }{
		{attributes: `{"email":{"subject":"Cancel order 7","in_reply_to":null,"auto_reply":false},"cc_email":null}`, want: "Subject: Cancel order 7"},
		{attributes: `{"email":{"subject":"Re: Order 8","in_reply_to":"a@example.com"}}`, text: "Where is it?", want: "Re: Order 8"},
		{attributes: `{"in_reply_to":null,"referral":{"headline":"Spring sale"}}`, text: "This one", want: "Spring sale"},
		{attachment: `{"file_type":"location","coordinates_lat":41.15,"coordinates_long":-8.61,"fallback_title":"Porto","data_url":null}`, want: "Porto 41.15, -8.61"},
		{attachment: `{"file_type":"contact","fallback_title":"+351555","meta":{"firstName":"Rui"}}`, want: `+351555 "firstName":"Rui"`},
		{attachment: `{"file_type":"audio","data_url":"https://desk.example/a.ogg","transcribed_text":"call me"}`, want: "call me"},
		{attachment: `{"file_type":"file","data_url":"https://desk.example/blobs/x/invoice%207.pdf"}`, want: "invoice 7.pdf"},
		{attachment: `{"file_type":"image","data_url":"https://desk.example/dent.jpg"}`, want: "https://desk.example/dent.jpg"},
		{attachment: `{"file_type":"video","data_url":"https://desk.example/a.mp4"}`, want: "attachment (video)"},
	} {
		s.hook(withAttributes(cmp.Or(test.attributes, "null"), created(i+1, "pending", fromCustomer+`,"attachments":[`+test.attachment+`]`, test.text)))
		want.In(t, <-s.calls, "Seen.")
		messages := model.Requests()[i].Messages
		last := messages[len(messages)-1]
		want.In(t, fmt.Sprint(last.AsText(), last.Images), test.want)
	}
}
