package executor_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/bus/embedded"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
)

func TestProcessesThatShareAStoreAndTakeNoQueuedWorkEachRunTheirOwn(t *testing.T) {
	store, err := embedded.Open(t.Context(), embedded.Config{Dir: t.TempDir()})
	want.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var processes sync.WaitGroup
	for range 8 {
		var s shop
		e := build(t, executor.Config{Queue: store, Tools: []runtime.Tool{s.tool("pay", gives("ok"))}})
		processes.Go(func() {
			for range 3 {
				_, err := e.Run(ctx, executor.Request{Steps: many(2, "pay", true)})
				want.Equal(t, "error", err, nil)
			}
			want.Equal(t, "its own payments", s.count("pay"), 6)
		})
	}
	processes.Wait()
}
