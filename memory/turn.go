package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// maxTurnBytes keeps a turn's record under a NATS server's default limit of 1 MiB.
const maxTurnBytes = 900 << 10

// Turn is one run of the bot on a stored conversation.
type Turn struct {
	// ID is the same at each attempt, until the bot has replied.
	ID string
	// Saw is at least the id of every message in History.
	Saw int
	// History is in the model's order: a reply follows the last message that it saw.
	History []runtime.Message
	// New is the text of the messages to answer. After a [Conversations.Nudge] there may be none.
	New []string
	// Crossed is how many of them were written before the last reply was sent, and so cannot be an answer to it.
	Crossed int
}

// Reply is what comes of a turn.
type Reply struct {
	// Text is what the customer reads, and Messages what is added to the history.
	Text     string
	Messages []runtime.Message
	// HandOff, if set, pauses the bot after this reply. With an error, its Plan goes to staff if the turn fails for good.
	HandOff *Takeover
}

// Outgoing is something for [Config.Deliver] to send: either Text for the customer, or a HandOff for staff.
type Outgoing struct {
	ID, Via string
	Text    string
	HandOff *Takeover
}

// Work answers the conversations of every process until ctx ends. Running turns
// then get the grace to finish, and are otherwise handed over to another process.
func (c *Conversations) Work(ctx context.Context) error {
	return c.work(ctx, journal.Key{}, c.config.Grace)
}

// Attend is [Conversations.Work] on the context's conversation alone, for as long as talk runs.
// Other processes leave this one the messages that it posts meanwhile. A turn that is unfinished after that is handed over.
func (c *Conversations) Attend(ctx context.Context, talk func() error) error {
	c.attending.Add(1)
	defer c.attending.Add(-1)
	ctx, stop := context.WithCancel(ctx)
	worked := make(chan error, 1)
	go func() { worked <- c.work(ctx, keyOf(journal.ScopeOf(ctx)), 100*time.Millisecond) }()
	err := talk()
	stop()
	return errors.Join(err, <-worked)
}

func (c *Conversations) work(ctx context.Context, only journal.Key, grace time.Duration) error {
	if c.config.Answer == nil {
		return fmt.Errorf("%w conversations: working on them needs an Answer", journal.ErrInvalid)
	}
	return journal.Worker{
		Queue: share{c.config.Queue, c.id, only}, Stream: ConversationStream, Handle: c.handle, Since: c.parked,
		Concurrency: c.config.Concurrency, Lease: c.config.Lease, Grace: grace, Logger: c.config.Logger,
	}.Run(ctx)
}

// share passes over the work that is another process's.
type share struct {
	journal.Queue
	process string
	only    journal.Key
}

func (s share) NextWake(ctx context.Context, stream string, lease time.Duration) (journal.Delivery, error) {
	for {
		delivery, err := s.Queue.NextWake(ctx, stream, lease)
		if err != nil {
			return delivery, err
		}
		var message posted
		_ = delivery.Record.Decode(&message) // the handler reports a damaged record
		switch {
		case !s.only.Matches(delivery.Record.Key):
			delivery.Retry(250 * time.Millisecond)
		case message.For != "" && message.For != s.process && time.Since(delivery.Record.Time) < lease:
			delivery.Retry(10 * time.Millisecond)
		default:
			return delivery, nil
		}
	}
}

func (c *Conversations) parked(ctx context.Context, _ journal.Key) (parked journal.Record, err error) {
	err = c.open(ctx, func(v *view) error {
		parked = v.parked
		return nil
	})
	return parked, err
}

// handle sends what is unsent and answers what is unanswered, until neither is left.
func (c *Conversations) handle(ctx context.Context, claim *journal.Claim) error {
	deadline, delay := time.Now().Add(c.config.Patience), c.config.Patience/32
	for {
		var turn Turn
		var due bool
		var head journal.Record
		var outbox []Outgoing
		err := c.open(ctx, func(v *view) error {
			if head, outbox = v.head, slices.Clone(v.outbox); len(outbox) == 0 {
				turn, due = v.turn()
			}
			return nil
		})
		switch {
		case err != nil:
		case len(outbox) > 0:
			err = c.deliver(ctx, claim, outbox[0], head)
		case !due:
			return nil
		case isClosed(claim.Stopping()):
			return journal.ErrHandBack
		default:
			err = c.take(ctx, claim, turn, head, time.Now().Add(delay).After(deadline))
		}
		if err == nil {
			deadline, delay = time.Now().Add(c.config.Patience), c.config.Patience/32
			continue
		} else if !errors.Is(err, errTryAgain) {
			return err
		}
		select {
		case <-time.After(delay):
			delay *= 2
		case <-claim.Stopping():
		case <-ctx.Done():
		}
	}
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

func (c *Conversations) deliver(ctx context.Context, claim *journal.Claim, outgoing Outgoing, head journal.Record) error {
	if c.config.Deliver == nil {
		return fmt.Errorf("%w: this process cannot deliver through %s", journal.ErrHandBack, outgoing.Via)
	} else if err := c.config.Deliver(ctx, outgoing); err != nil {
		return fmt.Errorf("deliver through %s: %w", outgoing.Via, err)
	}
	record, err := journal.NewRecord(kindDelivered, delivered{outgoing.ID, head.Position})
	if err == nil {
		_, err = claim.Append(ctx, record)
	}
	return err
}

var errTryAgain = errors.New("the model is down")

// take makes one attempt at a turn, and stores what came of it.
func (c *Conversations) take(ctx context.Context, claim *journal.Claim, turn Turn, head journal.Record, last bool) error {
	reply, failure := c.answer(ctx, claim, turn, head)
	data, verdict := replied{Saw: turn.Saw, Text: strings.ToValidUTF8(reply.Text, "\uFFFD"), Messages: reply.Messages}, error(nil)
	if reply.HandOff != nil {
		data.HandOff = handOff(*reply.HandOff, turn.History)
	}
	if _, err := turnRecord(kindReplied, data); err != nil { // trying again would only spend the model's tokens
		failure, reply.Messages, data.Messages = cmp.Or(failure, err), nil, nil
	}
	switch {
	case failure == nil, errors.Is(failure, ErrPaused):
	case ctx.Err() != nil, errors.Is(failure, context.Canceled), errors.Is(failure, journal.ErrUnavailable):
		verdict = errors.Join(ctx.Err(), failure)
	case runtime.Retryable(failure) && !last:
		verdict = errTryAgain
	default:
		c.config.Logger.WarnContext(ctx, "a turn failed, so staff take over", "conversation", claim.Key().ID(), "error", failure)
		why := oneLine("The bot could not answer: "+failure.Error(), 500)
		data.HandOff = handOff(Takeover{Failed: true, Summary: why, Plan: cmp.Or(reply.HandOff, new(Takeover)).Plan}, turn.History)
		data.Text, data.Messages = c.config.Fallback, append(runtime.ToolRounds(reply.Messages), runtime.Assistant(c.config.Fallback))
		failure = nil
	}

	// What was done is put on record even when the process is stopping.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
	defer cancel()
	if failure == nil && data.HandOff != nil {
		if err := c.config.Stop(ctx, time.Now()); err != nil {
			return err
		}
	}
	_, err := claim.Update(ctx, func(records []journal.Record) (journal.Record, error) {
		if failure == nil && !takenOver(records, turn) {
			return turnRecord(kindReplied, data)
		} else if rounds := runtime.ToolRounds(data.Messages); len(rounds) > 0 {
			return turnRecord(kindInterrupted, replied{Saw: turn.Saw, Messages: rounds})
		}
		return journal.Record{}, errNothingDone
	})
	if err != nil && !errors.Is(err, errNothingDone) {
		return err
	}
	return verdict
}

var errNothingDone = errors.New("there is nothing to record")

// answer runs the turn for as long as staff do not take over.
func (c *Conversations) answer(ctx context.Context, claim *journal.Claim, turn Turn, head journal.Record) (Reply, error) {
	var listener sync.WaitGroup
	defer listener.Wait()
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	listener.Go(func() {
		for record, err := range c.config.Queue.Follow(running, head.Key, head.Seq) {
			if err == nil && takesOver(record) {
				stop(ErrPaused)
			}
		}
	})
	proceed := func() error {
		if err := claim.Refresh(running); err != nil || !takenOver(claim.Records(), turn) {
			return err
		}
		stop(ErrPaused)
		return ErrPaused
	}
	reply, err := c.config.Answer(context.WithValue(running, proceedKey{}, proceed), turn)
	if errors.Is(context.Cause(running), ErrPaused) {
		err = ErrPaused
	}
	return reply, err
}

func takesOver(record journal.Record) bool {
	return record.Kind == kindPaused || record.Kind == kindStaff
}

func takenOver(records []journal.Record, turn Turn) bool {
	return slices.ContainsFunc(records, func(r journal.Record) bool { return r.Position > turn.Saw && takesOver(r) })
}

// turnRecord shortens the longest tool results until the record fits.
func turnRecord(kind string, data replied) (journal.Record, error) {
	whole := data.Messages
	for limit := maxTurnBytes / 4; ; limit /= 2 {
		record, err := journal.NewRecord(kind, data)
		if err != nil || len(record.Data) <= maxTurnBytes {
			return record, err
		} else if limit < 64 {
			return record, fmt.Errorf("the reply is %w to store: %d bytes", journal.ErrTooLarge, len(record.Data))
		}
		data.Messages = slices.Clone(whole)
		for i, m := range whole {
			if m.Role == runtime.RoleTool && len(m.Text) > limit {
				data.Messages[i].Text = strings.ToValidUTF8(m.Text[:limit], "") + "\n[The rest of this result was not stored.]"
			}
		}
	}
}
