package service

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/plans"
)

// Post stores a customer's message in the context's conversation, within the limits. [Service.Work] answers it.
func (s *Service) Post(ctx context.Context, post memory.Post) (memory.Receipt, error) {
	if post.Staff != "" {
		return memory.Receipt{}, fmt.Errorf("%w message: staff write with Service.Reply", journal.ErrInvalid)
	} else if s.root == nil {
		return memory.Receipt{}, ErrNoModel
	} else if err := s.admission.Check(ctx); err != nil {
		return memory.Receipt{}, err
	}
	return s.conversations.Post(ctx, post)
}

// Draft is the next piece of a reply that is being written.
type Draft struct {
	Text string `json:"text"`
	// Reset takes back the pieces before it: the turn was tried again, or its reply withheld.
	Reset bool `json:"reset,omitzero"`
}

// piece is a draft as it travels between processes. It is best effort, and not stored.
type piece struct {
	Saw    int    `json:"saw"`
	Offset int    `json:"offset"`
	Text   string `json:"text"`
}

func (s *Service) draftSubject(ctx context.Context) string {
	return s.drafts + journal.ScopeOf(ctx).Key("", "").Conversation
}

func (s *Service) drafter(ctx context.Context, saw int) (publish func(text string)) {
	subject, next := s.draftSubject(ctx), piece{Saw: saw}
	return func(text string) {
		next.Offset, next.Text = next.Offset+len(next.Text), text
		if data, err := json.Marshal(next); err == nil {
			_ = s.bus.Conn().Publish(subject, data) // the stored reply makes up for a lost piece
		}
	}
}

// Send is [Service.Post], and then waits for the answer. If this process stops first, the outcome is still pending.
//
// Unless it is nil, show gets an empty draft once the message is stored, and then
// the reply as it is written, in whichever process. The drafts add up to the reply.
func (s *Service) Send(ctx context.Context, post memory.Post, show func(Draft)) (memory.Outcome, error) {
	var pieces chan *nats.Msg
	if show != nil {
		pieces = make(chan *nats.Msg, 1024)
		subscription, err := s.bus.Conn().ChanSubscribe(s.draftSubject(ctx), pieces)
		if err != nil {
			return memory.Outcome{}, errors.Join(journal.ErrUnavailable, err)
		}
		defer subscription.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	}
	receipt, err := s.Post(ctx, post)
	if err != nil {
		return memory.Outcome{}, err
	} else if show == nil {
		return s.await(ctx, receipt.ID)
	}

	var outcome memory.Outcome
	done := make(chan error, 1)
	go func() {
		var err error
		outcome, err = s.await(ctx, receipt.ID)
		done <- err
	}()
	show(Draft{})
	for shown := new(strings.Builder); ; {
		select {
		case message := <-pieces:
			var p piece
			if json.Unmarshal(message.Data, &p) != nil || p.Saw < receipt.ID || p.Offset != 0 && p.Offset != shown.Len() {
				continue
			}
			show(Draft{Text: p.Text, Reset: p.Offset < shown.Len()})
			if p.Offset == 0 {
				shown.Reset()
			}
			shown.WriteString(p.Text)
		case err := <-done:
			rest, continues := strings.CutPrefix(outcome.Reply, shown.String())
			if err == nil && strings.TrimSpace(outcome.Reply) != strings.TrimSpace(shown.String()) {
				show(Draft{Text: rest, Reset: !continues})
			}
			return outcome, err
		}
	}
}

func (s *Service) await(ctx context.Context, id int) (memory.Outcome, error) {
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.stopped, cancel)()
	outcome, err := s.conversations.Wait(waiting, id)
	if err != nil && s.stopped.Err() != nil {
		return s.conversations.Outcome(ctx, id)
	}
	return outcome, err
}

// locate scopes ctx to its conversation. An operator need not name the user.
func (s *Service) locate(ctx context.Context) (context.Context, error) {
	scope, err := s.conversations.Locate(ctx)
	return journal.WithScope(ctx, scope), err
}

// Conversation returns the context's stored conversation.
func (s *Service) Conversation(ctx context.Context) (memory.Conversation, error) {
	ctx, err := s.locate(ctx)
	if err != nil {
		return memory.Conversation{}, err
	}
	return s.conversations.Get(ctx)
}

// asStaff acts on an existing conversation, for an operator.
func (s *Service) asStaff(ctx context.Context, act func(context.Context) error) error {
	if !journal.ScopeOf(ctx).Operator {
		return fmt.Errorf("%w: only an operator can take over a conversation, or give it back", ErrForbidden)
	}
	ctx, err := s.locate(ctx)
	if err == nil {
		_, err = s.conversations.Get(ctx)
	}
	if err != nil {
		return err
	}
	return act(ctx)
}

// Pause is [memory.Conversations.Pause], for an operator.
func (s *Service) Pause(ctx context.Context) error {
	return s.asStaff(ctx, func(ctx context.Context) error { return s.conversations.Pause(ctx, staffName(ctx)) })
}

// Resume is [memory.Conversations.Resume], for an operator.
func (s *Service) Resume(ctx context.Context) error {
	return s.asStaff(ctx, func(ctx context.Context) error { return s.conversations.Resume(ctx) })
}

// Reply stores what a member of staff wrote to the customer, for an operator. It pauses the bot.
func (s *Service) Reply(ctx context.Context, post memory.Post) (receipt memory.Receipt, _ error) {
	if post.Staff == "" {
		post.Staff = staffName(ctx)
	}
	err := s.asStaff(ctx, func(ctx context.Context) (err error) {
		receipt, err = s.conversations.Post(ctx, post)
		return err
	})
	return receipt, err
}

// staffName is the author of ctx, unless that is the customer whom an operator named.
func staffName(ctx context.Context) string {
	if author := plans.AuthorOf(ctx); author != "" && author != journal.ScopeOf(ctx).User {
		return author
	}
	return string(RoleOperator)
}
