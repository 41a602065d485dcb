//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

// desk is a support bot's surroundings: its model, its tools and its data directory.
type desk struct {
	t    *testing.T
	args []string

	mu      sync.Mutex
	actions []string // the path and the conversation of each tool call
}

func newDesk(t *testing.T, model script.Step) *desk {
	d, scripted := &desk{t: t}, script.New(t)
	scripted.Otherwise = model
	tools := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.actions = append(d.actions, r.URL.Path+" "+r.Header.Get("X-Conversation-Id"))
		fmt.Fprint(w, "receipt 1")
	}))
	t.Cleanup(tools.Close)
	config := filepath.Join(t.TempDir(), "deputy.yaml")
	want.NoError(t, os.WriteFile(config, fmt.Appendf(nil, `
support: {lease: 1s}
tools:
  - {name: refund, url: "%[1]s/refund"}
  - {name: cancel, url: "%[1]s/cancel", approval: user}
`, tools.URL), 0o600))
	d.args = append(modelFlags(t, scripted), "--config", config, "--data", t.TempDir())
	return d
}

// serve starts one more process on the desk's one NATS.
func (d *desk) serve() *process { return serve(d.t, d.args...) }

func (d *desk) count(action string) (n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, done := range d.actions {
		if done == action {
			n++
		}
	}
	return n
}

func messagesOf(conversation string) string {
	return " /api/conversations/" + conversation + "/messages"
}

func (p *process) tell(conversation, text string, headers ...string) (outcome memory.Outcome, _ error) {
	body, err := p.try("POST"+messagesOf(conversation), fmt.Sprintf(`{"content":%q}`, text), headers...)
	if err != nil {
		return outcome, err
	}
	return outcome, json.Unmarshal([]byte(body), &outcome)
}

// ask posts a message under its own text as the key, so that asking again waits for the same answer.
func (p *process) ask(conversation, text string, headers ...string) string {
	p.t.Helper()
	outcome, err := p.tell(conversation, text, append(headers, "Idempotency-Key", text)...)
	want.NoError(p.t, err)
	return outcome.Reply
}

func (p *process) spoken(conversation string) (texts []string) {
	var stored memory.Outcome
	want.NoError(p.t, json.Unmarshal([]byte(p.do("GET"+messagesOf(conversation), "")), &stored))
	for _, m := range stored.Messages {
		if m.Role != runtime.RoleTool && m.Text != "" {
			texts = append(texts, m.Text)
		}
	}
	return texts
}

// clerk is a model that calls the tool which a message starts with, and then repeats the message.
func clerk(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	turns := runtime.UserTurns(request.Messages)
	said, _, _ := strings.Cut(want.Undated(turns[len(turns)-1]), "\n\n##")
	if tool, _, _ := strings.Cut(said, " "); (tool == "refund" || tool == "cancel") && request.Messages[len(request.Messages)-1].Role == runtime.RoleUser {
		return script.Call(tool, "{}")(ctx, request, stream)
	}
	return script.Say("re: ", strings.ReplaceAll(said, "\n\n", "+"))(ctx, request, stream)
}

// held is a clerk that tells of each call about "slow", and waits to be let go on.
type held struct{ reached, release, cancelled chan struct{} }

func hold() held { return held{make(chan struct{}, 9), make(chan struct{}), make(chan struct{}, 9)} }

func (h held) clerk(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	if strings.HasSuffix(want.Undated(request.Messages[len(request.Messages)-1].Text), "slow") {
		h.reached <- struct{}{}
		select {
		case <-h.release:
		case <-ctx.Done():
			h.cancelled <- struct{}{}
			return runtime.Reply{}, ctx.Err()
		}
	}
	return clerk(ctx, request, stream)
}

func TestE2ETwoProcessesShareTheirConversations(t *testing.T) {
	h := hold()
	d := newDesk(t, h.clerk)
	both, async := []*process{d.serve(), d.serve()}, []string{"Prefer", "respond-async"}
	for round := range 4 { // so that each process gets each part
		one, two := both[round%2], both[1-round%2]

		burst := fmt.Sprint("burst", round)
		one.ask(burst, "slow", async...)
		<-h.reached
		two.ask(burst, "slow", async...) // a retry during the run
		two.ask(burst, "ref K-204", async...)
		one.ask(burst, "to Tuesday", async...)
		h.release <- struct{}{}
		want.Equal(t, "last reply", two.ask(burst, "to Tuesday"), "re: ref K-204+to Tuesday")
		want.Equal(t, "a retry after the run", two.ask(burst, "slow"), "re: slow")
		want.Equal(t, "history", strings.Join(one.spoken(burst), "|"), "slow|re: slow|ref K-204|to Tuesday|re: ref K-204+to Tuesday")
		want.In(t, one.do("POST"+messagesOf(burst), `{"content":"thanks"}`, "Accept", "text/event-stream"), "event: delta", "event: done")

		taken := fmt.Sprint("taken", round)
		one.ask(taken, "slow", async...)
		<-h.reached
		two.do("POST /api/conversations/"+taken+"/pause", "")
		<-h.cancelled
		one.do("POST"+messagesOf(taken), `{"role":"staff","content":"Sam here"}`)
		want.Equal(t, "reply while paused", two.ask(taken, "hello"), "")
		one.do("POST /api/conversations/"+taken+"/resume", "")
		two.ask(taken, "hello")
		want.Equal(t, "history", strings.Join(one.spoken(taken), "|"), "slow|Sam here|hello|re: hello")

		confirmed := fmt.Sprint("confirmed", round)
		want.In(t, one.ask(confirmed, "cancel my booking"), "    cancel {}", `Reply "approve"`)
		want.In(t, two.ask(confirmed, "wait, is there a fee?"), "re: wait", `Reply "approve"`)
		want.Equal(t, "calls before the approval", d.count("/cancel "+confirmed), 0)
		want.Equal(t, "reply", one.ask(confirmed, "approve"), "re: approve")
		two.ask(confirmed, "Approve")
		want.Equal(t, "calls", d.count("/cancel "+confirmed), 1)
	}
	want.Equal(t, "runs too many", len(h.reached), 0)
}

func TestE2EAStoppingProcessFinishesItsTurn(t *testing.T) {
	h := hold()
	p := newDesk(t, h.clerk).serve()
	var customer sync.WaitGroup
	customer.Go(func() { want.Equal(t, "reply", p.ask("c", "slow"), "re: slow") })
	<-h.reached
	want.NoError(t, p.command.Process.Signal(syscall.SIGTERM))
	for err := error(nil); err == nil; _, err = p.try("GET /healthz", "") { //nolint:revive // until it has stopped listening
	}
	h.release <- struct{}{}
	customer.Wait()
	<-p.logged
	want.NoError(t, p.command.Wait())
}

func TestE2EKillsDuringTurnsLoseAndRepeatNothing(t *testing.T) {
	const kills, customers = 25, 8
	d := newDesk(t, clerk)
	var current atomic.Pointer[process]
	var over atomic.Bool
	var interrupted atomic.Int64
	current.Store(d.serve())

	// Each conversation has three messages. A customer who gets no answer sends the same again, as a webhook would.
	messages := []string{"hello", "refund please", "thanks"}
	var finished sync.Map
	var talking sync.WaitGroup
	for customer := range customers {
		talking.Go(func() {
			for n := 0; !over.Load(); n++ {
				conversation := fmt.Sprint(customer, "-", n)
				for _, text := range messages {
					for tried := (*process)(nil); ; time.Sleep(5 * time.Millisecond) {
						if p := current.Load(); p != tried {
							outcome, err := p.tell(conversation, text, "Idempotency-Key", text)
							if err == nil {
								want.Equal(t, "reply", outcome.Reply, "re: "+text)
								break
							}
							tried = p
							interrupted.Add(1)
						}
					}
				}
				finished.Store(conversation, nil)
			}
		})
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range kills {
		time.Sleep(time.Duration(50+random.IntN(1500)) * time.Millisecond)
		current.Load().kill()
		current.Store(d.serve())
	}
	over.Store(true)
	talking.Wait()

	conversations, unsent := 0, 0
	for key := range finished.Range {
		conversation := key.(string)
		if got := current.Load().spoken(conversation); !slices.Equal(got, []string{"hello", "re: hello", "refund please", "re: refund please", "thanks", "re: thanks"}) {
			t.Errorf("conversation %s is %q", conversation, got)
		}
		switch calls := d.count("/refund " + conversation); {
		case calls == 0: // killed between recording the call and sending it
			unsent++
			want.In(t, current.Load().do("GET"+messagesOf(conversation), ""), "outcome is unknown")
		case calls > 1:
			t.Errorf("conversation %s was refunded %d times", conversation, calls)
		}
		conversations++
	}
	t.Logf("%d kills interrupted %d requests in %d conversations; %d refunds were recorded and never sent", kills, interrupted.Load(), conversations, unsent)
	want.Equal(t, "requests were interrupted", interrupted.Load() >= kills, true)
}
