//go:build e2e && unix

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/deputy/deputy/internal/want"
)

func TestE2EChatGoesOnWithoutNATS(t *testing.T) {
	signal := func(s syscall.Signal) func(*natsServers) {
		return func(n *natsServers) { want.NoError(n.t, n.running[0].Process.Signal(s)) }
	}
	for name, fault := range map[string]struct {
		servers    int
		begin, end func(*natsServers)
		noticed    time.Duration
	}{
		"killed":           {1, func(n *natsServers) { n.kill(0) }, func(n *natsServers) { n.start(0) }, 4 * time.Second},
		"frozen":           {1, signal(syscall.SIGSTOP), signal(syscall.SIGCONT), 8 * time.Second},
		"without a quorum": {3, func(n *natsServers) { n.kill(0); n.kill(1) }, func(n *natsServers) { n.start(0); n.start(1) }, 20 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			servers, shared := startNATS(t, natsProgram(t), fault.servers), &actions{keys: map[string][]string{}}
			u := startUpstream(t, shared)
			p := serveWith(t, u, u, "memory: true\n"+servers.config(natsPassword))
			load := startTraffic(t, shared, p)
			chat := func(headers ...string) func() error {
				return func() error {
					want.In(t, p.do(chatRoute, askAPlan, headers...), thePlan, "not saved")
					return nil
				}
			}

			fault.begin(servers)
			eventually(t, "the first chat is answered", fault.noticed, chat())
			eventually(t, "a later chat is answered", time.Second, chat())
			known := chat("X-User-Id", "ann", "X-Conversation-Id", "c") // which reads more streams
			eventually(t, "a known user's first chat is answered", fault.noticed, known)
			eventually(t, "their next chat is answered", time.Second, known)
			want.In(t, p.do("GET /readyz", ""), "degraded")
			for kind, send := range jobs {
				_, err := send(p, "refused")
				want.In(t, fmt.Sprint(kind, err), "503", "store_unavailable")
			}

			fault.end(servers)
			load.awaitService(time.Now(), "NATS is back: new requests are served", serviceLimit, p)
			eventually(t, "the probe says so", serviceLimit, func() error { return holds("GET /readyz", "ok")(p) })
			want.NotIn(t, p.do(chatRoute, askAPlan), "not saved")
			load.finish(p)
		})
	}
}

func TestE2EAcceptedWorkWaitsForTheModel(t *testing.T) {
	shared := &actions{keys: map[string][]string{}}
	model, tool := startUpstream(t, shared), startUpstream(t, shared)
	p := serveWith(t, model, tool, "support: {patience: 1m}\n") // so that no transcript holds the fallback
	load := startTraffic(t, shared, p)

	model.stop()
	load.awaitMore(120) // for about ten seconds
	eventually(t, "chat fails", serviceLimit, func() error {
		_, err := p.try(chatRoute, askAPlan)
		want.In(t, fmt.Sprint(err), "502", "model_unavailable")
		return nil
	})
	eventually(t, "an execution says what it waits for", serviceLimit, func() error {
		if !strings.Contains(p.do("GET /api/executions?status=waiting", ""), `"waitingFor":"model"`) {
			return errors.New("none waits for the model")
		}
		return nil
	})

	model.start()
	eventually(t, "the model is back: chat is answered", serviceLimit, func() error {
		_, err := p.try(chatRoute, askAPlan)
		return err
	})
	want.Equal(t, "tool calls that were repeated", load.finish(p), 0)
}

func TestE2ETenTimesTheAdmittedLoadIsRefusedWhileTheRestFinishes(t *testing.T) {
	const admitted, offered = 50, 500
	u := startUpstream(t, nil)
	p := serveWith(t, u, u, fmt.Sprintf("limits: {active_turns: %d}\n", admitted))
	release := make(chan struct{})
	u.intercept.Store(new(func(r *http.Request, _ string) {
		select {
		case <-release:
		case <-r.Context().Done():
		}
	}))

	var clients sync.WaitGroup
	outcomes := make(chan string, offered)
	start := time.Now()
	for range offered {
		clients.Go(func() {
			body, err := p.try(chatRoute, askAPlan)
			outcomes <- fmt.Sprint(body, err)
		})
	}
	for range offered - admitted { // these come while the model answers no one
		want.In(t, <-outcomes, "429", "busy")
	}
	t.Logf("%d were refused within %v", offered-admitted, time.Since(start).Round(time.Millisecond))
	_, err := postMessage(p, "refused")
	want.In(t, fmt.Sprint(err), "429")
	p.do("GET /api/plans", "")

	close(release)
	clients.Wait()
	for range admitted {
		want.In(t, <-outcomes, thePlan)
	}
	want.Equal(t, "saved plans", strings.Count(p.do("GET /api/plans?limit=200", ""), thePlan), admitted)
	want.In(t, p.do(chatRoute, askAPlan), thePlan)
}
