//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/corpus"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

// inEachLanguage runs a test with the Python and then the Node version of a script in clients/.
func inEachLanguage(t *testing.T, name, input string, test func(t *testing.T, run func(args ...string))) {
	for language, command := range map[string][2]string{"python": {"clients/.venv/bin/python", ".py"}, "node": {"node", ".js"}} {
		t.Run(language, func(t *testing.T) {
			test(t, func(args ...string) {
				script := exec.CommandContext(t.Context(), command[0], append([]string{"clients/" + name + command[1]}, args...)...)
				script.Stdin = strings.NewReader(input)
				want.Equal(t, "the script's last word", strings.TrimSpace(output(t, script)), "passed")
			})
		})
	}
}

func TestE2EOfficialOpenAIClientsChat(t *testing.T) {
	t.Setenv("DEPUTY_API_KEY", "test-key")
	inEachLanguage(t, "chat", "", func(t *testing.T, run func(...string)) {
		model := script.New(t)
		model.Otherwise = func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
			switch {
			case request.Format == nil:
				return script.Call("plan", `{"task":"Plan it."}`)(ctx, request, stream)
			case strings.Contains(request.Messages[0].Text, "break"):
				stream(`{"final_answer":"1. Del`)
				return runtime.Reply{}, runtime.ErrTruncated
			}
			reply, err := script.Think("HIDDEN-41", "1. Export é🚀\n2. Import")(ctx, request, stream)
			reply.Usage = runtime.Usage{Input: 40, Output: 2}
			return reply, err
		}
		run(serve(t, modelFlags(t, model)...).url+"/v1", "test-key")
	})
}

func TestE2EOfficialMCPClientsKeepAPlan(t *testing.T) {
	t.Setenv("DEPUTY_API_KEY", "test-key")
	// The three calls that the description of update_plan gives: create, new body, new status.
	source := string(corpus.Read(t, "../sources/update-plan-tool.txt"))
	updates := regexp.MustCompile(`(?ms)^\{$.*?^\}$`).FindAllString(source, -1)
	inEachLanguage(t, "plans", "["+strings.Join(updates, ",")+"]", func(t *testing.T, run func(...string)) {
		flags := modelFlags(t, script.New(t)) // so that every tool is listed
		run("http", serve(t, flags...).url+"/mcp", "test-key")
		run(append([]string{"stdio", build(t, "cmd/deputy"), "mcp", "--data", t.TempDir()}, flags...)...)
	})
}

func TestE2EOfficialMCPClientsRunAndCancelExecutions(t *testing.T) {
	t.Setenv("DEPUTY_API_KEY", "test-key")
	inEachLanguage(t, "executions", "", func(t *testing.T, run func(...string)) {
		echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			want.Equal(t, "the tool that was called", r.URL.Path, "/find")
			body, _ := io.ReadAll(r.Body)
			fmt.Fprintf(w, "%s", body)
		}))
		defer echo.Close()
		config := filepath.Join(t.TempDir(), "deputy.yaml")
		want.NoError(t, os.WriteFile(config, fmt.Appendf(nil,
			`tools: [{name: find, url: "%s/find", read_only: true}, {name: refund, url: "%[1]s/refund", approval: operator}]`, echo.URL), 0o600))
		model := script.New(t)
		model.Otherwise = func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
			reply := "Found."
			if strings.Contains(request.System, "You break a goal") {
				reply = `{"steps":[{"id":"a","description":"Find it","tool":"find","params":{"order":"A7"}}]}`
			} else if strings.Contains(request.System, "You check one step") {
				reply = `{"reason":"fine","passed":true}`
			}
			return script.Say(reply)(ctx, request, stream)
		}
		flags := append(modelFlags(t, model), "--config", config)
		run("http", serve(t, flags...).url+"/mcp", "test-key")
		run(append([]string{"stdio", build(t, "cmd/deputy"), "mcp", "--data", t.TempDir()}, flags...)...)
	})
}
