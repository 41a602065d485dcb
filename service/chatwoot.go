package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/deputy/deputy/internal/chatwoot"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
)

const (
	// viaChatwoot names the channel, and whoever pauses a conversation that is not pending there.
	viaChatwoot    = "chatwoot"
	chatwootPrefix = viaChatwoot + "-"
)

// ChatwootConfig makes the service an agent bot of one Chatwoot account.
type ChatwootConfig struct {
	URL     string `yaml:"url"`
	Account int64  `yaml:"account_id"`
	// TokenEnv and SecretEnv name the variables that hold the bot's access token and its webhook secret.
	TokenEnv  string `yaml:"token_env"`
	SecretEnv string `yaml:"secret_env"`
	// Tenant defaults to "default".
	Tenant string `yaml:"tenant"`
}

// Chatwoot turns webhooks into stored conversations, and sends their replies back.
type Chatwoot struct {
	service        *Service
	client         chatwoot.Client
	secret, tenant string
}

// Chatwoot returns the agent bot, or nil if none is configured.
func (s *Service) Chatwoot() *Chatwoot { return s.chatwoot }

func (s *Service) openChatwoot(config ChatwootConfig) (*Chatwoot, error) {
	token, secret := strings.TrimSpace(os.Getenv(config.TokenEnv)), strings.TrimSpace(os.Getenv(config.SecretEnv))
	switch address, err := url.Parse(config.URL); {
	case err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https":
		return nil, errors.New("its url must start with http:// or https:// and name a host")
	case config.Account <= 0:
		return nil, errors.New("it needs account_id, the number after /accounts/ in Chatwoot's addresses")
	case config.TokenEnv == "" || config.SecretEnv == "":
		return nil, errors.New("it needs token_env and secret_env, the variables that hold the bot's access token and webhook secret")
	case token == "":
		return nil, fmt.Errorf("set the environment variable %s", config.TokenEnv)
	case secret == "":
		return nil, fmt.Errorf("set the environment variable %s", config.SecretEnv)
	}
	client := chatwoot.Client{URL: config.URL, Token: token, Account: config.Account}
	return &Chatwoot{s, client, secret, cmp.Or(config.Tenant, journal.DefaultTenant)}, nil
}

// Receive verifies a webhook and stores what it says. The answer is sent later.
func (c *Chatwoot) Receive(ctx context.Context, header http.Header, body []byte) error {
	if err := chatwoot.Verify(c.secret, header, body); err != nil {
		return unsigned{err}
	}
	event, err := chatwoot.Parse(body)
	if err != nil {
		return fmt.Errorf("%w webhook: %w", journal.ErrInvalid, err)
	} else if event.Account.ID != 0 && event.Account.ID != c.client.Account {
		return fmt.Errorf("%w: the webhook is from account %d, and account_id is %d", ErrForbidden, event.Account.ID, c.client.Account)
	}
	contact, incoming := event.Conversation.Meta.Contact.ID, event.MessageType == "incoming"
	if contact == 0 && incoming {
		contact = event.Sender.ID
	}
	if contact == 0 || event.Conversation.ID == 0 {
		return nil
	}
	ctx = journal.WithScope(ctx, journal.Scope{
		Tenant: c.tenant, User: fmt.Sprint(chatwootPrefix, contact), Conversation: fmt.Sprint(chatwootPrefix, event.Conversation.ID),
	})
	conversations, pending := c.service.conversations, event.Conversation.Status == chatwoot.Pending
	switch event.Name {
	case "message_created":
		if !event.Private && (incoming || event.MessageType == "outgoing" && event.Sender.Type == "user") {
			return c.store(ctx, event, incoming, pending)
		}
	case "conversation_opened", "conversation_resolved", "conversation_status_changed":
		if !pending {
			return conversations.PauseAsOf(ctx, event.Conversation.AsOf(), viaChatwoot)
		} else if err := conversations.ResumeAsOf(ctx, event.Conversation.AsOf()); !errors.Is(err, journal.ErrNotFound) {
			return err
		}
	}
	return nil
}

// store keeps a customer's or a member of staff's message, also while the conversation is not the bot's.
func (c *Chatwoot) store(ctx context.Context, event chatwoot.Event, incoming, pending bool) error {
	post := memory.Post{Text: event.Content, Key: strconv.FormatInt(event.ID, 10), Via: viaChatwoot}
	for _, attachment := range event.Attachments {
		post.Text += fmt.Sprintf("\n[An attachment (%.20s), which the bot cannot open]", attachment.FileType)
	}
	if post.Text = strings.TrimSpace(post.Text); post.Text == "" {
		return nil
	}
	conversations, send, asOf := c.service.conversations, c.service.Post, event.Conversation.AsOf()
	if !incoming {
		post.Staff = cmp.Or(event.Sender.Name, "staff")
	}
	if !incoming || !pending {
		send = conversations.Post
	}
	if !pending {
		if err := conversations.PauseAsOf(ctx, asOf, viaChatwoot); err != nil {
			return err
		}
	}
	receipt, err := send(ctx, post)
	if err != nil || receipt.Repeated && asOf.IsZero() || !incoming || !pending {
		return err
	}
	return conversations.ResumeAsOf(ctx, asOf, viaChatwoot) // it is pending again, and not every version says so by an event
}

func (c *Chatwoot) deliver(ctx context.Context, outgoing memory.Outgoing) error {
	scope := journal.ScopeOf(ctx)
	id, err := strconv.ParseInt(strings.TrimPrefix(scope.Conversation, chatwootPrefix), 10, 64)
	switch {
	case err != nil || outgoing.Via != viaChatwoot || scope.Tenant != c.tenant:
		return fmt.Errorf("%w: the conversation is not this Chatwoot account's", journal.ErrHandBack)
	case outgoing.HandOff == nil:
		if err = c.client.Send(ctx, id, outgoing.Text, false); errors.Is(err, chatwoot.ErrRefused) {
			c.service.logger.WarnContext(ctx, "Chatwoot refused a reply, so staff take over", "conversation", id, "error", err)
			err = c.client.Open(ctx, id)
		}
	default:
		// Opening is safe to repeat and the note is not, so the note comes last.
		if err = c.client.Open(ctx, id); err == nil {
			err = c.client.Send(ctx, id, outgoing.HandOff.Note(), true)
		}
	}
	if errors.Is(err, chatwoot.ErrRefused) {
		c.service.logger.WarnContext(ctx, "Chatwoot refused a hand-off", "conversation", id, "error", err)
		return nil
	}
	return err
}

// unsigned is an [ErrUnauthorized] in its own words.
type unsigned struct{ error }

func (unsigned) Unwrap() error { return ErrUnauthorized }
