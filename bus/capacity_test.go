package bus_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
)

func TestStreamsGrowOnAnAccountThatRequiresMaxBytes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "nats.conf")
	want.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `
jetstream { store_dir: %q }
accounts { shop { users: [{user: shop, password: test}], jetstream { max_file: 12MB, max_mem: 0, max_bytes_required: true } } }`, t.TempDir()), 0o600))
	url := startServer(t, must(server.ProcessConfigFile(path))).ClientURL()
	b, ctx := connect(t, bus.Config{URL: strings.Replace(url, "//", "//shop:test@", 1)}), t.Context()
	b.Trace(journal.Scope{}, "run", "run:start", nil)
	want.NoError(t, b.FlushTraces(ctx))
	want.Equal(t, "dropped traces", b.DroppedTraces(), 0)
	must(add(ctx, b, "thing:created"))

	fill := func(i int) error {
		record := must(journal.NewRecord("filled", strings.Repeat("x", 500<<10)))
		record.Key = journal.Scope{}.Key("bulk", fmt.Sprint(i))
		_, err := b.Append(ctx, journal.Record{}, record)
		return err
	}
	stored, err := 0, fill(0)
	for ; err == nil && stored < 30; err = fill(stored) {
		stored++
	}
	if want.Error(t, err, journal.ErrFull); stored < 12 || !b.Full() {
		t.Fatalf("%d records are stored, and Full is %v", stored, b.Full())
	}
	want.NoError(t, b.Erase(ctx, journal.Scope{}.Key("bulk", "0")))
	want.NoError(t, fill(stored))
	want.Equal(t, "full", b.Full(), false)
}
