package server_test

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/plans"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

func (c client) chatSaying(text string) response {
	return c.do("POST /v1/chat/completions", `{"messages":[{"role":"user","content":"`+text+`"}]}`)
}

func planningOf(word string) []script.Step {
	return []script.Step{script.Call("plan", `{"task":"Plan it."}`), script.Think("", "1. "+word+strings.Repeat(" and so on", 100)), script.Say("There.")}
}

func TestErasureTakesWhatAGuestWroteBeforeSigningIn(t *testing.T) {
	for _, way := range []struct{ key, user, route string }{
		{"acme-app", "ann", "DELETE /api/conversations/c1"},
		{"acme-ops", "", "DELETE /api/conversations/c1"},
		{"acme-ops", "", "DELETE /api/users/ann"},
	} {
		c, dir := startErasable(t, slices.Repeat([]script.Step{script.Say("Hello.")}, 3)...)
		c.as("acme-app", "").say("MINE-AS-GUEST").is(http.StatusOK)
		c.as("acme-app", "ann").with("X-Conversation-Id", "c1").chatSaying("MINE-SIGNED-IN").is(http.StatusOK)
		c.as("globex-ops", "").say("OTHER-TENANT").is(http.StatusOK)
		c.as(way.key, way.user).do(way.route, "").is(http.StatusNoContent)
		want.Equal(t, way.route, c.streamsWith(dir, "MINE-"), "")
		want.In(t, c.streamsWith(dir, "OTHER-TENANT"), "conversations")
	}
}

func TestAGuestsErasureSaysWhatIsLeft(t *testing.T) {
	c, dir := startErasable(t, script.Say("Hello."), script.Say("Hello."))
	guest := c.as("acme-app", "")
	guest.say("AS-GUEST").is(http.StatusOK)
	c.as("acme-app", "ann").say("SIGNED-IN").is(http.StatusOK)
	guest.do("DELETE /api/conversations/c1", "").is(http.StatusConflict, "is left", "name that user")
	want.Equal(t, "the guest's part", c.streamsWith(dir, "AS-GUEST"), "")
	want.In(t, c.streamsWith(dir, "SIGNED-IN"), "conversations")
}

func TestErasingAPlanTakesItsTracesAndSaysWhatIsLeft(t *testing.T) {
	c, dir := startErasable(t, slices.Concat(planningOf("NO-ONES"), planningOf("ANNS"), planningOf("STORED"))...)
	erase := func() response {
		operator := c.as("acme-ops", "")
		return operator.do("DELETE /api/plans/"+decode[plans.Page](t, operator.do("GET /api/plans", "").body).Plans[0].ID+"?erase=true", "")
	}
	for _, asker := range [][2]string{{"", "NO-ONES"}, {"ann", "ANNS"}} {
		c.as("acme-app", asker[0]).chatSaying("Plan it.").is(http.StatusOK)
		want.In(t, c.streamsWith(dir, asker[1]), "plans trace")
		erase().is(http.StatusNoContent)
		want.Equal(t, "streams with "+asker[1], c.streamsWith(dir, asker[1]), "")
	}
	c.as("acme-app", "bob").say("Plan it.").is(http.StatusOK)
	erase().is(http.StatusOK, `"left"`, `conversation \"c1\"`)
	want.NotIn(t, c.streamsWith(dir, "STORED"), "plans", "trace")
}

func TestAFullStoreIsDegradedAndCanBeErased(t *testing.T) {
	running := newGate()
	config := service.Config{Data: t.TempDir(), NATS: service.NATSConfig{MaxBytes: 1 << 20}}
	c, _ := startScripted(t, config, running.before(script.Say("Too late.")))
	ann := c.working().with("X-User-Id", "ann")
	ann.submit("UNANSWERED " + strings.Repeat("x", 200<<10))
	<-running.reached
	want.NoError(t, c.service.Recorder().Flush(t.Context()))
	for status := http.StatusCreated; status == http.StatusCreated; {
		status = c.do("POST /api/plans", `{"title":"T","content":"`+strings.Repeat("x", 20<<10)+`"}`).status
	}
	want.In(t, c.do("GET /readyz", "").body, "degraded", "store")

	ann.do("DELETE /api/conversations/c1", "").is(http.StatusNoContent)
	c.do("GET /readyz", "").is(http.StatusOK, `"ok"`)
	<-running.cancelled
	want.Equal(t, "streams with the message", c.streamsWith(config.Data, "UNANSWERED"), "")
}

func TestErasureStopsATurnInAnotherProcess(t *testing.T) {
	running := newGate()
	c, dir := startErasable(t, script.Say("Hello."), running.before(script.Say("Too late.")))
	ann, ended := c.as("acme-app", "ann").with("X-Conversation-Id", "c1"), make(chan int)
	ann.chatSaying("SECRET").is(http.StatusOK)
	go func() { ended <- ann.chatSaying("SECRET again").status }()
	<-running.reached
	want.NoError(t, c.service.Recorder().Flush(t.Context()))
	start(t, service.Config{Data: dir, Keys: testKeys}).as("acme-ops", "").do("DELETE /api/users/ann", "").is(http.StatusNoContent)
	want.Equal(t, "answered", <-ended == http.StatusOK, false)
	want.Equal(t, "streams with the text", c.streamsWith(dir, "SECRET"), "")
}

func TestRetentionSparesAHandOffUntilStaffTakeIt(t *testing.T) {
	c := start(t, service.Config{})
	ctx := journal.WithScope(t.Context(), journal.Scope{User: "ann", Conversation: "c1"})
	ann := c.with("X-User-Id", "ann")
	_, err := c.service.Conversations().Post(ctx, memory.Post{Text: "Help."})
	want.NoError(t, err)
	for _, step := range []struct {
		by     string
		status int
	}{{memory.ByBot, http.StatusOK}, {"henri", http.StatusNotFound}} {
		want.NoError(t, errors.Join(c.service.Conversations().Pause(ctx, step.by), c.service.Expire(ctx, time.Now())))
		ann.do(listMessages, "").is(step.status)
	}
}

// serveOnce opens a service, lets it begin to work, and closes it.
func serveOnce(t *testing.T, config service.Config, work bool) (traceBytes int64, _ error) {
	svc, err := service.Open(t.Context(), config)
	if err != nil {
		return 0, err
	}
	defer svc.Close()
	if work {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		// Work begins by asking for executions.
		_, err := svc.Bus().Conn().Subscribe("$JS.API.CONSUMER.MSG.NEXT.>", func(*nats.Msg) { stop() })
		if err := errors.Join(err, svc.Work(ctx)); err != nil {
			return 0, err
		}
	}
	svc.Bus().Trace(journal.Scope{}, "run", "run:start", nil)
	want.NoError(t, svc.Bus().FlushTraces(t.Context()))
	js, err := jetstream.New(svc.Bus().Conn())
	want.NoError(t, err)
	stream, err := js.Stream(t.Context(), "deputy_trace")
	want.NoError(t, err)
	return stream.CachedInfo().Config.MaxBytes, nil
}

func TestOnlyAServerChangesTheCapsOfTraces(t *testing.T) {
	dir := t.TempDir()
	for _, step := range []struct {
		work             bool
		configured, have int64
	}{{true, 8 << 20, 8 << 20}, {false, 0, 8 << 20}, {false, 1 << 20, 8 << 20}, {true, 2 << 20, 2 << 20}} {
		have, err := serveOnce(t, service.Config{Data: dir, Traces: service.TracesConfig{MaxBytes: step.configured}}, step.work)
		want.NoError(t, err)
		want.Equal(t, "the cap", have, step.have)
	}
}

func TestTheDefaultStoreBelongsToOneBot(t *testing.T) {
	home, files := t.TempDir(), t.TempDir()
	for _, variable := range []string{"HOME", "XDG_STATE_HOME", "AppData"} {
		t.Setenv(variable, home)
	}
	open := func(file, text string) error {
		want.NoError(t, os.WriteFile(filepath.Join(files, file), []byte(text), 0o600))
		config, err := service.LoadConfig(filepath.Join(files, file))
		want.NoError(t, err)
		_, err = serveOnce(t, config.StoreOnly(), false)
		return err
	}
	refused := func(err error, owner string) {
		t.Helper()
		want.In(t, fmt.Sprint(err), "belongs to another bot, "+owner, "data:", "has moved")
	}
	want.NoError(t, open("shop.yaml", ""))
	resolved, err := filepath.EvalSymlinks(files)
	want.NoError(t, err)
	refused(open("bank.yaml", ""), filepath.Join(resolved, "shop.yaml"))
	want.NoError(t, open("bank.yaml", "data: bank"))
	want.NoError(t, open("shop.yaml", "name: shop"))
	want.NoError(t, open("moved.yaml", "name: shop"))
	refused(open("shop.yaml", "name: bank"), "shop")
	_, err = serveOnce(t, service.Config{}, false)
	want.NoError(t, err)
	_, err = serveOnce(t, service.Config{}, true)
	refused(err, "shop") // without a config it may look, but not answer the shop's customers
}

func TestADefaultStoreOfTheFirstReleaseOpensForItsBot(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the default folder is elsewhere")
	}
	home := t.TempDir()
	t.Setenv("XDG_STATE_HOME", home)
	archive, err := zip.OpenReader("testdata/format1-waiting.zip")
	want.NoError(t, err)
	defer archive.Close()
	want.NoError(t, os.CopyFS(filepath.Join(home, "deputy"), archive))
	svc, err := service.Open(t.Context(), openShop(t).config(t))
	want.NoError(t, err)
	defer svc.Close()
	plan, err := svc.Plans().GetByName(journal.WithScope(t.Context(), journal.Scope{Tenant: "acme", User: "ann"}), "approved")
	want.NoError(t, err)
	want.Equal(t, "approved", plan.Approved, true)
}
