// Package chatwoot speaks the part of Chatwoot's protocol that an agent bot needs.
package chatwoot

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const signatureWindow = 5 * time.Minute

// Pending is the status of a conversation that is the bot's to answer.
const Pending = "pending"

// Verify checks that a webhook was signed with secret, within five minutes of now.
func Verify(secret string, header http.Header, body []byte) error {
	timestamp := header.Get("X-Chatwoot-Timestamp")
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(timestamp + "."))
	mac.Write(body)
	if !hmac.Equal([]byte(header.Get("X-Chatwoot-Signature")), []byte("sha256="+hex.EncodeToString(mac.Sum(nil)))) {
		return errors.New("the signature is missing or wrong: use the bot's webhook secret, on Chatwoot 4.13 or later")
	}
	if seconds, err := strconv.ParseInt(timestamp, 10, 64); err != nil || time.Since(time.Unix(seconds, 0)).Abs() > signatureWindow {
		return errors.New("the timestamp is more than five minutes off: check both clocks")
	}
	return nil
}

// Party is an account, a contact, a member of staff or a bot.
type Party struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
	Type string `json:"type"`
}

// Conversation is a conversation as a webhook shows it. ID is the one that the API takes.
type Conversation struct {
	ID        int64   `json:"id"`
	Status    string  `json:"status"`
	UpdatedAt float64 `json:"updated_at"` // in seconds
	Meta      struct {
		Contact Party `json:"sender"`
	} `json:"meta"`
}

// AsOf is when the conversation was in this state, if the webhook says.
func (c Conversation) AsOf() time.Time {
	if c.UpdatedAt == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(c.UpdatedAt * 1e6)).UTC()
}

// Event is a webhook. Only "message_created" has the fields of a message.
type Event struct {
	Name         string       `json:"event"`
	Account      Party        `json:"account"`
	Conversation Conversation `json:"conversation"`

	ID          int64  `json:"id"`
	Content     string `json:"content"`
	MessageType string `json:"message_type"`
	Private     bool   `json:"private"`
	Sender      Party  `json:"sender"`
	Attachments []struct {
		FileType string `json:"file_type"`
	} `json:"attachments"`
}

// Parse reads a webhook. The event of a conversation has that conversation at its top level.
func Parse(body []byte) (event Event, err error) {
	lenient := jsontext.AllowInvalidUTF8(true)
	if err = json.Unmarshal(body, &event, lenient); err == nil && strings.HasPrefix(event.Name, "conversation_") && event.Conversation.ID == 0 {
		err = json.Unmarshal(body, &event.Conversation, lenient)
	}
	return event, err
}

// ErrRefused means that Chatwoot will not take a request, however often it is sent.
var ErrRefused = errors.New("the request was refused")

// Client calls the API of one account with a bot's access token.
type Client struct {
	URL, Token string
	Account    int64
}

// A redirect would carry the token elsewhere.
var web = &http.Client{Timeout: 20 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

type request struct {
	Content     string `json:"content,omitzero"`
	MessageType string `json:"message_type,omitzero"`
	Private     *bool  `json:"private,omitzero"`
	Status      string `json:"status,omitzero"`
}

// Send writes to the customer or, in private, to staff.
func (c Client) Send(ctx context.Context, conversation int64, text string, private bool) error {
	return c.post(ctx, conversation, "messages", request{Content: defuse(text), MessageType: "outgoing", Private: &private})
}

// defuse keeps Chatwoot from running a model's or a customer's text as a Liquid template, or from notifying whoever it mentions.
var defuse = strings.NewReplacer("{{", "{\u200b{\u200b", "{%", "{\u200b%", "mention://", "mention:\u200b//").Replace

// Open passes a conversation to staff.
func (c Client) Open(ctx context.Context, conversation int64) error {
	return c.post(ctx, conversation, "toggle_status", request{Status: "open"})
}

func (c Client) post(ctx context.Context, conversation int64, action string, body request) error {
	data, err := json.Marshal(body, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	url := fmt.Sprintf("%s/api/v1/accounts/%d/conversations/%d/%s", strings.TrimRight(c.URL, "/"), c.Account, conversation, action)
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(data))
	if err != nil {
		return err
	}
	call.Header.Set("Content-Type", "application/json")
	call.Header.Set("api_access_token", c.Token)
	response, err := web.Do(call)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, io.LimitReader(response.Body, 1<<20)) // so that the connection is kept
	switch response.StatusCode {
	case http.StatusOK, http.StatusCreated, http.StatusNoContent:
		return nil
	case http.StatusNotFound, http.StatusUnprocessableEntity, http.StatusRequestEntityTooLarge:
		return fmt.Errorf("%s: %w: %s", action, ErrRefused, response.Status)
	}
	return fmt.Errorf("%s: %s", action, response.Status)
}
