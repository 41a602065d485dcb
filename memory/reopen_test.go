package memory_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
)

// store appends records of these kinds and data to the conversation "c", as an earlier release wrote them.
func store(ctx context.Context, t *testing.T, log journal.Log, records ...[2]string) {
	t.Helper()
	key := journal.ScopeOf(ctx).Key(memory.ConversationStream, "")
	key.Name = journal.Hash(key.Tenant, "c")
	for _, stored := range records {
		_, err := journal.Update(ctx, log, key, func(journal.Record) (journal.Record, error) {
			return journal.Record{Kind: stored[0], Data: []byte(stored[1])}, nil
		})
		want.NoError(t, err)
	}
}

func TestAHandOffThatIsGivenBackRepeatsNoActionUnlessTheCustomerAsksAgain(t *testing.T) {
	for _, writes := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var ids []string
			c, _ := process(t, memory.Config{Answer: func(_ context.Context, turn memory.Turn) (memory.Reply, error) {
				ids = append(ids, turn.ID)
				return memory.Reply{Text: "Refunded.", Messages: refundRound, HandOff: &memory.Takeover{Summary: "Angry."}}, nil
			}})
			ctx := as(t, "ann", "c")
			if post(ctx, t, c, memory.Post{Text: "a"}); writes {
				post(ctx, t, c, memory.Post{Text: "b"})
			}
			want.NoError(t, c.Resume(ctx))
			synctest.Wait()
			want.Equal(t, "a new turn", ids[1] != ids[0], writes)
		})
	}
}

func TestAHandOffThatAnEarlierReleaseResumedStaysClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config, ctx := downFor(0).config(), as(t, "ann", "c")
		c, _ := process(t, config)
		store(ctx, t, config.Queue,
			[2]string{"message:received", `{"message":{"role":"user","content":"a"}}`},
			[2]string{"message:replied", `{"saw":1,"text":"One moment.","messages":[{"role":"assistant","content":"One moment."}],"handOff":{"by":"bot"}}`},
			[2]string{"conversation:resumed", `{}`})
		conversation, err := c.Get(ctx)
		want.NoError(t, err)
		want.Equal(t, "answering", conversation.Answering, false)
		want.Equal(t, "reply", wait(ctx, t, c, post(ctx, t, c, memory.Post{Text: "b"})).Reply, "re: b")
	})
}
