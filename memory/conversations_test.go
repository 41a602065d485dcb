package memory_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/runtime"
)

func as(t testing.TB, user, conversation string) context.Context {
	return journal.WithScope(t.Context(), journal.Scope{User: user, Conversation: conversation})
}

func say(text string) memory.Reply {
	return memory.Reply{Text: text, Messages: []runtime.Message{runtime.Assistant(text)}}
}

var refundRound = []runtime.Message{
	runtime.Assistant("One moment.", runtime.ToolCall{ID: "c1", Name: "refund", Arguments: "{}"}), runtime.ToolResult("c1", "refunded"),
}

// slowEcho takes two seconds to repeat the new messages.
func slowEcho(ctx context.Context, turn memory.Turn) (memory.Reply, error) {
	select {
	case <-time.After(2 * time.Second):
		return say("re: " + strings.Join(turn.New, "+")), nil
	case <-ctx.Done():
		return memory.Reply{}, ctx.Err()
	}
}

// process works on conversations until it is stopped, or the test ends.
func process(t *testing.T, config memory.Config) (_ *memory.Conversations, stop func()) {
	config.Logger = slog.New(slog.DiscardHandler)
	c := memory.NewConversations(config)
	ctx, cancel := context.WithCancel(t.Context())
	var worker sync.WaitGroup
	worker.Go(func() { want.Equal(t, "Work", c.Work(ctx), nil) })
	t.Cleanup(worker.Wait)
	return c, func() { cancel(); worker.Wait() }
}

func post(ctx context.Context, t *testing.T, c *memory.Conversations, p memory.Post) int {
	t.Helper()
	receipt, err := c.Post(ctx, p)
	want.NoError(t, err)
	synctest.Wait()
	return receipt.ID
}

func wait(ctx context.Context, t *testing.T, c *memory.Conversations, id int) memory.Outcome {
	t.Helper()
	outcome, err := c.Wait(ctx, id)
	want.NoError(t, err)
	return outcome
}

func texts(ctx context.Context, t *testing.T, c *memory.Conversations) string {
	t.Helper()
	conversation, err := c.Get(ctx)
	want.NoError(t, err)
	var all []string
	for _, entry := range conversation.Entries {
		all = append(all, entry.Text)
	}
	return strings.Join(all, "|")
}

func TestABurstIsAnsweredTogetherAndOrderedByWhatEachReplySaw(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var crossed []int
		config := memory.Config{Queue: new(journal.Memory), Answer: func(ctx context.Context, turn memory.Turn) (memory.Reply, error) {
			crossed = append(crossed, turn.Crossed)
			return slowEcho(ctx, turn)
		}}
		one, _ := process(t, config)
		two, _ := process(t, config)
		ctx := as(t, "ann", "c")
		first, second, third := post(ctx, t, one, memory.Post{Text: "a"}), post(ctx, t, two, memory.Post{Text: "b"}), post(ctx, t, one, memory.Post{Text: "c"})
		want.Equal(t, "first", wait(ctx, t, two, first).Reply, "re: a")
		want.Equal(t, "second", wait(ctx, t, one, second).Reply, "re: b+c")
		want.Equal(t, "third", wait(ctx, t, two, third).Reply, "re: b+c")
		want.Equal(t, "history", texts(ctx, t, one), "a|re: a|b|c|re: b+c")
		want.Equal(t, "crossed", fmt.Sprint(crossed), "[0 2]")
	})
}

func TestAKeyStoresOneMessageInItsOwnConversation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := process(t, memory.Config{Answer: slowEcho})
		ctx, p := as(t, "ann", "c"), memory.Post{Text: "a", Key: "k"}
		id := post(ctx, t, c, p)
		want.Equal(t, "during", wait(ctx, t, c, post(ctx, t, c, p)).Reply, "re: a")
		want.Equal(t, "after", post(ctx, t, c, p), id)
		want.Equal(t, "history", texts(ctx, t, c), "a|re: a")
		_, err := c.Post(ctx, memory.Post{Text: "other", Key: "k"})
		want.Error(t, err, journal.ErrConflict)

		bob := as(t, "bob", "c")
		want.Equal(t, "bob", wait(bob, t, c, post(bob, t, c, memory.Post{Text: "b", Key: "k"})).Reply, "re: b")
	})
}

func TestAPauseWithholdsTheReplyAndKeepsWhatWasDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var turns []memory.Turn
		c, _ := process(t, memory.Config{Answer: func(ctx context.Context, turn memory.Turn) (memory.Reply, error) {
			if turns = append(turns, turn); len(turns) > 1 {
				return slowEcho(ctx, turn)
			}
			<-ctx.Done() // and answers regardless
			return memory.Reply{Text: "late", Messages: append(refundRound, runtime.Assistant("late"))}, nil
		}})
		ctx := as(t, "ann", "c")
		id := post(ctx, t, c, memory.Post{Text: "a"})
		want.NoError(t, c.Pause(ctx, "sam"))
		want.Equal(t, "status", wait(ctx, t, c, id).Status, memory.Paused)
		post(ctx, t, c, memory.Post{Text: "Sam here", Staff: "sam"})
		id = post(ctx, t, c, memory.Post{Text: "b"})
		want.Equal(t, "turns while paused", len(turns), 1)
		want.NoError(t, c.Resume(ctx))
		want.Equal(t, "reply", wait(ctx, t, c, id).Reply, "re: b")
		want.Equal(t, "history", texts(ctx, t, c), "a||refunded|Sam here|b|re: b")
		want.In(t, turns[1].History[3].Text, "staff", "Sam here")
		want.Equal(t, "turn id", turns[1].ID, turns[0].ID)
	})
}

func TestAStoppingProcessFinishesATurnOrHandsItOver(t *testing.T) {
	for grace, answerer := range map[time.Duration]string{3 * time.Second: "re: a", time.Second: "other"} {
		synctest.Test(t, func(t *testing.T) {
			queue, ctx := new(journal.Memory), as(t, "ann", "c")
			c, stop := process(t, memory.Config{Queue: queue, Answer: slowEcho, Grace: grace})
			id := post(ctx, t, c, memory.Post{Text: "a"})
			stop()
			process(t, memory.Config{Queue: queue, Answer: func(context.Context, memory.Turn) (memory.Reply, error) { return say("other"), nil }})
			wait(ctx, t, c, id)
			want.Equal(t, "history", texts(ctx, t, c), "a|"+answerer)
		})
	}
}

func TestADeliveryIsRetriedWithoutAnsweringAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failures, sent := 2, make(chan string, 9)
		c, _ := process(t, memory.Config{Answer: slowEcho, Deliver: func(_ context.Context, o memory.Outgoing) error {
			if failures--; failures >= 0 {
				return errors.New("the channel is down")
			}
			sent <- o.Via + " " + o.Text
			return nil
		}})
		ctx := as(t, "ann", "c")
		post(ctx, t, c, memory.Post{Text: "a", Via: "sms"})
		want.Equal(t, "sent", <-sent, "sms re: a")
		post(ctx, t, c, memory.Post{Text: "b", Via: "sms"})
		want.Equal(t, "sent", <-sent, "sms re: b")
		want.Equal(t, "history", texts(ctx, t, c), "a|re: a|b|re: b")
	})
}

func TestAnAttendingProcessAnswersItsOwnMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue, ctx := new(journal.Memory), as(t, "ann", "c")
		process(t, memory.Config{Queue: queue, Answer: func(context.Context, memory.Turn) (memory.Reply, error) { return say("server"), nil }})
		c := memory.NewConversations(memory.Config{Queue: queue, Answer: slowEcho})
		want.NoError(t, c.Attend(ctx, func() error {
			for range 5 {
				want.Equal(t, "reply", wait(ctx, t, c, post(ctx, t, c, memory.Post{Text: "a"})).Reply, "re: a")
			}
			return nil
		}))
	})
}

func TestAnErasureElsewhereEmptiesThisProcessesCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue, ctx := new(journal.Memory), as(t, "ann", "c")
		c, _ := process(t, memory.Config{Queue: queue, Answer: slowEcho})
		wait(ctx, t, c, post(ctx, t, c, memory.Post{Text: "old"}))
		synctest.Wait()
		want.NoError(t, queue.Erase(ctx, journal.ScopeOf(ctx).Owned("")))
		other := memory.NewConversations(memory.Config{Queue: queue})
		wait(ctx, t, other, post(ctx, t, other, memory.Post{Text: "new"}))
		want.Equal(t, "history", texts(ctx, t, c), "new|re: new")
	})
}

func TestHugeToolResultsAreShortenedToFitTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := process(t, memory.Config{Answer: func(context.Context, memory.Turn) (reply memory.Reply, _ error) {
			for range 20 {
				reply.Messages = append(reply.Messages, refundRound[0], runtime.ToolResult("c1", strings.Repeat("é", 128<<10)))
			}
			return memory.Reply{Text: "done", Messages: append(reply.Messages, runtime.Assistant("done"))}, nil
		}})
		ctx := as(t, "ann", "c")
		outcome := wait(ctx, t, c, post(ctx, t, c, memory.Post{Text: strings.Repeat("a", memory.MaxMessageBytes)}))
		want.Equal(t, "messages", len(outcome.Messages), 41)
		want.In(t, outcome.Messages[1].Text, "was not stored")
		_, err := c.Post(ctx, memory.Post{Text: strings.Repeat("a", memory.MaxMessageBytes+1)})
		want.Error(t, err, journal.ErrTooLarge)
	})
}

func TestStaffListThePausedConversationsInTheirReach(t *testing.T) {
	queue := new(journal.Memory)
	c := memory.NewConversations(memory.Config{Queue: queue})
	for _, id := range []string{"a", "b", "c", "d", "e"} {
		want.NoError(t, c.Pause(as(t, "user "+id, id), "sam"))
	}
	list := func(scope journal.Scope, query memory.Query) (ids string) {
		for {
			page, err := c.List(journal.WithScope(t.Context(), scope), query)
			want.NoError(t, err)
			for _, summary := range page.Conversations {
				ids += summary.ID
			}
			if query.Cursor = page.Next; page.Next == "" {
				return ids
			}
		}
	}
	staff := journal.Scope{Operator: true}
	want.Equal(t, "at first", list(staff, memory.Query{Paused: true, Limit: 2}), "edcba")
	want.NoError(t, c.Resume(as(t, "user b", "b")))
	want.NoError(t, queue.Erase(t.Context(), journal.Scope{User: "user d"}.Owned("")))
	want.Equal(t, "paused", list(staff, memory.Query{Paused: true, Limit: 2}), "eca")
	want.Equal(t, "all", list(staff, memory.Query{}), "ecba")
	want.Equal(t, "a user's", list(journal.Scope{User: "user c"}, memory.Query{}), "c")
	want.Equal(t, "a stranger's", list(journal.Scope{}, memory.Query{}), "")
	want.Equal(t, "another tenant's", list(journal.Scope{Tenant: "globex", Operator: true}, memory.Query{}), "")
}

func TestAReplyTooLargeToStoreIsNotAskedForAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := process(t, memory.Config{Fallback: "Sorry.", Answer: func(context.Context, memory.Turn) (memory.Reply, error) {
			return say(strings.Repeat("a", 1<<20)), nil
		}})
		ctx := as(t, "ann", "c")
		want.Equal(t, "reply", wait(ctx, t, c, post(ctx, t, c, memory.Post{Text: "a"})).Reply, "Sorry.")
	})
}

func TestAMessageCannotAnswerAReplyThatHasNotGoneOut(t *testing.T) {
	for name, withheld := range map[string]bool{"late": false, "withheld": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var crossed []int
				back := time.Now().Add(time.Minute)
				c, _ := process(t, memory.Config{
					Answer: func(_ context.Context, turn memory.Turn) (memory.Reply, error) {
						crossed = append(crossed, turn.Crossed)
						return say("Approve?"), nil
					},
					Deliver: func(context.Context, memory.Outgoing) error {
						if time.Now().Before(back) {
							return errors.New("the help desk is down")
						}
						return nil
					},
				})
				ctx := as(t, "ann", "c")
				post(ctx, t, c, memory.Post{Text: "refund", Via: "desk"})
				if withheld {
					want.NoError(t, errors.Join(c.Pause(ctx, "sam"), c.Resume(ctx)))
				}
				wait(ctx, t, c, post(ctx, t, c, memory.Post{Text: "approve", Via: "desk"}))
				time.Sleep(2 * time.Minute)
				wait(ctx, t, c, post(ctx, t, c, memory.Post{Text: "approve", Via: "desk"}))
				want.Equal(t, "crossed messages at each turn", fmt.Sprint(crossed), "[0 1 0]")
			})
		})
	}
}

func TestAConversationCannotGrowWithoutBound(t *testing.T) {
	c, ctx, longest := memory.NewConversations(memory.Config{}), as(t, "ann", "c"), strings.Repeat("x", memory.MaxMessageBytes)
	var err error
	for range 257 {
		_, err = c.Post(ctx, memory.Post{Text: longest})
	}
	want.Error(t, err, journal.ErrTooLarge)
	_, err = c.Post(ctx, memory.Post{Text: "Please start a new chat.", Staff: "sam"})
	want.NoError(t, err)
}

func TestAMessageRightAfterAnErasureIsAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue, ctx := new(journal.Memory), as(t, "ann", "c")
		c, _ := process(t, memory.Config{Queue: queue, Answer: slowEcho})
		post(ctx, t, c, memory.Post{Text: "old"})
		all := journal.ScopeOf(ctx).Owned("")
		want.NoError(t, c.Halt(ctx, all))
		want.Equal(t, "before the erasure", texts(ctx, t, c), "old")
		want.NoError(t, queue.Erase(ctx, all))
		wait(ctx, t, c, post(ctx, t, c, memory.Post{Text: "new"}))
		want.Equal(t, "history", texts(ctx, t, c), "new|re: new")
	})
}
