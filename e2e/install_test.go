//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/want"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

const module = "github.com/deputy/deputy"

func runIn(t *testing.T, dir string, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir = dir
	return strings.TrimSpace(output(t, cmd))
}

// publishLocally has the go command fetch this module's last commit from a git repository on disk, and returns that commit.
func publishLocally(t *testing.T) string {
	repository, commit := t.TempDir(), runIn(t, "..", "git", "rev-parse", "HEAD")
	runIn(t, repository, "git", "init", "--quiet", "--bare", "--initial-branch", "main")
	runIn(t, repository, "git", "config", "receive.shallowUpdate", "true")
	runIn(t, "..", "git", "push", "--quiet", repository, "HEAD:refs/heads/main")
	t.Setenv("GOPRIVATE", module)
	t.Setenv("GIT_CONFIG_COUNT", "1")
	t.Setenv("GIT_CONFIG_KEY_0", "url.file://"+repository+".insteadOf")
	t.Setenv("GIT_CONFIG_VALUE_0", "https://"+module)
	return commit
}

func doesTheMainJob(t *testing.T, binary, version string) {
	dir := t.TempDir()
	want.In(t, runIn(t, dir, binary, "--version"), version)
	want.In(t, runIn(t, dir, binary, "--help"), "serve", "chat", "plan", "mcp", "backup")
	model := script.New(t, script.Call("plan", `{"task":"Plan the rollout."}`), script.Think("", "1. Go"))
	command := exec.CommandContext(t.Context(), binary, append([]string{"serve", "--listen", "127.0.0.1:0", "--data", "data"}, modelFlags(t, model)...)...)
	command.Dir = dir
	server := launch(t, command)
	want.In(t, server.do("POST /v1/chat/completions", `{"messages":[{"role":"user","content":"Plan it."}]}`), "1. Go")
	want.In(t, server.do("GET /api/plans", ""), "Plan the rollout")
	want.In(t, server.do("GET /plans", ""), "Plan the rollout")
}

func TestE2EAReleaseArchiveDoesTheMainJob(t *testing.T) {
	dist := t.TempDir()
	archive := runIn(t, "..", "make", "--silent", "--no-print-directory", "release", "DIST="+dist, "VERSION=v0.0.0-test", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	runIn(t, dist, "tar", "-xzf", archive)
	doesTheMainJob(t, filepath.Join(strings.TrimSuffix(archive, ".tar.gz"), "deputy"), "v0.0.0-test")
}

func TestE2EGoInstallDoesTheMainJob(t *testing.T) {
	commit, bin := publishLocally(t), t.TempDir()
	t.Setenv("GOBIN", bin)
	runIn(t, bin, "go", "install", module+"/cmd/deputy@"+commit)
	doesTheMainJob(t, filepath.Join(bin, "deputy"), "deputy v")
}

func TestE2ETheReadmesProgramBuildsWithoutNATSOrPrometheus(t *testing.T) {
	readme, err := os.ReadFile("../README.md")
	want.NoError(t, err)
	example, err := os.ReadFile("../examples/hello/main.go")
	want.NoError(t, err)
	want.In(t, string(example), string(regexp.MustCompile("(?s)```go\n(.*?)```").FindSubmatch(readme)[1]))

	commit, dir := publishLocally(t), t.TempDir()
	want.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), example, 0o600))
	runIn(t, dir, "go", "mod", "init", "hello")
	runIn(t, dir, "go", "get", module+"/agents/root@"+commit, module+"/models@"+commit)
	runIn(t, dir, "go", "build", "-o", "hello")
	linked := runIn(t, dir, "go", "version", "-m", "hello")
	t.Log(linked)
	want.In(t, linked, module)
	want.NotIn(t, linked, "nats", "prometheus")
}
