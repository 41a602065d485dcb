package sdkcheck

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
)

const schema = `{"type":"object","properties":{"city":{"type":"string"}},"required":["city"],"additionalProperties":false}`

// followUp returns the request that answers a reply's tool call, with images, a format and the provider's state.
func followUp(t *testing.T, name, reply string) []byte {
	bodies := make(chan []byte, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- body
		_, _ = io.WriteString(w, reply)
	}))
	defer server.Close()
	model, err := models.New(models.Config{
		Name: name, BaseURL: server.URL, APIKey: "dummy", Thinking: models.ThinkingNative, ReasoningEffort: "low",
		Profile: models.Profile{FormatWithTools: new(true)},
	})
	want.NoError(t, err)
	request := &runtime.Request{
		System:   "Be brief.",
		Messages: []runtime.Message{runtime.User("Where is this?", runtime.ImageData("image/png", []byte("x")), runtime.Image{URL: "https://example.com/a.png"})},
		Tools:    []runtime.ToolSpec{{Name: "find", Description: "Find a city.", Parameters: []byte(schema)}},
		Format:   &runtime.Format{Name: "city", Schema: []byte(schema)},
		Settings: runtime.Settings{Temperature: new(0.5), MaxOutputTokens: 100},
	}
	first, err := model.Generate(t.Context(), request, func(string) {})
	want.NoError(t, err)
	turn := runtime.Assistant("Looking.", first.Calls...)
	turn.State = first.State
	request.Messages = append(request.Messages, turn, runtime.ToolResult("a", "Paris"), runtime.User("Thanks"))
	_, err = model.Generate(t.Context(), request, func(string) {})
	want.NoError(t, err)
	<-bodies
	return <-bodies
}

func roundTrip[Params any](t *testing.T, body []byte) {
	if again, same := survives[Params](t, body); !same {
		t.Errorf("sent %s\nkept %s", body, again)
	}
	if _, same := survives[Params](t, bytes.Replace(body, []byte(`"role":`), []byte(`"unknown":1,"role":`), 1)); same {
		t.Error("the SDK keeps unknown fields, so this test shows nothing")
	}
}

func survives[Params any](t *testing.T, body []byte) (again []byte, same bool) {
	var params Params
	want.NoError(t, json.Unmarshal(body, &params))
	again, err := json.Marshal(params)
	want.NoError(t, err)
	var sent, kept map[string]any
	want.NoError(t, json.Unmarshal(body, &sent))
	want.NoError(t, json.Unmarshal(again, &kept))
	delete(sent, "stream") // the SDKs add it outside their types
	return again, reflect.DeepEqual(sent, kept)
}

func TestChatCompletionsRequestLosesNothing(t *testing.T) {
	roundTrip[openai.ChatCompletionNewParams](t, followUp(t, "azure/m",
		`{"choices":[{"message":{"tool_calls":[{"id":"a","function":{"name":"find","arguments":"{}"}}]}}]}`))
}

func TestResponsesRequestLosesNothing(t *testing.T) {
	roundTrip[responses.ResponseNewParams](t, followUp(t, "openai-responses/m",
		`{"output":[{"type":"reasoning","id":"r","summary":[],"encrypted_content":"e"},{"type":"function_call","call_id":"a","name":"find","arguments":"{}"}]}`))
}

func TestMessagesRequestLosesNothing(t *testing.T) {
	roundTrip[anthropic.MessageNewParams](t, followUp(t, "anthropic/m",
		`{"content":[{"type":"thinking","thinking":"t","signature":"s"},{"type":"tool_use","id":"a","name":"find","input":{"city":"P"}}],"stop_reason":"tool_use"}`))
}
