package memory

import (
	"context"
	"errors"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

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
	// Run is the id of the run that wrote the reply.
	Run string `json:"run,omitzero"`
	// Delayed is set while the model is down or silent. Reply is then at most [Config.Fallback], and the answer is still to come.
	Delayed bool `json:"delayed,omitzero"`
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

// Wait is [Conversations.Outcome] once the message is delayed, or no longer pending. Giving up the wait does not stop the turn.
func (c *Conversations) Wait(ctx context.Context, id int) (outcome Outcome, err error) {
	var head journal.Record
	look := func(v *view) (err error) {
		outcome, err = v.outcome(id)
		head = v.head
		return err
	}
	for err = c.read(ctx, look); err == nil && outcome.Status == Pending && !outcome.Delayed; err = c.read(ctx, look) {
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
