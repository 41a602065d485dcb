package memory

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// Post is a message to store.
type Post struct {
	Text   string
	Images []runtime.Image
	Files  []runtime.File
	// Name is that of the speaker, where several people share the customer's side.
	Name string
	// Key makes the post safe to repeat: in one conversation, one key is one message.
	Key string
	// Staff names the member of staff who wrote it, and who thereby takes over. It is empty for the customer.
	Staff string
	// Via names the channel that it came through, for [Config.Deliver].
	Via string
	// MaxReply is the most bytes that the channel takes in a message. A longer reply is delivered in parts.
	MaxReply int
	// Automatic marks what a machine wrote, such as an out-of-office reply. It is stored, and starts no turn.
	Automatic bool
	// Trial marks a conversation that an operator began in order to try the bot.
	Trial bool
}

// record checks a post, and returns it as it is stored.
func (p Post) record() (kind string, data posted, _ error) {
	kind, data = kindReceived, posted{Staff: p.Staff, Via: p.Via, MaxReply: p.MaxReply, Automatic: p.Automatic, Trial: p.Trial}
	data.Message = runtime.Message{Role: runtime.RoleUser, Text: strings.ToValidUTF8(p.Text, "\uFFFD"), Name: p.Name, Images: p.Images, Files: p.Files}
	if p.Staff != "" {
		kind, data.Message.Role = kindStaff, runtime.RoleAssistant
	}
	if p.Key != "" {
		data.Key = journal.Hash(kind, p.Key)
	}
	switch size, attached := sizeOf(data.Message), data.Message.HasAttachments(); {
	case size > MaxMessageBytes:
		return kind, data, fmt.Errorf("the message is %w: %d bytes, and the limit is 256 KiB", journal.ErrTooLarge, size)
	case strings.TrimSpace(p.Text) == "" && !attached:
		return kind, data, fmt.Errorf("%w message: it is empty", journal.ErrInvalid)
	case p.Staff != "" && attached:
		return kind, data, fmt.Errorf("%w message: only the customer's can hold images and files", journal.ErrInvalid)
	}
	return kind, data, nil
}

func sizeOf(m runtime.Message) int {
	size := len(m.Text) + len(m.Name)
	for _, image := range m.Images {
		size += len(image.URL)
	}
	for _, file := range m.Files {
		size += len(file.Name) + len(file.URL)
	}
	return size
}

// Receipt says that a message is stored.
type Receipt struct {
	// ID numbers the message within its conversation.
	ID int
	// Repeated is set if an earlier post with the same key stored it.
	Repeated bool
}

// carry returns what a message takes from ctx to whichever process answers it, if there is anything.
func carry(ctx context.Context) (*runtime.Turn, error) {
	turn, err := runtime.TurnOf(ctx).Freeze(ctx)
	if err != nil || len(turn.Contexts) == 0 && turn.Limits == (runtime.Limits{}) {
		return nil, err
	}
	size := 0
	for i := range turn.Contexts {
		c := &turn.Contexts[i]
		c.Text, c.Short = strings.ToValidUTF8(c.Text, "\uFFFD"), strings.ToValidUTF8(c.Short, "\uFFFD")
		size += len(c.Text) + len(c.Short)
	}
	if size > maxContextBytes {
		return nil, fmt.Errorf("the message's contexts are %w: %d bytes, and the limit is 512 KiB", journal.ErrTooLarge, size)
	}
	return &runtime.Turn{Contexts: turn.Contexts, Limits: turn.Limits}, nil
}

// Post stores a message in the context's conversation, and so queues its answer. The contexts
// of [runtime.WithContexts] are read now, and stored with it.
// A key that was used for another text is [journal.ErrConflict].
func (c *Conversations) Post(ctx context.Context, post Post) (receipt Receipt, err error) {
	kind, data, err := post.record()
	var carried *runtime.Turn
	if err == nil && kind == kindReceived {
		carried, err = carry(ctx)
	}
	if err != nil {
		return receipt, err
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
		case kind == kindReceived && !data.Automatic:
			if data.Turn, data.SameTurn = carried, carried != nil && reflect.DeepEqual(carried, v.carried); data.SameTurn {
				data.Turn = nil
			}
			// Whatever made the bot fail may have passed, and no member of staff has come.
			data.Resumes = v.beforeHandOff != nil && v.takeover.Failed && v.takeover.By == ByBot
			return newWake(kind, data)
		}
		return journal.NewRecord(kind, data)
	})
	if receipt.ID = cmp.Or(stored.Position, receipt.ID); err == nil && kind == kindStaff {
		err = c.stopWork(ctx)
	}
	return receipt, err
}

var errKeyReused = journal.Conflict("this idempotency key was already used for another message")
