package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/want"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

// The backup holds every kind of stream as the first format wrote it. Never write it again: add another beside it.
func TestDataOfTheFirstFormatCarriesOn(t *testing.T) {
	const planID, executionID = "hcwzu77ymb76akgusmj4vplrmanu32lgtrikvhhitjjeysvn", "n6265iilanvgqigcsmj4vplrmanu32lgtrikvhhitjjeysvn"
	shop := openShop(t)
	config := shop.config(t)
	config.Memory, config.Keys = true, testKeys
	c, model := startScripted(t, config, script.Say("Welcome back."))
	model.Otherwise = script.Say("It is closed.") // the bot reports the execution, if the test lasts that long
	_, err := c.service.Restore(t.Context(), "testdata/format1.backup")
	want.NoError(t, err)
	c = c.working()
	user, operator := c.as("acme-app", "u1"), c.as("acme-ops", "")

	user.do("GET /api/plans/"+planID, "").is(http.StatusOK, `"content":"1. FIRST-FORMAT"`)
	user.do("GET /api/conversations/c1/messages", "").is(http.StatusOK, `"name":"remember"`, "Done: FIRST-FORMAT")
	user.do("POST /api/conversations/c2/messages", `{"content":"Hello."}`).is(http.StatusOK, "Welcome back.")
	request := model.Requests()[0]
	want.In(t, request.System+request.Messages[0].Text, "FIRST-FORMAT")

	operator.do("GET /api/executions/"+executionID, "").is(http.StatusOK, `"status":"waiting"`)
	operator.do("POST /api/plans/"+executionID+"/approve", `{"version":2}`).is(http.StatusOK)
	for next, state := operator.events(t.Context(), "GET /api/executions/"+executionID+"/watch", ""), ""; !strings.Contains(state, `"completedAt":"`); {
		_, state = next()
	}
	want.Equal(t, "calls", shop.log(), `/close u1 {"order":"FIRST-FORMAT","customer":"u1"};`)
}
