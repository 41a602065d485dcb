// Package memory is what an assistant keeps between turns: stored
// [Conversations], which a worker answers one turn at a time, and each user's [Notes].
//
// Every call works on behalf of the [journal.Scope] in its context.
package memory

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

const (
	// ConversationStream is the journal stream of stored conversations.
	ConversationStream = "conversations"

	// MaxMessageBytes limits the text of a message together with its images' URLs.
	MaxMessageBytes = 256 << 10
	// maxConversationBytes limits a conversation's records, since a turn holds them all in memory.
	maxConversationBytes = 64 << 20

	defaultFallback = "Sorry, I can't answer right now. A member of our team will take over from here."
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

	// Patience is how long a turn is tried again while the model is down. It defaults to 20 seconds.
	Patience time.Duration
	// Fallback is what the customer reads when a turn has failed for good, and staff take over.
	Fallback string

	// Concurrency, Lease and Grace are those of its [journal.Worker]. They default to 4,096, 10 and 20 seconds.
	Concurrency  int
	Lease, Grace time.Duration
	Logger       *slog.Logger
}

// Conversations keeps messages on a journal. It is safe for concurrent use, also by several processes.
type Conversations struct {
	config Config
	views  *cache
	index  journal.Index[listed]
	// id marks the messages that this process means to answer itself, while it is attending.
	id        string
	attending atomic.Int64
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
		config: config, views: newCache(config.Queue), id: rand.Text(),
		index: journal.Index[listed]{Log: config.Queue, Pattern: journal.Key{Stream: ConversationStream}, Apply: list},
	}
}

// keyOf leaves the user out of the key's name, so that staff can find a conversation by its id alone.
func keyOf(scope journal.Scope) journal.Key {
	key := scope.Key(ConversationStream, "")
	key.Name = journal.Hash(key.Tenant, scope.Conversation)
	return key
}

// Post is a message to store.
type Post struct {
	Text   string
	Images []runtime.Image
	// Key makes the post safe to repeat: in one conversation, one key is one message.
	Key string
	// Staff names the member of staff who wrote it, and who thereby takes over. It is empty for the customer.
	Staff string
	// Via names the channel that it came through, for [Config.Deliver].
	Via string
}

// Receipt says that a message is stored.
type Receipt struct {
	// ID numbers the message within its conversation.
	ID int
	// Repeated is set if an earlier post with the same key stored it.
	Repeated bool
}

// Post stores a message in the context's conversation, and so queues its answer.
// A key that was used for another text is [journal.ErrConflict].
func (c *Conversations) Post(ctx context.Context, post Post) (receipt Receipt, err error) {
	data := posted{Message: runtime.User(strings.ToValidUTF8(post.Text, "\uFFFD"), post.Images...), Staff: post.Staff, Via: post.Via}
	switch size := sizeOf(data.Message); {
	case size > MaxMessageBytes:
		return receipt, fmt.Errorf("the message is %w: %d bytes, and the limit is 256 KiB", journal.ErrTooLarge, size)
	case strings.TrimSpace(post.Text) == "" && len(post.Images) == 0:
		return receipt, fmt.Errorf("%w message: it is empty", journal.ErrInvalid)
	case post.Staff != "" && len(post.Images) > 0:
		return receipt, fmt.Errorf("%w message: only the customer's can hold images", journal.ErrInvalid)
	}
	kind := kindReceived
	if post.Staff != "" {
		kind, data.Message.Role = kindStaff, runtime.RoleAssistant
	}
	if post.Key != "" {
		data.Key = journal.Hash(kind, post.Key)
	}
	if c.attending.Load() > 0 {
		data.For = c.id
	}
	stored, err := c.write(ctx, func(v *view) (journal.Record, error) {
		earlier, repeated := v.keys[data.Key]
		switch receipt = (Receipt{earlier.position, repeated}); {
		case repeated && earlier.text != data.Message.Text:
			return journal.Record{}, errKeyReused
		case repeated:
			return journal.Record{}, nil
		case kind == kindReceived && v.bytes > maxConversationBytes:
			return journal.Record{}, errFull
		case kind == kindReceived:
			return newWake(kind, data)
		}
		return journal.NewRecord(kind, data)
	})
	if receipt.ID = cmp.Or(stored.Position, receipt.ID); err == nil && kind == kindStaff {
		err = c.stopWork(ctx)
	}
	return receipt, err
}

var errKeyReused = conflict("this idempotency key was already used for another message")

// conflict is a [journal.ErrConflict] in its own words.
type conflict string

func (c conflict) Error() string { return string(c) }
func (conflict) Unwrap() error   { return journal.ErrConflict }

// Status says what has become of a message.
type Status string

// The states of a message. One that is Paused may still be answered later.
const (
	Pending  Status = "pending"
	Answered Status = "answered"
	Paused   Status = "paused"
)

// Outcome is what has become of a customer's message.
type Outcome struct {
	ID     int    `json:"id"`
	Status Status `json:"status"`
	// Reply is the first answer that saw the message.
	Reply string `json:"reply"`
	// Messages are all that the turn added, tool rounds included.
	Messages []runtime.Message `json:"messages"`
	// HandedOff is set if the reply was a member of staff's, or passed the conversation to them.
	HandedOff bool `json:"handedOff,omitzero"`
}

// Outcome returns what has become of the message with this id so far.
func (c *Conversations) Outcome(ctx context.Context, id int) (outcome Outcome, err error) {
	err = c.read(ctx, func(v *view) (err error) {
		outcome, err = v.outcome(id)
		return err
	})
	return outcome, err
}

// Wait is [Conversations.Outcome] once the message is no longer pending. Giving up the wait does not stop the turn.
func (c *Conversations) Wait(ctx context.Context, id int) (outcome Outcome, err error) {
	var head journal.Record
	look := func(v *view) (err error) {
		outcome, err = v.outcome(id)
		head = v.head
		return err
	}
	for err = c.read(ctx, look); err == nil && outcome.Status == Pending; err = c.read(ctx, look) {
		if err := c.awaitChange(ctx, head, func(r journal.Record) bool { return !r.Bookkeeping() }); err != nil {
			return outcome, err
		}
	}
	return outcome, err
}

// awaitChange returns at a record after head that matters, or when the conversation is erased.
func (c *Conversations) awaitChange(ctx context.Context, head journal.Record, matters func(journal.Record) bool) error {
	rest := journal.Fold[struct{}]{Log: c.config.Queue, Key: head.Key, Head: head}
	for record, err := range rest.Follow(ctx) {
		if errors.Is(err, journal.ErrErased) || err == nil && matters(record) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Send stores a customer's message and waits for its answer, which some process must [Conversations.Work] on.
func (c *Conversations) Send(ctx context.Context, text string) (Outcome, error) {
	receipt, err := c.Post(ctx, Post{Text: text})
	if err != nil {
		return Outcome{}, err
	}
	return c.Wait(ctx, receipt.ID)
}

// Conversation is a stored conversation as it stood when it was read.
type Conversation struct {
	// Entries are in the model's order: a reply follows the last message that it saw.
	Entries []Entry
	// Takeover is set while the bot is paused.
	Takeover *Takeover
}

// Entry is a stored message.
type Entry struct {
	runtime.Message
	// Staff names the member of staff who wrote an assistant message, if one did.
	Staff string
}

// Get returns the context's conversation, or [journal.ErrNotFound].
func (c *Conversations) Get(ctx context.Context) (conversation Conversation, err error) {
	err = c.read(ctx, func(v *view) error {
		conversation = Conversation{v.entries(), v.takeover}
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
