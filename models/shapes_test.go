package models_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
)

func whole(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func finish(reason string) string { return `{"choices":[{"finish_reason":"` + reason + `"}]}` }

func piece(labels, name, arguments string) string {
	return delta(fmt.Sprintf(`{"tool_calls":[{%s,"function":{"name":%q,"arguments":%q}}]}`, labels, name, arguments))
}

func TestRareShapesOfAReplyAreRead(t *testing.T) {
	const thought = `,"extra_content":{"google":{"thought":true}}}`
	const toolUse = `{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":%q,"name":"f","input":{}}}`
	for name, c := range map[string]struct {
		wire   string
		events []string
		want   string // text, reasoning, calls and whether it was cut off
	}{
		"a thought that only a flag marks": {"chat", []string{delta(`{"content":"Hm."` + thought), delta(`{"content":"Yes."}`), "[DONE]"}, "Yes.|Hm.|[]|false"},
		"a thought with flag and tags": {"chat", []string{
			delta(`{"content":"<thought>H"` + thought), delta(`{"content":"m."` + thought), delta(`{"content":"</thought>Yes."}`), "[DONE]"}, "Yes.|Hm.|[]|false"},
		"an empty error":    {"chat", []string{`{"error":{"message":"","code":null},"choices":[{"delta":{"content":"Yes."}}]}`, `{"error":""}`, "[DONE]"}, "Yes.||[]|false"},
		"Google's limit":    {"chat", []string{delta(`{"content":"Ye"}`), finish("MAX_TOKENS")}, "Ye||[]|true"},
		"an id per piece":   {"chat", []string{piece(`"index":0,"id":"a"`, "f", `{"n"`), piece(`"index":0,"id":"b"`, "", `:1}`), "[DONE]"}, `||[{a f {"n":1}}]|false`},
		"a call said twice": {"chat", []string{piece(`"id":"a"`, "f", `{"n"`), piece(`"id":"a"`, "", `:1}`), piece(`"id":"a"`, "f", `{"n":1}`), "[DONE]"}, `||[{a f {"n":1}}]|false`},
		"two equal calls":   {"chat", []string{piece(`"id":"a"`, "f", `{}`), piece(`"id":"b"`, "f", `{}`), "[DONE]"}, `||[{a f {}} {b f {}}]|false`},
		"placeholder input": {"chat", []string{piece(`"index":0,"id":"a"`, "f", `{}`), piece(`"index":0`, "", `{"n"`), piece(`"index":0`, "", `:1}`), "[DONE]"}, `||[{a f {"n":1}}]|false`},
		"usage after the stop reason": {"messages", []string{
			`{"type":"message_delta","delta":{"stop_reason":"max_tokens"}}`, `{"type":"message_delta","delta":{"stop_reason":null}}`, "[DONE]"}, "||[]|true"},
		"a block index used twice": {"messages", []string{fmt.Sprintf(toolUse, "a"), fmt.Sprintf(toolUse, "b"), `{"type":"message_stop"}`}, "||[{a f {}} {b f {}}]|false"},
		"reasoning as part of a message": {"responses", []string{
			`{"type":"response.completed","response":{"output":[{"type":"message","content":[{"type":"reasoning_text","text":"Hm."},{"type":"output_text","text":"Yes."}]}]}}`}, "Yes.|Hm.|[]|false"},
	} {
		t.Run(name, func(t *testing.T) {
			server := serve(t, c.wire, stream(events(c.events...)))
			server.config.Retries = new(0)
			reply, err := server.ask(t)
			want.NoError(t, err)
			want.Equal(t, "reply", fmt.Sprintf("%s|%s|%v|%v", reply.Text, reply.Reasoning, reply.Calls, reply.Truncated), c.want)
		})
	}
}

func TestRareShapesOfAFailureHaveTheirKind(t *testing.T) {
	const exhausted = `[{"error":{"code":429,"message":"Slow down.","status":"RESOURCE_EXHAUSTED"}}]`
	for name, c := range map[string]struct {
		wire    string
		handler http.HandlerFunc
		kind    error
	}{
		"a filter with its reason":     {"chat", stream(events(delta(`{"content":"Half"}`), finish("content_filter: RECITATION"), "[DONE]")), runtime.ErrRefusal},
		"Google's own filter":          {"chat", stream(events(finish("SAFETY"), "[DONE]")), runtime.ErrRefusal},
		"a malformed call":             {"chat", stream(events(finish("function_call_filter: MALFORMED_FUNCTION_CALL"), "[DONE]")), runtime.ErrUnavailable},
		"a status beside the error":    {"chat", stream(events(`{"error":{"message":"Slow down."},"status_code":429}`)), runtime.ErrRateLimit},
		"an error without a wrapper":   {"chat", whole(200, `{"object":"error","message":"No such role.","code":400}`), runtime.ErrRejected},
		"a list of errors":             {"chat", whole(200, exhausted), runtime.ErrRateLimit},
		"a list of errors as an event": {"chat", stream(events(exhausted)), runtime.ErrRateLimit},
		"an error in place of data":    {"chat", stream(`error: {"code":400,"message":"the request exceeds the available context size"}` + "\n\n" + events("[DONE]")), runtime.ErrOverflow},
		"moderation":                   {"chat", fail(403, "", `m requires moderation on OpenAI. Your input was flagged for "violence".`), runtime.ErrRefusal},
		"another word for overflow":    {"chat", fail(400, "", "Your request exceeded model token limit: 8192"), runtime.ErrOverflow},
		"a code beside the message":    {"responses", stream(events(`{"type":"error","code":"insufficient_quota","message":"Check your plan."}`)), runtime.ErrQuota},
		"a gateway ends a response":    {"responses", stream(phrasebook["responses"].say("Half") + events("[DONE]")), runtime.ErrTruncated},
		"a gateway ends a message":     {"messages", stream(phrasebook["messages"].say("Half") + events("[DONE]")), runtime.ErrTruncated},
	} {
		t.Run(name, func(t *testing.T) {
			server := serve(t, c.wire, c.handler)
			server.config.Retries = new(0)
			_, err := server.ask(t)
			want.Error(t, err, c.kind)
		})
	}
}

func TestAWaitThatOnlyTheMessageNamesIsObeyed(t *testing.T) {
	server := serve(t, "chat", whole(429, `[{"error":{"code":429,"message":"You exceeded your current quota.\nPlease retry in 47.5s."}}]`))
	_, err := server.ask(t)
	want.Error(t, err, runtime.ErrRateLimit)
	failure, _ := errors.AsType[*runtime.ModelError](err)
	want.Equal(t, "wait", failure.RetryAfter, 47500*time.Millisecond)
	want.Equal(t, "requests", len(server.sent()), 1)
}

func TestAnEchoedAddressLosesItsSecret(t *testing.T) {
	server := serve(t, "chat", func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "Cannot POST "+r.RequestURI, http.StatusNotFound)
	})
	server.config.BaseURL += "?code=opensesame"
	_, err := server.ask(t)
	want.In(t, fmt.Sprint(err), "Cannot POST /chat/completions")
	want.NotIn(t, fmt.Sprint(err), "opensesame")
}

func TestAnEmptyToolResultSendsNoEmptyBlock(t *testing.T) {
	server, request := serve(t, "messages", stream(phrasebook["messages"].done)), hello()
	request.Messages = append(request.Messages, runtime.Assistant("", runtime.ToolCall{ID: "a", Name: "f"}), runtime.ToolResult("a", ""))
	_, err := call(t, open(t, server.config), request)
	want.NoError(t, err)
	want.NotIn(t, server.sent()[0], `"text":""`)
}
