package memory_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func TestAMessagesContextsReachTheProcessThatAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue, ctx := new(journal.Memory), as(t, "ann", "c")
		front := memory.NewConversations(memory.Config{Queue: queue})
		cart := contexts.Computed("cart", func(ctx context.Context) (string, error) { return journal.ScopeOf(ctx).User + " has two hats", nil })
		cart.Required = true
		post(runtime.WithContexts(ctx, cart, contexts.Static("page", "on the home page")), t, front, memory.Post{Text: "a"})
		id := post(runtime.WithContexts(ctx, contexts.Static("page", "at the checkout")), t, front, memory.Post{Text: "b"})

		model := script.New(t, script.Say("1"), script.Say("2"), script.Say("3"))
		process(t, memory.Config{Queue: queue, Answer: answerWith(t, runtime.Config{Model: model})})
		wait(ctx, t, front, id)
		want.NoError(t, front.Nudge(ctx))
		synctest.Wait()
		wait(ctx, t, front, post(ctx, t, front, memory.Post{Text: "c"}))

		requests := model.Requests()
		want.In(t, requests[0].System, "ann has two hats", "at the checkout")
		want.NotIn(t, requests[0].System, "home page")
		want.In(t, requests[1].System, "at the checkout")
		want.NotIn(t, requests[2].System, "hats", "checkout")
	})
}

func TestAContextThatCannotBeCarriedRefusesItsMessage(t *testing.T) {
	c, ctx, down := memory.NewConversations(memory.Config{}), as(t, "ann", "c"), errors.New("the database is down")
	cart := contexts.Computed("cart", func(context.Context) (string, error) { return "", down })
	cart.Required = true
	_, err := c.Post(runtime.WithContexts(ctx, cart), memory.Post{Text: "a"})
	want.Error(t, err, down)
	_, err = c.Post(runtime.WithContexts(ctx, contexts.Static("manual", strings.Repeat("x", 1<<20))), memory.Post{Text: "a"})
	want.Error(t, err, journal.ErrTooLarge)
}

func TestAnUnchangedContextIsStoredOnce(t *testing.T) {
	queue, policy := new(journal.Memory), strings.Repeat("x", 10_000)
	c, ctx := memory.NewConversations(memory.Config{Queue: queue}), runtime.WithContexts(as(t, "ann", "c"), contexts.Static("policy", policy))
	for range 5 {
		_, err := c.Post(ctx, memory.Post{Text: "a"})
		want.NoError(t, err)
	}
	copies := 0
	for record, err := range queue.Read(ctx, journal.Key{Stream: memory.ConversationStream}, 0) {
		want.NoError(t, err)
		copies += strings.Count(string(record.Data), policy)
	}
	want.Equal(t, "copies", copies, 1)
}
