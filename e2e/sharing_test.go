//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deputy/deputy/internal/want"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

type stdioServer struct {
	t       *testing.T
	command *exec.Cmd
	session *mcp.ClientSession
}

func startMCP(t *testing.T, args ...string) stdioServer {
	command := deputy(t, append([]string{"mcp"}, args...)...)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: command}, nil)
	want.NoError(t, err)
	t.Cleanup(func() { session.Close() })
	return stdioServer{t, command, session}
}

func (s stdioServer) call(tool, name string) string {
	s.t.Helper()
	arguments := map[string]string{"name": name}
	if name == "" {
		arguments = nil
	}
	result, err := s.session.CallTool(s.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	want.NoError(s.t, err)
	text := result.Content[0].(*mcp.TextContent).Text
	want.Equal(s.t, text+" is an error", result.IsError, false)
	return text
}

func TestE2EProcessesShareADataDirectoryAndOutliveItsOwner(t *testing.T) {
	data := t.TempDir()
	owner := startMCP(t, "--data", data)
	second, web := startMCP(t, "--data", data), serve(t, "--data", data)
	owner.call("update_plan", "from-owner")
	second.call("update_plan", "from-second")
	web.do("POST /api/plans", `{"name":"from-web"}`)
	all := []string{"from-owner", "from-second", "from-web"}
	want.In(t, owner.call("list_entities", ""), all...)

	want.NoError(t, owner.command.Process.Kill())
	second.call("update_plan", "second-after")
	web.do("POST /api/plans", `{"name":"web-after"}`)
	all = append(all, "second-after", "web-after")
	want.In(t, second.call("list_entities", ""), all...)
	want.In(t, web.do("GET /api/plans", ""), all...)
	want.In(t, output(t, deputy(t, "plans", "list", "--data", data)), all...)

	project := startMCP(t, "--data", data, "--project", "shop")
	want.Equal(t, "a project's plans", project.call("list_entities", ""), `{"plans":[]}`)
}

func TestE2ENoBotJoinsAServerThatHasNoConfig(t *testing.T) {
	home, config := t.TempDir(), filepath.Join(t.TempDir(), "bank.yaml")
	for _, variable := range []string{"HOME", "XDG_STATE_HOME", "AppData"} {
		t.Setenv(variable, home)
	}
	want.NoError(t, os.WriteFile(config, []byte("name: bank"), 0o600))
	first := launch(t, deputy(t, append([]string{"serve", "--listen", "127.0.0.1:0"}, modelFlags(t, script.New(t, script.Say("Hello.")))...)...))
	first.do("POST /api/conversations/c/messages", `{"content":"Hi"}`)
	refusal, _ := deputy(t, "plans", "list", "--config", config).CombinedOutput()
	want.In(t, string(refusal), "in use by a server that has no config")
	first.kill()
	output(t, deputy(t, "plans", "list", "--config", config))
}

func TestE2EBackupAndRestoreWorkWhileServing(t *testing.T) {
	from, to, file := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "backup")
	source, target := serve(t, "--data", from), serve(t, "--data", to)
	source.do("POST /api/plans", `{"name":"before","content":"kept"}`)
	target.do("POST /api/plans", `{"name":"already-here"}`)
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := range 100 {
			source.do("POST /api/plans", fmt.Sprintf(`{"title":"during %d"}`, i))
		}
	})
	output(t, deputy(t, "backup", file, "--data", from))
	writer.Wait()
	output(t, deputy(t, "restore", file, "--data", to))
	want.In(t, target.do("GET /api/plans?limit=200", ""), "kept", "already-here")
}
