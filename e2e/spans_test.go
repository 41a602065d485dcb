//go:build e2e

package e2e

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/deputy/deputy/internal/want"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func thoughtfulPlanner(t *testing.T) []string {
	return modelFlags(t, script.New(t, script.Call("plan", `{"task":"Roll out SSO"}`), script.Think("HIDDEN-7", "1. Stage it.")))
}

func TestE2EServeExportsSpansIntoTheCallersTrace(t *testing.T) {
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	var mu sync.Mutex
	var received strings.Builder
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		_, _ = io.Copy(&received, r.Body)
	}))
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	server := serve(t, thoughtfulPlanner(t)...)
	server.do("POST /v1/chat/completions", askForPlan, "Traceparent", "00-"+traceID+"-b7ad6b7169203331-01")
	server.stop(os.Interrupt)
	collector.Close()

	id, err := hex.DecodeString(traceID)
	want.NoError(t, err)
	want.Equal(t, "spans in the caller's trace", strings.Count(received.String(), string(id)), 5)
	want.NotIn(t, received.String(), "HIDDEN-7", "Stage it", "rollout")
}

func TestE2EFlagsAndConfigDecideWhatTracesHold(t *testing.T) {
	private := filepath.Join(t.TempDir(), "deputy.yaml")
	want.NoError(t, os.WriteFile(private, []byte("traces: {omit_content: true, max_age: 1h, max_bytes: 10000000}"), 0o600))
	for flag, holds := range map[string][2]bool{"--verbose": {true, false}, "--capture-reasoning": {true, true}, "--config=" + private: {false, false}} {
		data := t.TempDir()
		server := serve(t, append(thoughtfulPlanner(t), flag, "--data", data)...)
		server.do("POST /v1/chat/completions", askForPlan)
		server.stop(os.Interrupt)

		server = serve(t, "--data", data)
		export := server.do("GET /"+regexp.MustCompile(`runs/\w{48}`).FindString(server.do("GET /runs", ""))+"/export", "")
		want.Equal(t, "content and reasoning with "+flag, [2]bool{strings.Contains(export, "Stage it"), strings.Contains(export, "HIDDEN-7")}, holds)
	}
}
