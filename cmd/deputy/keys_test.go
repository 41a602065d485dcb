package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/deputy/deputy/internal/want"
)

func TestAKeyGoesToTheBaseURLOnlyIfItIsNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"OPENAI_API_KEY", "ANTHROPIC_API_KEY", "VLLM_API_KEY", "GATEWAY_KEY"} {
		t.Setenv(name, "dummy-"+name)
	}
	headersOf := func(args ...string) string {
		seen := make(chan string, 16)
		gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			seen <- fmt.Sprint(r.Header)
			w.WriteHeader(http.StatusUnauthorized)
		}))
		defer gateway.Close()
		deputy(t, "", append([]string{"plan", "Move", "--base-url", gateway.URL + "/v1"}, args...)...).fails("401")
		return <-seen
	}
	want.NotIn(t, headersOf("--model", "openai/x"), "dummy")
	want.NotIn(t, headersOf("--model", "vllm/x", "--planner-model", "anthropic/y"), "dummy")
	want.NotIn(t, headersOf("--config", write(t, "plain.yaml", "model: anthropic/y")), "dummy")
	named := write(t, "named.yaml", "model: {name: openai/x, api_key_env: GATEWAY_KEY}")
	want.NotIn(t, headersOf("--config", named, "--model", "anthropic/y"), "dummy")

	want.In(t, headersOf("--config", named), "dummy-GATEWAY_KEY")
	want.In(t, headersOf("--model", "openai/x", "--api-key-env", "OPENAI_API_KEY"), "dummy-OPENAI_API_KEY")
	want.In(t, headersOf("--model", "vllm/x"), "dummy-VLLM_API_KEY")
	deputy(t, "", "plan", "Move", "--model", "vllm/x", "--api-key-env", "GATEWAY_KEY").fails("needs --base-url")
}
