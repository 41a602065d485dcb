package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/memory"
)

// SupportConfig configures stored conversations.
type SupportConfig struct {
	// HandOff gives the bot a tool with which to pass a conversation to staff. Chatwoot turns it on too.
	HandOff bool `yaml:"hand_off"`
	// HandOffMessage is what the customer then reads.
	HandOffMessage string `yaml:"hand_off_message"`
	// These are the Fallback, Patience and Lease of [memory.Config].
	FallbackMessage string        `yaml:"fallback_message"`
	Patience        time.Duration `yaml:"patience"`
	Lease           time.Duration `yaml:"lease"`
}

// openSupport also adds the user's memory to the contexts of every agent.
func (s *Service) openSupport(config Config, agents *root.Config) (err error) {
	c := config.Support
	if c.Patience < 0 || c.Lease < 0 {
		return errors.New("support: patience and lease must be positive, such as 20s")
	}
	if s.admission, err = newAdmission(config.Limits); err != nil {
		return err
	}
	settings := memory.Config{
		Queue: s.bus, Answer: s.answer, Stop: s.bot.StopExecutions, Fallback: c.FallbackMessage, Patience: c.Patience, Lease: c.Lease,
		Concurrency: s.admission.MaxActive(), Logger: s.logger,
	}
	if config.Chatwoot != nil {
		if s.chatwoot, err = s.openChatwoot(*config.Chatwoot); err != nil {
			return fmt.Errorf("chatwoot: %w", err)
		}
		settings.Deliver = s.chatwoot.Deliver
	}
	if c.HandOff || s.chatwoot != nil {
		s.bot.HandOffMessage = cmp.Or(c.HandOffMessage, "I'm passing you to a member of our team, who will see what you have told me.")
	}
	if s.bot.Rehearsal = config.stub != nil; config.Memory {
		s.notes = memory.NewNotes(promptLog{s.bus})
		agents.Contexts = append(agents.Contexts, s.notes.Contexts()...)
	}
	s.conversations, s.retention = memory.NewConversations(settings), time.Duration(config.Retention)
	s.drafts = cmp.Or(config.NATS.Namespace, "deputy") + ".drafts."
	s.stopped, s.stop = context.WithCancel(context.Background())
	return nil
}

// answer is the [memory.Config.Answer] of the service.
func (s *Service) answer(ctx context.Context, turn memory.Turn) (memory.Reply, error) {
	ctx, release := s.admission.Acquire(ctx)
	defer release()
	return s.bot.Answer(ctx, turn, s.drafter(ctx, turn.Saw))
}
