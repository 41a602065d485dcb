package server_test

import (
	"archive/zip"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

// What testdata/format1-waiting.* hold: see the README beside them.
const (
	oldPendingPlan  = "/api/plans/bxx6r4vk4jiwnw5zvsxxp7lco7nqz37mxrbwukkpjgfuyhqy"
	oldApprovedPlan = "/api/plans/rvrgcbfrku3majavvsxxp7lco7nqz37mxrbwukkpjgfuyhqy"

	oldTwoGatedCalls = "6glpvvyl3ws6jbgevsxxp7lco7nqz37mxrbwukkpjgfuyhqy"
	oldGatedInChat   = "tbl7wgblqg6swnyn64mhhuepnaehly2v26lfa22fnvswrhtj"
	oldConfirmStored = "pzgqqnsasnnwju3fsyiliqro5cpa4gg27fte7sn6fm5vqkoe"
	oldConfirmKept   = "zyzhd53z6gxoo4oxhluqxmegdgknchcb7fte7sn6fm5vqkoe"
	oldUnknownStep   = "nlmooddpvrp6igltvsxxp7lco7nqz37mxrbwukkpjgfuyhqy"
	oldKilledInStep  = "babpaummbitmg5llvsxxp7lco7nqz37mxrbwukkpjgfuyhqy"

	oldKeptReply = "Noted.\n\nPlease confirm. This has not been done yet:\n\n    cancel {\"order\":\"K1\",\"customer\":\"cat\"}\n\n" +
		`Reply "approve" to go ahead, or "reject" to drop it. (Reference ZYZHD5-2)`
)

func TestWorkThatWaitsInTheFirstFormatFinishes(t *testing.T) {
	t.Run("data directory", func(t *testing.T) {
		archive, err := zip.OpenReader("testdata/format1-waiting.zip")
		want.NoError(t, err)
		defer archive.Close()
		dir := t.TempDir()
		want.NoError(t, os.CopyFS(dir, archive))
		startUpgraded(t, dir).finishAll()
	})
	t.Run("backup", func(t *testing.T) {
		u := startUpgraded(t, t.TempDir())
		_, err := u.service.Restore(t.Context(), "testdata/format1-waiting.backup")
		want.NoError(t, err)
		u.finishAll()
	})
}

// upgraded is today's server on the old data.
type upgraded struct {
	client
	shop  *shop
	model *script.Model
}

func startUpgraded(t *testing.T, data string) upgraded {
	shop, path := openShop(t), filepath.Join(t.TempDir(), "deputy.yaml")
	want.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `
memory: true
tools:
  - {name: refund, url: "%[1]s/refund", parameters: &order {type: object, properties: {order: {type: string}, customer: {type: string}}}}
  - {name: charge, url: "%[1]s/charge", parameters: *order}
  - {name: close, url: "%[1]s/close", parameters: *order, bind: {customer: user}, approval: operator}
  - {name: cancel, url: "%[1]s/cancel", parameters: *order, bind: {customer: user}, approval: user}
`, shop.url), 0o600))
	config, err := service.LoadConfig(path)
	want.NoError(t, err)
	config.Data, config.Keys = data, testKeys
	c, model := startScripted(t, config)
	model.Otherwise = followOrders
	return upgraded{c, shop, model}
}

var orderGiven = regexp.MustCompile(`^(Refund|Charge|Close|Cancel) (\w+)`)

// followOrders calls the tool that the newest message names, whatever has happened before.
func followOrders(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	step, newest := script.Say("Noted."), request.Messages[len(request.Messages)-1]
	switch order := orderGiven.FindStringSubmatch(newest.Text); {
	case len(request.Tools) == 0:
		step = script.Think("", "1. Pack the boxes\n2. Book the van\n3. Load it")
	case newest.Role != runtime.RoleUser:
	case strings.HasPrefix(newest.Text, "Plan "):
		step = script.Call("plan", `{"task":"Plan the move"}`)
	case order != nil:
		step = script.Call(strings.ToLower(order[1]), fmt.Sprintf(`{"order":%q}`, order[2]))
	}
	return step(ctx, request, stream)
}

func (u upgraded) finishAll() {
	u.working()
	u.checkPlans()
	u.checkConversations()
	u.awaitExecution(oldKilledInStep, `"status":"unknown"`)
	u.await("/api/conversations/killed/messages/1", `"status":"answered"`)
	want.Equal(u.t, "calls before anyone has decided", u.shop.log(), "")

	ops, cat := u.as("acme-ops", ""), u.as("acme-app", "cat")
	waiting := []string{oldTwoGatedCalls, oldGatedInChat, oldConfirmStored, oldConfirmKept, oldUnknownStep, oldKilledInStep}
	ops.do("GET /api/executions?status=waiting", "").is(http.StatusOK, waiting...)
	ops.do("GET /api/plans/"+oldTwoGatedCalls, "").is(http.StatusOK, `"approval":"pending"`, "T1", "T2")
	u.as("acme-app", "ann").do("POST /api/plans/"+oldTwoGatedCalls+"/approve", `{"version":2}`).is(http.StatusForbidden)
	ops.do("POST /api/plans/"+oldTwoGatedCalls+"/approve", `{"version":2}`).is(http.StatusOK)
	ops.do("POST /api/plans/"+oldGatedInChat+"/approve", `{"version":2}`).is(http.StatusOK)
	cat.do("POST /api/conversations/stored/messages", `{"content":"approve"}`).is(http.StatusOK, "receipt")
	for range 2 { // the second is a retry
		cat.with("X-Conversation-Id", "kept").do("POST /v1/chat/completions", historyOf("Cancel K1", oldKeptReply, "approve")).is(http.StatusOK)
	}
	ops.do("POST /api/executions/"+oldUnknownStep+"/steps/b/resolve", `{"status":"completed"}`).is(http.StatusOK)
	ops.do("POST /api/executions/"+oldKilledInStep+"/steps/a/resolve", `{"status":"completed"}`).is(http.StatusOK)

	for _, id := range waiting {
		u.awaitExecution(id, `"completedAt":"`)
	}
	ops.do("GET /api/executions?status=completed", "").is(http.StatusOK, waiting...)
	u.await("/api/conversations/gated/messages", "receipt") // the bot reports what the operator approved
	calls := strings.FieldsFunc(u.shop.log(), func(r rune) bool { return r == ';' })
	slices.Sort(calls)
	want.Equal(u.t, "calls", strings.Join(calls, "\n"), `/cancel cat {"order":"K1","customer":"cat"}
/cancel cat {"order":"S1","customer":"cat"}
/close ann {"order":"T1","customer":"ann"}
/close ann {"order":"T2","customer":"ann"}
/close bob {"order":"G1","customer":"bob"}
/refund ann {"order":"I2"}
/refund ann {"order":"U3"}`)
}

func (u upgraded) checkPlans() {
	ann, ops := u.as("acme-app", "ann"), u.as("acme-ops", "")
	ann.do("GET /api/plans", "").is(http.StatusOK, "Rollout", "Audit", "Pack the boxes")
	ann.do("GET "+oldApprovedPlan, "").is(http.StatusOK, `"approved":true`, `"version":2`, "café", `"approvalReason":"Looks right"`)
	ann.do("GET "+oldApprovedPlan+"/revisions", "").is(http.StatusOK, `"content":"1. Count"`, `"revision":3`)
	ops.do("POST "+oldApprovedPlan+"/reject", `{"version":2}`).is(http.StatusConflict)
	ops.do("GET /api/plans?metadata.approval=pending", "").is(http.StatusOK, "Rollout")
	ops.do("POST "+oldPendingPlan+"/approve", `{"version":1}`).is(http.StatusOK, `"approved":true`)

	ann.with("X-Conversation-Id", "move").do("POST /v1/chat/completions", historyOf("Plan our move", "Here it is.", "Plan the loading too")).is(http.StatusOK)
	want.In(u.t, u.prompts("Plan the loading too"), "Book the van")
	ann.do("GET /api/plans?limit=200", "").is(http.StatusOK, `3. Load it","version":2`)
}

func (u upgraded) checkConversations() {
	ann := u.as("acme-app", "ann")
	u.as("acme-ops", "").do("GET /api/conversations", "").is(http.StatusOK, `"notes"`, `"gated"`, `"stored"`, `"killed"`)
	ann.do("GET /api/conversations/notes/messages", "").is(http.StatusOK, "Remember my allergy", `"name":"remember"`, "Refund R1", `{\"receipt\":1}`)
	ann.with("Idempotency-Key", "r1").do("POST /api/conversations/notes/messages", `{"content":"Refund R1"}`).is(http.StatusOK, `"id":5,`)
	ann.do("POST /api/conversations/fresh/messages", `{"content":"What may I eat?"}`).is(http.StatusOK)
	want.In(u.t, u.prompts("What may I eat?"), "Is allergic to walnuts", "Refund R1")
}

// prompts returns all that the model was sent together with a text.
func (u upgraded) prompts(text string) (all string) {
	for _, request := range u.model.Requests() {
		if prompt := request.System + fmt.Sprint(request.Messages); strings.Contains(prompt, text) {
			all += prompt
		}
	}
	return all
}

func (u upgraded) awaitExecution(id, part string) {
	u.t.Helper()
	u.await("/api/executions/"+id, part)
}

// await reads a path until it holds part, as a client of a background task would.
func (u upgraded) await(path, part string) {
	u.t.Helper()
	poll, limit := time.Tick(10*time.Millisecond), time.After(time.Minute)
	for {
		body := u.as("acme-ops", "").do("GET "+path, "").is(http.StatusOK).body
		if strings.Contains(body, part) {
			return
		}
		select {
		case <-poll:
		case <-limit:
			u.t.Fatalf("%s never showed %s: %s", path, part, body)
		}
	}
}

// historyOf is a chat request in which the user and the bot take turns.
func historyOf(texts ...string) string {
	for i, text := range texts {
		texts[i] = fmt.Sprintf(`{"role":%q,"content":%q}`, []string{"user", "assistant"}[i%2], text)
	}
	return `{"messages":[` + strings.Join(texts, ",") + `]}`
}
