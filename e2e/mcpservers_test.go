//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models/modeltest"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

// realServer has one call for each of a server's tools: its name, its arguments, and a part of its result.
type realServer struct {
	command []string
	calls   [][3]string
}

const nodeServer = "clients/node_modules/.bin/mcp-server-"

// In these, DIR is an empty git repository and URL a page on loopback.
var realServers = map[string]realServer{
	"everything": {[]string{nodeServer + "everything", "stdio"}, [][3]string{
		{"echo", `{"message":"Grüße"}`, "Echo: Grüße"},
		{"get-annotated-message", `{"messageType":"success","includeImage":null}`, "success"},
		{"get-env", `{}`, "MEMORY_FILE_PATH"},
		{"get-resource-links", `{"count":2}`, "](demo://"},
		{"get-resource-reference", `{"resourceType":"Blob","resourceId":2}`, "Resource 2: This is a base64 blob"},
		{"get-structured-content", `{"location":"Chicago"}`, `"humidity":`},
		{"get-sum", `{"a":0.5,"b":2}`, "2.5"},
		{"get-tiny-image", `{}`, "(1 image)"},
		{"gzip-file-as-resource", `{"name":"page.gz","data":"URL","outputType":"resource"}`, "page.gz (application/gzip)"},
		{"toggle-simulated-logging", `{}`, "Started"},
		{"toggle-subscriber-updates", `{}`, "Started"},
		{"trigger-long-running-operation", `{"duration":0.1,"steps":1}`, "completed"},
		{"simulate-research-query", `{"topic":"refunds"}`, "Research Report: refunds"},
	}},
	"filesystem": {[]string{nodeServer + "filesystem", "DIR"}, [][3]string{
		{"list_allowed_directories", `{}`, "DIR"},
		{"create_directory", `{"path":"DIR/notes"}`, "Successfully"},
		{"write_file", `{"path":"DIR/notes/a.txt","content":"Muller"}`, "Successfully"},
		{"edit_file", `{"path":"DIR/notes/a.txt","edits":[{"oldText":"Muller","newText":"Müller"}]}`, "+Müller"},
		{"move_file", `{"source":"DIR/notes/a.txt","destination":"DIR/notes/b.txt"}`, "Successfully"},
		{"read_file", `{"path":"DIR/notes/b.txt"}`, "Müller"},
		{"read_text_file", `{"path":"DIR/notes/b.txt","head":1}`, "Müller"},
		{"read_multiple_files", `{"paths":["DIR/notes/b.txt"]}`, "Müller"},
		{"read_media_file", `{"path":"DIR/dot.gif"}`, "(1 image)"},
		{"list_directory", `{"path":"DIR/notes"}`, "b.txt"},
		{"list_directory_with_sizes", `{"path":"DIR/notes","sortBy":"size"}`, "7 B"},
		{"directory_tree", `{"path":"DIR/notes"}`, "b.txt"},
		{"search_files", `{"path":"DIR/notes","pattern":"*.txt"}`, "b.txt"},
		{"get_file_info", `{"path":"DIR/notes/b.txt"}`, "size: 7"},
	}},
	"memory": {[]string{nodeServer + "memory"}, [][3]string{
		{"create_entities", `{"entities":[{"name":"Ann","entityType":"person","observations":[]},{"name":"A7","entityType":"order","observations":[]}]}`, "Ann"},
		{"create_relations", `{"relations":[{"from":"Ann","to":"A7","relationType":"placed"}]}`, "placed"},
		{"add_observations", `{"observations":[{"entityName":"Ann","contents":["likes tea"]}]}`, "likes tea"},
		{"search_nodes", `{"query":"tea"}`, "Ann"},
		{"open_nodes", `{"names":["A7"]}`, "order"},
		{"delete_observations", `{"deletions":[{"entityName":"Ann","observations":["likes tea"]}]}`, `"success":true`},
		{"delete_relations", `{"relations":[{"from":"Ann","to":"A7","relationType":"placed"}]}`, `"success":true`},
		{"delete_entities", `{"entityNames":["A7"]}`, `"success":true`},
		{"read_graph", `{}`, `"relations":[]`},
	}},
	"sequential-thinking, in zod": {[]string{nodeServer + "sequential-thinking"}, [][3]string{
		{"sequentialthinking", `{"thought":"First.","nextThoughtNeeded":false,"thoughtNumber":1,"totalThoughts":1}`, `"thoughtHistoryLength":1`},
	}},
	"git, in pydantic": {[]string{"clients/.venv/bin/mcp-server-git", "--repository", "DIR"}, [][3]string{
		{"git_status", `{"repo_path":"DIR"}`, "dot.gif"},
		{"git_add", `{"repo_path":"DIR","files":["dot.gif"]}`, "staged"},
		{"git_diff_staged", `{"repo_path":"DIR"}`, "dot.gif"},
		{"git_commit", `{"repo_path":"DIR","message":"Add a dot"}`, "committed"},
		{"git_diff_unstaged", `{"repo_path":"DIR","context_lines":1}`, "Unstaged"},
		{"git_create_branch", `{"repo_path":"DIR","branch_name":"topic","base_branch":null}`, "topic"},
		{"git_checkout", `{"repo_path":"DIR","branch_name":"topic"}`, "topic"},
		{"git_branch", `{"repo_path":"DIR","branch_type":"local"}`, "* topic"},
		{"git_diff", `{"repo_path":"DIR","target":"HEAD"}`, "HEAD"},
		{"git_log", `{"repo_path":"DIR"}`, "Add a dot"},
		{"git_show", `{"repo_path":"DIR","revision":"HEAD"}`, "Add a dot"},
		{"git_reset", `{"repo_path":"DIR"}`, "reset"},
	}},
}

func TestE2EEveryToolOfRealMCPServersIsOfferedValidAndCallable(t *testing.T) {
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "Hello.") }))
	defer page.Close()
	for name, server := range realServers {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			t.Setenv("HOME", t.TempDir())
			t.Setenv("MEMORY_FILE_PATH", filepath.Join(dir, "memory.jsonl"))
			t.Setenv("GZIP_ALLOWED_DOMAINS", "127.0.0.1")
			output(t, exec.Command("git", "init", "-q", dir))
			want.NoError(t, os.WriteFile(filepath.Join(dir, "dot.gif"), []byte("GIF89a\x01\x00\x01\x00\x00\x00\x00;"), 0o600))
			fill := strings.NewReplacer("DIR", dir, "URL", page.URL).Replace
			config := service.MCPServerConfig{Name: name, Env: []string{"MEMORY_FILE_PATH", "GZIP_ALLOWED_DOMAINS"}, ToolRules: service.ToolRules{Approval: "none"}}
			for _, word := range server.command {
				config.Command = append(config.Command, fill(word))
			}
			var steps []script.Step
			for _, call := range server.calls {
				steps = append(steps, script.Call(call[0], fill(call[1])))
			}
			model := script.New(t, append(steps, script.Say("Done."))...)
			bot, err := service.Open(t.Context(), service.Config{Data: t.TempDir(), MCPServers: []service.MCPServerConfig{config}, Go: service.Extensions{Model: model}})
			want.NoError(t, err)
			defer bot.Close()
			turn, err := bot.Chat(t.Context(), runtime.User("Try each tool."))
			want.NoError(t, err)
			for _, err := range turn {
				want.NoError(t, err)
			}

			requests, untried := model.Requests(), map[string]bool{}
			want.NoError(t, modeltest.CheckTools(requests[0].Tools...))
			for _, tool := range requests[0].Tools {
				untried[tool.Name] = true
			}
			for i, call := range server.calls {
				delete(untried, call[0])
				result := requests[i+1].Messages[len(requests[i+1].Messages)-1]
				want.Equal(t, call[0]+" failed", result.Failed, false)
				want.In(t, fmt.Sprintf("%s: %s (%d image)", call[0], result.Text, len(result.Images)), fill(call[2]))
				want.NotIn(t, result.Text, "R0lGODlh") // the picture in base64
			}
			want.Equal(t, "tools that were not tried", fmt.Sprint(slices.Sorted(maps.Keys(untried))), "[execute plan]")
		})
	}
}
