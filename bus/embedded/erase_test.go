package embedded_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/bus/embedded"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
)

var (
	ann = journal.Scope{User: "ann-private", Conversation: "c1"}
	bob = journal.Scope{User: "bob-private", Conversation: "c1"}
)

func note(t *testing.T, log journal.Log, scope journal.Scope, stream, text string) (journal.Record, error) {
	key := scope.Key(stream, "")
	key.Name = journal.Hash(scope.Conversation) // as a conversation's is, whoever owns it
	return journal.Update(journal.WithScope(t.Context(), scope), log, key, func(journal.Record) (journal.Record, error) { return journal.NewRecord("said", text) })
}

// interleave has ann and bob take turns in two streams.
func interleave(t *testing.T, log journal.Log) {
	for i := range 5 {
		for _, stream := range []string{"first", "second"} {
			must(note(t, log, ann, stream, fmt.Sprint(i)))
			must(note(t, log, bob, stream, fmt.Sprint(i)))
		}
	}
}

func count(t *testing.T, log journal.Log, scope journal.Scope) (records int) {
	for _, stream := range []string{"first", "second"} {
		records += len(must(journal.Collect(log.Read(t.Context(), scope.Owned(stream), 0))))
	}
	return records
}

// dying is a store whose process gets no further than the first file of an erasure.
type dying struct{ *server.Server }

var errDied = errors.New("the process died")

func (dying) Overwrite(string, []bus.Span, func(string, uint64) bool) error { return errDied }
func (dying) Capacity() int64                                               { return 0 }

func (d dying) Close() error {
	d.Shutdown()
	d.WaitForShutdown()
	return nil
}

func TestAnInterruptedErasureIsHiddenAtOnceAndFinishedAfterARestart(t *testing.T) {
	for _, full := range []bool{false, true} {
		t.Run(fmt.Sprint("full=", full), func(t *testing.T) {
			t.Parallel()
			ctx, config := t.Context(), embedded.Config{Dir: t.TempDir(), MaxBytes: 1 << 20}
			srv := must(server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: config.Dir, JetStreamMaxStore: config.MaxBytes}))
			srv.Start()
			b := must(bus.Connect(ctx, bus.Config{Transport: dying{srv}}))
			interleave(t, b)
			for full && !b.Full() {
				_, _ = note(t, b, journal.Scope{User: "filler"}, "third", strings.Repeat("x", 300<<10))
			}
			want.Error(t, b.Erase(ctx, ann.Owned("")), errDied)
			b.Close()
			want.Equal(t, "on the disk", filesHold(config.Dir, ann.User), true)

			b = open(t, config)
			want.Equal(t, "ann's records", count(t, b, ann), 0)
			var backup bytes.Buffer
			must(b.Backup(ctx, &backup))
			want.NotIn(t, backup.String(), ann.User)

			// A write to the same key waits for the erasure, and outlasts it.
			again, err := note(t, b, journal.Scope{User: ann.User, Conversation: "c1"}, "second", "again")
			if full {
				want.Error(t, err, journal.ErrFull)
				want.Equal(t, "on the disk", filesHold(config.Dir, ann.User), false)
				return
			}
			want.Equal(t, "position", must(again, err).Position, 1)
			want.Equal(t, "ann's records", count(t, b, ann), 1)
			want.Equal(t, "bob's records", count(t, b, bob), 10)
			want.Equal(t, "on the disk", filesHold(filepath.Dir(blockOf(config.Dir, "first")), ann.User), false)
		})
	}
}

func blockOf(dir, stream string) string {
	return filepath.Join(dir, "jetstream", "$G", "streams", "deputy_"+stream, "msgs", "1.blk")
}

func TestErasureRewritesNoFile(t *testing.T) {
	dir := t.TempDir()
	owner, guest := open(t, embedded.Config{Dir: dir}), open(t, embedded.Config{Dir: dir})
	interleave(t, owner)
	before := must(os.Stat(blockOf(dir, "first")))
	want.NoError(t, guest.Erase(t.Context(), ann.Owned("")))
	want.Equal(t, "the same file", os.SameFile(before, must(os.Stat(blockOf(dir, "first")))), true)
	want.Equal(t, "on the disk", filesHold(dir, ann.User), false)
	want.Equal(t, "bob's records", count(t, owner, bob), 10)
}

// Without its index, as after a crash, the server checks each entry of a file and drops all from the first bad one.
func TestTheServerRecoversFromFilesThatWereOverwritten(t *testing.T) {
	config := embedded.Config{Dir: t.TempDir()}
	b := open(t, config)
	interleave(t, b)
	whole := must(os.ReadFile(blockOf(config.Dir, "first")))
	want.NoError(t, b.Erase(t.Context(), ann.Owned("")))
	b.Close()
	for _, stream := range []string{"first", "second"} {
		want.NoError(t, os.Remove(filepath.Join(filepath.Dir(blockOf(config.Dir, stream)), "index.db")))
	}
	// Power failed halfway through ann's first record.
	torn := must(os.ReadFile(blockOf(config.Dir, "first")))
	copy(torn[100:200], whole[100:])
	want.NoError(t, os.WriteFile(blockOf(config.Dir, "first"), torn, 0o600))
	want.NoError(t, os.WriteFile(filepath.Join(config.Dir, "run", "overwriting"), []byte(`{"stream":"deputy_first","block":1,"seqs":[1,3]}`), 0o600))

	b = open(t, config)
	want.Equal(t, "bob's records", count(t, b, bob), 10)
	want.Equal(t, "ann's records", count(t, b, ann), 0)
}

func TestErasureReachesTracesThatHaveAgedOut(t *testing.T) {
	dir := t.TempDir()
	b := open(t, embedded.Config{Dir: dir, Bus: bus.Config{TraceBytes: 1 << 20}})
	b.Trace(ann, "run", "model:end", nil)
	for range 30 {
		b.Trace(bob, "run", "model:end", strings.Repeat("x", 40<<10))
	}
	b.Close()
	b = open(t, embedded.Config{Dir: dir})
	want.Equal(t, "traces", len(must(journal.Collect(b.Read(t.Context(), ann.Owned(bus.TraceStream), 0)))), 0)
	want.Equal(t, "on the disk", filesHold(dir, ann.User), true)
	want.NoError(t, b.Erase(t.Context(), ann.Owned("")))
	want.Equal(t, "on the disk", filesHold(dir, ann.User), false)
}

func TestAnIndexForgetsWhatAnotherProcessErased(t *testing.T) {
	dir := t.TempDir()
	owner, guest := open(t, embedded.Config{Dir: dir}), open(t, embedded.Config{Dir: dir})
	interleave(t, owner)
	index := &journal.Index[int]{Log: owner, Pattern: journal.Key{Stream: "first"}, Apply: func(*journal.Entry[int], journal.Record) (bool, error) { return true, nil }}
	entries := func() (n int) {
		want.NoError(t, index.Each(t.Context(), journal.Key{}, func(journal.Entry[int]) { n++ }))
		return n
	}
	want.Equal(t, "entries", entries(), 2)
	want.NoError(t, guest.Erase(t.Context(), ann.Owned("")))
	want.Equal(t, "entries", entries(), 1)
}

func TestAForeignMessageBreaksNoListAndCanBeErased(t *testing.T) {
	dir := t.TempDir()
	b, ctx := open(t, embedded.Config{Dir: dir}), t.Context()
	must(save(ctx, b, "before", "text"))
	key := ann.Key(plans.Stream, "x")
	subject := strings.Join([]string{"deputy.journal.plans", key.Tenant, key.User, key.Conversation, key.Name, "log"}, ".")
	for _, data := range []string{"", "NOT-JSON"} {
		must(must(jetstream.New(b.Conn())).Publish(ctx, subject, []byte(data)))
	}
	must(save(ctx, b, "after", "text"))
	want.Equal(t, "plans", len(must(plans.NewStore(b).List(ctx, plans.Query{})).Plans), 2)
	want.NoError(t, b.Erase(ctx, ann.Owned("")))
	want.Equal(t, "on the disk", filesHold(dir, "NOT-JSON"), false)
}

// meanwhile is a writer that does something once the first bytes have come.
type meanwhile struct {
	io.Writer
	do func()
}

func (m *meanwhile) Write(p []byte) (int, error) {
	if do := m.do; do != nil {
		m.do = nil
		do()
	}
	return m.Writer.Write(p)
}

func TestABackupRestoresNoPartOfWhatWasErasedMeanwhile(t *testing.T) {
	for _, source := range []journal.Log{open(t, embedded.Config{Dir: t.TempDir()}), struct{ journal.Log }{new(journal.Memory)}} {
		interleave(t, source)
		var backup bytes.Buffer
		records := must(journal.Backup(t.Context(), source, &meanwhile{&backup, func() {
			want.NoError(t, source.Erase(t.Context(), ann.Owned("")))
			must(note(t, source, ann, "second", "begun again"))
		}}, "first", "second"))
		target := new(journal.Memory)
		want.Equal(t, "added", must(journal.Restore(t.Context(), target, bytes.NewReader(backup.Bytes()))), records)
		want.Equal(t, "records", fmt.Sprint(count(t, target, ann), count(t, target, bob)), "0 10")
	}
}

func TestUsersWhoShareAConversationIDAreBothRestored(t *testing.T) {
	source, target := open(t, embedded.Config{Dir: t.TempDir()}), new(journal.Memory)
	interleave(t, source)
	var backup bytes.Buffer
	must(source.Backup(t.Context(), &backup))
	must(journal.Restore(t.Context(), target, bytes.NewReader(backup.Bytes())))
	want.Equal(t, "records", fmt.Sprint(count(t, target, ann), count(t, target, bob)), "10 10")
}

func storedBytes(t *testing.T, b *bus.Bus, stream string) uint64 {
	return must(must(jetstream.New(b.Conn())).Stream(t.Context(), "deputy_"+stream)).CachedInfo().State.Bytes
}

func TestEditsOfMetadataDoNotStoreALongPlanAgain(t *testing.T) {
	ctx, text := t.Context(), strings.Repeat("1. Export <café>\n", 6000)
	b, restored := open(t, embedded.Config{Dir: t.TempDir()}), open(t, embedded.Config{Dir: t.TempDir()})
	store, events := plans.NewStore(b), must(b.Conn().SubscribeSync("deputy.events.plans.>"))
	id := must(save(ctx, b, "long", text)).ID
	for i := range 20 {
		if i == 10 {
			text += "More."
		}
		must(store.Update(ctx, id, plans.Patch{Content: &text, Metadata: plans.Metadata{"done": plans.Text(fmt.Sprint(i))}}))
	}
	var backup bytes.Buffer
	must(b.Backup(ctx, &backup))
	must(journal.Restore(ctx, restored, bytes.NewReader(backup.Bytes())))
	for _, log := range []*bus.Bus{b, restored} {
		if size := storedBytes(t, log, plans.Stream); size > 3*uint64(len(text)) {
			t.Errorf("two versions take %d bytes", size)
		}
		want.Equal(t, "content", must(plans.NewStore(log).Get(ctx, id)).Content == text, true)
	}
	for _, revision := range must(store.Revisions(ctx, id)) {
		var event plans.Plan
		want.NoError(t, must(journal.ParseEvent(must(events.NextMsg(5*time.Second)).Data, 1)).Decode(&event))
		want.Equal(t, "event", event.Revision, revision.Revision)
		want.Equal(t, "whole", event.Content == revision.Content && len(event.Content) > 100_000, true)
	}
}
