package memory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// ErrPaused is the cause with which a turn's context ends when staff take over.
var ErrPaused = errors.New("staff have taken over the conversation")

// haltTimeout is how long an erasure waits for a turn to end.
const haltTimeout = 5 * time.Second

// ByBot is the [Takeover.By] of a conversation that the bot handed off.
const ByBot = "bot"

// Takeover says why the bot is paused, and what it left for staff.
type Takeover struct {
	By    string    `json:"by"`
	Since time.Time `json:"since,omitzero"`
	// Failed is set if the bot could not answer. Summary then says why; otherwise it and Constraints are the model's words.
	Failed      bool     `json:"failed,omitzero"`
	Summary     string   `json:"summary,omitzero"`
	Constraints []string `json:"constraints,omitempty"`
	// Said is what the customer wrote last, word for word.
	Said []string `json:"said,omitempty"`
	// Plan is the conversation's current plan.
	Plan string `json:"plan,omitzero"`
}

// Note is the takeover as text for staff.
func (t Takeover) Note() string {
	note := t.Summary
	section := func(heading string, lines []string) {
		if len(lines) > 0 {
			note += "\n\n" + heading + "\n- " + strings.Join(lines, "\n- ")
		}
	}
	section("The customer's constraints:", t.Constraints)
	section("The customer wrote:", t.Said)
	if t.Plan != "" {
		note += "\n\nThe current plan:\n" + t.Plan
	}
	return strings.TrimSpace(note)
}

// handOff completes what the bot leaves for staff.
func handOff(takeover Takeover, history []runtime.Message) *Takeover {
	const maxSaid = 10
	said := runtime.UserTurns(history)
	takeover.By, takeover.Said = ByBot, nil
	for _, text := range said[max(len(said)-maxSaid, 0):] {
		takeover.Said = append(takeover.Said, oneLine(text, 500))
	}
	return &takeover
}

func oneLine(text string, runes int) string {
	line := strings.Join(strings.Fields(strings.ToValidUTF8(text, "\uFFFD")), " ")
	if cut := fmt.Sprintf("%.*s", runes, line); len(cut) < len(line) {
		return cut + "…"
	}
	return line
}

// Pause stops the bot in the context's conversation, which need not have begun.
// A running turn is cancelled and its reply withheld. Messages are still stored.
func (c *Conversations) Pause(ctx context.Context, by string) error {
	return c.PauseAsOf(ctx, time.Time{}, by)
}

// PauseAsOf is [Conversations.Pause] on word from a help desk, whose events may come out of order. The time is the desk's.
func (c *Conversations) PauseAsOf(ctx context.Context, asOf time.Time, by string) error {
	_, err := c.write(ctx, func(v *view) (journal.Record, error) {
		if v.takeover != nil && v.takeover.By == by && !asOf.After(v.pausedAsOf) {
			return journal.Record{}, nil
		}
		return journal.NewRecord(kindPaused, paused{By: by, AsOf: asOf})
	})
	if err != nil {
		return err
	}
	return c.stopWork(ctx)
}

// Lost passes the conversation to staff, unless they have it, because a reply that was
// delivered did not reach the customer. The key names that reply, and makes the call safe to repeat.
func (c *Conversations) Lost(ctx context.Context, key, cause string) error {
	data := paused{By: ByBot, Key: journal.Hash(kindPaused, key), Lost: oneLine("A reply of the bot did not reach the customer: "+cause, 500)}
	_, err := c.write(ctx, func(v *view) (journal.Record, error) {
		if _, repeated := v.keys[data.Key]; repeated || v.head.Seq == 0 || v.takeover != nil {
			return journal.Record{}, nil
		}
		return newWake(kindPaused, data)
	})
	if err != nil {
		return err
	}
	return c.stopWork(ctx)
}

// stopWork runs also when a pause is repeated, since the first may have been cut short.
func (c *Conversations) stopWork(ctx context.Context) error {
	var takeover *Takeover
	err := c.open(ctx, func(v *view) error {
		takeover = v.takeover
		return nil
	})
	if takeover == nil {
		return err
	}
	return c.config.Stop(context.WithoutCancel(ctx), takeover.Since)
}

// Resume gives the conversation back to the bot, which answers whatever neither it nor
// staff have answered. Given names, it lifts only a pause by one of them.
func (c *Conversations) Resume(ctx context.Context, onlyBy ...string) error {
	return c.ResumeAsOf(ctx, time.Time{}, onlyBy...)
}

// ResumeAsOf is [Conversations.Resume], unless a [Conversations.PauseAsOf] has named a later time.
func (c *Conversations) ResumeAsOf(ctx context.Context, asOf time.Time, onlyBy ...string) error {
	_, err := c.write(ctx, func(v *view) (journal.Record, error) {
		switch outdated := !asOf.IsZero() && asOf.Before(v.pausedAsOf); {
		case v.head.Seq == 0:
			return journal.Record{}, errNoConversation
		case v.takeover == nil, outdated, len(onlyBy) > 0 && !slices.Contains(onlyBy, v.takeover.By):
			return journal.Record{}, nil
		}
		return newWake(kindResumed, resumed{Reopens: v.beforeHandOff != nil})
	})
	return err
}

// Halt comes before the erasure of the conversations that match pattern. It pauses them,
// waits a few seconds for their turns to end, and drops this process's copies.
func (c *Conversations) Halt(ctx context.Context, pattern journal.Key) error {
	pattern.Stream = ConversationStream
	defer c.views.forget(pattern)
	heads := map[journal.Key]journal.Record{}
	for record, err := range c.config.Queue.Read(ctx, pattern, 0) {
		if err != nil {
			return err
		}
		heads[record.Key] = record
	}
	for _, head := range heads {
		if head.Parks() {
			continue
		}
		ctx, claimed := journal.WithScope(ctx, head.Scope), false
		err := errors.Join(c.Pause(ctx, "erasure"), c.open(ctx, func(v *view) error {
			head, claimed = v.head, v.claimed
			return nil
		}))
		if err == nil && claimed {
			waiting, cancel := context.WithTimeout(ctx, haltTimeout)
			_ = c.awaitChange(waiting, head, journal.Record.Bookkeeping) // a turn that outlasts this is fenced
			cancel()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
