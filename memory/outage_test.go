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

// provider fails until a time, and then takes two seconds for an answer.
type provider struct {
	back time.Time
	err  error

	mu                    sync.Mutex
	failed, running, peak int
	turns                 []memory.Turn
}

func downFor(outage time.Duration) *provider {
	return &provider{back: time.Now().Add(outage), err: runtime.ErrUnavailable}
}

func (p *provider) config() memory.Config {
	return memory.Config{Queue: new(journal.Memory), Fallback: "Back soon.", Answer: p.answer, Lease: time.Hour}
}

func (p *provider) answer(ctx context.Context, turn memory.Turn) (memory.Reply, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.turns = append(p.turns, turn); time.Now().Before(p.back) {
		p.failed++
		return memory.Reply{}, p.err
	}
	p.running++
	p.peak = max(p.peak, p.running)
	p.mu.Unlock()
	reply, err := slowEcho(ctx, turn)
	p.mu.Lock()
	p.running--
	return reply, err
}

func list(t *testing.T, c *memory.Conversations, query memory.Query) []memory.Summary {
	t.Helper()
	page, err := c.List(journal.WithScope(t.Context(), journal.Scope{Operator: true}), query)
	want.NoError(t, err)
	return page.Conversations
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestAfterAnOutageEveryQuestionIsAnsweredOnceWithoutAStampede(t *testing.T) {
	for name, restart := range map[string]bool{"one process": false, "a restart": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const customers = 100
				p := downFor(time.Minute)
				config := p.config()
				c, stop := process(t, config)
				for i := range customers {
					_, err := c.Post(as(t, "ann", fmt.Sprint(i)), memory.Post{Text: "a"})
					want.NoError(t, err)
				}
				pass(20 * time.Second)
				want.Equal(t, "delayed", len(list(t, c, memory.Query{Delayed: true, Limit: 200})), customers)
				if restart {
					stop()
					c, _ = process(t, config)
				}
				pass(70 * time.Second)
				for i := range customers {
					want.Equal(t, "history", texts(as(t, "ann", fmt.Sprint(i)), t, c), "a|Back soon.|re: a")
				}
				want.Equal(t, "still waiting", len(list(t, c, memory.Query{Paused: true, Delayed: true})), 0)
				if retries := p.failed - customers; retries >= customers || p.peak > 32 {
					t.Errorf("%d retries during the outage, and %d turns at once after it", retries, p.peak)
				}
			})
		})
	}
}

func TestACustomerWhoWritesAgainInAnOutageIsToldOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ctx := downFor(time.Minute), as(t, "ann", "c")
		c, _ := process(t, p.config())
		began, first := time.Now(), post(ctx, t, c, memory.Post{Text: "a"})
		outcome := wait(ctx, t, c, first)
		want.Equal(t, "first", fmt.Sprint(outcome.Status, outcome.Reply, outcome.Delayed, time.Since(began)), "answeredBack soon.true 20s")
		outcome = wait(ctx, t, c, post(ctx, t, c, memory.Post{Text: "b"}))
		want.Equal(t, "second", fmt.Sprint(outcome.Status, outcome.Reply, outcome.Delayed), "pendingtrue")

		pass(time.Minute)
		outcome = wait(ctx, t, c, first)
		want.Equal(t, "in the end", fmt.Sprint(outcome.Reply, outcome.Delayed), "re: a+bfalse")
		want.Equal(t, "history", texts(ctx, t, c), "a|Back soon.|b|re: a+b")
		last := p.turns[len(p.turns)-1]
		want.Equal(t, "turn id", last.ID, p.turns[0].ID)
		want.Equal(t, "what the model reads", fmt.Sprint(len(last.History), last.Crossed), "2 0")
	})
}

func TestAShortOutageGoesUnnoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := process(t, downFor(10*time.Second).config())
		ctx := as(t, "ann", "c")
		wait(ctx, t, c, post(ctx, t, c, memory.Post{Text: "a"}))
		want.Equal(t, "history", texts(ctx, t, c), "a|re: a")
	})
}

func TestStaffWhoTakeOverInAnOutageKeepTheConversation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := process(t, downFor(time.Minute).config())
		ctx := as(t, "ann", "c")
		wait(ctx, t, c, post(ctx, t, c, memory.Post{Text: "a"}))
		post(ctx, t, c, memory.Post{Text: "Sam here", Staff: "sam"})
		pass(2 * time.Minute)
		post(ctx, t, c, memory.Post{Text: "b"})
		pass(time.Minute)
		want.Equal(t, "history", texts(ctx, t, c), "a|Back soon.|Sam here|b")
		want.Equal(t, "delayed", len(list(t, c, memory.Query{Delayed: true})), 0)
	})
}

func TestWaitingConversationsLeaveRoomForNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := downFor(5 * time.Minute).config()
		config.Concurrency = 4
		c, _ := process(t, config)
		for i := range 10 {
			post(as(t, "ann", fmt.Sprint(i)), t, c, memory.Post{Text: "a"})
		}
		pass(7 * time.Minute)
		for i := range 10 {
			want.Equal(t, "history", texts(as(t, "ann", fmt.Sprint(i)), t, c), "a|Back soon.|re: a")
		}
	})
}

func TestOneTurnThatAlwaysFailsHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := downFor(24 * time.Hour)
		config := p.config()
		config.Answer = func(ctx context.Context, turn memory.Turn) (memory.Reply, error) {
			if turn.New[0] == "poison" {
				return p.answer(ctx, turn)
			}
			return slowEcho(ctx, turn)
		}
		c, _ := process(t, config)
		post(as(t, "eve", "c"), t, c, memory.Post{Text: "poison"})
		pass(time.Hour)
		ctx, began := as(t, "ann", "c"), time.Now()
		want.Equal(t, "reply", wait(ctx, t, c, post(ctx, t, c, memory.Post{Text: "a"})).Reply, "re: a")
		want.Equal(t, "wait", time.Since(began), 2*time.Second)
		if p.failed > 100 {
			t.Errorf("%d attempts in an hour", p.failed)
		}
	})
}

func TestALongOutageIsBroughtToAHelpDesksStaff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent := make(chan string, 9)
		config := downFor(time.Hour).config()
		config.Deliver = func(_ context.Context, o memory.Outgoing) error {
			if o.HandOff != nil {
				o.Text = o.HandOff.Summary
			}
			sent <- o.Text
			return nil
		}
		c, _ := process(t, config)
		post(as(t, "ann", "c"), t, c, memory.Post{Text: "a", Via: "desk"})
		pass(14 * time.Minute)
		want.Equal(t, "sent", fmt.Sprint(len(sent), <-sent), "1Back soon.")
		pass(time.Hour)
		want.Equal(t, "to staff", <-sent, "The bot could not answer: the model is unavailable")
		want.Equal(t, "to the customer, and what is left", fmt.Sprint(<-sent, len(sent)), "re: a0")
	})
}

// paced is a model that pauses before each piece of its reply.
type paced struct {
	pause  time.Duration
	pieces []string
}

func (paced) Info(context.Context) runtime.ModelInfo {
	return runtime.ModelInfo{}
}

func (m paced) Generate(_ context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	if len(request.Tools) > 0 && len(request.Messages) == 1 {
		return runtime.Reply{Calls: []runtime.ToolCall{{Name: request.Tools[0].Name, Arguments: "{}"}}}, nil
	}
	for _, piece := range m.pieces {
		time.Sleep(m.pause)
		stream(piece)
	}
	return runtime.Reply{Text: strings.Join(m.pieces, "")}, nil
}

func answerWith(t *testing.T, config runtime.Config) func(context.Context, memory.Turn) (memory.Reply, error) {
	config.Name = "bot"
	agent, err := runtime.New(config)
	want.NoError(t, err)
	return func(ctx context.Context, turn memory.Turn) (memory.Reply, error) {
		result, err := agent.Run(ctx, turn.History...)
		return memory.Reply{Text: result.Text, Messages: result.Messages}, err
	}
}

func TestOnlyASilentModelGetsTheFallbackAndNoneIsCutOff(t *testing.T) {
	slowTool := runtime.NewTool("look", "Looks.", func(context.Context, struct{}) (string, error) {
		time.Sleep(50 * time.Second)
		return "found", nil
	})
	for name, test := range map[string]struct {
		config runtime.Config
		first  string
	}{
		"silent":      {runtime.Config{Model: paced{4 * time.Minute, []string{"Hi"}}}, "Back soon. after 20s"},
		"slow":        {runtime.Config{Model: paced{15 * time.Second, []string{"H", "i"}}}, "Hi after 30s"},
		"thinking":    {runtime.Config{Model: paced{15 * time.Second, []string{"", "", "", "Hi"}}}, "Hi after 1m0s"},
		"a slow tool": {runtime.Config{Model: paced{0, []string{"Hi"}}, Tools: []runtime.Tool{slowTool}}, "Hi after 50s"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, _ := process(t, memory.Config{Fallback: "Back soon.", Answer: answerWith(t, test.config)})
				ctx, began := as(t, "ann", "c"), time.Now()
				id := post(ctx, t, c, memory.Post{Text: "a"})
				want.Equal(t, "first reply", fmt.Sprint(wait(ctx, t, c, id).Reply, " after ", time.Since(began)), test.first)
				pass(5 * time.Minute)
				want.Equal(t, "last reply", wait(ctx, t, c, id).Reply, "Hi")
			})
		})
	}
}

func TestAQuestionThatFailedForGoodIsTakenUpAgain(t *testing.T) {
	for name, test := range map[string]struct {
		next    func(context.Context, *memory.Conversations) error
		history string
	}{
		"given back": {func(ctx context.Context, c *memory.Conversations) error { return c.Resume(ctx) }, "a|Back soon.|re: a"},
		"the customer writes": {func(ctx context.Context, c *memory.Conversations) error {
			_, err := c.Send(ctx, "b")
			return err
		}, "a|Back soon.|b|re: a+b"},
		"but not from staff": {func(ctx context.Context, c *memory.Conversations) error {
			err := c.Pause(ctx, "sam")
			_, failure := c.Send(ctx, "b")
			return errors.Join(err, failure)
		}, "a|Back soon.|b"},
		"nor once they have answered": {func(ctx context.Context, c *memory.Conversations) error {
			_, err := c.Post(ctx, memory.Post{Text: "Done.", Staff: "sam"})
			return errors.Join(err, c.Resume(ctx))
		}, "a|Back soon.|Done."},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, ctx := downFor(time.Minute), as(t, "ann", "c")
				p.err = runtime.ErrQuota
				c, _ := process(t, p.config())
				want.Equal(t, "handed off", wait(ctx, t, c, post(ctx, t, c, memory.Post{Text: "a"})).HandedOff, true)
				pass(time.Minute)
				want.In(t, list(t, c, memory.Query{Paused: true})[0].Takeover.Note(), "quota")

				want.NoError(t, test.next(ctx, c))
				pass(time.Minute)
				want.Equal(t, "history", texts(ctx, t, c), test.history)
				want.Equal(t, "paused", len(list(t, c, memory.Query{Paused: true})) > 0, name == "but not from staff")
				last := p.turns[len(p.turns)-1]
				want.Equal(t, "turn id", last.ID, p.turns[0].ID)
				want.Equal(t, "last role", last.History[len(last.History)-1].Role, runtime.RoleUser)
			})
		})
	}
}

func TestARepeatedlyCutOffReplyGoesToStaff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ctx := downFor(time.Hour), as(t, "ann", "c")
		p.err = runtime.ErrTruncated
		c, _ := process(t, p.config())
		want.Equal(t, "handed off", wait(ctx, t, c, post(ctx, t, c, memory.Post{Text: "a"})).HandedOff, true)
		want.Equal(t, "attempts", p.failed, 3)
	})
}

func TestAnAttendingProcessReportsAnOutageAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ctx := downFor(time.Minute), as(t, "ann", "c")
		config := p.config()
		config.Logger = slog.New(slog.DiscardHandler)
		c := memory.NewConversations(config)
		want.NoError(t, c.Attend(ctx, func() error {
			outcome, err := c.Send(ctx, "a")
			want.Equal(t, "handed off after", fmt.Sprint(outcome.HandedOff, p.failed), "true 1")
			return err
		}))
	})
}

func TestAConversationThatAnOutageOncePausedIsAnsweredWhenGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config, ctx := downFor(0).config(), as(t, "ann", "c")
		c, _ := process(t, config)
		store(ctx, t, config.Queue,
			[2]string{"message:received", `{"message":{"role":"user","content":"a"}}`},
			[2]string{"message:replied", `{"saw":1,"text":"Sorry.","messages":[{"role":"assistant","content":"Sorry."}],"handOff":{"by":"bot","failed":true}}`},
			[2]string{"message:received", `{"message":{"role":"user","content":"b"}}`})
		want.Equal(t, "in the queue for staff", len(list(t, c, memory.Query{Paused: true})), 1)
		want.NoError(t, c.Resume(ctx))
		pass(time.Minute)
		want.Equal(t, "history", texts(ctx, t, c), "a|Sorry.|b|re: a+b")
	})
}
