//go:build e2e

package e2e

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models/modeltest"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

var outage = flag.Duration("outage", 0, "measure an outage of this length under 500 conversations, in place of a short one with a kill in it")

func TestE2EEveryQuestionIsAnsweredOnceAfterAnOutage(t *testing.T) {
	customers, length, answerTime := 50, 6*time.Second, 50*time.Millisecond
	if *outage > 0 {
		customers, length, answerTime = 500, *outage, time.Second
	}
	var mu sync.Mutex
	var running, peak, answered int
	var drained time.Time
	model := script.New(t)
	model.Otherwise = func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		mu.Lock()
		running++
		peak = max(peak, running)
		mu.Unlock()
		time.Sleep(answerTime)
		mu.Lock()
		running, answered, drained = running-1, answered+1, time.Now()
		mu.Unlock()
		return script.Say("The answer.")(ctx, request, stream)
	}
	address, err := url.Parse(modeltest.New(t, model).URL)
	want.NoError(t, err)
	var up atomic.Bool
	var refused atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: address.Scheme, Host: address.Host})
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if up.Load() {
			proxy.ServeHTTP(w, r)
			return
		}
		refused.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	t.Cleanup(provider.Close)
	config := filepath.Join(t.TempDir(), "deputy.yaml")
	want.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "support: {patience: %v, fallback_message: Back soon.}", length/3), 0o600))
	args := []string{"--config", config, "--data", t.TempDir(), "--model", "vllm/test", "--base-url", provider.URL + address.Path}
	p := serve(t, args...)

	began := time.Now()
	var clients sync.WaitGroup
	for i := range customers {
		clients.Go(func() {
			reply, err := p.try("POST"+messagesOf(fmt.Sprint(i)), `{"content":"A question"}`, "X-User-Id", fmt.Sprint("user-", i))
			want.In(t, fmt.Sprint(reply, err), `"reply":"Back soon."`)
		})
	}
	clients.Wait()
	t.Logf("all %d were told within %.1f s, by when the provider had refused %d requests", customers, time.Since(began).Seconds(), refused.Load())
	if *outage == 0 {
		p.kill()
		p = serve(t, args...)
	}
	time.Sleep(time.Until(began.Add(length)))
	up.Store(true)
	back := time.Now()

	eventually(t, "no conversation waits", 2*time.Minute, func() error { return holds("GET /api/conversations?status=delayed&limit=1", `"conversations":[]`)(p) })
	for i := range customers {
		transcript := p.do("GET"+messagesOf(fmt.Sprint(i)), "", "X-User-Id", fmt.Sprint("user-", i))
		want.Equal(t, "notices and answers", fmt.Sprint(strings.Count(transcript, "Back soon."), strings.Count(transcript, "The answer.")), "1 1")
	}
	mu.Lock()
	defer mu.Unlock()
	t.Logf("%d requests during the outage; then %d, at most %d at once, and the last ended after %.1f s", refused.Load(), answered, peak, drained.Sub(back).Seconds())
	want.Equal(t, "answers that the provider wrote", answered, customers)
	want.Equal(t, "at most 32 at once", peak <= 32, true)
}
