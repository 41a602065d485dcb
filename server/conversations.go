package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/sse"
	"github.com/deputy/deputy/internal/stall"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service"
)

const roleStaff = "staff"

// inConversation scopes a request to the conversation in its path.
func inConversation(serve endpoint) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		r = r.Clone(r.Context())
		r.Header.Set("X-Conversation-Id", r.PathValue("id"))
		r, err := identify(r, "")
		if err != nil {
			return err
		}
		return serve(w, r)
	}
}

func (s server) listConversations(w http.ResponseWriter, r *http.Request) error {
	limit, err := number(r, "limit")
	if err != nil {
		return err
	}
	status := r.URL.Query().Get("status")
	query := memory.Query{Paused: status == string(memory.Paused), Delayed: status == "delayed", Limit: limit, Cursor: r.URL.Query().Get("cursor")}
	if status != "" && !query.Paused && !query.Delayed {
		return fmt.Errorf("%w status %.40q: use paused or delayed, or leave it out", journal.ErrInvalid, status)
	}
	page, err := s.Conversations().List(r.Context(), query)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, page)
}

type messageRequest struct {
	// Content is OpenAI's: a string, or text, image and file parts.
	Content jsontext.Value `json:"content"`
	Role    string         `json:"role"`
	Name    string         `json:"name"`
	User    string         `json:"user"`
}

func (s server) postMessage(w http.ResponseWriter, r *http.Request) error {
	request, err := readJSON[messageRequest](w, r, strict, lenient)
	if err != nil {
		return err
	}
	if r, err = identify(r, request.User); err != nil {
		return err
	}
	var message runtime.Message
	if len(request.Content) == 0 {
		return fmt.Errorf("%w message: it needs content", journal.ErrInvalid)
	} else if err := message.UnmarshalJSON(fmt.Appendf(nil, `{"role":"user","content":%s}`, request.Content)); err != nil {
		return fmt.Errorf("%w message: %s", journal.ErrInvalid, jsonreply.Explain(err))
	}
	post := memory.Post{Text: message.Text, Images: message.Images, Files: message.Files, Name: request.Name, Key: r.Header.Get("Idempotency-Key")}

	var outcome memory.Outcome
	var receipt memory.Receipt
	switch {
	case request.Role == roleStaff:
		if receipt, err = s.Reply(r.Context(), post); err != nil {
			return err
		}
		return writeJSON(w, http.StatusCreated, map[string]int{"id": receipt.ID})
	case request.Role != "" && request.Role != string(runtime.RoleUser):
		return fmt.Errorf("%w role %.40q: use user or staff", journal.ErrInvalid, request.Role)
	case strings.Contains(strings.ToLower(strings.Join(r.Header.Values("Prefer"), ",")), "respond-async"):
		receipt, err = s.Post(r.Context(), post)
		outcome = memory.Outcome{ID: receipt.ID, Status: memory.Pending}
	case strings.Contains(r.Header.Get("Accept"), "text/event-stream"):
		return s.streamReply(w, r, post)
	default:
		outcome, err = s.Send(r.Context(), post, nil)
	}
	if err != nil {
		return err
	}
	if outcome.Status != memory.Answered || outcome.Delayed {
		path, _, _ := strings.Cut(r.RequestURI, "?") // with any prefix that a host application has stripped
		w.Header().Set("Location", fmt.Sprintf("%s/%d", path, outcome.ID))
	}
	if outcome.Status == memory.Answered {
		return writeJSON(w, http.StatusOK, outcome)
	}
	return writeJSON(w, http.StatusAccepted, outcome)
}

// streamReply sends drafts, and then the outcome as "done". A client that disconnects does not stop the turn.
func (s server) streamReply(w http.ResponseWriter, r *http.Request, post memory.Post) error {
	var stream *sse.Writer
	send := func(name string, data any) {
		encoded, _ := json.Marshal(data, lenient) // its texts always encode
		_ = stream.Send(name, "", encoded)        // a client that has gone also ends the wait
	}
	outcome, err := s.Send(r.Context(), post, func(draft service.Draft) {
		if stream == nil {
			stream = sse.NewWriter(w, chatKeepAlive)
		} else {
			send("delta", draft)
		}
	})
	if stream == nil {
		return err
	}
	defer stream.Close()
	if err != nil {
		_, failure := s.describe(r, err)
		send("error", failure)
	} else {
		send("done", outcome)
	}
	return nil
}

func (s server) getOutcome(w http.ResponseWriter, r *http.Request) error {
	id, _ := strconv.Atoi(r.PathValue("message")) // no message is number 0
	scope, err := s.Conversations().Locate(r.Context())
	if err != nil {
		return err
	}
	outcome, err := s.Conversations().Outcome(journal.WithScope(r.Context(), scope), id)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, outcome)
}

type conversationState struct {
	Paused   bool             `json:"paused"`
	Takeover *memory.Takeover `json:"takeover,omitzero"`
	Delay    *memory.Delay    `json:"delay,omitzero"`
}

func stateOf(conversation memory.Conversation) conversationState {
	return conversationState{conversation.Takeover != nil, conversation.Takeover, conversation.Delay}
}

// storedMessage is OpenAI's format, in which a name tells staff from the bot.
type storedMessage memory.Entry

func (m storedMessage) MarshalJSONTo(encoder *jsontext.Encoder) error {
	if m.Staff == "" {
		return json.MarshalEncode(encoder, m.Message)
	}
	return json.MarshalEncode(encoder, map[string]string{"role": string(m.Role), "name": roleStaff, "content": m.Text})
}

func (s server) listMessages(w http.ResponseWriter, r *http.Request) error {
	conversation, err := s.Conversation(r.Context())
	if err != nil {
		return err
	}
	messages := make([]storedMessage, len(conversation.Entries))
	for i, entry := range conversation.Entries {
		messages[i] = storedMessage(entry)
	}
	return writeJSON(w, http.StatusOK, struct {
		Messages []storedMessage `json:"messages"`
		conversationState
	}{messages, stateOf(conversation)})
}

// takeOver pauses or resumes a conversation, and answers with its state.
func (s server) takeOver(act func(*service.Service, context.Context) error) endpoint {
	return inConversation(func(w http.ResponseWriter, r *http.Request) error {
		if err := act(s.Service, r.Context()); err != nil {
			return err
		}
		conversation, err := s.Conversation(r.Context())
		if err != nil {
			return err
		}
		return writeJSON(w, http.StatusOK, stateOf(conversation))
	})
}

func (s server) erase(w http.ResponseWriter, r *http.Request) error {
	if err := s.Erase(r.Context()); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// eraseUser lets an app erase only the user that it acts for.
func (s server) eraseUser(w http.ResponseWriter, r *http.Request) error {
	scope, user := journal.ScopeOf(r.Context()), r.PathValue("id")
	if !scope.Operator && scope.User != user {
		return fmt.Errorf("user %w: name the same one in X-User-Id, or use an operator's key", journal.ErrNotFound)
	}
	scope.User, scope.Conversation = user, ""
	return s.erase(w, r.WithContext(journal.WithScope(r.Context(), scope)))
}

// Chatwoot returns the handler of an agent bot's webhooks, which [New] serves at /chatwoot.
// It takes no key, since webhooks are signed. The service must have Chatwoot configured.
func Chatwoot(svc *service.Service) http.Handler {
	s := server{svc}
	return stall.Limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
		if _, over := errors.AsType[*http.MaxBytesError](err); over {
			err = errBodyTooLarge
		} else if err == nil {
			err = s.Chatwoot().Receive(r.Context(), r.Header, body)
		}
		switch {
		case err == nil:
			w.WriteHeader(http.StatusOK)
		case errors.Is(err, journal.ErrUnavailable): // Chatwoot tries again after a 500, but not after a 503
			s.writeError(w, r, &statusError{http.StatusInternalServerError, "store_unavailable", err.Error()})
		default:
			s.writeError(w, r, err)
		}
	}))
}
