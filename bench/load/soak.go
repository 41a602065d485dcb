package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// soak mixes plan turns, stored conversations, executions, edits and dashboard pages, from ever new users.
func soak(ctx context.Context) error {
	return withRig(ctx, setup{window: ordinaryWindow, tool: true, retention: *retention}, func(r *rig) error {
		var requests sync.WaitGroup
		var failed atomic.Int64
		slots := make(chan struct{}, 256)
		fmt.Println("| After | Requests | Failed | RSS | Heap | Goroutines | Open files | Events dropped | Store | CPU |\n|---|---|---|---|---|---|---|---|---|---|")
		began, ticks, total := time.Now(), time.Tick(time.Second/time.Duration(*rate)), int(duration.Seconds())**rate
		for i := 1; i <= total && ctx.Err() == nil; i++ {
			<-ticks
			slots <- struct{}{}
			requests.Go(func() {
				defer func() { <-slots }()
				if err := r.mixed(i); err != nil && failed.Add(1) <= 5 {
					fmt.Println(err)
				}
			})
			if i%max(total/10, 1) != 0 {
				continue
			}
			requests.Wait()
			m, err := r.metrics()
			if err != nil {
				return err
			}
			// The collector aims at twice the live heap, so this figure does not swing with its cycles.
			heap := m["go_memstats_next_gc_bytes"] / 2
			fmt.Printf("| %v | %d | %d | %.0f MiB | %.0f MiB | %.0f | %.0f | %.0f | %d MiB | %.0f s |\n", time.Since(began).Round(time.Second), i, failed.Load(),
				m[residentBytes]/mebibyte, heap/mebibyte, m["go_goroutines"], m["process_open_fds"], m[droppedEvents], r.storeBytes()/mebibyte, m[cpuSeconds])
		}
		if requests.Wait(); failed.Load() > 0 {
			return fmt.Errorf("%d requests failed", failed.Load())
		}
		return ctx.Err()
	})
}

func (r *rig) mixed(i int) (err error) {
	user := []string{"X-User-Id", fmt.Sprint(i)}
	switch i % 10 {
	case 0, 1:
		_, err = r.send("POST /api/conversations/c/messages", `{"content":"`+newest+`"}`, thePlan, user...)
	case 2:
		_, err = r.execute(3)
	case 3:
		var id string
		if id, err = r.create("POST /api/plans", `{"title":"Move"}`); err == nil {
			_, err = r.send("PATCH /api/plans/"+id, `{"content":"`+thePlan+`"}`, `"version":2`)
		}
	case 4:
		_, err = r.send("GET "+[]string{"/", "/runs", "/plans", "/executions", "/api/plans"}[i/10%5], "", "")
	default:
		err = r.planTurn(conversation(21, i), append(user, "X-Conversation-Id", "c")...)
	}
	return err
}

// execute runs a chain of tool calls to its end.
func (r *rig) execute(steps int) (id string, err error) {
	var chain []string
	for i := range steps {
		chain = append(chain, fmt.Sprintf(`{"id":"s%d","description":"Move batch %[1]d.","tool":"work","params":{"batch":%[1]d}}`, i))
	}
	if id, err = r.create("POST /api/executions", `{"goal":"Move.","steps":[`+strings.Join(chain, ",")+`]}`); err != nil {
		return "", err
	}
	if _, err = r.send("GET /api/executions/"+id+"/watch", "", "data: "); err == nil {
		_, err = r.send("GET /api/executions/"+id, "", `"status":"completed","steps"`)
	}
	return id, err
}
