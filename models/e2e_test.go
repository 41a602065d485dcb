//go:build e2e

package models_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/deputy/deputy/internal/localmodel"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
)

// exercise runs text, a tool round and a response format through each wire format.
func exercise(t *testing.T, name, baseURL, key string) {
	for _, wire := range wires {
		t.Run(wire, func(t *testing.T) {
			model := open(t, models.Config{Name: name, BaseURL: baseURL, APIKey: key, Profile: models.Profile{Wire: wire}})
			request := &runtime.Request{
				Messages: []runtime.Message{runtime.User("What is the weather in Paris?")},
				Tools:    []runtime.ToolSpec{{Name: "weather", Description: "Get a city's weather.", Parameters: []byte(citySchema)}},
				Settings: runtime.Settings{Temperature: new(0.0), MaxOutputTokens: 32},
			}
			reply, err := model.Generate(t.Context(), request, func(string) {})
			want.NoError(t, err)
			if len(reply.Calls) != 1 || reply.Usage.Input == 0 {
				t.Fatalf("want a call and its usage, got %+v", reply)
			}
			want.In(t, reply.Calls[0].Arguments, "Paris")

			request.MaxOutputTokens = 16
			request.Messages = append(request.Messages, runtime.Assistant(reply.Text, reply.Calls...), runtime.ToolResult(reply.Calls[0].ID, "Sunny"))
			var streamed strings.Builder
			reply, err = model.Generate(t.Context(), request, func(text string) { streamed.WriteString(text) })
			want.NoError(t, err)
			want.Equal(t, "streamed text", streamed.String(), reply.Text)
			want.In(t, strings.ToLower(reply.Text), "sunny")

			request.Tools, request.Messages = nil, request.Messages[:1]
			request.System, request.Format = `Answer with JSON such as {"city":"Rome"}.`, &runtime.Format{Name: "city", Schema: []byte(citySchema)}
			reply, err = model.Generate(t.Context(), request, func(string) {})
			want.NoError(t, err)
			want.In(t, reply.Text, `"city"`)
		})
	}
}

// offerOddInput checks that a real server takes each foreign schema at the first try, and that attachments do not fail a model without vision.
func offerOddInput(t *testing.T, name, baseURL, key string) {
	var refused []string
	direct := &http.Transport{DisableKeepAlives: true} // a reused connection can be closed under a request
	client := &http.Client{Transport: transport(func(r *http.Request) *http.Response {
		response, err := direct.RoundTrip(r)
		want.NoError(t, err)
		if response.StatusCode != http.StatusOK {
			refused = append(refused, r.URL.Path+" "+response.Status)
		}
		return response
	})}
	model, request := open(t, models.Config{Name: name, BaseURL: baseURL, APIKey: key, HTTPClient: client}), hello()
	request.MaxOutputTokens = 1
	for _, c := range foreignSchemas {
		request.Tools = append(request.Tools, runtime.ToolSpec{Name: fmt.Sprint("f", len(request.Tools)), Parameters: []byte(c.schema)})
	}
	_, err := call(t, model, request)
	want.NoError(t, err)
	want.Equal(t, "refusals", fmt.Sprint(refused), "[]")

	history, err := runtime.ParseHistory([]byte(withFiles))
	want.NoError(t, err)
	request.Tools, request.Messages = nil, history[:1]
	reply, err := call(t, model, request)
	want.NoError(t, err)
	want.In(t, string(reply.Body()), imageNote, "seats,120")
}

func TestE2ELlamaServer(t *testing.T) {
	program, err := localmodel.Program(t.Context(), localmodel.Config{}, "llama-server", "llama.cpp")
	want.NoError(t, err)
	t.Setenv("PATH", filepath.Dir(program)+string(os.PathListSeparator)+os.Getenv("PATH"))
	server, err := localmodel.Start(t.Context(), localmodel.Config{Model: localmodel.Small})
	want.NoError(t, err)
	defer server.Close()
	exercise(t, server.Model, server.BaseURL, server.Key)
	offerOddInput(t, server.Model, server.BaseURL, server.Key)

	model := open(t, models.Config{Name: server.Model, BaseURL: server.BaseURL, APIKey: server.Key})
	long := &runtime.Request{Messages: []runtime.Message{runtime.User(strings.Repeat("word ", 2*server.ContextWindow))}}
	_, err = model.Generate(t.Context(), long, func(string) {})
	want.Error(t, err, runtime.ErrOverflow)
	want.Equal(t, "learned window", model.Info(t.Context()).ContextWindow, server.ContextWindow)
}

// graniteTemplate is the small model's prompt format, which Ollama does not take from the weights.
const graniteTemplate = `TEMPLATE """<|start_of_role|>system<|end_of_role|>{{ or .System "You are a helpful assistant." }}{{ if .Tools }}
You are provided with function signatures within <tools></tools> XML tags:
<tools>
{{ range .Tools }}{{ json . }}
{{ end }}</tools>

For each tool call, return a json object with function name and arguments within <tool_call></tool_call> XML tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>{{ end }}<|end_of_text|>
{{ range .Messages }}{{ if eq .Role "tool" }}<|start_of_role|>user<|end_of_role|>
<tool_response>
{{ .Content }}
</tool_response><|end_of_text|>
{{ else if ne .Role "system" }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}<|end_of_text|>
{{ end }}{{ end }}<|start_of_role|>assistant<|end_of_role|>"""
`

func startOllama(t *testing.T, window int) string {
	program, err := localmodel.Program(t.Context(), localmodel.Config{}, "ollama", "ollama=*=cpu*")
	want.NoError(t, err)
	weights, err := localmodel.ModelFile(t.Context(), localmodel.Config{Model: localmodel.Small})
	want.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	want.NoError(t, err)
	address, home := listener.Addr().String(), t.TempDir()
	want.NoError(t, listener.Close())
	command := func(arguments ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), program, arguments...)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "OLLAMA_HOST=" + address, "OLLAMA_NO_CLOUD=1", fmt.Sprint("OLLAMA_CONTEXT_LENGTH=", window)}
		cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 10*time.Second
		return cmd
	}
	server := command("serve")
	want.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		response, err := http.Get("http://" + address)
		if err == nil {
			response.Body.Close()
			break
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
	modelfile := filepath.Join(home, "Modelfile")
	want.NoError(t, os.WriteFile(modelfile, []byte("FROM "+weights+"\nPARAMETER num_thread 1\n"+graniteTemplate), 0o600))
	if output, err := command("create", "small", "-f", modelfile).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return "http://" + address + "/v1"
}

func TestE2EOllama(t *testing.T) {
	const window = 512
	baseURL := startOllama(t, window)
	t.Run("a long history is fitted to the real window", func(t *testing.T) {
		model := open(t, models.Config{Name: "ollama/small", BaseURL: baseURL, ContextWindow: 100_000})
		want.Equal(t, "window", model.Info(t.Context()).ContextWindow, window)
		history := []runtime.Message{
			runtime.User("Our budget is 7341 euros."), runtime.Assistant(strings.Repeat("Noted, and thank you for that. ", window/4)),
			runtime.User("Thanks."), runtime.Assistant("Anything else?"), runtime.User("How many euros is our budget?"),
		}
		settings := runtime.Settings{Temperature: new(0.0), MaxOutputTokens: 16}

		unfitted, err := model.Generate(t.Context(), &runtime.Request{Messages: history, Settings: settings}, func(string) {})
		t.Logf("unfitted: %d tokens read, %q, error %v", unfitted.Usage.Input, unfitted.Text, err)
		want.NotIn(t, unfitted.Text, "7341")

		agent, err := runtime.New(runtime.Config{Name: "assistant", Model: model, Settings: settings})
		want.NoError(t, err)
		result, err := agent.Run(t.Context(), history...)
		want.NoError(t, err)
		t.Logf("fitted: %d tokens read, %q", result.Usage.Input, result.Text)
		want.In(t, strings.ReplaceAll(result.Text, ",", ""), "7341")
	})
	exercise(t, "ollama/small", baseURL, "dummy-key")
}
