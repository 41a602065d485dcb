package models_test

import (
	"cmp"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
)

// followUp returns a request that uses every optional feature, and echoes the model's first reply.
func followUp(t *testing.T, model runtime.Model) *runtime.Request {
	reply, err := call(t, model, hello())
	want.NoError(t, err)
	turn := runtime.Assistant("", reply.Calls...)
	turn.State = reply.State
	return &runtime.Request{
		System:   "Be brief.",
		Messages: []runtime.Message{runtime.User("Hi"), turn, runtime.ToolResult("a", "1"), runtime.ToolResult("b", "2")},
		Format:   &runtime.Format{Name: "n", Schema: []byte(citySchema)},
		Settings: runtime.Settings{Temperature: new(0.5), MaxOutputTokens: 9},
	}
}

func TestARefusedFeatureIsGivenUpOnceAndForGood(t *testing.T) {
	for _, c := range []struct {
		refusal, gone, instead string
		profile                models.Profile
		tools, native, once    bool
	}{
		{refusal: "Unrecognized request argument supplied: stream_options", gone: "include_usage"},
		{refusal: "Unsupported value: 'temperature' does not support 0.5 with this model.", gone: "temperature"},
		{refusal: "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.", gone: `"max_tokens"`, instead: `"max_completion_tokens":9`},
		{refusal: "max_completion_tokens: Extra inputs are not permitted", gone: "max_completion_tokens", instead: `"max_tokens":9`, profile: models.Profile{TokenField: "max_completion_tokens"}},
		{refusal: "cache_control: Extra inputs are not permitted", gone: "cache_control", profile: models.Profile{CacheMarkers: new(true)}},
		{refusal: "json mode cannot be combined with tool/function calling", gone: "response_format", instead: `"tools"`, tools: true, profile: models.Profile{FormatWithTools: new(true)}},
		{refusal: "response_format does not support streaming", gone: `"stream"`, instead: "json_schema"},
		{refusal: "This response_format type is unavailable now", gone: "json_schema", instead: "json_object"},
		{refusal: "json_object is not supported", gone: "response_format", profile: models.Profile{StructuredOutput: "json_object"}},
		{refusal: "property 'reasoning' is unsupported", gone: "HIDDEN-41"},
		{refusal: "System role not supported", gone: `"system"`, instead: `Be brief.\n\nHi`},
		{refusal: "Tool call id was a but must be a-z, A-Z, 0-9, with a length of 9.", gone: `"id":"a"`},
		{refusal: "adaptive thinking is not supported on this model", gone: "adaptive", native: true, profile: models.Profile{Wire: "messages"}},
		{refusal: "Encrypted content is not supported with this model.", gone: "reasoning.encrypted_content", native: true, profile: models.Profile{Wire: "responses"}},
		{refusal: "Invalid `signature` in `thinking` block", gone: "SIGNED", once: true, profile: models.Profile{Wire: "messages"}},
	} {
		t.Run(c.refusal, func(t *testing.T) {
			p := phrasebook[cmp.Or(c.profile.Wire, "chat")]
			server := serve(t, "", stream(p.toolRound+p.done), func(w http.ResponseWriter, r *http.Request) {
				if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), c.gone) {
					fail(400, "", c.refusal)(w, r)
				} else {
					stream(p.done)(w, r)
				}
			})
			if server.config.Profile = c.profile; c.native {
				server.config.Thinking = models.ThinkingNative
			}
			model := open(t, server.config)
			request := followUp(t, model)
			if c.tools {
				request.Tools = []runtime.ToolSpec{{Name: "f", Parameters: []byte(citySchema)}}
			}
			_, err := call(t, model, request)
			want.NoError(t, err)
			want.In(t, server.sent()[1], c.gone)
			before := len(server.sent())
			_, err = call(t, model, request)
			want.NoError(t, err)
			want.In(t, server.sent()[before], c.instead)
			want.Equal(t, "tried again", strings.Contains(server.sent()[before], c.gone), c.once)
		})
	}
}

func TestAStepDownThatDidNotHelpIsForgotten(t *testing.T) {
	server := serve(t, "chat", fail(400, "", "json_schema is not supported"), fail(400, "", "no"))
	model, request := open(t, server.config), hello()
	request.Format = &runtime.Format{Name: "n", Schema: []byte(citySchema)}
	for range 2 {
		_, err := call(t, model, request)
		want.Error(t, err, runtime.ErrRejected)
	}
	want.In(t, server.sent()[2], "json_schema")
}
