//go:build e2e

package e2e

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/internal/want"
)

func grafanaQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct {
			Targets []struct {
				Expr string `json:"expr"`
			} `json:"targets"`
		} `json:"panels"`
	}
	text, err := os.ReadFile("../deploy/grafana.json")
	want.NoError(t, err)
	want.NoError(t, json.Unmarshal(text, &dashboard))
	variables := strings.NewReplacer("$__rate_interval", "1m", "$job", "deputy")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	return queries
}

func TestE2EPrometheusAnswersEveryQueryOfTheGrafanaDashboard(t *testing.T) {
	server, dir, address := serve(t, "--config", shopConfig(t, shopModel)), t.TempDir(), freeAddress(t)
	config := filepath.Join(dir, "prometheus.yaml")
	want.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "scrape_configs: [{job_name: deputy, scrape_interval: 500ms, static_configs: [{targets: [%q]}]}]",
		strings.TrimPrefix(server.url, "http://")), 0o600))
	command := exec.CommandContext(t.Context(), "prometheus", "--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", address)
	want.NoError(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the test's context has killed it
	prometheus := &process{t: t, url: "http://" + address}

	messages, err := json.Marshal(migration())
	want.NoError(t, err)
	queries, deadline := grafanaQueries(t), time.Now().Add(time.Minute)
	want.Equal(t, "there are queries", len(queries) > 20, true)
	for poll := time.Tick(250 * time.Millisecond); len(queries) > 0; {
		answer, err := prometheus.try("GET /api/v1/query?query="+url.QueryEscape(queries[0]), "")
		if err == nil && strings.Contains(answer, `"value"`) && !strings.Contains(answer, `"NaN"`) {
			queries = queries[1:]
			continue
		} else if time.Now().After(deadline) {
			t.Fatalf("no data for %s: %s %v", queries[0], answer, err)
		}
		server.do("POST /v1/chat/completions", `{"model":"deputy","messages":`+string(messages)+`}`)
		<-poll
	}

	metrics := server.do("GET /metrics", "")
	check := exec.Command("promtool", "check", "metrics")
	check.Stdin = strings.NewReader(metrics)
	output(t, check)
	output(t, exec.Command("promtool", "check", "rules", "--lint-fatal", "../deploy/alerts.yaml"))
	rules, err := os.ReadFile("../deploy/alerts.yaml")
	want.NoError(t, err)
	want.In(t, metrics, regexp.MustCompile(`deputy_\w+`).FindAllString(string(rules), -1)...)
}
