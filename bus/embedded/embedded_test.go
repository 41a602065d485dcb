package embedded_test

import (
	"testing"

	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/bus/embedded"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/journal/journaltest"
)

func open(t *testing.T, config embedded.Config) *bus.Bus {
	t.Helper()
	b, err := embedded.Open(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	return b
}

func TestEmbeddedConforms(t *testing.T) {
	journaltest.Run(t, func(t *testing.T) journal.Queue { return open(t, embedded.Config{Dir: t.TempDir()}) })
}
