package memory

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/deputy/deputy/journal"
)

// Work answers the conversations of every process until ctx ends. Running turns
// then get the grace to finish, and are otherwise handed over to another process.
func (c *Conversations) Work(ctx context.Context) error {
	c.working.Add(1)
	defer c.working.Add(-1)
	return c.work(ctx, journal.Key{}, c.config.Grace)
}

// Attend is [Conversations.Work] on the context's conversation alone, for as long as talk runs, in a process
// that does not call Work. Other processes leave this one the messages that it posts meanwhile.
// A turn that fails is not tried again, and one that is unfinished when talk returns is handed over.
func (c *Conversations) Attend(ctx context.Context, talk func() error) error {
	if c.working.Load() > 0 {
		return talk()
	}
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
	handle := func(ctx context.Context, claim *journal.Claim) error {
		return (&job{Conversations: c, claim: claim, attended: only != journal.Key{}}).run(ctx)
	}
	return journal.Worker{
		Queue: share{c.config.Queue, c.id, only}, Stream: ConversationStream, Handle: handle, Since: c.parked,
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
		var message struct {
			For string `json:"for"`
		}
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

// job is the work on one conversation, for as long as it is claimed.
type job struct {
	*Conversations
	claim *journal.Claim
	// attended is set if this process will not be there to try a turn again.
	attended bool
	failures failures
}

// run sends what is unsent and answers what is unanswered, until neither is left.
func (j *job) run(ctx context.Context) error {
	for {
		var turn Turn
		var due, unsent bool
		err := j.open(ctx, func(v *view) error {
			if unsent = len(v.outbox) > 0; !unsent {
				turn, due = v.turn()
				j.failures.catchUp(v)
			}
			return nil
		})
		switch {
		case err != nil:
		case unsent:
			err = j.deliver(ctx)
		case !due:
			return nil
		case isClosed(j.claim.Stopping()):
			return journal.ErrHandBack
		default:
			err = j.take(ctx, turn)
		}
		if err != nil {
			return err
		}
	}
}

// record stores a record whatever others have appended.
func (j *job) record(ctx context.Context, kind string, data any) error {
	record, err := journal.NewRecord(kind, data)
	if err == nil {
		_, err = j.claim.Append(ctx, record)
	}
	return err
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
