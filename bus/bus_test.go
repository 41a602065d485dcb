package bus_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/bus/embedded"
	"github.com/deputy/deputy/journal"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startServer(t *testing.T, options *server.Options) *server.Server {
	t.Helper()
	options.Host, options.NoSigs = "127.0.0.1", true
	if options.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	if options.StoreDir == "" {
		options.StoreDir = t.TempDir()
	}
	srv := must(server.NewServer(options))
	srv.Start()
	t.Cleanup(func() {
		srv.Shutdown()
		srv.WaitForShutdown()
	})
	if !srv.ReadyForConnections(20 * time.Second) {
		t.Fatal("the server did not start")
	}
	return srv
}

func connect(t *testing.T, config bus.Config) *bus.Bus {
	t.Helper()
	b := must(bus.Connect(t.Context(), config))
	t.Cleanup(func() { b.Close() })
	return b
}

func external(t *testing.T) bus.Config {
	return bus.Config{URL: startServer(t, &server.Options{JetStream: true}).ClientURL()}
}

var key = journal.Scope{}.Key("things", "a")

func add(ctx context.Context, log journal.Log, kind string) (journal.Record, error) {
	return journal.Update(ctx, log, key, func(journal.Record) (journal.Record, error) { return journal.NewRecord(kind, 7) })
}

func ExampleBus_Trace() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	b, _ := embedded.Open(ctx, embedded.Config{Dir: dir})
	defer b.Close()

	ann := journal.Scope{User: "ann"}
	b.Trace(ann, "run-1", "tool:start", map[string]string{"tool": "plan"})
	for record, err := range b.Follow(ctx, ann.Reach(bus.TraceStream), 0) {
		fmt.Println(record.Kind, record.Data, err)
		break
	}
	// Output: tool:start {"tool":"plan"} <nil>
}

func TestOnlyStoredRecordsAreEvents(t *testing.T) {
	config := external(t)
	config.Namespace = "shop"
	b := connect(t, config)
	events := must(b.Conn().SubscribeSync("shop.events.>"))
	must(add(t.Context(), b, "thing:created"))
	if _, err := b.Append(t.Context(), journal.Record{}, journal.Record{Key: key, Kind: "refused"}); !errors.Is(err, journal.ErrConflict) {
		t.Fatal(err)
	}
	must(add(t.Context(), b, "thing:updated"))
	for _, kind := range []string{"thing:created", "thing:updated"} {
		var event map[string]any
		if err := json.Unmarshal(must(events.NextMsg(5*time.Second)).Data, &event); err != nil {
			t.Fatal(err)
		}
		if event["specversion"] != "1.0" || event["type"] != kind || event["source"] != "/deputy/things" ||
			event["subject"] != key.ID() || event["format"] != 1.0 || event["data"] != 7.0 || event["id"] == nil {
			t.Fatal(event)
		}
	}
	if head := must(connect(t, bus.Config{URL: config.URL}).Head(t.Context(), key)); head.Seq != 0 {
		t.Fatal("another namespace sees the record")
	}
}

// proxy stands between the bus and a test server. It passes on what rewrite makes of each line from the server, and hangs up on nil.
func proxy(t *testing.T, url string, rewrite func(line []byte) []byte) bus.Config {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			upstream := must(net.Dial("tcp", strings.TrimPrefix(url, "nats://")))
			go func() { _, _ = io.Copy(upstream, client) }()
			go func() {
				defer client.Close()
				defer upstream.Close()
				for lines := bufio.NewReader(upstream); ; {
					line, err := lines.ReadBytes('\n')
					if line = rewrite(line); err != nil || line == nil {
						return
					}
					_, _ = client.Write(line)
				}
			}()
		}
	}()
	return bus.Config{URL: "nats://" + listener.Addr().String()}
}

func TestAWriteWhoseAnswerIsLostIsStoredOnce(t *testing.T) {
	config := external(t)
	other := connect(t, config)
	var lost atomic.Bool
	b := connect(t, proxy(t, config.URL, func(line []byte) []byte {
		if bytes.HasPrefix(line, []byte(`{"stream":`)) && !lost.Swap(true) {
			must(add(t.Context(), other, "on top"))
			return nil
		}
		return line
	}))
	stored := must(add(t.Context(), b, "once"))
	records := must(journal.Collect(b.Read(t.Context(), key, 0)))
	if !lost.Load() || len(records) != 2 || records[0].ID != stored.ID || stored.Seq != 1 {
		t.Fatalf("%+v", records)
	}
}

func TestAWriteThatIsNeverAnsweredHasAnUnknownOutcome(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	b := connect(t, proxy(t, external(t).URL, func(line []byte) []byte {
		if bytes.HasPrefix(line, []byte(`{"stream":`)) {
			cancel()
			return nil
		}
		return line
	}))
	if _, err := add(ctx, b, "perhaps"); !errors.Is(err, journal.ErrUnknownOutcome) {
		t.Fatal(err)
	}
}

func TestConnectNamesWhatIsWrong(t *testing.T) {
	old := proxy(t, external(t).URL, func(line []byte) []byte { return bytes.Replace(line, []byte(server.VERSION), []byte("2.9.10"), 1) })
	guarded := startServer(t, &server.Options{JetStream: true, Username: "ops", Password: "right"}).ClientURL()
	for want, config := range map[string]bus.Config{
		"needs 2.15":    old,
		"--jetstream":   {URL: startServer(t, &server.Options{}).ClientURL()},
		"Authorization": {URL: strings.Replace(guarded, "//", "//ops:hunter2@", 1)},
		"malformed":     {URL: "nats://ops:hunter2@[::1"},
		"namespace":     {URL: guarded, Namespace: "a.b"},
		"URL is empty":  {},
		"missing.pem":   {URL: guarded, CAFile: "missing.pem"},
	} {
		if _, err := bus.Connect(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	connect(t, bus.Config{URL: strings.Replace(guarded, "//", "//ops:right@", 1)})
}

func TestAStreamThatExpiresRecordsIsRefused(t *testing.T) {
	b := connect(t, external(t))
	must(must(jetstream.New(b.Conn())).CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "deputy_things", Subjects: []string{"deputy.journal.things.>"}, Discard: jetstream.DiscardNew, MaxAge: time.Hour,
	}))
	if _, err := add(t.Context(), b, "x"); err == nil || !strings.Contains(err.Error(), "could lose records") {
		t.Fatal(err)
	}
}

func TestAnOutageIsReportedAndThenOver(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	srv := startServer(t, &server.Options{JetStream: true, StoreDir: dir})
	port := srv.Addr().(*net.TCPAddr).Port
	b := connect(t, bus.Config{URL: srv.ClientURL()})
	must(add(t.Context(), b, "before"))
	next, stop := iter.Pull2(b.Follow(t.Context(), key, 0))
	defer stop()
	_, _, _ = next()

	srv.Shutdown()
	srv.WaitForShutdown()
	if _, err := add(t.Context(), b, "refused"); !errors.Is(err, journal.ErrUnavailable) || b.Connected() {
		t.Fatal(err)
	}
	for range 20000 {
		b.Trace(journal.Scope{}, "run", "tool:start", nil)
	}
	if err := b.FlushTraces(t.Context()); err != nil || b.DroppedTraces() != 20000 {
		t.Fatal(err, b.DroppedTraces())
	}

	must(add(t.Context(), connect(t, bus.Config{URL: startServer(t, &server.Options{JetStream: true, StoreDir: dir, Port: port}).ClientURL()}), "after"))
	if record, err, _ := next(); record.Kind != "after" {
		t.Fatal(record, err)
	}
}

func TestWhatTheServerCannotTakeIsRefusedOrDropped(t *testing.T) {
	b, large := connect(t, external(t)), strings.Repeat("x", 2<<20)
	record := must(journal.NewRecord("step:done", large))
	record.Key = key
	if _, err := b.Append(t.Context(), journal.Record{}, record); !errors.Is(err, journal.ErrTooLarge) || !strings.Contains(err.Error(), "max_payload") {
		t.Fatal(err)
	}
	scope := journal.Scope{Conversation: "shop.eu 7*"}
	b.Trace(scope, "run", "tool:end", large)
	b.Trace(scope, "run", "run:end", "not UTF-8: \xff")
	if err := b.FlushTraces(t.Context()); err != nil || b.DroppedTraces() != 1 {
		t.Fatal(err, b.DroppedTraces())
	}
	if traces := must(journal.Collect(b.Read(t.Context(), scope.Key(bus.TraceStream, "run"), 0))); len(traces) != 1 || traces[0].Kind != "run:end" {
		t.Fatal(traces)
	}
}

func TestALostStreamIsReported(t *testing.T) {
	b := connect(t, external(t))
	must(add(t.Context(), b, "before"))
	must(0, must(jetstream.New(b.Conn())).DeleteStream(t.Context(), "deputy_things"))
	if _, err := add(t.Context(), b, "after"); !errors.Is(err, journal.ErrUnavailable) || !strings.Contains(err.Error(), "lost stream") {
		t.Fatal(err)
	}
}

func TestTLSTrustsOnlyTheGivenAuthority(t *testing.T) {
	issuer := httptest.NewTLSServer(nil) // for its certificate
	issuer.Close()
	config := bus.Config{URL: startServer(t, &server.Options{JetStream: true, TLSConfig: issuer.TLS.Clone(), TLSTimeout: 10}).ClientURL()}
	if _, err := bus.Connect(t.Context(), config); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Fatal(err)
	}
	config.CAFile = filepath.Join(t.TempDir(), "ca.pem")
	must(0, os.WriteFile(config.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}), 0o600))
	must(add(t.Context(), connect(t, config), "x"))
}

func TestAnIdleQueueJustWaits(t *testing.T) {
	t.Parallel()
	b := connect(t, external(t))
	pulls := must(b.Conn().SubscribeSync("$JS.API.CONSUMER.MSG.NEXT.>"))
	appended := make(chan struct{})
	defer func() { <-appended }() // the job can arrive before its append is acknowledged
	go func() {
		defer close(appended)
		for range 2 { // the first pull has expired
			must(pulls.NextMsg(time.Minute))
		}
		must(b.Append(t.Context(), journal.Record{}, journal.Record{Key: key, Kind: "late", Wake: true}))
	}()
	if delivery := must(b.NextWake(t.Context(), key.Stream, time.Minute)); delivery.Record.Kind != "late" || delivery.Attempt != 1 {
		t.Fatalf("%+v", delivery)
	}
}
