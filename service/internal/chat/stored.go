package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

// Answer is a [memory.Config.Answer] that hands each piece of its text to publish.
func (b *Bot) Answer(ctx context.Context, stored memory.Turn, publish func(string)) (reply memory.Reply, failure error) {
	t := &turn{Bot: b, id: "turn:" + stored.ID, history: stored.History, stored: &stored}
	for event, err := range t.converse(ctx) {
		if failure = err; event.Kind == runtime.RunEnd {
			reply.Text, reply.Messages, reply.Run = event.Result.Text, event.Result.Messages, event.Root
		} else if event.Text != "" {
			publish(event.Text)
		}
	}
	if reply.HandOff = t.takeover(); reply.HandOff != nil && failure != nil {
		reply.Text, failure = cmp.Or(reply.Text, b.HandOffMessage), nil // the hand-off stands, whatever came after it
	} else if failure != nil {
		reply.HandOff = new(memory.Takeover)
	} else {
		reply = b.keepPromise(reply)
	}
	if reply.HandOff != nil {
		// The empty turn stands for the next one, so that a plan of this turn counts.
		plan, _, err := b.Plans.Current(ctx, plans.Origin{UserTurns: append(runtime.UserTurns(stored.History), "")})
		if err != nil {
			reply.HandOff.Plan = "(It could not be read.)"
		} else if plan != nil {
			reply.HandOff.Plan = fmt.Sprintf("%.20000s", plan.Content)
		}
	}
	return reply, failure
}

func (t *turn) takeover() *memory.Takeover {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.handOff
}

// StopExecutions is the bot's [memory.Config.Stop]. It spares an execution that
// waits for a person, and one that a person has set going since the takeover began.
func (b *Bot) StopExecutions(ctx context.Context, began time.Time) error {
	wakes := map[journal.Key]journal.Record{}
	for record, err := range b.Bus.Read(ctx, journal.ScopeOf(ctx).Owned(executor.Stream), 0) {
		switch {
		case err != nil:
			return err
		case record.Parks(), record.Kind == executor.KindFinished:
			delete(wakes, record.Key)
		case record.Wake:
			wakes[record.Key] = record
		}
	}
	for key, wake := range wakes {
		x, err := b.Executor.Get(ctx, key.ID())
		if err == nil && !x.Settled() && wake.Time.Before(began) {
			_, err = b.Executor.Cancel(ctx, x.ID)
		}
		if err != nil && !errors.Is(err, journal.ErrConflict) && !errors.Is(err, journal.ErrNotFound) {
			return err
		}
	}
	return nil
}

func (b *Bot) handOffTool() runtime.Tool {
	type request struct {
		Summary     string   `json:"summary" jsonschema:"For staff: what the customer wants, what has been done, and what is still open."`
		Constraints []string `json:"constraints,omitempty" jsonschema:"Every date, amount, reference and condition that the customer gave."`
	}
	const description = "Pass the conversation to a human, when the customer asks for one or you cannot help. The customer is told, and you stop."
	tool := runtime.NewTool("hand_off", description, func(ctx context.Context, in request) (string, error) {
		if strings.TrimSpace(in.Summary) == "" {
			return "", errors.New("write a summary for staff")
		}
		t := ctx.Value(turnKey{}).(*turn)
		t.mu.Lock()
		t.handOff = &memory.Takeover{Summary: in.Summary, Constraints: in.Constraints}
		t.mu.Unlock()
		runtime.Say(ctx, b.HandOffMessage)
		runtime.EndTurn(ctx, runtime.StopNeedsInput)
		return "Staff have the conversation now.", nil
	})
	tool.ReadOnly = true // the hand-off is stored with the reply, not by this call
	return tool
}
