package embedded_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/deputy/deputy/bus/embedded"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
)

func TestABackupTakenWhileWritingRestoresWhatWasAcknowledged(t *testing.T) {
	ctx, source := t.Context(), open(t, embedded.Config{Dir: t.TempDir()})
	var id string
	for i := range 20 {
		id = must(save(ctx, source, "n", fmt.Sprint(i))).ID
	}
	source.Trace(journal.Scope{}, "run", "run:start", nil)
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := range 30 {
			must(save(ctx, source, "n", fmt.Sprint("more", i)))
		}
	})
	var early, late bytes.Buffer
	taken := must(source.Backup(ctx, &early))
	writer.Wait()
	must(source.Backup(ctx, &late))

	target := open(t, embedded.Config{Dir: t.TempDir()})
	must(save(ctx, target, "unrelated", "kept"))
	for _, step := range []struct {
		backup string
		added  int
	}{{early.String(), taken}, {strings.ReplaceAll(late.String(), "\n", "\r\n"), 50 - taken}, {early.String(), 0}} {
		if added := must(journal.Restore(ctx, target, strings.NewReader(step.backup))); added != step.added || taken < 20 {
			t.Fatalf("added %d records, want %d", added, step.added)
		}
	}
	want, got := must(plans.NewStore(source).Revisions(ctx, id)), must(plans.NewStore(target).Revisions(ctx, id))
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	must(plans.NewStore(target).GetByName(ctx, "unrelated"))
}

func TestARefusedRestoreWritesNothing(t *testing.T) {
	ctx, source := t.Context(), new(journal.Memory)
	must(save(ctx, source, "first", "one"))
	must(save(ctx, source, "second", "two"))
	var buffer bytes.Buffer
	must(journal.Backup(ctx, source, &buffer, plans.Stream))
	whole := buffer.String()
	lines := strings.SplitAfter(whole, "\n")

	target := open(t, embedded.Config{Dir: t.TempDir()})
	must(save(ctx, target, "second", "different"))
	for backup, want := range map[string]error{
		whole:                    journal.ErrConflict,
		"":                       journal.ErrInvalid,
		"not a backup":           journal.ErrInvalid,
		lines[0] + lines[1]:      journal.ErrInvalid,
		lines[0] + lines[2]:      journal.ErrInvalid,
		whole[:len(lines[0])+40]: journal.ErrInvalid,
		whole + whole:            journal.ErrInvalid,
		strings.Replace(whole, `"one"`, `"eno"`, 1): journal.ErrInvalid,
	} {
		if _, err := journal.Restore(ctx, target, strings.NewReader(backup)); !errors.Is(err, want) {
			t.Errorf("got %v, want %v, for %q", err, want, backup)
		}
	}
	if page := must(plans.NewStore(target).List(ctx, plans.Query{})); len(page.Plans) != 1 || page.Plans[0].Content != "different" {
		t.Fatalf("%+v", page)
	}
}

// The archive is a data directory that format 1 wrote. Every release must open it, so it is never made again.
func TestTheFirstFormatOpens(t *testing.T) {
	dir, archive := t.TempDir(), must(zip.OpenReader("testdata/format1.zip"))
	defer archive.Close()
	if err := os.CopyFS(dir, archive); err != nil {
		t.Fatal(err)
	}
	b := open(t, embedded.Config{Dir: dir})
	store, ann := plans.NewStore(b), journal.Scope{Tenant: "acme", User: "ann", Conversation: "chat"}
	ctx := journal.WithScope(t.Context(), ann)

	rollout := must(store.GetByName(ctx, "Rollout"))
	current, _, err := store.Current(ctx, plans.Origin{UserTurns: []string{"Plan our move.", "Thanks."}})
	wake := must(b.NextWake(ctx, "jobs", time.Minute))
	got := []any{
		rollout.Content, rollout.Approved, rollout.Metadata.Text("approvedBy"), len(must(store.Revisions(ctx, rollout.ID))),
		must(current, err).Content, len(must(store.List(ctx, plans.Query{})).Plans),
		must(save(ctx, b, "deleted", "again")).Version, wake.Record.Key == ann.Key("jobs", "job"),
	}
	if want := []any{"1. Export\n2. Import café", true, "henri", 3, "1. Pack", 2, 2, true}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// The archive is the data directory of a server that was killed. As ann it had made a plan of over 8 KiB
// and changed its metadata twice, and it had erased bob. It too is never made again.
func TestTheSecondFormatOpens(t *testing.T) {
	dir, archive := t.TempDir(), must(zip.OpenReader("testdata/format2.zip"))
	defer archive.Close()
	if err := os.CopyFS(dir, archive); err != nil {
		t.Fatal(err)
	}
	store, ctx := plans.NewStore(open(t, embedded.Config{Dir: dir})), journal.WithScope(t.Context(), journal.Scope{Operator: true})
	all := must(store.List(ctx, plans.Query{})).Plans
	got := []any{len(all), all[0].Content, all[0].Metadata.Text("done"), len(must(store.Revisions(ctx, all[0].ID)))}
	if want := []any{1, strings.Repeat("1. Export the accounts. ", 400), "2", 3}; !slices.Equal(got, want) {
		t.Fatalf("got %.80v, want %.80v", got, want)
	}
}
