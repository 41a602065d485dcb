//go:build e2e

package e2e

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/plans"
)

const (
	serviceLimit = 15 * time.Second
	resumeLimit  = 30 * time.Second
)

func TestE2EAClusterOutlivesADeputyAndEachStreamsLeader(t *testing.T) {
	build(t, "cmd/deputy")
	cluster, shared := startNATS(t, natsProgram(t), 3), &actions{keys: map[string][]string{}}
	var deputies []*process
	var upstreams []*upstream
	for range 3 {
		u := startUpstream(t, shared)
		upstreams, deputies = append(upstreams, u), append(deputies, serveWith(t, u, u, cluster.config(natsPassword)))
	}
	load, survivors := startTraffic(t, shared, deputies...), deputies[1:]

	// The first Deputy dies in the middle of a tool call and of a stored conversation's turn.
	inTool, inTurn := make(chan struct{}), make(chan struct{})
	holdTool, holdTurn := sync.OnceFunc(func() { close(inTool) }), sync.OnceFunc(func() { close(inTurn) })
	upstreams[0].intercept.Store(new(func(r *http.Request, body string) {
		switch {
		case r.URL.Path == "/work":
			holdTool()
		case strings.Contains(body, "Stored message."):
			holdTurn()
		}
		<-r.Context().Done()
	}))
	<-inTool
	<-inTurn
	killed := time.Now()
	deputies[0].kill()
	interrupted := load.acknowledged(survivors[0])
	load.awaitService(killed, "a Deputy is killed: new requests are served", serviceLimit, survivors...)
	since(t, killed, "a Deputy is killed: its work is finished", resumeLimit, interrupted)

	for _, stream := range []string{executor.Stream, memory.ConversationStream, plans.Stream} {
		leader := cluster.leader(stream)
		killed := time.Now()
		cluster.kill(leader)
		interrupted := load.acknowledged(survivors[1])
		load.awaitService(time.Now(), "the leader of "+stream+" is killed: new requests are served", serviceLimit, survivors...)
		since(t, killed, "the leader of "+stream+" is killed: the work under way is finished", resumeLimit, interrupted)
		cluster.start(leader)
		eventually(t, "the killed server has caught up", resumeLimit, cluster.whole)
	}
	if load.finish(survivors[0]) == 0 {
		t.Error("the interrupted tool call was not sent again")
	}
}

func refusal(t *testing.T, config string) string {
	text, err := deputy(t, "serve", "--listen", "127.0.0.1:0", "--config", writeConfig(t, config)).CombinedOutput()
	want.Equal(t, "it failed", err != nil, true)
	return string(text)
}

func TestE2EAnOldNATSServerIsRefused(t *testing.T) {
	// Only this release is at hand, so a copy of it is made to announce an older one.
	program, err := os.ReadFile(natsProgram(t))
	want.NoError(t, err)
	old, older := filepath.Join(t.TempDir(), "nats-server"), "2.11"+server.VERSION[len("2.11"):]
	want.NoError(t, os.WriteFile(old, bytes.ReplaceAll(program, []byte(server.VERSION), []byte(older)), 0o700))
	want.In(t, refusal(t, startNATS(t, old, 1).config(natsPassword)), "is version "+older, "needs 2.15 or later")
}

func TestE2EWrongNATSCredentialsAreRefusedAndNotShown(t *testing.T) {
	servers := startNATS(t, natsProgram(t), 1)
	text := refusal(t, servers.config("not-the-password"))
	want.In(t, strings.ToLower(text), "authorization violation")
	want.NotIn(t, text, "not-the-password")
	text = refusal(t, "nats: {url: '"+servers.url(natsPassword)+"'}")
	want.In(t, text, "certificate")
	want.NotIn(t, text, natsPassword)
}
