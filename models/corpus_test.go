package models_test

import (
	"bytes"
	"cmp"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/corpus"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
)

type transport func(*http.Request) *http.Response

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r), nil }

func replay(t testing.TB, wire string, status int, kind string, body func() io.Reader) runtime.Model {
	return open(t, models.Config{
		Name: "any/m", BaseURL: "http://127.0.0.1/v1", Profile: models.Profile{Wire: wire}, Retries: new(0), Thinking: models.ThinkingTagged,
		HTTPClient: &http.Client{Transport: transport(func(r *http.Request) *http.Response {
			want.NoError(t, r.Write(io.Discard))
			return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {kind}}, Body: io.NopCloser(body())}
		})},
	})
}

func open(t testing.TB, config models.Config) runtime.Model {
	t.Helper()
	model, err := models.New(config)
	want.NoError(t, err)
	return model
}

func hello() *runtime.Request {
	return &runtime.Request{Messages: []runtime.Message{runtime.User("Hi")}}
}

type cutter struct {
	io.Reader
	most   int
	random *rand.Rand
}

func (c cutter) Read(p []byte) (int, error) {
	return c.Reader.Read(p[:min(len(p), 1+c.random.IntN(c.most))])
}

type recording struct {
	ID       string `json:"id"`
	File     string `json:"file"`
	Wire     string `json:"wire"`
	Status   int    `json:"status"`
	Stream   bool   `json:"stream"`
	Expected struct {
		Text      string `json:"text"`
		Reasoning string `json:"reasoning"`
		Calls     []struct {
			ID        string         `json:"id"`
			Name      string         `json:"name"`
			Arguments jsontext.Value `json:"arguments"`
		} `json:"tool_calls"`
		Finish string `json:"finish_reason"`
		Input  int    `json:"input_tokens"`
		Output int    `json:"output_tokens"`
		Error  struct {
			Kind string `json:"kind"`
		} `json:"error"`
	} `json:"expected"`
}

func canonical(value jsontext.Value) string {
	value = value.Clone()
	_ = value.Canonicalize() // invalid text stays as it is, and differs
	return string(value)
}

func TestRecordingsDecodeHoweverTheyAreCut(t *testing.T) {
	wires := map[string]string{"openai-chat": "chat", "openai-responses": "responses", "anthropic": "messages"}
	kinds := map[string]error{"auth": runtime.ErrAuth, "context_overflow": runtime.ErrOverflow, "rate_limit": runtime.ErrRateLimit}
	for _, r := range corpus.Lines[recording](t, "wire/index.jsonl") {
		if wires[r.Wire] == "" {
			continue
		}
		t.Run(r.ID, func(t *testing.T) {
			body, e := corpus.Read(t, "wire/"+r.File), r.Expected
			kind := map[bool]string{true: "text/event-stream", false: "application/json"}[r.Stream]
			for _, most := range []int{1 << 30, 300, 5} {
				model := replay(t, wires[r.Wire], r.Status, kind, func() io.Reader { return cutter{bytes.NewReader(body), most, rand.New(rand.NewPCG(1, 2))} })
				var streamed strings.Builder
				reply, err := model.Generate(t.Context(), hello(), func(text string) { streamed.WriteString(text) })
				want.Equal(t, "text", strings.TrimSpace(reply.Text), strings.TrimSpace(e.Text))
				want.Equal(t, "reasoning", strings.TrimSpace(reply.Reasoning), strings.TrimSpace(e.Reasoning))
				// The recordings hold the provider's own counts, which may leave out cached or reasoning tokens.
				u := reply.Usage
				if r.Wire == "anthropic" {
					u.Input -= u.Cached + u.CacheWrite
				}
				if u.Output != e.Output {
					u.Output -= u.Reasoning
				}
				want.Equal(t, "tokens", [2]int{u.Input, u.Output}, [2]int{e.Input, e.Output})
				if e.Error.Kind != "" {
					want.Error(t, err, cmp.Or(kinds[e.Error.Kind], runtime.ErrRejected))
					continue
				}
				want.NoError(t, err)
				want.Equal(t, "streamed text", streamed.String(), reply.Text)
				want.Equal(t, "truncated", reply.Truncated, e.Finish == "length")
				if len(reply.Calls) != len(e.Calls) {
					t.Fatalf("calls: %+v", reply.Calls)
				}
				for i, call := range e.Calls {
					got := reply.Calls[i]
					got.Arguments = canonical(jsontext.Value(cmp.Or(got.Arguments, "{}")))
					want.Equal(t, "call", got, runtime.ToolCall{ID: call.ID, Name: call.Name, Arguments: canonical(call.Arguments)})
				}
			}
		})
	}
}

func BenchmarkCallWith100MessagesAnd300Chunks(b *testing.B) {
	chunk := `data: {"id":"chatcmpl-AbCdEfGh","object":"chat.completion.chunk","created":1700000000,"model":"m","choices":[{"index":0,"delta":{"content":" word"},"finish_reason":null}]}` + "\n\n"
	body := strings.Repeat(chunk, 300) + "data: [DONE]\n\n"
	model := replay(b, "chat", 200, "text/event-stream", func() io.Reader { return strings.NewReader(body) })
	request := &runtime.Request{}
	for range 50 {
		request.Messages = append(request.Messages, runtime.Assistant(strings.Repeat("word ", 40)), runtime.User(strings.Repeat("word ", 40)))
	}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := model.Generate(b.Context(), request, func(string) {}); err != nil {
			b.Fatal(err)
		}
	}
}
