package server

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/sse"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service"
)

// chatKeepAlive is short because hidden reasoning makes a stream silent, and proxies cut silent streams.
const chatKeepAlive = 500 * time.Millisecond

// chatRequest is the part of OpenAI's request that applies to an agent. The rest is ignored.
type chatRequest struct {
	Model         string            `json:"model"`
	Messages      []runtime.Message `json:"messages"`
	User          string            `json:"user"`
	N             int               `json:"n"`
	Stream        bool              `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	// IncludeMessages is Deputy's own. It is for apps that keep the history, tool rounds included.
	IncludeMessages bool `json:"include_messages"`
}

type completion struct {
	ID       string            `json:"id"`
	Object   string            `json:"object"`
	Created  int64             `json:"created"`
	Model    string            `json:"model"`
	Usage    *usage            `json:"usage,omitzero"`
	Messages []runtime.Message `json:"messages,omitzero"`
	Choices  []choice          `json:"choices"`
}

type choice struct {
	Index        int            `json:"index"`
	Message      *chatMessage   `json:"message,omitzero"`
	Delta        *delta         `json:"delta,omitzero"`
	Logprobs     jsontext.Value `json:"logprobs"`
	FinishReason *string        `json:"finish_reason"`
}

type chatMessage struct {
	Role    runtime.Role `json:"role"`
	Content string       `json:"content"`
	Refusal *string      `json:"refusal"`
}

type delta struct {
	Role    runtime.Role `json:"role,omitzero"`
	Content *string      `json:"content,omitzero"`
}

type usage struct {
	Prompt        int `json:"prompt_tokens"`
	Completion    int `json:"completion_tokens"`
	Total         int `json:"total_tokens"`
	PromptDetails struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
	CompletionDetails struct {
		Reasoning int `json:"reasoning_tokens"`
	} `json:"completion_tokens_details"`
}

// usageOf covers every agent of the turn. It is nil if no provider reported any.
func usageOf(u runtime.Usage) *usage {
	if u.Input+u.Output == 0 {
		return nil
	}
	total := &usage{Prompt: u.Input, Completion: u.Output, Total: u.Input + u.Output}
	total.PromptDetails.Cached, total.CompletionDetails.Reasoning = u.Cached, u.Reasoning
	return total
}

func finishReason(result *runtime.Result) *string {
	if result.Stop == runtime.StopTruncated {
		return new("length")
	}
	return new("stop")
}

func (s server) chat(w http.ResponseWriter, r *http.Request) error {
	request, err := readJSON[chatRequest](w, r, lenient)
	if err != nil {
		return err
	}
	if r, err = identify(r, request.User); err != nil {
		return err
	}
	model, err := findModel(cmp.Or(request.Model, agentModel))
	if err != nil {
		return err
	}
	if request.N > 1 {
		return fmt.Errorf("%w n: an agent gives one answer", journal.ErrInvalid)
	}
	answer := s.Chat
	if model.ID == plainModel || r.Header.Get("X-OpenWebUI-Task") != "" {
		answer = s.Plain
	}
	turn, err := answer(service.WithRequestKey(r.Context(), r.Header.Get("Idempotency-Key")), request.Messages...)
	if err != nil {
		return err
	}
	reply := completion{ID: "chatcmpl-" + rand.Text(), Object: "chat.completion", Created: time.Now().Unix(), Model: model.ID}
	if request.Stream {
		s.streamChat(w, r, reply, turn, request)
		return nil
	}
	result, err := runtime.Drain(turn)
	if err != nil {
		return err
	}
	if reply.Usage = usageOf(result.Usage); request.IncludeMessages {
		reply.Messages = result.Messages
	}
	reply.Choices = []choice{{Message: &chatMessage{Role: runtime.RoleAssistant, Content: result.Text}, FinishReason: finishReason(result)}}
	return writeJSON(w, http.StatusOK, reply)
}

// streamChat sends standard chunks that hold only the answer. A client that disconnects cancels the turn.
func (s server) streamChat(w http.ResponseWriter, r *http.Request, chunk completion, turn service.Turn, request chatRequest) {
	stream := sse.NewWriter(w, chatKeepAlive)
	defer stream.Close()
	chunk.Object = "chat.completion.chunk"
	encode := func(choices ...choice) []byte {
		chunk.Choices = choices
		encoded, _ := json.Marshal(&chunk) // it holds nothing that could fail
		return encoded
	}
	// Text chunks differ only in their text, so the rest is encoded once.
	const tail = `},"logprobs":null,"finish_reason":null}]}`
	frame := encode(choice{Delta: &delta{Content: new("")}})
	head := len(frame) - len(`""`+tail)

	// After a failed send the rest fail too, and the loop ends at the next text.
	send := func(data []byte) bool { return stream.Send("", "", data) == nil }
	send(encode(choice{Delta: &delta{Role: runtime.RoleAssistant, Content: new("")}}))
	var result *runtime.Result
	for event, err := range turn {
		if err != nil {
			_, failure := s.describe(r, err)
			encoded, _ := json.Marshal(failure, lenient) // its texts always encode
			send(encoded)
			return
		}
		if result = event.Result; event.Text != "" {
			frame, _ = jsontext.AppendQuote(frame[:head], event.Text) // invalid UTF-8 is replaced
			if frame = append(frame, tail...); !send(frame) {
				return
			}
		}
	}
	if request.IncludeMessages {
		chunk.Messages = result.Messages
	}
	send(encode(choice{Delta: &delta{}, FinishReason: finishReason(result)}))
	chunk.Messages = nil
	if chunk.Usage = usageOf(result.Usage); request.StreamOptions.IncludeUsage && chunk.Usage != nil {
		send(encode())
	}
	send([]byte("[DONE]"))
}
