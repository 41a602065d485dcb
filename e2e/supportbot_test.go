//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/models/modeltest"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func TestE2ETheSupportBotExampleCancelsAnOrderAndHandsOff(t *testing.T) {
	model := script.New(t, script.Call("list_orders", "{}"), script.Call("cancel_order", `{"order":"A-1002"}`), script.Say("It has not shipped."),
		script.Say("It is <b>cancelled</b>."), script.Call("hand_off", `{"summary":"Wants to return the tent."}`))
	data := t.TempDir()
	shop := launch(t, exec.CommandContext(t.Context(), build(t, "examples/supportbot"),
		"-listen", "127.0.0.1:0", "-data", data, "-model", "vllm/test", "-base-url", modeltest.New(t, model).URL))
	b := newBrowser(t)
	b.open(shop.url)
	b.press("input", "Cancel my stove\r")
	b.see("#messages", "It has not shipped.")
	b.see("#messages", `"order":"A-1002"`)
	b.press("input", "approve\r")
	b.see("#messages", "It is <b>cancelled</b>.")
	asked := model.Requests()[3]
	want.In(t, asked.System, "Acme Outdoor support policy")
	want.In(t, asked.Messages[len(asked.Messages)-1].Text, `"status":"cancelled"`)

	b.press("input", "I want to return the tent\r")
	b.see("#messages", "a member of our team")
	staff := serve(t, "--data", data)
	var queue memory.Page
	want.NoError(t, json.Unmarshal([]byte(staff.do("GET /api/conversations?status=paused", "")), &queue))
	want.Equal(t, "summary", queue.Conversations[0].Takeover.Summary, "Wants to return the tent.")
	staff.do("POST"+messagesOf(queue.Conversations[0].ID), `{"role":"staff","content":"I have sent you a label."}`)
	b.see("#messages .staff", "I have sent you a label.")

	b.click("#erase")
	b.await(`"lines: " + document.querySelectorAll("#messages p").length`, "lines: 0")
	want.In(t, staff.do("GET /api/conversations", ""), `"conversations":[]`)
}

func TestE2ETheConfigOnlyExampleAnswersFromItsPolicy(t *testing.T) {
	model := script.New(t, script.Say("Within 14 days."))
	p := serve(t, append(modelFlags(t, model), "--config", "../examples/config-only/deputy.yaml")...)
	want.Equal(t, "reply", p.ask("c1", "Can I get a refund?", "X-User-Id", "ann"), "Within 14 days.")
	want.In(t, model.Requests()[0].System, "A first payment is refunded in full")
}

func TestE2EAServerErasesWhatIsPastItsRetention(t *testing.T) {
	config := filepath.Join(t.TempDir(), "deputy.yaml")
	want.NoError(t, os.WriteFile(config, []byte("retention: 2s"), 0o600))
	p := serve(t, append(modelFlags(t, script.New(t, script.Say("Hello."))), "--config", config)...)
	want.Equal(t, "reply", p.ask("c1", "hi"), "Hello.")
	for deadline, poll := time.After(patience), time.Tick(100*time.Millisecond); ; {
		select {
		case <-deadline:
			t.Fatal("the conversation is still stored")
		case <-poll:
			if _, err := p.try("GET"+messagesOf("c1"), ""); err != nil {
				want.In(t, err.Error(), "404")
				return
			}
		}
	}
}
