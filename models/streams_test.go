package models_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
)

// pieces returns what a call streams, without the signs of life.
func pieces(t *testing.T, model runtime.Model) (all []string, reply runtime.Reply) {
	t.Helper()
	reply, err := model.Generate(t.Context(), hello(), func(text string) {
		if text != "" {
			all = append(all, text)
		}
	})
	want.NoError(t, err)
	want.Equal(t, "streamed text", strings.Join(all, ""), reply.Text)
	return all, reply
}

func TestACharacterCutBetweenDeltasArrivesWhole(t *testing.T) {
	for _, halves := range [][2]string{{`\ud83c`, `\udf89`}, {"\xf0\x9f", "\x8e\x89"}} {
		for _, wire := range wires {
			say := func(quoted string) string { return strings.Replace(phrasebook[wire].text, "%q", `"`+quoted+`"`, 1) }
			all, _ := pieces(t, open(t, serve(t, wire, stream(say(`Thanks\n`+halves[0])+say(halves[1]+` \\ud83c`)+phrasebook[wire].done)).config))
			want.Equal(t, wire, strings.Join(all, "|"), "Thanks\n|🎉 \\ud83c")
		}
		for wire, event := range map[string]string{
			"chat":     delta(`{"reasoning":"@","reasoning_content":"@","tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"@"}}]}`),
			"messages": `{"type":"content_block_delta","index":0,"delta":{"type":"tool_use","name":"f","partial_json":"@"}}` + "\n\ndata: " + `{"type":"content_block_delta","index":1,"delta":{"thinking":"@"}}`,
		} {
			body := events(strings.ReplaceAll(event, "@", halves[0]), strings.ReplaceAll(event, "@", halves[1])) + phrasebook[wire].done
			_, reply := pieces(t, open(t, serve(t, wire, stream(body)).config))
			want.Equal(t, wire, reply.Calls[0].Arguments+reply.Reasoning, "🎉🎉")
		}
	}
}

func TestThoughtsTextsAndCallsGoBackInTheirOrder(t *testing.T) {
	block := func(content string) string {
		return `{"type":"content_block_start","index":0,"content_block":` + content + `}`
	}
	item := func(content string) string { return `{"type":"response.output_item.done","item":` + content + `}` }
	for wire, round := range map[string]string{
		"messages": events(
			block(`{"type":"thinking","thinking":"","signature":"@1"}`), block(`{"type":"text","text":"@2"}`), block(`{"type":"tool_use","id":"a","name":"@3","input":{}}`),
			block(`{"type":"redacted_thinking","data":"@4"}`), block(`{"type":"text","text":"@5"}`), block(`{"type":"tool_use","id":"b","name":"@6","input":{}}`)),
		"responses": events(
			item(`{"type":"reasoning","encrypted_content":"@1"}`), item(`{"type":"message","phase":"commentary","content":[{"text":"@2"}]}`), item(`{"type":"function_call","call_id":"a","name":"@3"}`),
			item(`{"type":"reasoning","encrypted_content":"@4"}`), item(`{"type":"message","content":[{"text":"@5"}]}`), item(`{"type":"function_call","call_id":"b","name":"@6"}`)),
	} {
		server := serve(t, wire, stream(round+phrasebook[wire].done))
		model := open(t, server.config)
		request := followUp(t, model)
		for i, text := range []string{"@2@5", "@9", ""} {
			request.Messages[1].Text = text
			_, err := call(t, model, request)
			want.NoError(t, err)
			var order string
			for _, after := range strings.Split(server.sent()[i+1], "@")[1:] {
				order += after[:1]
			}
			want.Equal(t, wire, order, []string{"123456", "19346", "1346"}[i])
		}
	}
}

func TestAModelThatNeedsResponsesIsSwitchedToIt(t *testing.T) {
	const refusal = "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'."
	for _, c := range [][3]string{
		{"azure/m", "/openai/v1", "/openai/v1/responses"},
		{"azure/m", "/openai/deployments/m?api-version=2024-10-21", "/openai/v1/responses"},
		{"openai/m", "/v1", "/v1/responses"},
	} {
		server := serve(t, "", func(w http.ResponseWriter, r *http.Request) {
			if r.RequestURI == c[2] {
				yes("responses")(w, r)
			} else {
				fail(400, "", refusal)(w, r)
			}
		})
		server.config.Name, server.config.BaseURL = c[0], server.config.BaseURL+c[1]
		model := open(t, server.config)
		converse(t, model, runtime.User("Hi"))
		converse(t, model, runtime.User("Hi"))
		want.Equal(t, "requests", len(server.sent()), 3)

		server.config.Profile.Wire = "chat"
		_, err := server.ask(t)
		want.Error(t, err, runtime.ErrRejected)
	}
}

// script answers each request in memory with its next function, which writes the body.
func script(config models.Config, status int, writers ...func(context.Context, io.Writer)) models.Config {
	config.APIKey = "dummy"
	config.HTTPClient = &http.Client{Transport: transport(func(r *http.Request) *http.Response {
		body, w := io.Pipe()
		write := writers[0]
		response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body}
		if len(writers) > 1 {
			writers, response.StatusCode = writers[1:], status
		}
		go func() {
			write(r.Context(), w)
			w.CloseWithError(r.Context().Err())
		}()
		return response
	})}
	return config
}

func writing(text string) func(context.Context, io.Writer) {
	return func(_ context.Context, w io.Writer) { fmt.Fprint(w, text) }
}

func TestABadSampleIsDrawnAgain(t *testing.T) {
	const failed = `{"error":{"message":"tool call validation failed: parameters did not match schema","type":"invalid_request_error","code":"tool_use_failed","failed_generation":"HIDDEN-41"}}`
	synctest.Test(t, func(t *testing.T) {
		for status, body := range map[int]string{400: failed, 200: events(failed)} {
			bad, good := writing(body), writing(phrasebook["chat"].say("Yes.")+phrasebook["chat"].done)
			converse(t, open(t, script(models.Config{Name: "groq/m"}, status, bad, bad, good)), runtime.User("Hi"))
			_, err := call(t, open(t, script(models.Config{Name: "groq/m"}, status, bad, bad, bad, good)), hello())
			want.Error(t, err, runtime.ErrRejected)
			want.NotIn(t, err.Error(), "HIDDEN-41")
		}
	})
}

func TestSilenceEndsAHostedCallSoonAndASlowServersLate(t *testing.T) {
	for _, c := range []struct {
		config    models.Config
		keepAlive string
		after     time.Duration
	}{
		{models.Config{Name: "openai/gpt-4.1"}, "", time.Minute},
		{models.Config{Name: "openrouter/m"}, ": waiting\n\n", 5 * time.Minute},
		{models.Config{Name: "openai/gpt-5"}, "", 5 * time.Minute},
		{models.Config{Name: "llamacpp/m"}, "", 5 * time.Minute},
		{models.Config{Name: "openai/m", BaseURL: "http://127.0.0.1/v1"}, "", 5 * time.Minute},
		{models.Config{Name: "openai/gpt-4.1", IdleTimeout: time.Hour}, "", time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			_, err := call(t, open(t, script(c.config, 0, func(ctx context.Context, w io.Writer) {
				for ctx.Err() == nil {
					select {
					case <-ctx.Done():
					case <-time.After(7 * time.Second):
						if c.keepAlive != "" {
							fmt.Fprint(w, c.keepAlive)
						}
					}
				}
			})), hello())
			want.Error(t, err, runtime.ErrUnavailable)
			want.Equal(t, c.config.Name, time.Since(start), c.after)
		})
	}
}

func TestWorkWithoutTextIsASignOfLifeAndDoesNotStopAFallback(t *testing.T) {
	p := phrasebook["chat"]
	first := serve(t, "chat", stream(": hi\n\n"+p.toolRound+p.failure))
	first.config.Retries, first.config.Fallback = new(0), models.Chain{serve(t, "chat", yes("chat")).config}
	var all []string
	_, err := open(t, first.config).Generate(t.Context(), hello(), func(text string) { all = append(all, text) })
	want.NoError(t, err)
	want.Equal(t, "pieces", strings.Join(all, "|"), "|||Yes.")
}

func TestTheCapOnAReplyCoversItsCalls(t *testing.T) {
	megabyte := strings.Repeat("x", 1<<20)
	for _, c := range [][2]string{
		{"chat", piece(`"index":0`, "", megabyte)},
		{"chat", delta(`{"refusal":"` + megabyte + `"}`)},
		{"messages", `{"type":"content_block_delta","index":0,"delta":{"partial_json":"` + megabyte + `"}}`},
		{"messages", `{"type":"content_block_start","index":0,"content_block":{"type":"tool_use"}}`},
		{"responses", `{"type":"response.output_item.done","item":{"type":"function_call","arguments":"` + megabyte + `"}}`},
	} {
		written := make(chan int, 1)
		config := script(models.Config{Name: "any/m", BaseURL: "http://127.0.0.1", Profile: models.Profile{Wire: c[0]}}, 0, func(_ context.Context, w io.Writer) {
			total, event := 0, []byte(events(c[1]))
			for n, err := 0, error(nil); err == nil && total < 150<<20; total += n {
				n, err = w.Write(event)
			}
			written <- total
		})
		reply, err := call(t, open(t, config), hello())
		want.Equal(t, "it failed", err != nil && len(reply.Calls) == 0, true)
		want.Equal(t, "it stopped reading", <-written < 36<<20, true)
	}
}

func TestAModelThatCanBeginInsideAThoughtIsNeverTrusted(t *testing.T) {
	p := phrasebook["chat"]
	plain, leak := p.say("Hello")+p.say(" there.")+p.done, p.say("SECRET")+p.say("</think>Sor")+p.say("ry")+p.done
	for _, c := range []struct{ name, path, template string }{
		{name: "vllm/Qwen3-30B-A3B-Thinking"},
		{name: "openrouter/z-ai/glm-4.7"},
		{"llamacpp/m", "/apply-template", `{"prompt":"<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n<think>\n"}`},
		{"vllm/m", "/tokenize", `{"token_strs":["Hello","<|im_end|>","assistant","<think>","Ċ"]}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			replies := []string{plain, plain, leak, events(delta(`{"reasoning":"SECRET"}`)) + plain}
			model := openTemplated(t, c.name, c.path, c.template, replies)
			for _, expected := range []string{"Hello there.", "Hello there.", "Sor|ry", "Hello| there."} {
				all, _ := pieces(t, model)
				want.Equal(t, "pieces", strings.Join(all, "|"), expected)
			}
		})
	}
	for _, template := range []string{`{"prompt":"Use <think>. Hello assistant"}`, `{"prompt":"Hello assistant <think>\n\n</think>\n"}`, "404"} {
		model := openTemplated(t, "llamacpp/qwen3-8b", "/apply-template", template, []string{plain, plain})
		for _, expected := range []string{"Hello there.", "Hello| there."} {
			all, _ := pieces(t, model)
			want.Equal(t, template, strings.Join(all, "|"), expected)
		}
	}
}

func TestAFlaggedThoughtAfterTextStaysHidden(t *testing.T) {
	const thought = `{"content":"SECRET","extra_content":{"google":{"thought":true}}}`
	body := events(delta(thought), delta(`{"content":"Yes"}`), delta(thought), delta(`{"content":"."}`), "[DONE]")
	all, _ := pieces(t, openTemplated(t, "gemini/google/gemini-3-pro", "", "", []string{body}))
	want.Equal(t, "pieces", strings.Join(all, "|"), "Yes|.")
}

func FuzzAnyStreamIsReadAndGoesBackAsJSON(f *testing.F) {
	for i, wire := range wires {
		p := phrasebook[wire]
		f.Add(uint8(i), p.say("é")+p.toolRound+p.say("b")+p.done)
	}
	f.Fuzz(func(t *testing.T, wire uint8, body string) {
		model := replay(t, wires[int(wire)%len(wires)], 200, "text/event-stream", func() io.Reader { return strings.NewReader(body) })
		reply, err := call(t, model, hello())
		if err != nil {
			return
		}
		request := hello()
		request.Messages = append(request.Messages, runtime.Message{Role: runtime.RoleAssistant, Text: reply.Text, State: reply.State}, runtime.User("And?"))
		reply, err = call(t, model, request)
		want.NoError(t, err)
		want.Equal(t, "valid JSON", jsontext.Value(reply.Body()).IsValid(), true)
	})
}

func openTemplated(t *testing.T, name, path, template string, replies []string) runtime.Model {
	server := serve(t, "", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == path {
			whole(200, template)(w, r)
			return
		}
		reply := replies[0]
		replies = replies[1:]
		stream(reply)(w, r)
	})
	return open(t, models.Config{Name: name, BaseURL: server.config.BaseURL + "/v1", APIKey: "dummy"})
}
