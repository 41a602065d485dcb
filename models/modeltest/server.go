// Package modeltest serves a [runtime.Model], such as a scripted one, as a
// Chat Completions provider on loopback, for tests that need real HTTP.
package modeltest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/sse"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/models/internal/wire"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
)

// Server is a strict provider: it answers 400 to an unknown field, to a tool that OpenAI would refuse, and to whatever [runtimetest.Check] does.
//
// An error from the model becomes the HTTP error of its kind or, after text
// has been streamed, an error event. [runtime.ErrTruncated] drops the stream.
type Server struct {
	// URL is the base URL, with the version.
	URL string

	model  runtime.Model
	server *httptest.Server
	mu     sync.Mutex
	bodies []string
}

// New starts a server that stops when the test ends. With a nil t, call Close.
func New(t testing.TB, model runtime.Model) *Server {
	s := &Server{model: model}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", s.complete)
	s.server = httptest.NewServer(mux)
	s.URL = s.server.URL + "/v1"
	if t != nil {
		t.Cleanup(s.Close)
	}
	return s
}

// Close stops the server and cancels the calls in flight.
func (s *Server) Close() {
	s.server.CloseClientConnections()
	s.server.Close()
}

// Config describes the server as the model "vllm/test", which streams at once and is not retried.
func (s *Server) Config() models.Config {
	return models.Config{Name: "vllm/test", BaseURL: s.URL, APIKey: "test-key", Thinking: models.ThinkingTagged, Retries: new(0)}
}

// Bodies returns the body of each request so far.
func (s *Server) Bodies() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.bodies)
}

type chatRequest struct {
	Model    string         `json:"model"`
	Messages jsontext.Value `json:"messages"`
	Tools    []struct {
		Type     string           `json:"type"`
		Function runtime.ToolSpec `json:"function"`
	} `json:"tools"`
	Format struct {
		Type   string `json:"type"`
		Schema *struct {
			runtime.Format
			Strict bool `json:"strict"`
		} `json:"json_schema"`
	} `json:"response_format"`
	Temperature         *float64       `json:"temperature"`
	MaxTokens           int            `json:"max_tokens"`
	MaxCompletionTokens int            `json:"max_completion_tokens"`
	Effort              string         `json:"reasoning_effort"`
	Stream              bool           `json:"stream"`
	StreamOptions       jsontext.Value `json:"stream_options"`
}

func parse(body []byte) (request *runtime.Request, streamed bool, err error) {
	var in chatRequest
	if err := json.Unmarshal(body, &in, json.RejectUnknownMembers(true)); err != nil {
		return nil, false, err
	}
	request = &runtime.Request{Settings: runtime.Settings{Temperature: in.Temperature, MaxOutputTokens: in.MaxTokens + in.MaxCompletionTokens}}
	if err := json.Unmarshal(in.Messages, &request.Messages); err != nil {
		return nil, false, err
	}
	if len(request.Messages) > 0 && request.Messages[0].Role == runtime.RoleSystem {
		request.System, request.Messages = request.Messages[0].Text, request.Messages[1:]
	}
	for _, tool := range in.Tools {
		if err := check("Invalid schema for function "+tool.Function.Name, tool.Function.Parameters, openAITool); err != nil {
			return nil, false, err
		}
		request.Tools = append(request.Tools, tool.Function)
	}
	if in.Format.Schema != nil {
		request.Format = &in.Format.Schema.Format
	}
	return request, in.Stream, runtimetest.Check(request)
}

func (s *Server) complete(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	s.mu.Lock()
	s.bodies = append(s.bodies, string(body))
	number := len(s.bodies)
	s.mu.Unlock()
	request, streamed, err := parse(body)
	if err != nil {
		refuse(w, &runtime.ModelError{Kind: runtime.ErrRejected, Message: err.Error()})
		return
	}

	var events *sse.Writer
	send := func(data []byte) {
		if events == nil {
			events = sse.NewWriter(w, time.Minute)
		}
		_ = events.Send("", "", data) // a client that has left cancels the context
	}
	reply, err := s.model.Generate(r.Context(), request, func(text string) {
		if streamed {
			send(new(wire.Body).String(`{"choices":[{"index":0,"delta":{"content":`, text).Raw(`}}]}`).Bytes)
		}
	})
	switch {
	case err != nil && events == nil:
		refuse(w, err)
	case errors.Is(err, runtime.ErrTruncated):
	case err != nil:
		_, body := describe(err)
		send(body)
	case streamed:
		send(completion("delta", "", reply, number))
		send([]byte("[DONE]"))
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(completion("message", reply.Text, reply, number))
	}
	if events != nil {
		events.Close()
	}
}

func completion(field, text string, reply runtime.Reply, number int) []byte {
	b := new(wire.Body).String(`{"choices":[{"index":0,`, field).String(`:{"role":"assistant","content":`, text).
		Optional(`,"reasoning_content":`, reply.Reasoning).Raw(`,"tool_calls":[`)
	finish := "stop"
	for i, call := range reply.Calls {
		finish = "tool_calls"
		b.Next().Int(`{"index":`, i).String(`,"id":`, cmp.Or(call.ID, fmt.Sprintf("call_%d_%d", number, i))).
			String(`,"type":"function","function":{"name":`, call.Name).String(`,"arguments":`, call.Arguments).Raw(`}}`)
	}
	if reply.Truncated {
		finish = "length"
	}
	u := reply.Usage
	return b.String(`]},"finish_reason":`, finish).Int(`}],"usage":{"prompt_tokens":`, u.Input).Int(`,"completion_tokens":`, u.Output).
		Int(`,"prompt_tokens_details":{"cached_tokens":`, u.Cached).Int(`},"completion_tokens_details":{"reasoning_tokens":`, u.Reasoning).Raw(`}}}`).Bytes
}

var failures = []struct {
	kind   error
	status int
	code   string
}{
	{runtime.ErrAuth, http.StatusUnauthorized, "invalid_api_key"},
	{runtime.ErrRateLimit, http.StatusTooManyRequests, "rate_limit_exceeded"},
	{runtime.ErrQuota, http.StatusTooManyRequests, "insufficient_quota"},
	{runtime.ErrOverflow, http.StatusBadRequest, "context_length_exceeded"},
	{runtime.ErrRefusal, http.StatusBadRequest, "content_filter"},
	{runtime.ErrRejected, http.StatusBadRequest, "invalid_request_error"},
}

func describe(err error) (status int, body []byte) {
	status, code, message, window := http.StatusServiceUnavailable, "server_error", err.Error(), 0
	for _, f := range failures {
		if errors.Is(err, f.kind) {
			status, code = f.status, f.code
		}
	}
	if failure, ok := errors.AsType[*runtime.ModelError](err); ok {
		message, window = cmp.Or(failure.Message, message), failure.Window
	}
	return status, new(wire.Body).String(`{"error":{"message":`, message).String(`,"code":`, code).Int(`,"n_ctx":`, window).Raw(`}}`).Bytes
}

func refuse(w http.ResponseWriter, err error) {
	if failure, ok := errors.AsType[*runtime.ModelError](err); ok && failure.RetryAfter > 0 {
		w.Header().Set("Retry-After-Ms", strconv.FormatInt(failure.RetryAfter.Milliseconds(), 10))
	}
	status, body := describe(err)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body)
}
