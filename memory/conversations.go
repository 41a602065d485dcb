// Package memory is what an assistant keeps between turns: stored
// [Conversations], which a worker answers one turn at a time, and each user's [Notes].
//
// Every call works on behalf of the [journal.Scope] in its context.
package memory

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

const (
	// ConversationStream is the journal stream of stored conversations.
	ConversationStream = "conversations"

	// MaxMessageBytes limits the text of a message together with the URLs of its images and files.
	MaxMessageBytes = 256 << 10
	// maxContextBytes keeps a message with its contexts under a NATS server's default limit of 1 MiB.
	maxContextBytes = 512 << 10
	// maxConversationBytes limits a conversation's records, since a turn holds them all in memory.
	maxConversationBytes = 64 << 20

	defaultFallback = "Sorry, I can't answer right now. You will get a reply here as soon as possible."
)

var (
	errNoConversation = fmt.Errorf("conversation %w", journal.ErrNotFound)
	errFull           = fmt.Errorf("the conversation is %w: it has reached 64 MiB, so begin another", journal.ErrTooLarge)
	errNeedsID        = fmt.Errorf("%w scope: a stored conversation needs an id", journal.ErrInvalid)
)

// Config describes stored conversations. Only Answer is required, and only to work on them.
type Config struct {
	// Queue defaults to a [journal.Memory].
	Queue journal.Queue

	// Answer runs one turn. Its context ends if staff take over. With an error,
	// the reply's Messages are the tool rounds that were finished by then.
	Answer func(context.Context, Turn) (Reply, error)

	// Deliver sends on the replies of a conversation whose messages came [Post.Via]
	// a channel. It is called for each, in order, until it succeeds.
	Deliver func(context.Context, Outgoing) error

	// Stop ends the work that the bot set going in the context's conversation before a takeover
	// began. It is called at a hand-off, and after every pause and message by staff.
	Stop func(ctx context.Context, began time.Time) error

	// Patience is how long the model may be down or silent before the customer is told. It defaults to 20 seconds.
	Patience time.Duration
	// Fallback is what the customer then reads, or when a turn has failed for good and staff take over.
	Fallback string

	// Concurrency, Lease and Grace are those of its [journal.Worker]. They default to 4,096, 10 and 20 seconds.
	Concurrency  int
	Lease, Grace time.Duration
	Logger       *slog.Logger
}

// Conversations keeps messages on a journal. It is safe for concurrent use, also by several processes.
type Conversations struct {
	config  Config
	views   *cache
	index   journal.Index[listed]
	retries *retries
	// id marks the messages that this process means to answer itself, while it is attending.
	id                 string
	attending, working atomic.Int64
}

// NewConversations returns the conversations that are stored on config.Queue.
func NewConversations(config Config) *Conversations {
	if config.Queue == nil {
		config.Queue = new(journal.Memory)
	}
	if config.Stop == nil {
		config.Stop = func(context.Context, time.Time) error { return nil }
	}
	config.Patience, config.Fallback = cmp.Or(config.Patience, 20*time.Second), cmp.Or(config.Fallback, defaultFallback)
	config.Concurrency, config.Lease = cmp.Or(config.Concurrency, 4096), cmp.Or(config.Lease, 10*time.Second)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	return &Conversations{
		config: config, views: newCache(config.Queue), retries: newRetries(), id: rand.Text(),
		index: journal.Index[listed]{Log: config.Queue, Pattern: journal.Key{Stream: ConversationStream}, Apply: list},
	}
}

// keyOf leaves the user out of the key's name, so that staff can find a conversation by its id alone.
func keyOf(scope journal.Scope) journal.Key {
	key := scope.Key(ConversationStream, "")
	key.Name = journal.Hash(key.Tenant, scope.Conversation)
	return key
}

// Conversation is a stored conversation as it stood when it was read.
type Conversation struct {
	// Entries are in the model's order: a reply follows the last message that it saw.
	Entries []Entry
	// Takeover is set while the bot is paused.
	Takeover *Takeover
	// Delay is set while the customer waits for a model or a channel that is down.
	Delay *Delay
	// Answering is set while a turn is due or running.
	Answering bool
}

// Entry is a stored message.
type Entry struct {
	runtime.Message
	// Staff names the member of staff who wrote an assistant message, if one did.
	Staff string
	// Run is the id of the bot's run that added it.
	Run string
	// Time is when a person's message was stored.
	Time time.Time
}

// Get returns the context's conversation, or [journal.ErrNotFound].
func (c *Conversations) Get(ctx context.Context) (conversation Conversation, err error) {
	err = c.read(ctx, func(v *view) error {
		conversation = v.conversation()
		return nil
	})
	return conversation, err
}

// Locate returns the scope of the context's conversation. For an operator who
// names no user, that is whichever user's it is; if several have one with that id, it is an error.
func (c *Conversations) Locate(ctx context.Context) (journal.Scope, error) {
	scope := journal.ScopeOf(ctx)
	if !scope.Operator || scope.User != "" {
		return scope, nil
	}
	key := keyOf(scope)
	if head, err := c.config.Queue.Head(ctx, key); err != nil || head.Seq != 0 {
		return scope, err
	}
	key.User, key.Conversation = "", ""
	for record, err := range c.config.Queue.Read(ctx, key, 0) {
		if err != nil {
			return scope, err
		} else if scope.User != "" && scope.User != record.Scope.User {
			return scope, fmt.Errorf("%w request: several users have a conversation with this id, so name the user", journal.ErrInvalid)
		}
		scope.User = record.Scope.User
	}
	return scope, nil
}

// Nudge has the context's conversation, if it is a stored one, take a turn although the customer has said nothing new.
func (c *Conversations) Nudge(ctx context.Context) error {
	_, err := c.write(ctx, func(v *view) (journal.Record, error) {
		if v.head.Seq == 0 {
			return journal.Record{}, nil
		}
		return newWake(kindNudged, struct{}{})
	})
	return err
}

// read calls use with an existing conversation that is up to date, and holds still meanwhile.
func (c *Conversations) read(ctx context.Context, use func(*view) error) error {
	return c.open(ctx, func(v *view) error {
		if v.head.Seq == 0 {
			return errNoConversation
		}
		return use(v)
	})
}

func (c *Conversations) open(ctx context.Context, use func(*view) error) error {
	return c.fold(ctx, func(fold *journal.Fold[view]) error {
		if err := fold.CatchUp(ctx); err != nil {
			return err
		}
		return use(&fold.State)
	})
}

// write is [journal.Fold.Update] on the context's conversation.
func (c *Conversations) write(ctx context.Context, decide func(*view) (journal.Record, error)) (stored journal.Record, err error) {
	err = c.fold(ctx, func(fold *journal.Fold[view]) (err error) {
		stored, err = fold.Update(ctx, decide)
		return err
	})
	return stored, err
}

func (c *Conversations) fold(ctx context.Context, use func(*journal.Fold[view]) error) error {
	scope := journal.ScopeOf(ctx)
	if scope.Conversation == "" {
		return errNeedsID
	}
	return c.views.use(ctx, keyOf(scope), use)
}

// newWake returns a record that has a worker look at the conversation.
func newWake(kind string, data any) (journal.Record, error) {
	record, err := journal.NewRecord(kind, data)
	record.Wake = true
	return record, err
}
