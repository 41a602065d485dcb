package traces_test

import (
	"testing"

	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service/traces"
)

func TestAHistoryWithNoConversationIDIsStoredOnce(t *testing.T) {
	r, history, caller := newRig(t, traces.Config{}, bus.Config{}), dialogue(601), journal.Scope{Tenant: "acme"}
	r.run(caller, chatting(t), history[:581]...)
	first := len(r.stored())
	var id string
	for length := 583; length <= len(history); length += 2 {
		id = r.run(caller, chatting(t), history[:length]...)
	}
	if perTurn := (len(r.stored()) - first) / 10; perTurn > first/8 {
		t.Errorf("the first turn stored %d bytes, and each later one %d", first, perTurn)
	}
	content := r.read(caller, id).Spans[1].Content
	want.Equal(t, "whole", !content.Lost && len(content.History) == len(history), true)
}

func TestATraceKeepsNamesAndFiles(t *testing.T) {
	r, history := newRig(t, traces.Config{}, bus.Config{}), dialogue(301)
	r.run(ann, chatting(t), history...)
	history[10].Name, history[200].Files = "bea", []runtime.File{{Name: "a.pdf", URL: "https://example.com/a.pdf"}}
	shown := r.read(ann, r.run(ann, chatting(t), history...)).Spans[1].Content.History
	want.Equal(t, "name", shown[10].Message.Name, "bea")
	want.Equal(t, "files", len(shown[200].Message.Files), 1)
}
