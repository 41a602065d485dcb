// Package chatwoot is an agent bot of Chatwoot: it turns webhooks into stored conversations, and sends their replies back.
package chatwoot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/service/internal/access"
)

const (
	// via names the channel, and whoever pauses a conversation that is not pending there.
	via      = "chatwoot"
	idPrefix = via + "-"
)

// Config names a bot of one Chatwoot account.
type Config struct {
	URL     string `yaml:"url"`
	Account int64  `yaml:"account_id"`
	// TokenEnv and SecretEnv name the variables that hold the bot's access token and its webhook secret.
	TokenEnv  string `yaml:"token_env"`
	SecretEnv string `yaml:"secret_env"`
	// Tenant defaults to "default".
	Tenant string `yaml:"tenant"`
}

// Service is what a bot needs of the service that it speaks for.
type Service interface {
	// Post stores a customer's message within the service's limits.
	Post(context.Context, memory.Post) (memory.Receipt, error)
	Conversations() *memory.Conversations
	Logger() *slog.Logger
}

// Bot is safe for concurrent use.
type Bot struct {
	service        Service
	client         client
	secret, tenant string
	failing        atomic.Bool
}

// New checks the configuration, and calls nothing.
func New(service Service, config Config) (*Bot, error) {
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
	return &Bot{service: service, client: client{config.URL, token, config.Account}, secret: secret, tenant: cmp.Or(config.Tenant, journal.DefaultTenant)}, nil
}

// Healthy is false from a delivery that failed, as with a wrong token, until the next that succeeds.
func (b *Bot) Healthy(context.Context) bool { return !b.failing.Load() }

// Receive verifies a webhook and stores what it says. The answer is sent later.
func (b *Bot) Receive(ctx context.Context, header http.Header, body []byte) error {
	if err := verify(b.secret, header, body); err != nil {
		return unsigned{err}
	}
	e, err := parse(body)
	if err != nil {
		return fmt.Errorf("%w webhook: %w", journal.ErrInvalid, err)
	} else if e.Account.ID != 0 && e.Account.ID != b.client.account {
		return fmt.Errorf("%w: the webhook is from account %d, and account_id is %d", plans.ErrForbidden, e.Account.ID, b.client.account)
	}
	contact := e.Conversation.Meta.Contact.ID
	if contact == 0 && e.fromCustomer() {
		contact = e.Sender.ID
	}
	if contact == 0 || e.Conversation.ID == 0 {
		return nil
	}
	ctx = journal.WithScope(ctx, journal.Scope{Tenant: b.tenant, User: fmt.Sprint(idPrefix, contact), Conversation: fmt.Sprint(idPrefix, e.Conversation.ID)})
	switch conversations := b.service.Conversations(); e.Name {
	case "message_created":
		if e.fromCustomer() || e.fromStaff() {
			return b.store(ctx, e)
		}
	case "message_updated":
		if e.fromBot() && e.Attributes.Error != "" {
			return conversations.Lost(ctx, strconv.FormatInt(e.ID, 10), e.Attributes.Error)
		}
	case "conversation_opened", "conversation_resolved", "conversation_status_changed":
		if !e.Conversation.pending() {
			return conversations.PauseAsOf(ctx, e.Conversation.asOf(), via)
		} else if err := conversations.ResumeAsOf(ctx, e.Conversation.asOf()); !errors.Is(err, journal.ErrNotFound) {
			return err
		}
	}
	return nil
}

// store keeps a customer's or a member of staff's message, also while the conversation is not the bot's.
func (b *Bot) store(ctx context.Context, e event) error {
	post, conversations, asOf := e.post(), b.service.Conversations(), e.Conversation.asOf()
	if post.MaxReply = e.Conversation.maxReply(); post.Text == "" && len(post.Images)+len(post.Files) == 0 {
		return nil
	}
	if !e.Conversation.pending() {
		if err := conversations.PauseAsOf(ctx, asOf, via); err != nil {
			return err
		}
	}
	if !e.Conversation.pending() || post.Staff != "" || post.Automatic {
		_, err := conversations.Post(ctx, post)
		return err
	}
	if receipt, err := b.service.Post(ctx, post); err != nil || receipt.Repeated && asOf.IsZero() {
		return err
	}
	return conversations.ResumeAsOf(ctx, asOf, via) // it is pending again, and not every version says so by an event
}

// Deliver is the [memory.Config.Deliver] of the bot.
func (b *Bot) Deliver(ctx context.Context, outgoing memory.Outgoing) error {
	scope := journal.ScopeOf(ctx)
	id, err := strconv.ParseInt(strings.TrimPrefix(scope.Conversation, idPrefix), 10, 64)
	switch {
	case err != nil || outgoing.Via != via || scope.Tenant != b.tenant:
		return fmt.Errorf("%w: the conversation is not this Chatwoot account's", journal.ErrHandBack)
	case outgoing.HandOff == nil:
		err = b.client.send(ctx, id, outgoing.Text, false)
	default:
		// Opening is safe to repeat and the note is not, so the note comes last.
		if err = b.client.open(ctx, id); err == nil {
			err = b.client.send(ctx, id, outgoing.HandOff.Note(), true)
		}
	}
	if !errors.Is(err, errRefused) {
		b.failing.Store(err != nil)
		return err
	}
	b.service.Logger().WarnContext(ctx, "Chatwoot refused a request, so staff take over", "conversation", id, "error", err)
	return b.service.Conversations().Lost(ctx, outgoing.ID, err.Error())
}

// unsigned is an [access.ErrUnauthorized] in its own words.
type unsigned struct{ error }

func (unsigned) Unwrap() error { return access.ErrUnauthorized }
