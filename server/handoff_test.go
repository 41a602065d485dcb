package server_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

func TestOnlyAReplyThatPromisesStaffIsAHandOff(t *testing.T) {
	tests := []struct {
		reply    string
		handsOff bool
	}{
		{"I have transferred you.", true},
		{"Sorry about that! I’m now connecting you with one of our human agents.", true},
		{"Let me put you through to our billing team. Anything else?", true},
		{"I've escalated your case to a specialist, who will write to you.", true},
		{"YOU ARE BEING TRANSFERRED TO A HUMAN AGENT. PLEASE HOLD ON.", true},
		{"Transferring you now.", true},
		{"Gut. Ich verbinde Sie.", true},
		{"Shall I transfer you to a colleague?", false},
		{"I can transfer you to a colleague.", false},
		{"If that fails, I will transfer you to a colleague.", false},
		{"I have not transferred you to an agent.", false},
		{"I have transferred $50 to your savings account.", false},
		{"I have transferred you to the later flight.", false},
		{"You will be connected to the internet.", false},
	}
	var steps []script.Step
	for _, test := range tests {
		steps = append(steps, script.Say(test.reply))
	}
	c, _ := startScripted(t, service.Config{Support: service.SupportConfig{HandOff: true, HandOffMessage: "Ich verbinde Sie."}}, steps...)
	c.working()
	for i, test := range tests {
		outcome, err := c.service.Send(journal.WithScope(t.Context(), journal.Scope{Conversation: fmt.Sprint(i)}), memory.Post{Text: "help"}, nil)
		want.NoError(t, err)
		want.Equal(t, test.reply, outcome.HandedOff, test.handsOff)
	}
}

func TestTheBotAnswersAHandOffThatStaffGiveBackUnanswered(t *testing.T) {
	c, model := startScripted(t, service.Config{Support: service.SupportConfig{HandOff: true}},
		script.Call("hand_off", `{"summary":"Asks for the hours."}`), script.Say("Nine to five."), script.Say("Bye."))
	c.working().say("When are you open?").is(http.StatusOK, `"handedOff":true`)
	c.do("POST /api/conversations/c1/resume", "").is(http.StatusOK, `"paused":false`)
	c.awaitRecord("Nine to five.")
	c.say("thanks").is(http.StatusOK, "Bye.")
	want.In(t, promptOf(model.Requests()[1]), "When are you open?", "given this conversation back")
	want.NotIn(t, promptOf(model.Requests()[2]), "given this conversation back")
}
