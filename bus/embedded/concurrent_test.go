package embedded_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/bus/embedded"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
)

func TestProcessesEraseAtOnceOnAFullStore(t *testing.T) {
	config := embedded.Config{Dir: t.TempDir(), MaxBytes: 1 << 20}
	processes := []*bus.Bus{open(t, config), open(t, config)}
	user := func(process, i int) journal.Scope {
		return journal.Scope{User: fmt.Sprintf("private-%d-%d-", process, i)}
	}
	const rounds = 10
	for i := range 2 * rounds {
		must(note(t, processes[0], user(i%2, i/2), "first", "hello"))
	}
	for !processes[0].Full() {
		_, _ = note(t, processes[0], journal.Scope{User: "filler"}, "third", strings.Repeat("x", 300<<10))
	}
	var erasers sync.WaitGroup
	for p, b := range processes {
		erasers.Go(func() {
			for i := range rounds {
				want.Equal(t, "error", b.Erase(t.Context(), user(p, i).Owned("")), nil)
			}
		})
	}
	erasers.Wait()
	want.Equal(t, "records left", len(must(journal.Collect(processes[0].Read(t.Context(), journal.Key{Stream: "first"}, 0)))), 0)
	want.Equal(t, "on the disk", filesHold(config.Dir, "private-"), false)
}
