package docs_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/bus/embedded"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/journal/journaltest"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service/traces"
)

// The manual shows these too. The tests of packages journal and bus give them meaning.
var (
	_ func(*testing.T, func(*testing.T) journal.Queue) = journaltest.Run

	_ = []error{journal.ErrFull, journal.ErrUnavailable, journal.ErrUnknownOutcome, journal.ErrFenced}
	_ = bus.Config{CredentialsFile: "", CAFile: "", CertFile: "", KeyFile: "", TraceBytes: 0, TraceAge: 0}
)

// background runs work until the test ends.
func background(t *testing.T, work func(context.Context) error) {
	var running sync.WaitGroup
	running.Go(func() { want.Equal(t, "the worker's error", work(t.Context()), nil) })
	t.Cleanup(running.Wait)
}

// connect returns a client of an embedded store that is open to the network.
func connect(t *testing.T) *bus.Bus {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	owner := must(embedded.Open(t.Context(), embedded.Config{Dir: t.TempDir(), MaxBytes: 1 << 30, Listener: listener, User: "app", Password: "dummy"}))
	t.Cleanup(func() { owner.Close() })
	b := must(bus.Connect(t.Context(), bus.Config{URL: "nats://app:dummy@" + listener.Addr().String(), Namespace: "deputy"}))
	t.Cleanup(func() { b.Close() })
	return b
}

func TestRecordsAreAppendedBackedUpAndErased(t *testing.T) {
	b, scope := connect(t), journal.Scope{Tenant: "acme", User: "ann", Conversation: "c1"}
	ctx, key := as(t, scope), scope.Key("jobs", "job")
	record := must(journal.Update(ctx, b, key, func(journal.Record) (journal.Record, error) { return journal.Record{Kind: "job:added"}, nil }))
	want.Equal(t, "position and sequence", fmt.Sprint(record.Position, record.Seq), "1 1")
	for kind, next := range map[error]journal.Record{
		journal.ErrConflict: {Key: key, Kind: "job:added"},
		journal.ErrInvalid:  {Kind: "job:added"},
		journal.ErrTooLarge: {Key: scope.Key("jobs", "large"), Kind: "job:added", Data: []byte(`"` + strings.Repeat("x", 5<<20) + `"`)},
	} {
		_, err := b.Append(ctx, journal.Record{}, next)
		want.Error(t, err, kind)
	}

	var backup bytes.Buffer
	must(b.Backup(ctx, &backup))
	var restored journal.Log = new(journal.Memory)
	must(journal.Restore(ctx, restored, bytes.NewReader(backup.Bytes())))
	want.Equal(t, "restored", first(restored.Follow(ctx, key, 0)).Kind, "job:added")
	want.NoError(t, b.Erase(ctx, scope.Owned("")))
	want.Equal(t, "erased", must(b.Head(ctx, key)).Kind, "")
}

func TestAWorkerTakesWhatWakesIt(t *testing.T) {
	log, key, tried := new(journal.Memory), journal.Scope{}.Key("jobs", "job"), false
	background(t, journal.Worker{Queue: log, Stream: "jobs", Lease: time.Minute, Grace: time.Second, Handle: func(ctx context.Context, claim *journal.Claim) error {
		select {
		case <-claim.Stopping():
			return errors.New("it has only just begun")
		default:
		}
		if len(claim.Records()) > 1 {
			return nil
		} else if !tried {
			tried = true
			return journal.ErrHandBack
		}
		_, err := claim.Append(ctx, journal.Record{Kind: "job:done"})
		return err
	}}.Run)
	added := must(log.Append(t.Context(), journal.Record{}, journal.Record{Key: key, Kind: "job:added", Wake: true}))
	for record, err := range log.Follow(t.Context(), key, added.Seq) {
		if !must(record, err).Bookkeeping() {
			want.Equal(t, "next record", record.Kind, "job:done")
			return
		}
	}
}

func TestAnAppPublishesItsRuns(t *testing.T) {
	b, scope := connect(t), journal.Scope{User: "ann"}
	recorder := traces.NewRecorder(b, traces.Config{})
	agent := must(root.New(root.Config{Model: script.New(t, script.Say("Hi.")), Observers: []*runtime.Observer{recorder.Observer()}}))
	must(agent.Run(as(t, scope), runtime.User("Hello")))
	b.Trace(scope, "run", "app:noted", "hello")
	want.NoError(t, recorder.Flush(t.Context()))

	var kinds string
	for record, err := range b.Read(t.Context(), scope.Owned(bus.TraceStream), 0) {
		kinds += must(record, err).Kind + " "
	}
	want.In(t, kinds, "run:start", "model:end", "app:noted")
	want.Equal(t, "dropped", b.DroppedTraces(), 0)
}
