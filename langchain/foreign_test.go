package langchain_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/anthropic"
	"github.com/tmc/langchaingo/llms/ollama"

	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/langchain"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
)

func generate(ctx context.Context, model runtime.Model) error {
	_, err := model.Generate(ctx, &runtime.Request{Messages: []runtime.Message{runtime.User("Hi")}}, func(string) {})
	return err
}

// failing is a client whose every call ends with the function's error.
type failing func() error

func (f failing) Call(context.Context, string, ...llms.CallOption) (string, error) { return "", f() }

func (f failing) GenerateContent(context.Context, []llms.MessageContent, ...llms.CallOption) (*llms.ContentResponse, error) {
	return nil, f()
}

func TestAClientsErrorHasAKindAndNoSecret(t *testing.T) {
	for _, c := range []struct {
		cause, kind error
		kept        string
	}{
		{errors.New(`send request: Post "https://me:SECRET@example.com/v1?key=SECRET": EOF`), runtime.ErrUnavailable, `https://example.com/v1": EOF`},
		{errors.New("API returned unexpected status code: 401: SECRET is no key of ours"), runtime.ErrAuth, "check the key"},
		{errors.New("API returned unexpected status code: 400: bad header Bearer SECRET"), runtime.ErrRejected, "bad header"},
		{errors.New("googleapi: Error 429: gsk_SECRET0123456789abcdefghij is over its limit"), runtime.ErrRateLimit, "over its limit"},
		{errors.New("404 Not Found: no claude-sonnet-4-20250514 for api_key=SECRET"), runtime.ErrRejected, "claude-sonnet-4-20250514"},
		{errors.New(`cannot parse {"reasoning":"SECRET"`), runtime.ErrUnavailable, "cannot parse"},
		{llms.NewError(llms.ErrCodeQuotaExceeded, "p", "pay up"), runtime.ErrQuota, "pay up"},
	} {
		err := generate(t.Context(), langchain.FromModel(failing(func() error { return c.cause })))
		want.Error(t, err, c.kind)
		want.Error(t, err, c.cause)
		want.In(t, err.Error(), c.kept)
		want.NotIn(t, fmt.Sprintf("%+v", err), "SECRET")
	}
}

func TestAnOverflowThroughAStockClientShortensTheHistory(t *testing.T) {
	overflow := &runtime.ModelError{Kind: runtime.ErrOverflow, Message: "This model's maximum context length is 4290 tokens."}
	agent, err := root.New(root.Config{Model: stockClient(t, runtimetest.Fail(overflow),
		func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
			want.In(t, fmt.Sprint(request.Messages), "120 seats")
			want.NotIn(t, fmt.Sprint(request.Messages), "filler")
			return runtimetest.Say("Yes.")(ctx, request, stream)
		})})
	want.NoError(t, err)
	_, err = agent.Run(t.Context(), runtime.User("We have 120 seats."), runtime.Assistant(strings.Repeat("filler ", 5000)), runtime.User("Enough?"))
	want.NoError(t, err)
}

func TestCancellingDoesNotWaitForAClientThatIgnoresIt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	want.Error(t, generate(ctx, langchain.FromModel(failing(func() error {
		cancel()
		<-t.Context().Done()
		return nil
	}))), context.Canceled)
}

// recorder is a provider that always gives this reply, and passes on each request's body.
func recorder(t *testing.T, reply string) (url string, bodies <-chan string) {
	received := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		received <- string(body)
		fmt.Fprintln(w, reply)
	}))
	t.Cleanup(server.Close)
	return server.URL, received
}

func TestTheAnthropicClientLosesNoPartInEitherDirection(t *testing.T) {
	url, bodies := recorder(t, `{"content":[{"type":"thinking","thinking":"HIDDEN-41","signature":"s"},{"type":"text","text":"Again."},`+
		`{"type":"tool_use","id":"c","name":"f","input":{"n":3}},{"type":"tool_use","id":"d","name":"f","input":{"n":4}}],`+
		`"stop_reason":"tool_use","usage":{"input_tokens":6,"cache_read_input_tokens":4,"output_tokens":2}}`)
	llm, err := anthropic.New(anthropic.WithBaseURL(url), anthropic.WithToken("dummy"), anthropic.WithModel("m"))
	want.NoError(t, err)
	reply, err := langchain.FromModel(llm).Generate(t.Context(), &runtime.Request{
		System: "Be brief.", Tools: []runtime.ToolSpec{{Name: "f", Parameters: []byte(`{"type":"object"}`)}},
		Messages: []runtime.Message{
			runtime.User("Hi"),
			runtime.Assistant("Sure.", runtime.ToolCall{ID: "a", Name: "f", Arguments: `{"n":1}`}, runtime.ToolCall{ID: "b", Name: "f", Arguments: `{"n":2}`}),
			runtime.ToolResult("a", "first"), runtime.ToolResult("b", "second"),
		},
	}, func(string) {})
	want.NoError(t, err)
	want.In(t, <-bodies, "Be brief.", "Sure.", `{"n":1}`, `{"n":2}`, `"tool_use_id":"a","content":"first"`, `"tool_use_id":"b","content":"second"`)
	want.Equal(t, "reply", fmt.Sprint(reply.Text, reply.Calls), `Again.[{c f {"n":3}} {d f {"n":4}}]`)
	want.Equal(t, "usage", reply.Usage, runtime.Usage{Input: 10, Output: 2, Cached: 4})
}

func TestHistoryIsFittedForTheOllamaClient(t *testing.T) {
	url, bodies := recorder(t, `{"message":{"role":"assistant","content":"Yes."},"done":true}`)
	llm, err := ollama.New(ollama.WithServerURL(url), ollama.WithModel("m"))
	want.NoError(t, err)
	agent, err := runtime.New(runtime.Config{Model: langchain.FromModel(llm)})
	want.NoError(t, err)
	_, err = agent.Run(t.Context(), runtime.User("We have 120 seats."), runtime.Assistant(strings.Repeat("filler ", 5000)), runtime.User("Enough?"))
	want.NoError(t, err)
	body := <-bodies
	want.In(t, body, "120 seats")
	want.Equal(t, "the long turn was sent", strings.Contains(body, "filler"), false)
}

func TestAClientThatRefusesImagesIsGivenNotes(t *testing.T) {
	model := stockClient(t, runtimetest.Fail(runtime.ErrRejected), func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		want.In(t, request.Messages[0].Text, "cannot see", "seats,120")
		want.Equal(t, "attachments", request.Messages[0].HasAttachments(), false)
		return runtimetest.Say("Yes.")(ctx, request, stream)
	})
	message := runtime.User("Look.", runtime.Image{URL: "https://example.com/a.png"})
	message.Files = []runtime.File{runtime.FileData("a.csv", "text/csv", []byte("seats,120"))}
	reply, err := model.Generate(t.Context(), &runtime.Request{Messages: []runtime.Message{message}}, func(string) {})
	want.NoError(t, err)
	want.Equal(t, "reply", reply.Text, "Yes.")
}
