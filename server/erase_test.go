package server_test

import (
	"bytes"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

// streamsWith names the streams whose files hold text, once the traces are written.
func (c client) streamsWith(dir, text string) string {
	c.t.Helper()
	want.NoError(c.t, c.service.Recorder().Flush(c.t.Context()))
	var streams []string
	// Traces reach their files a little later, so their stream is asked too.
	for record, err := range c.service.Bus().Read(c.t.Context(), journal.Key{Stream: bus.TraceStream}, 0) {
		if want.NoError(c.t, err); bytes.Contains(record.Data, []byte(text)) {
			streams = append(streams, bus.TraceStream)
		}
	}
	want.NoError(c.t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return nil //nolint:nilerr // the server replaces files as it runs
		}
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(text)) {
			streams = append(streams, strings.TrimPrefix(filepath.Base(filepath.Dir(filepath.Dir(path))), "deputy_"))
		}
		return nil
	}))
	slices.Sort(streams)
	return strings.Join(slices.Compact(streams), " ")
}

// quiet waits until the workers have parked every conversation and execution, and the traces are stored.
func (c client) quiet() {
	c.t.Helper()
	for _, stream := range []string{memory.ConversationStream, executor.Stream, memory.ConversationStream} {
		busy, cursor := map[journal.Key]bool{}, uint64(0)
		note := func(record journal.Record, err error) bool {
			want.NoError(c.t, err)
			if cursor = record.Seq; record.Parks() {
				delete(busy, record.Key)
			} else if record.Wake {
				busy[record.Key] = true
			}
			return len(busy) > 0
		}
		for record, err := range c.service.Bus().Read(c.t.Context(), journal.Key{Stream: stream}, 0) {
			note(record, err)
		}
		if len(busy) > 0 {
			c.service.Bus().Follow(c.t.Context(), journal.Key{Stream: stream}, cursor)(note)
		}
	}
	want.NoError(c.t, c.service.Recorder().Flush(c.t.Context()))
}

// leaving is a turn that leaves a word in every stream.
func leaving(word string) []script.Step {
	return []script.Step{
		script.Call("plan", `{"task":"Plan it."}`), script.Think("", "1. "+word), script.Call("remember", `{"fact":"`+word+`"}`),
		script.Call("close", `{"order":"`+word+`"}`), script.Say("Done: " + word),
	}
}

func startErasable(t *testing.T, steps ...script.Step) (_ client, dir string) {
	config := openShop(t).config(t)
	config.Data, config.Memory, config.Keys = t.TempDir(), true, testKeys
	c, _ := startScripted(t, config, steps...)
	return c.working(), config.Data
}

const everyStream = "calls conversations executions memory plans recent"

func TestErasureRemovesTheTextFromTheFiles(t *testing.T) {
	running := newGate()
	c, dir := startErasable(t, slices.Concat(leaving("ANN-FIRST"), leaving("BOB-ONLY"), []script.Step{running.before(script.Say("late"))}, leaving("ANN-SECOND"))...)
	ann, bob := c.as("acme-app", "ann-4471"), c.as("acme-app", "bob")
	ann.say("ANN-FIRST").is(http.StatusOK)
	bob.say("BOB-ONLY").is(http.StatusOK)
	want.In(t, c.streamsWith(dir, "ANN-FIRST"), everyStream)
	c.as("acme-ops", "").do("DELETE /api/conversations/c1", "").is(http.StatusBadRequest, "name the user")

	ann.submit("ANN-FIRST again")
	<-running.reached
	ann.do("DELETE /api/conversations/c1", "").is(http.StatusNoContent)
	<-running.cancelled
	want.Equal(t, "streams with the conversation", c.streamsWith(dir, "ANN-FIRST"), "")
	ann.do(listMessages, "").is(http.StatusNotFound)

	ann.say("ANN-SECOND").is(http.StatusOK)
	ann.do("POST /api/plans", `{"name":"ANN-SECOND"}`).is(http.StatusCreated)
	bob.do("DELETE /api/users/ann-4471", "").is(http.StatusNotFound)
	c.as("globex-ops", "").do("DELETE /api/users/ann-4471", "").is(http.StatusNotFound)
	c.as("acme-app", "eve").do("DELETE /api/conversations/c1", "").is(http.StatusNotFound, "nothing was erased")
	want.In(t, c.streamsWith(dir, "ANN-SECOND"), everyStream)
	c.as("acme-ops", "").do("DELETE /api/users/ann-4471", "").is(http.StatusNoContent)
	want.Equal(t, "streams with the user", c.streamsWith(dir, "ANN-")+c.streamsWith(dir, "ann-4471"), "")
	want.In(t, c.streamsWith(dir, "BOB-ONLY"), everyStream, "trace")
	bob.do(listMessages, "").is(http.StatusOK, "BOB-ONLY")
}

func TestRetentionErasesOnlyWhatIsIdle(t *testing.T) {
	remembering := func(word string) []script.Step {
		return []script.Step{script.Call("remember", `{"fact":"`+word+`-NOTE"}`), script.Say("Noted.")}
	}
	c, dir := startErasable(t, slices.Concat(remembering("ANN"), leaving("EVE"), remembering("BOB"), []script.Step{script.Say("Yes.")})...)
	ann, eve, bob := c.as("acme-app", "ann"), c.as("acme-app", "eve"), c.as("acme-app", "bob")
	for _, user := range []struct {
		client
		word string
	}{{ann, "ANN"}, {eve, "EVE"}, {bob, "BOB"}} {
		user.say(user.word + "-SAID").is(http.StatusOK)
		user.do("POST /api/plans", `{"name":"`+user.word+`-PLAN"}`).is(http.StatusCreated)
	}
	ann.do("POST /api/plans", `{"title":"PENDING-PLAN","metadata":{"approval":"pending"}}`).is(http.StatusCreated)
	c.as("acme-app", "joe").say("JOE-SAID").is(http.StatusOK)
	c.quiet()
	cutoff := time.Now()
	bob.do("POST /api/plans", `{"title":"Today"}`).is(http.StatusCreated)

	want.NoError(t, c.service.Expire(t.Context(), cutoff))
	for word, streams := range map[string]string{
		"ANN-": "", "JOE-SAID": "", "PENDING-PLAN": "plans",
		"BOB-SAID": "", "BOB-NOTE": "memory", "BOB-PLAN": "plans", // he is active
	} {
		want.Equal(t, "streams with "+word, c.streamsWith(dir, word), streams)
	}
	want.In(t, c.streamsWith(dir, "EVE"), everyStream) // her execution waits for an approval
	want.Error(t, c.service.Erase(t.Context()), journal.ErrInvalid)

	config, err := configFrom(t, "retention: 30d")
	want.NoError(t, err)
	want.Equal(t, "retention", config.Retention, service.Age(720*time.Hour))
}

func TestErasureReachesWhatMemoryPutInOtherConversationsTraces(t *testing.T) {
	c, dir := startErasable(t, slices.Concat(leaving("ANN-FIRST"), []script.Step{script.Say("Hello."), script.Say("Hello.")})...)
	ann := c.as("acme-app", "ann")
	ann.say("ANN-FIRST").is(http.StatusOK)
	ann.do("POST /api/conversations/c2/messages", `{"content":"ANN-SECOND"}`).is(http.StatusOK)
	c.as("acme-app", "bob").say("BOB-ONLY").is(http.StatusOK)
	ann.do("DELETE /api/conversations/c3", "").is(http.StatusNotFound)
	want.In(t, c.streamsWith(dir, "ANN-SECOND"), "trace")
	ann.do("DELETE /api/conversations/c1", "").is(http.StatusNoContent)
	want.Equal(t, "streams with the conversation", c.streamsWith(dir, "ANN-FIRST"), "")
	want.In(t, c.streamsWith(dir, "ANN-SECOND"), "conversations")
	want.In(t, c.streamsWith(dir, "BOB-ONLY"), "trace")
}
