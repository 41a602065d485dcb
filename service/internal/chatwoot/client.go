package chatwoot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// errRefused means that Chatwoot will not take a request, however often it is sent.
var errRefused = errors.New("the request was refused")

// client calls the API of one account with a bot's access token.
type client struct {
	url, token string
	account    int64
}

// A redirect would carry the token elsewhere.
var web = &http.Client{Timeout: 20 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

type request struct {
	Content     string `json:"content,omitzero"`
	MessageType string `json:"message_type,omitzero"`
	Private     *bool  `json:"private,omitzero"`
	Status      string `json:"status,omitzero"`
}

// send writes to the customer or, in private, to staff.
func (c client) send(ctx context.Context, conversation int64, text string, private bool) error {
	return c.post(ctx, conversation, "messages", request{Content: defuse(text), MessageType: "outgoing", Private: &private})
}

// defuse keeps Chatwoot from running a model's or a customer's text as a Liquid template, or from notifying whoever it mentions.
var defuse = strings.NewReplacer("{{", "{\u200b{\u200b", "{%", "{\u200b%", "mention://", "mention:\u200b//").Replace

// open passes a conversation to staff.
func (c client) open(ctx context.Context, conversation int64) error {
	return c.post(ctx, conversation, "toggle_status", request{Status: "open"})
}

func (c client) post(ctx context.Context, conversation int64, action string, body request) error {
	data, err := json.Marshal(body, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	url := fmt.Sprintf("%s/api/v1/accounts/%d/conversations/%d/%s", strings.TrimRight(c.url, "/"), c.account, conversation, action)
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(data))
	if err != nil {
		return err
	}
	call.Header.Set("Content-Type", "application/json")
	call.Header.Set("Api-Access-Token", c.token) // Rails reads this as api_access_token, which nginx would drop for its underscores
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
		return fmt.Errorf("%s: %w: %s", action, errRefused, response.Status)
	case http.StatusUnauthorized:
		return fmt.Errorf("%s: %s: the variable that token_env names must hold the access token of this inbox's bot", action, response.Status)
	}
	return fmt.Errorf("%s: %s", action, response.Status)
}
