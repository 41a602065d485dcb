package main

import (
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func TestChatResumesAConversationAlsoAfterAFailure(t *testing.T) {
	model := useModel(t, script.Say("Noted."), script.Fail(runtime.ErrAuth), script.Say("You have 63."))
	deputy(t, "We have 63 seats.\r\n", "chat", "--conversation", "move").prints("Noted.\n")

	failed := deputy(t, "Hello?\n", "chat", "--conversation", "move")
	want.Equal(t, "status", failed.status, 1)
	want.In(t, failed.stderr, "user: We have 63 seats.\n", "credentials")

	want.Equal(t, "output", deputy(t, "How many?\n", "chat", "--conversation", "move").prints(), "You have 63.\n")
	want.Equal(t, "first message", model.Requests()[2].Messages[0].Text, "We have 63 seats.")
}
