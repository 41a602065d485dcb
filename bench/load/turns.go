package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const ordinaryWindow = 128_000

// conversation returns that many messages, which no other seed shares.
func conversation(count, seed int) string {
	var messages strings.Builder
	for i := range count - 1 {
		fmt.Fprintf(&messages, `{"role":%q,"content":"Order %d-%d: we have 1,250 accounts in Zürich to move by 14 March, `+
			`and \"finance\" must approve any spend.\nThe old contract ends soon, so there can be no downtime in office hours."},`,
			[]string{"assistant", "user"}[(count-i)%2], seed, i)
	}
	return "[" + messages.String() + `{"role":"user","content":"` + newest + `"}]`
}

// crowd runs all its turns at once, each of another user and conversation.
func crowd(ctx context.Context) error {
	fmt.Printf("| %d turns at once | Failed | Plans saved | Events dropped | Peak RSS | CPU | Time |\n|---|---|---|---|---|---|---|\n", *turns)
	return errors.Join(
		crowdOf(ctx, "Chat endpoint", func(r *rig, user int) error {
			return r.planTurn(conversation(21, user), "X-User-Id", fmt.Sprint(user), "X-Conversation-Id", "c")
		}),
		crowdOf(ctx, "Stored conversations", func(r *rig, user int) error {
			_, err := r.send("POST /api/conversations/c/messages", `{"content":"`+newest+`"}`, `"reply":"`+thePlan+`"`,
				"X-User-Id", fmt.Sprint(user), "Accept", "text/event-stream")
			return err
		}))
}

func crowdOf(ctx context.Context, name string, turn func(r *rig, user int) error) error {
	return withRig(ctx, setup{crowd: *turns, window: ordinaryWindow}, func(r *rig) error {
		outcomes, began := make(chan error, *turns), time.Now()
		for user := range *turns {
			go func() { outcomes <- turn(r, user) }()
		}
		var failed int
		var first error
		for range *turns {
			if err := <-outcomes; err != nil {
				failed, first = failed+1, cmp.Or(first, err)
			}
		}
		took := time.Since(began)
		m, err := r.metrics()
		saved := int(m["deputy_plan_events_total"])
		fmt.Printf("| %s | %d | %d | %.0f | %d MiB | %.1f s | %.0f s |\n", name, failed, saved, m[droppedEvents], r.stop()/mebibyte, m[cpuSeconds], took.Seconds())
		if saved != *turns {
			err = errors.Join(err, errors.New("not every plan was saved once"))
		}
		return errors.Join(first, err)
	})
}

// history measures with a window that takes every message, and with one that makes Deputy cut.
func history(ctx context.Context) error {
	fmt.Println("| CPU for a turn | Window | 100 messages | 1,000 | 10,000 |\n|---|---|---|---|---|")
	for _, window := range []int{2_000_000, ordinaryWindow} {
		for _, way := range []struct {
			name string
			cpu  func(r *rig, messages, rounds int) (time.Duration, error)
		}{{"Chat endpoint", chatCPU}, {"`deputy plan`", commandCPU}} {
			fmt.Printf("| %s | %d |", way.name, window)
			for _, size := range [][2]int{{100, 200}, {1000, 60}, {10_000, 15}} {
				if err := withRig(ctx, setup{window: window}, func(r *rig) error {
					cpu, err := way.cpu(r, size[0], size[1])
					fmt.Printf(" %s |", milliseconds(cpu))
					return err
				}); err != nil {
					return err
				}
			}
			fmt.Println()
		}
	}
	return nil
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

func chatCPU(r *rig, messages, rounds int) (time.Duration, error) {
	before, err := r.metrics()
	for i := 0; i < rounds && err == nil; i++ {
		err = r.planTurn(conversation(messages, i), "X-User-Id", fmt.Sprint(i))
	}
	if err != nil {
		return 0, err
	}
	time.Sleep(500 * time.Millisecond) // for the traces, which are written afterwards
	after, err := r.metrics()
	return time.Duration((after[cpuSeconds] - before[cpuSeconds]) * float64(time.Second) / float64(rounds)), err
}

func commandCPU(r *rig, messages, _ int) (cpu time.Duration, _ error) {
	const rounds = 10
	path := filepath.Join(r.dir, "history.json")
	if err := os.WriteFile(path, []byte(conversation(messages, 0)), 0o600); err != nil {
		return 0, err
	}
	for range rounds {
		state, err := r.run(thePlan, "plan", "--history", path, "Plan the move.")
		if err != nil {
			return 0, err
		}
		cpu += state.UserTime() + state.SystemTime()
	}
	return cpu / rounds, nil
}
