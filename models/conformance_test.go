package models_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
)

const (
	citySchema = `{"type":"object","properties":{"city":{"type":"string"}},"required":["city"],"additionalProperties":false}`
	secretKey  = "very-secret-key"
)

var wires = []string{"chat", "responses", "messages"}

// phrases are the events by which one format says each thing.
type phrases struct{ text, done, length, refusal, failure, toolRound string }

func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

func delta(json string) string { return `{"choices":[{"delta":` + json + `}]}` }

func (p phrases) say(text string) string { return fmt.Sprintf(p.text, text) }

var phrasebook = map[string]phrases{
	"chat": {
		text:    events(delta(`{"content":%q}`)),
		done:    events(`{"choices":[{"finish_reason":"stop"}],"error":null,"usage":{"prompt_tokens":10,"completion_tokens":2,"prompt_cache_hit_tokens":4}}`, "[DONE]"),
		length:  events(`{"choices":[{"finish_reason":"length"}]}`, `{"choices":[{"finish_reason":null}]}`, "[DONE]"),
		refusal: events(delta(`{"refusal":"No."}`), "[DONE]"),
		failure: events(`{"error":{"message":"busy","code":503}}`),
		toolRound: events(delta(`{"reasoning":"HIDDEN-41"}`),
			delta(`{"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"{\"n\":"}},{"index":1,"id":"b","function":{"name":"f","arguments":""}}]}`),
			delta(`{"tool_calls":[{"index":1,"type":"function","function":{"arguments":"{}"}},{"index":0,"extra_content":{"s":"SIGNED"},"function":{"arguments":"9007199254740993}"}}]}`)),
	},
	"responses": {
		text:    events(`{"type":"response.output_text.delta","delta":%q}`),
		done:    events(`{"type":"response.completed","response":{"error":null,"usage":{"input_tokens":10,"output_tokens":2,"input_tokens_details":{"cached_tokens":4}}}}`),
		length:  events(`{"type":"response.incomplete","response":{"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"}}}`),
		refusal: events(`{"type":"response.completed","response":{"output":[{"type":"message","content":[{"type":"refusal","refusal":"No."}]}]}}`),
		failure: events(`{"type":"error","code":"server_error","message":"busy"}`),
		toolRound: events(`{"type":"response.output_item.done","item":{"type":"reasoning","encrypted_content":"SIGNED","summary":[{"text":"HIDDEN-41"}]}}`,
			`{"type":"response.output_item.done","item":{"type":"function_call","call_id":"a","name":"f","arguments":"{\"n\":9007199254740993}"}}`,
			`{"type":"response.output_item.done","item":{"type":"function_call","call_id":"b","name":"f","arguments":"{}"}}`),
	},
	"messages": {
		text:    events(`{"type":"content_block_delta","index":9,"delta":{"type":"text_delta","text":%q}}`),
		done:    events(`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":6,"cache_read_input_tokens":4,"output_tokens":2}}`, `{"type":"message_stop"}`),
		length:  events(`{"type":"message_delta","delta":{"stop_reason":"max_tokens"}}`, `{"type":"message_stop"}`),
		refusal: events(`{"type":"message_delta","delta":{"stop_reason":"refusal"}}`, `{"type":"message_stop"}`),
		failure: events(`{"type":"error","error":{"type":"overloaded_error","message":"busy"}}`),
		toolRound: events(`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":"HIDDEN-41"}}`,
			`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"SIGNED"}}`,
			`{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"a","name":"f","input":{}}}`,
			`{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"b","name":"f","input":{}}}`,
			`{"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{\"n\":9007199254740993}"}}`),
	},
}

// provider answers each request with its next handler, and the last one from then on.
type provider struct {
	config      models.Config
	connections atomic.Int32
	mu          sync.Mutex
	bodies      []string
}

func serve(t *testing.T, wire string, handlers ...http.HandlerFunc) *provider {
	p := &provider{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		want.Equal(t, "valid JSON", r.Method == http.MethodGet || jsontext.Value(body).IsValid(), true)
		p.mu.Lock()
		p.bodies = append(p.bodies, string(body))
		handler := handlers[min(len(p.bodies), len(handlers))-1]
		p.mu.Unlock()
		r.Body = io.NopCloser(bytes.NewReader(body))
		handler(w, r)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			p.connections.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	p.config = models.Config{Name: "any/m", BaseURL: server.URL, APIKey: secretKey, Thinking: models.ThinkingTagged, Profile: models.Profile{Wire: wire}}
	return p
}

func (p *provider) sent() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bodies
}

func (p *provider) ask(t *testing.T) (runtime.Reply, error) {
	return call(t, open(t, p.config), hello())
}

func call(t *testing.T, model runtime.Model, request *runtime.Request) (runtime.Reply, error) {
	var streamed strings.Builder
	reply, err := model.Generate(t.Context(), request, func(text string) { streamed.WriteString(text) })
	if err == nil {
		want.Equal(t, "streamed text", streamed.String(), reply.Text)
	}
	return reply, err
}

func stream(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, body)
		w.(http.Flusher).Flush()
	}
}

// hang streams a body and then only keep-alives, for this many milliseconds.
func hang(body string, milliseconds int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		stream(body)(w, r)
		for i := 0; i < milliseconds && r.Context().Err() == nil; i++ {
			time.Sleep(time.Millisecond)
			stream(": keep-alive\n\n")(w, r)
		}
	}
}

func fail(status int, retryAfter, message string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"error":{"message":%q}}`, message)
	}
}

var conformance = map[string]func(t *testing.T, wire string, p phrases){
	"long lines, comments, usage and cost": func(t *testing.T, wire string, p phrases) {
		text := strings.Repeat("é", 300_000)
		server := serve(t, wire, stream(": hi\n\n"+p.say(text)+p.done))
		server.config.Price = models.Price{Input: 1e6, Output: 10e6, Cached: new(0.5e6)}
		reply, err := server.ask(t)
		want.NoError(t, err)
		want.Equal(t, "text is whole", reply.Text == text, true)
		want.Equal(t, "usage", reply.Usage, runtime.Usage{Input: 10, Output: 2, Cached: 4, Cost: 28})
	},
	"parallel calls and their state make a round trip": func(t *testing.T, wire string, p phrases) {
		server := serve(t, wire, stream(p.say("Sure.")+p.toolRound+p.done), fail(400, "", "bad value HIDDEN-41 for "+secretKey))
		model, request := open(t, server.config), hello()
		reply, err := call(t, model, request)
		want.NoError(t, err)
		want.Equal(t, "reply", fmt.Sprint(reply.Text, reply.Calls, reply.Reasoning), `Sure.[{a f {"n":9007199254740993}} {b f {}}]HIDDEN-41`)
		turn := runtime.Assistant(reply.Text, reply.Calls...)
		turn.State = reply.State
		request.Messages = append(request.Messages, turn, runtime.ToolResult("a", "first"), runtime.ToolResult("b", "second"))
		reply, err = call(t, model, request)
		want.Error(t, err, runtime.ErrRejected)
		want.In(t, server.sent()[1], "Sure.", "9007199254740993", "first", "second", "HIDDEN-41", "SIGNED")
		want.NotIn(t, err.Error()+string(reply.Body()), "HIDDEN-41", "SIGNED", secretKey)
		server.config.Name = "any/other"
		_, _ = call(t, open(t, server.config), request)
		want.NotIn(t, server.sent()[2], "HIDDEN-41", "SIGNED")
	},
	"schemas and settings go out as given": func(t *testing.T, wire string, p phrases) {
		const schema = `{"type":"object","properties":{"z":{"type":"string"},"a":{"type":["string","null"]}},"required":["z","a"],"additionalProperties":false}`
		server := serve(t, wire, stream(p.done))
		_, _ = server.ask(t)
		want.NotIn(t, server.sent()[0], "temperature", "effort", "cache_control")
		request := hello()
		request.System, request.Format, request.Temperature = "Be brief.", &runtime.Format{Name: "n", Schema: []byte(schema)}, new(0.0)
		server.config.ReasoningEffort, server.config.Profile.CacheMarkers = "low", new(true)
		_, _ = call(t, open(t, server.config), request)
		want.In(t, server.sent()[1], schema, `"temperature":0`, `effort":"low"`, "Be brief.", `"Hi"`)
		want.Equal(t, "cache markers", strings.Contains(server.sent()[1], "cache_control"), wire != "responses")
	},
	"a refused format is given up for good": func(t *testing.T, wire string, p phrases) {
		server := serve(t, wire, fail(400, "", "json_schema is not supported"), stream(p.done))
		model, request := open(t, server.config), hello()
		request.Format = &runtime.Format{Name: "n", Schema: []byte(citySchema)}
		for range 2 {
			_, err := call(t, model, request)
			want.NoError(t, err)
		}
		want.In(t, server.sent()[0], "json_schema")
		want.NotIn(t, server.sent()[1]+server.sent()[2], "json_schema")
	},
	"the token limit is reported": func(t *testing.T, wire string, p phrases) {
		reply, err := serve(t, wire, stream(p.say("a")+p.length)).ask(t)
		want.NoError(t, err)
		want.Equal(t, "truncated", reply.Truncated, true)
	},
	"a broken stream fails and is not repeated": func(t *testing.T, wire string, p phrases) {
		for ending, kind := range map[string]error{"": runtime.ErrTruncated, `data: {"cut`: runtime.ErrTruncated, p.failure: runtime.ErrUnavailable, p.refusal: runtime.ErrRefusal} {
			server := serve(t, wire, stream(p.say("Step 1: delete the old")+ending))
			_, err := server.ask(t)
			want.Error(t, err, kind)
			want.Equal(t, "requests", len(server.sent()), 1)
		}
	},
	"a rate limit is retried unless the wait is long": func(t *testing.T, wire string, p phrases) {
		server := serve(t, wire, fail(429, "0.01", "slow down"), stream(p.done), fail(429, "3600", "slow down"))
		_, err := server.ask(t)
		want.NoError(t, err)
		_, err = server.ask(t)
		want.Error(t, err, runtime.ErrRateLimit)
		want.Equal(t, "requests", len(server.sent()), 3)
	},
	"errors have their kind and are not retried": func(t *testing.T, wire string, _ phrases) {
		server := serve(t, wire, fail(429, "", "insufficient_quota"), fail(401, "", "bad "+secretKey), fail(400, "", "maximum context length is 142900 tokens"))
		model := open(t, server.config)
		for _, kind := range []error{runtime.ErrQuota, runtime.ErrAuth, runtime.ErrOverflow} {
			_, err := call(t, model, hello())
			want.Error(t, err, kind)
			want.NotIn(t, err.Error(), secretKey)
		}
		want.Equal(t, "learned window", model.Info(t.Context()).ContextWindow, 142900)
	},
	"cancelling ends the call": func(t *testing.T, wire string, p phrases) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		_, err := open(t, serve(t, wire, hang(p.say("Hello"), 1e6)).config).Generate(ctx, hello(), func(string) { cancel() })
		want.Error(t, err, context.Canceled)
	},
	"keep-alives do not hide a stall": func(t *testing.T, wire string, p phrases) {
		server := serve(t, wire, hang(p.say("a"), 1e6))
		server.config.IdleTimeout = 30 * time.Millisecond
		_, err := server.ask(t)
		want.Error(t, err, runtime.ErrUnavailable)
		want.In(t, err.Error(), "idle_timeout")
	},
	"a body that ends late keeps its connection": func(t *testing.T, wire string, p phrases) {
		server := serve(t, wire, hang(p.done, 2))
		for range 2 {
			_, err := server.ask(t)
			want.NoError(t, err)
		}
		want.Equal(t, "connections", server.connections.Load(), 1)
	},
	"a redirect to another server is not followed": func(t *testing.T, wire string, p phrases) {
		other := serve(t, wire, stream(p.done))
		_, err := serve(t, wire, http.RedirectHandler(other.config.BaseURL, http.StatusTemporaryRedirect).ServeHTTP).ask(t)
		want.Error(t, err, runtime.ErrRejected)
		want.Equal(t, "connections", other.connections.Load(), 0)
	},
}

func TestEveryFormatConforms(t *testing.T) {
	for name, check := range conformance {
		for _, wire := range wires {
			t.Run(name+"/"+wire, func(t *testing.T) { check(t, wire, phrasebook[wire]) })
		}
	}
}

func TestCallsStayApartWithoutDistinctIndexes(t *testing.T) {
	for _, labels := range [][2]string{{`"index":0,"id":"x"`, `"index":0,"id":"y"`}, {`"id":"x"`, `"id":"y"`}, {`"id":""`, `"id":""`}} {
		const piece = `{"tool_calls":[{%s,"function":{"name":"f","arguments":"{\"n\":%d}"}}]}`
		reply, err := serve(t, "chat", stream(events(delta(fmt.Sprintf(piece, labels[0], 1)), delta(fmt.Sprintf(piece, labels[1], 2)), "[DONE]"))).ask(t)
		want.NoError(t, err)
		want.In(t, fmt.Sprint(reply.Calls), `f {"n":1}}`, `f {"n":2}}`)
	}
}
