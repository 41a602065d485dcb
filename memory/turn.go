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

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// maxTurnBytes keeps a turn's record under a NATS server's default limit of 1 MiB.
const maxTurnBytes = 900 << 10

// Turn is one run of the bot on a stored conversation.
type Turn struct {
	// ID is the same at each attempt, until the bot has answered.
	ID string
	// Saw is at least the id of every message in History.
	Saw int
	// History is in the model's order: a reply follows the last message that it saw.
	History []runtime.Message
	// New is the text of the messages to answer. After a [Conversations.Nudge] there may be none.
	New []string
	// Crossed is how many of them were written before the last reply was sent, and so cannot be an answer to it.
	Crossed int
	// Proceed returns [ErrPaused] if staff have taken over. The turn's context tells of that a moment
	// later. It is called before each tool; call it before any other step that must not start after a takeover.
	Proceed func() error

	head journal.Record
	// carried is what its messages were posted under, the oldest first.
	carried []runtime.Turn
}

// enter returns a context whose runs get what the messages carry. Of two contexts with one name, the newer holds.
func (t Turn) enter(ctx context.Context) context.Context {
	turn := runtime.TurnOf(ctx)
	turn.ID = t.ID
	for _, carried := range t.carried {
		kept := slices.DeleteFunc(slices.Clone(turn.Contexts), func(old contexts.Context) bool {
			return slices.ContainsFunc(carried.Contexts, func(c contexts.Context) bool { return c.Name == old.Name && (c.Name != "" || c.Text == old.Text) })
		})
		turn.Contexts, turn.Limits = slices.Concat(kept, carried.Contexts), cmp.Or(carried.Limits, turn.Limits)
	}
	return runtime.WithTurn(ctx, turn)
}

// tool is a [runtime.Middleware.Tool].
func (t Turn) tool(ctx context.Context, call runtime.Invocation, next runtime.ToolHandler) (string, error) {
	if err := t.Proceed(); err != nil {
		return "", fmt.Errorf("not run: %w", err)
	}
	return next(ctx, call)
}

// Reply is what comes of a turn.
type Reply struct {
	// Text is what the customer reads, and Messages what is added to the history.
	Text     string
	Messages []runtime.Message
	// Run is the id of the run that wrote it.
	Run string
	// HandOff, if set, pauses the bot after this reply. With an error, its Plan goes to staff if the turn fails for good.
	HandOff *Takeover
}

var givenBack = runtime.Turn{Contexts: []contexts.Context{{
	Name: "given_back", Priority: contexts.PriorityAssignment, Volatile: true,
	Text: "Staff have given this conversation back to you without a reply. Answer the customer yourself, as far as you can.",
}}}

// take makes one attempt at a turn, and stores what came of it.
func (j *job) take(ctx context.Context, turn Turn) error {
	reply, failure := j.attempt(ctx, turn)
	data, verdict := replied{Saw: turn.Saw, Text: strings.ToValidUTF8(reply.Text, "\uFFFD"), Messages: reply.Messages, Run: reply.Run}, error(nil)
	if reply.HandOff != nil {
		data.HandOff = handOff(*reply.HandOff, turn.History)
	}
	if _, err := turnRecord(kindReplied, data); err != nil { // trying again would only spend the model's tokens
		failure, reply.Messages, data.Messages = cmp.Or(failure, err), nil, nil
	}
	switch {
	case failure == nil, errors.Is(failure, ErrPaused), errors.Is(failure, errNewMessage):
	case ctx.Err() != nil, errors.Is(failure, context.Canceled), errors.Is(failure, journal.ErrUnavailable), errors.Is(failure, journal.ErrHandBack):
		verdict = errors.Join(ctx.Err(), failure)
	case !j.attended && j.failures.mayRetry(failure):
	default:
		j.config.Logger.WarnContext(ctx, "a turn failed, so staff take over", "conversation", j.claim.Key().ID(), "error", failure)
		data.HandOff = handOff(Takeover{Failed: true, Summary: couldNotAnswer(failure), Plan: cmp.Or(reply.HandOff, new(Takeover)).Plan}, turn.History)
		if data.Text, data.Messages, failure = "", runtime.ToolRounds(reply.Messages), nil; !j.failures.told {
			data.Text, data.Messages = j.config.Fallback, append(data.Messages, runtime.Assistant(j.config.Fallback))
		}
	}
	if failure == nil {
		j.failures = failures{}
	}
	return cmp.Or(j.store(ctx, turn, data, failure == nil), verdict)
}

func couldNotAnswer(failure error) string {
	return oneLine("The bot could not answer: "+failure.Error(), 500)
}

// store keeps the whole of a finished turn, unless staff have taken over, and otherwise its tool rounds.
func (j *job) store(ctx context.Context, turn Turn, data replied, finished bool) error {
	// What was done is put on record even when the process is stopping.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
	defer cancel()
	if finished && data.HandOff != nil {
		if err := j.config.Stop(ctx, time.Now()); err != nil {
			return err
		}
	}
	_, err := j.claim.Update(ctx, func(records []journal.Record) (journal.Record, error) {
		if finished && !takenOver(records, turn) {
			return turnRecord(kindReplied, data)
		} else if rounds := runtime.ToolRounds(data.Messages); len(rounds) > 0 {
			return turnRecord(kindInterrupted, replied{Saw: turn.Saw, Messages: rounds})
		}
		return journal.Record{}, errNothingDone
	})
	if errors.Is(err, errNothingDone) {
		return nil
	}
	return err
}

var (
	errNothingDone = errors.New("there is nothing to record")
	errNewMessage  = errors.New("the customer wrote again while the turn was waiting")
)

// attempt runs the turn for as long as staff do not take over. If it has failed before, it first waits for a slot.
func (j *job) attempt(ctx context.Context, turn Turn) (reply Reply, err error) {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	turn.Proceed = func() error {
		if err := j.claim.Refresh(running); err != nil || !takenOver(j.claim.Records(), turn) {
			return err
		}
		stop(ErrPaused)
		return ErrPaused
	}
	waiting, interrupt := context.WithCancelCause(running)
	defer interrupt(nil)
	watchers.Go(func() {
		for record, err := range j.config.Queue.Follow(running, turn.head.Key, turn.head.Seq) {
			if err == nil && takesOver(record) {
				stop(ErrPaused)
			} else if record.Kind == kindReceived {
				interrupt(errNewMessage)
			}
		}
	})
	silence := newSilence(j.config.Patience)
	if !j.attended {
		watchers.Go(func() { j.watch(ctx, turn, silence, running.Done(), interrupt) })
	}
	if j.failures.retrying {
		silence.since(j.failures.since)
		if err := j.retries.acquire(waiting, j.failures.notBefore); err != nil {
			return reply, err
		}
		defer j.retries.release()
	}

	answering := runtime.WithMiddleware(turn.enter(running), &runtime.Middleware{Local: true, Model: silence.model, Tool: turn.tool})
	if reply, err = j.config.Answer(answering, turn); errors.Is(context.Cause(running), ErrPaused) {
		err = ErrPaused
	}
	j.retries.observe(err)
	return reply, err
}

func takesOver(record journal.Record) bool {
	return record.Kind == kindPaused || record.Kind == kindStaff
}

func takenOver(records []journal.Record, turn Turn) bool {
	return slices.ContainsFunc(records, func(r journal.Record) bool { return r.Position > turn.Saw && takesOver(r) })
}

// turnRecord shortens the longest tool results, with notes for their attachments, until the record fits.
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
			if m.Role != runtime.RoleTool || sizeOf(m) <= limit {
				continue
			}
			if m.Text, m.Images, m.Files = m.AsText(), nil, nil; len(m.Text) > limit {
				m.Text = strings.ToValidUTF8(m.Text[:limit], "") + "\n[The rest of this result was not stored.]"
			}
			data.Messages[i] = m
		}
	}
}
