package server_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service"
)

const benchAnswer = "Thank you. I have looked at your booking, and it can be moved to Tuesday at no charge."

func benchQuestion(n int) string {
	return fmt.Sprintf("Please move booking K-%d to Tuesday, and tell me whether there is a fee.", n)
}

// fill stores a conversation turn by turn, as another process would.
func (c client) fill(messages int) {
	other := memory.NewConversations(memory.Config{Queue: c.service.Bus(), Answer: func(context.Context, memory.Turn) (memory.Reply, error) {
		return memory.Reply{Text: benchAnswer, Messages: []runtime.Message{runtime.Assistant(benchAnswer)}}, nil
	}})
	ctx := journal.WithScope(c.t.Context(), journal.Scope{Conversation: "c1"})
	want.NoError(c.t, other.Attend(ctx, func() (err error) {
		for n := 0; n < messages/2 && err == nil; n++ {
			_, err = other.Send(ctx, benchQuestion(n))
		}
		return err
	}))
}

// BenchmarkStoredTurn times a turn from the client's side, on the embedded store with traces on. The provider
// answers at once, so all the time is Deputy's. Reported apart are the process's very first turn, in an empty
// conversation, and its first in the long one, which reads all of it.
func BenchmarkStoredTurn(b *testing.B) {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"choices":[{"message":{"role":"assistant","content":%q},"finish_reason":"stop"}]}`, benchAnswer)
	}))
	defer provider.Close()
	for _, messages := range []int{1_000, 10_000} {
		b.Run(fmt.Sprint("messages=", messages), func(b *testing.B) {
			c := start(b, service.Config{Model: models.Config{Name: "vllm/test", BaseURL: provider.URL + "/v1", ContextWindow: 128_000}})
			c.fill(messages)
			c.working()
			started := time.Now()
			c.do("POST /api/conversations/other/messages", `{"content":"Hello."}`).is(http.StatusOK)
			startUp := time.Since(started)
			var times []float64
			turn := func() {
				started := time.Now()
				c.say(benchQuestion(messages+len(times))).is(http.StatusOK, benchAnswer)
				times = append(times, time.Since(started).Seconds()*1000)
			}
			turn()
			for b.Loop() {
				turn()
			}
			b.ReportMetric(startUp.Seconds()*1000, "start-up-ms")
			b.ReportMetric(times[0], "first-ms")
			slices.Sort(times)
			b.ReportMetric(times[len(times)/2], "median-ms")
		})
	}
}
