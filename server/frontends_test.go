package server_test

import (
	"testing"

	"github.com/deputy/deputy/internal/want"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

func TestEditingOrRegeneratingNeverBringsBackTheAbandonedPlan(t *testing.T) {
	for name, headers := range map[string][]string{
		"Open WebUI": {"X-OpenWebUI-User-Id", "ann", "X-OpenWebUI-Chat-Id", "c1"},
		"LibreChat":  {"X-User-Id", "ann", "X-Conversation-Id", "c1"},
	} {
		t.Run(name, func(t *testing.T) {
			plan := script.Call("plan", `{"task":"Plan it."}`)
			c, model := startScripted(t, service.Config{Keys: testKeys},
				plan, script.Think("", "1. Lisbon by train"), plan, script.Think("", "1. Lisbon by air"))
			model.Otherwise = script.Say("OK.")
			chat := &frontEnd{client: c.as("acme-app", "").with(headers...)}
			chat.talk("Plan Lisbon")
			chat.history = nil
			chat.talk("Plan Lisbon") // regenerated
			chat.talk("Thanks")
			want.In(t, model.Requests()[4].System, "Lisbon by air")
			for _, request := range model.Requests()[2:] {
				want.NotIn(t, promptOf(request), "by train")
			}
			chat.history = nil
			chat.talk("Tell me about Oslo") // edited
			chat.talk("Go on")
			for _, request := range model.Requests()[5:] {
				want.NotIn(t, promptOf(request), "Lisbon")
			}
		})
	}
}
