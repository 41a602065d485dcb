//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
	"github.com/deputy/deputy/service/traces"
)

// timeEach reports the median and the longest of the times that measure returns.
func timeEach(b *testing.B, name string, measure func(*testing.B) time.Duration) {
	b.Run(name, func(b *testing.B) {
		var times []time.Duration
		for b.Loop() {
			times = append(times, measure(b))
		}
		slices.Sort(times)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
		b.ReportMetric(times[len(times)-1].Seconds()*1000, "max-ms")
	})
}

// timeOf returns a time that the page has measured in milliseconds.
func (b *browser) timeOf(expression string) time.Duration {
	took, err := time.ParseDuration(b.eval(expression) + "ms")
	want.NoError(b.t, err)
	return took
}

// BenchmarkDashboard has 10,000 stored runs. It times each view as served and as loaded by Chromium, and then new events.
func BenchmarkDashboard(b *testing.B) {
	config, err := service.LoadConfig(shopConfig(b, shopModel))
	want.NoError(b, err)
	s, tab := openShop(b, config), newBrowser(b)
	views := s.fill(10_000)
	views["search"], views["playground"] = "runs?user=user-7", "playground/ticket-ann?user=ann"
	tab.watch(s.url)
	tab.see("#turns", "10,0")

	timeEach(b, "index-at-start", func(b *testing.B) time.Duration {
		started := time.Now()
		want.NoError(b, traces.NewStore(s.Bus()).Refresh(b.Context()))
		return time.Since(started)
	})
	for _, name := range slices.Sorted(maps.Keys(views)) {
		timeEach(b, "serve/"+name, func(*testing.B) time.Duration {
			started := time.Now()
			(&process{t: b, url: s.url}).do("GET "+views[name], "")
			return time.Since(started)
		})
		timeEach(b, "load/"+name, func(*testing.B) time.Duration {
			tab.watch(s.url + views[name])
			return tab.timeOf(`performance.getEntriesByType("navigation")[0].domComplete`)
		})
	}

	events := 0
	for _, event := range []struct {
		page  string
		cause func(title string)
	}{
		{"runs", func(title string) { s.chat("ann", runtime.User(title)) }},
		{"plans", func(title string) {
			_, err := s.Plans().Create(s.as("ann"), plans.Draft{Title: title})
			want.NoError(b, err)
		}},
	} {
		timeEach(b, "event/"+event.page, func(*testing.B) time.Duration {
			tab.watch(s.url + event.page)
			events++
			title := fmt.Sprintf("Event %d.", events)
			tab.eval(fmt.Sprintf(`new MutationObserver(() => { if (main.textContent.includes(%q)) window.shown ??= Date.now() })
				.observe(main, {subtree: true, childList: true, characterData: true})`, title))
			started := time.Now()
			event.cause(title)
			tab.await("window.shown > 0", "true")
			return tab.timeOf(fmt.Sprint("window.shown - ", started.UnixMilli()))
		})
	}
}

// BenchmarkTurnUnderTrouble times a streamed turn through the binary, on a NATS server in another process.
func BenchmarkTurnUnderTrouble(b *testing.B) {
	b.Setenv("DEPUTY_NATS_TOKEN", "test-token")
	address, model := freeAddress(b), script.New(b)
	model.Otherwise = script.Say(slices.Repeat([]string{"word "}, 50)...)
	nats := serve(b, "--nats-listen", address)
	server := serve(b, append(modelFlags(b, model), "--nats", "nats://test-token@"+address)...)
	turns := 0
	turn := func(*testing.B) time.Duration {
		turns++
		started := time.Now()
		want.In(b, server.do("POST /v1/chat/completions", `{"model":"deputy","stream":true,"messages":[{"role":"user","content":"Hi"}]}`,
			"X-User-Id", strconv.Itoa(turns), "X-Conversation-Id", "c"), "word", "[DONE]")
		return time.Since(started)
	}
	timeEach(b, "well", turn)

	tab, err := net.Dial("tcp", strings.TrimPrefix(server.url, "http://"))
	want.NoError(b, err)
	defer tab.Close()
	want.NoError(b, tab.(*net.TCPConn).SetReadBuffer(1024))
	_, err = fmt.Fprint(tab, "GET /runs HTTP/1.1\r\nHost: localhost\r\nAccept: text/event-stream\r\n\r\n")
	want.NoError(b, err)
	timeEach(b, "a-tab-reads-nothing", turn)

	nats.kill()
	timeEach(b, "nats-is-down", turn)
}

// BenchmarkConcurrentTurns holds 2,000 streamed turns open at once, and reports the server's peak memory. It needs Linux.
func BenchmarkConcurrentTurns(b *testing.B) {
	const turns = 2000
	var arrived sync.WaitGroup
	model := script.New(b)
	model.Otherwise = func(_ context.Context, _ *runtime.Request, stream func(string)) (runtime.Reply, error) {
		stream("First")
		arrived.Done()
		arrived.Wait()
		stream(" last")
		return runtime.Reply{Text: "First last"}, nil
	}
	server := serve(b, modelFlags(b, model)...)
	history := strings.Repeat(fmt.Sprintf(`{"role":"user","content":%[1]q},{"role":"assistant","content":%[1]q},`, rolloutPlan), 10)
	for b.Loop() {
		var clients sync.WaitGroup
		arrived.Add(turns)
		for i := range turns {
			clients.Go(func() {
				answer, err := server.try("POST /v1/chat/completions",
					`{"model":"deputy","stream":true,"messages":[`+history+`{"role":"user","content":"Hi"}]}`, "X-User-Id", strconv.Itoa(i), "X-Conversation-Id", "c")
				if err != nil {
					b.Error(err)
					arrived.Done()
				}
				want.In(b, answer, "last")
			})
		}
		clients.Wait()
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.command.Process.Pid))
	want.NoError(b, err)
	figure := func(pattern, text string) float64 {
		value, err := strconv.ParseFloat(regexp.MustCompile(pattern).FindStringSubmatch(text)[1], 64)
		want.NoError(b, err)
		return value
	}
	b.ReportMetric(figure(`VmHWM:\s*(\d+)`, string(status))/1024, "peak-MiB")
	b.ReportMetric(figure(`dropped_total\{observer="traces"\} (\S+)`, server.do("GET /metrics", "")), "dropped")
}
