package models_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"go.yaml.in/yaml/v4"

	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func ExampleNew() {
	model, _ := models.New(models.Config{Name: "vllm/qwen3", ContextWindow: 32768, Fallback: models.Chain{{Name: "llamacpp/small", ContextWindow: 8192}}})
	info := model.Info(context.Background())
	fmt.Println(info.Name, info.ContextWindow)
	// Output: vllm/qwen3 8192
}

func TestANameCanStandForAConfig(t *testing.T) {
	var config models.Config
	want.NoError(t, yaml.Unmarshal([]byte("{name: a/b, max_wait: 2s, fallback: c/d, routes: {plan: e/f, x: {name: g/h, fallback: [i/j, {name: k/l}]}}}"), &config))
	want.Equal(t, "config", fmt.Sprint(config, config.MaxWait, config.Fallback, config.Routes, config.Routes["x"].Fallback), "a/b 2s [c/d] map[plan:e/f x:g/h] [i/j k/l]")
	want.In(t, fmt.Sprint(yaml.Unmarshal([]byte("[a/b, c/d]"), &config)), "fallback")
}

func TestABadConfigNamesItsFix(t *testing.T) {
	t.Setenv("GROQ_API_KEY", "")
	for fix, config := range map[string]models.Config{
		"GROQ_API_KEY":    {Name: "groq/openai/gpt-oss-120b"},
		"provider/model":  {Name: "qwen3"},
		"anthropic, az":   {Name: "antropic/claude"},
		"http://127":      {Name: "vllm/m", BaseURL: "localhost:8000"},
		"json_object":     {Name: "vllm/m", Profile: models.Profile{StructuredOutput: "json"}},
		"token_file must": {Name: "vllm/m", TokenFile: secretKey},
		"only one of":     {Name: "vllm/m", TokenFile: "token", APIKey: secretKey},
		"not the key":     {Name: "vllm/m", APIKeyEnv: secretKey},
	} {
		_, err := models.New(config)
		want.In(t, fmt.Sprint(err), fix)
		want.NotIn(t, fmt.Sprint(err), secretKey)
	}
}

func TestEachProviderGetsItsOwnKeyAtItsOwnAddress(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "dummy-o")
	t.Setenv("ANTHROPIC_API_KEY", "dummy-a")
	t.Setenv("VLLM_API_KEY", "")
	t.Setenv("LLAMA_API_KEY", "dummy-l")
	t.Setenv("AZURE_OPENAI_API_KEY", "dummy-z")
	for expected, config := range map[string]models.Config{
		"https://api.openai.com/v1/responses Bearer dummy-o":  {Name: "openai/m"},
		"http://127.0.0.1/v1/chat/completions Bearer dummy-o": {Name: "openai/m", BaseURL: "http://127.0.0.1/v1/", APIKeyEnv: "OPENAI_API_KEY"},
		"http://127.0.0.1/v1/chat/completions ":               {Name: "openai/m", BaseURL: "http://127.0.0.1/v1/"},
		"http://127.0.0.1/v1/messages ":                       {Name: "anthropic/m", BaseURL: "http://127.0.0.1/v1"},
		"https://api.anthropic.co/v1/messages ":               {Name: "anthropic/m", BaseURL: "https://api.anthropic.co/v1"},
		"http://api.anthropic.com/v1/messages ":               {Name: "anthropic/m", BaseURL: "http://api.anthropic.com/v1"},
		"https://api.anthropic.com/v2/messages dummy-a":       {Name: "anthropic/m", BaseURL: "https://api.anthropic.com/v2"},
		"http://127.0.0.1/chat/completions Bearer dummy-l":    {Name: "llamacpp/m", BaseURL: "http://127.0.0.1"},
		"http://127.0.0.1/chat/completions dummy-z":           {Name: "azure/m", BaseURL: "http://127.0.0.1"},
		"https://api.anthropic.com/v1/messages dummy-a":       {Name: "anthropic/m"},
		"http://localhost:8000/v1/chat/completions ":          {Name: "vllm/m"},
	} {
		var got string
		config.HTTPClient = &http.Client{Transport: transport(func(r *http.Request) *http.Response {
			got = r.URL.String() + " " + r.Header.Get("Authorization") + r.Header.Get("X-Api-Key") + r.Header.Get("Api-Key")
			return &http.Response{StatusCode: http.StatusBadRequest, Body: http.NoBody}
		})}
		_, _ = call(t, open(t, config), hello())
		want.Equal(t, "request", got, expected)
	}
}

func TestAnUnreachableModelNamesItsAddressAndTheFix(t *testing.T) {
	server := httptest.NewServer(nil)
	server.Close()
	_, err := call(t, open(t, models.Config{Name: "llamacpp/m", APIKey: "dummy", BaseURL: server.URL + "/v1?key=" + secretKey}), hello())
	want.Error(t, err, runtime.ErrUnavailable)
	want.In(t, err.Error(), server.URL, "llama-server")
	want.NotIn(t, err.Error(), secretKey)
}

func TestErrorsDoNotQuoteTheGeneration(t *testing.T) {
	for _, message := range []string{"Failed to parse input at pos 3: HIDDEN-41", "error parsing tool call: raw='HIDDEN-41'", `bad: {"reasoning":"HIDDEN-41"}`, "bad: HIDDEN-41</think>"} {
		_, err := serve(t, "chat", fail(400, "", message)).ask(t)
		want.Error(t, err, runtime.ErrRejected)
		want.NotIn(t, err.Error(), "HIDDEN-41")
	}
}

func TestAFailingModelRestsAndATaskFindsItsRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dropped := func(_ context.Context, _ *runtime.Request, stream func(string)) (runtime.Reply, error) {
			stream("Half")
			return runtime.Reply{}, runtime.ErrTruncated
		}
		first := runtimetest.New(t, runtimetest.Fail(runtime.ErrUnavailable), runtimetest.Say("c"), dropped)
		second := runtimetest.New(t, runtimetest.Say("a"), runtimetest.Say("b"))
		model := models.Route(models.Fallback(first, second), map[string]runtime.Model{"plan": runtimetest.New(t, runtimetest.Say("d"))})
		var said string
		for _, task := range []string{"", "", "other", "plan"} {
			request := hello()
			request.Task = task
			reply, _ := call(t, model, request)
			said += reply.Text
			time.Sleep(20 * time.Second)
		}
		want.Equal(t, "replies", said, "abcd")
		_, err := call(t, model, hello())
		want.Error(t, err, runtime.ErrTruncated)
	})
}

func TestWaitingCallsGoByPriorityAndGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := runtimetest.New(t)
		slow.Otherwise = func(context.Context, *runtime.Request, func(string)) (runtime.Reply, error) {
			time.Sleep(10 * time.Second)
			return runtime.Reply{}, nil
		}
		model, outcomes := models.Limit(slow, 1, 25*time.Second), make(chan string, 4)
		for _, priority := range []int{0, 1, 9, 5} {
			go func() {
				request := hello()
				request.Priority = priority
				_, err := call(t, model, request)
				outcomes <- fmt.Sprint(priority, runtime.Retryable(err))
			}()
			synctest.Wait()
		}
		want.Equal(t, "order", fmt.Sprint([]string{<-outcomes, <-outcomes, <-outcomes, <-outcomes}), "[0 false 9 false 1 true 5 false]")
	})
}

func TestProfilesShapeTheRequest(t *testing.T) {
	request := &runtime.Request{
		Messages: []runtime.Message{
			runtime.User("Hi"), runtime.Assistant("", runtime.ToolCall{ID: "call.1", Name: "f", Arguments: "{}"}), runtime.ToolResult("call.1", "ok"), runtime.User("Well?"),
		},
		Format: &runtime.Format{Name: "city", Schema: []byte(citySchema)}, Settings: runtime.Settings{MaxOutputTokens: 20},
	}
	for _, c := range []struct{ name, with, without string }{
		{"mistral/m", `"content":"ok"},{"role":"assistant"`, "call.1"},
		{"deepseek/m", `"reasoning_content":""`, "json_schema"},
		{"gemini/m", "skip_thought_signature_validator", "reasoning_content"},
		{"groq/m", `"max_completion_tokens":20`, "response_format"},
		{"vllm/m", `"max_tokens":20`, "cache_control"},
		{"openrouter/anthropic/m", "cache_control", "max_completion_tokens"},
		{"anthropic/claude-opus-4-7", `"thinking":{"type":"adaptive"}`, "call.1"},
		{"anthropic/claude-sonnet-4-20250514", "output_config", "thinking"},
		{"openai-responses/gpt-5", "reasoning.encrypted_content", `"store":true`},
	} {
		server := serve(t, "", fail(400, "", "no"))
		server.config.Name, server.config.Thinking = c.name, ""
		_, _ = call(t, open(t, server.config), request)
		want.In(t, server.sent()[0], c.with)
		want.NotIn(t, server.sent()[0], c.without)
	}
}

func TestOllamasWindowIsAskedForOrElseTakenToBeSmall(t *testing.T) {
	for running, window := range map[string]int{`{"models":[{"name":"qwen3:latest","context_length":2048}]}`: 2048, `{"models":[]}`: 4096} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, running) }))
		model := open(t, models.Config{Name: "ollama/qwen3", APIKey: "dummy", BaseURL: server.URL + "/v1"})
		want.Equal(t, "window", model.Info(t.Context()).ContextWindow, window)
		server.Close()
	}
}

func TestOllamaIsNeverSentMoreThanItsWindow(t *testing.T) {
	var chats atomic.Int32
	mux := http.NewServeMux()
	mux.Handle("/api/ps", whole(200, `{"models":[{"name":"m","context_length":2048}]}`))
	mux.HandleFunc("/v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		chats.Add(1)
		stream(phrasebook["chat"].say("Yes.")+phrasebook["chat"].done)(w, r)
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	model, request := open(t, models.Config{Name: "ollama/m", APIKey: "dummy", BaseURL: server.URL + "/v1"}), hello()
	for range 10 {
		request.Messages = append(request.Messages, runtime.Assistant(strings.Repeat("word ", 300)), runtime.User("And?"))
	}
	_, err := call(t, model, request)
	want.Error(t, err, runtime.ErrOverflow)
	want.In(t, err.Error(), "OLLAMA_CONTEXT_LENGTH")

	agent, err := root.New(root.Config{Model: model})
	want.NoError(t, err)
	_, err = agent.Run(t.Context(), request.Messages...)
	want.NoError(t, err)
	want.Equal(t, "requests", chats.Load(), 1)
}

func TestAnthropicIsSentNoBoundsThatItRefuses(t *testing.T) {
	server := serve(t, "", fail(400, "", "no"))
	server.config.Name = "anthropic/claude-opus-4-7"
	const object = `{"type":"object","additionalProperties":false,"required":["maxItems"],"properties":{"maxItems":%s}}`
	schema := fmt.Sprintf(object, `{"anyOf":[{"type":"array","minItems":3,"maxItems":5,"items":{"type":"string","maxLength":9}}]}`)
	_, _ = call(t, open(t, server.config), &runtime.Request{Messages: []runtime.Message{runtime.User("Hi")}, Format: &runtime.Format{Name: "x", Schema: []byte(schema)}})
	want.In(t, server.sent()[0], fmt.Sprintf(object, `{"type":"array","minItems":1,"items":{"type":"string"}}`))
}

func TestOnlySmallModelsOnPersonalServersAreGuidedByDefault(t *testing.T) {
	address := serve(t, "", http.NotFound).config.BaseURL
	for name, guided := range map[string]bool{
		"ollama/smollm3": true, "ollama/qwen3:1.7b": true, "llamacpp/granite-4.0-350m": true,
		"ollama/qwen3": false, "ollama/qwen3:30b-a3b": false, "ollama/llama2:13b": false, "vllm/smollm3-3b": false,
	} {
		want.Equal(t, name, open(t, models.Config{Name: name, BaseURL: address, APIKey: "dummy"}).Info(t.Context()).Guided, guided)
		for calls, guided := range map[string]bool{"guided": true, "native": false} {
			want.Equal(t, name+" "+calls, open(t, models.Config{Name: name, BaseURL: address, APIKey: "dummy", Profile: models.Profile{ToolCalls: calls}}).Info(t.Context()).Guided, guided)
		}
	}
}
