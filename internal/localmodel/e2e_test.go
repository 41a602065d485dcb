//go:build e2e

package localmodel_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/internal/localmodel"
)

func TestE2ETheSmallModelCallsATool(t *testing.T) {
	server, err := localmodel.Start(t.Context(), localmodel.Config{Model: localmodel.Small, Progress: t.Output()})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()

	resp, err := http.Post(server.BaseURL+"/chat/completions", "application/json", strings.NewReader(`{
		"temperature": 0, "max_tokens": 100,
		"messages": [{"role": "user", "content": "What is the weather in Lisbon?"}],
		"tools": [{"type": "function", "function": {"name": "weather", "description": "Get the weather in a city.",
			"parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}}}]}`))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	var reply struct {
		Choices []struct {
			Message struct {
				ToolCalls []struct {
					Function struct{ Name, Arguments string }
				}
			}
		}
	}
	if err := json.UnmarshalRead(resp.Body, &reply, json.MatchCaseInsensitiveNames(true)); err != nil {
		t.Fatal(err)
	}
	if len(reply.Choices) != 1 || len(reply.Choices[0].Message.ToolCalls) != 1 {
		t.Fatalf("got %s and %+v, want one tool call", resp.Status, reply)
	}
	if call := reply.Choices[0].Message.ToolCalls[0].Function; call.Name != "weather" || !strings.Contains(call.Arguments, "Lisbon") {
		t.Errorf("got %+v", call)
	}
}
