package server_test

import (
	"net/http"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func TestARequestAfterStaffAnsweredAFailedTurnIsANewTurn(t *testing.T) {
	c, calls, _ := card(t, false, lock, script.Fail(&runtime.ModelError{Kind: runtime.ErrQuota}), lock, okay)
	c.say("lock my card").is(http.StatusOK, `"handedOff":true`)
	c.do("POST /api/conversations/c1/messages", `{"role":"staff","content":"It was locked, and I have unlocked it."}`).is(http.StatusCreated)
	c.do("POST /api/conversations/c1/resume", "").is(http.StatusOK)
	c.say("lock my card").is(http.StatusOK, "OK.")
	want.Equal(t, "calls", calls(), "lock lock")
}
