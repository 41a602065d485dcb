package embedded_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"

	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/bus/embedded"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/journal/journaltest"
	"github.com/deputy/deputy/plans"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t testing.TB, config embedded.Config) *bus.Bus {
	t.Helper()
	b, err := embedded.Open(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	return b
}

func save(ctx context.Context, log journal.Log, name, content string) (plans.Plan, error) {
	plan, _, err := plans.NewStore(log).Upsert(ctx, name, plans.Patch{Content: &content})
	return plan, err
}

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)

	for range 2 {
		b, err := embedded.Open(ctx, embedded.Config{Dir: dir})
		if err != nil {
			panic(err)
		}
		_, created, err := plans.NewStore(b).Upsert(ctx, "rollout", plans.Patch{})
		fmt.Println("created:", created, err)
		b.Close()
	}
	// Output:
	// created: true <nil>
	// created: false <nil>
}

func TestEmbeddedConforms(t *testing.T) {
	journaltest.Run(t, func(t *testing.T) journal.Queue {
		t.Parallel()
		return open(t, embedded.Config{Dir: t.TempDir()})
	})
}

func TestGuestsShareTheStoreAndOutliveItsOwner(t *testing.T) {
	for name, folder := range map[string]string{"short": "d", "long": strings.Repeat("långt namn ", 15) + "."} {
		t.Run(name, func(t *testing.T) {
			ctx, config := t.Context(), embedded.Config{Dir: filepath.Join(must(os.MkdirTemp("", "")), folder)}
			t.Cleanup(func() { os.RemoveAll(filepath.Dir(config.Dir)) })
			owner, first, second := open(t, config), open(t, config), open(t, config)
			plan := must(save(ctx, owner, "n", "by the owner"))
			next, stop := iter.Pull2(plans.NewStore(second).Watch(ctx, plan.ID, 0))
			defer stop()
			sees := func(want string) {
				t.Helper()
				if change, err, _ := next(); change.Plan.Content != want {
					t.Fatalf("got %+v, %v; want %q", change, err, want)
				}
			}
			sees("by the owner")
			owner.Close()
			must(save(ctx, first, "n", "by a guest"))
			sees("by a guest")
			first.Close()
			must(save(ctx, second, "n", "by the last"))
			sees("by the last")

			for _, private := range must(os.ReadDir(config.Dir)) {
				if mode := must(private.Info()).Mode().Perm(); mode != 0o700 {
					t.Errorf("%s has mode %v", private.Name(), mode)
				}
			}
		})
	}
}

func TestClosingLeavesNothingRunning(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	config := embedded.Config{Dir: t.TempDir()}
	owner, guest := open(t, config), open(t, config)
	must(save(t.Context(), guest, "n", "x"))
	guest.Trace(journal.Scope{}, "run", "run:start", nil)
	guest.Close()
	owner.Close()
	if _, err := save(t.Context(), guest, "n", "y"); !errors.Is(err, journal.ErrUnavailable) {
		t.Fatal(err)
	}
}

func TestTheListenerNeedsCredentialsAlsoOnAGuest(t *testing.T) {
	dir := t.TempDir()
	owner := open(t, embedded.Config{Dir: dir})
	listen := func() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }
	if _, err := embedded.Open(t.Context(), embedded.Config{Dir: dir, Listener: listen()}); !errors.Is(err, journal.ErrInvalid) {
		t.Fatalf("with no password: %v", err)
	}
	for user, right := range map[string]string{"ops": "ops:secret@", "": "secret@"} {
		listener := listen()
		open(t, embedded.Config{Dir: dir, Listener: listener, User: user, Password: "secret"})
		for _, wrong := range []string{"", "ops:wrong@", "other:secret@", "wrong@"} {
			if _, err := nats.Connect("nats://" + wrong + listener.Addr().String()); !errors.Is(err, nats.ErrAuthorization) {
				t.Errorf("%q: %v", wrong, err)
			}
		}
		remote := must(bus.Connect(t.Context(), bus.Config{URL: "nats://" + right + listener.Addr().String()}))
		plan := must(save(t.Context(), remote, right, "x"))
		remote.Close()
		must(plans.NewStore(owner).Get(t.Context(), plan.ID))
	}
}

func TestAFullStoreRefusesClearlyAndLosesNothing(t *testing.T) {
	ctx, config := t.Context(), embedded.Config{Dir: t.TempDir(), MaxBytes: 2 << 20}
	b, text := open(t, config), strings.Repeat("x", 50<<10)
	guest := open(t, embedded.Config{Dir: config.Dir})
	for range 200 {
		guest.Trace(journal.Scope{User: "tracer"}, "run", "model:end", text) // five times the store
	}
	if err := guest.FlushTraces(ctx); err != nil || guest.DroppedTraces() != 0 {
		t.Fatal(err, guest.DroppedTraces())
	}
	guest.Close()

	stored := 0
	var err error
	for ; stored < 100; stored++ {
		if _, err = save(ctx, b, fmt.Sprint(stored), text); err != nil {
			break
		}
	}
	if !errors.Is(err, journal.ErrFull) || errors.Is(err, journal.ErrUnknownOutcome) || stored < 29 {
		t.Fatalf("after %d plans: %v", stored, err)
	}
	b.Close()
	b = open(t, config)
	if page := must(plans.NewStore(b).List(ctx, plans.Query{})); len(page.Plans) != stored {
		t.Fatalf("%d of %d plans are left", len(page.Plans), stored)
	}
	if err := b.Erase(ctx, journal.Scope{User: "tracer"}.Owned("")); err != nil {
		t.Fatal(err)
	}
	must(save(ctx, b, "after", text))
}

func filesHold(dir, text string) (found bool) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path)
			found = found || bytes.Contains(content, []byte(text))
		}
		return nil
	})
	return found
}

func TestErasedTextIsGoneFromTheFiles(t *testing.T) {
	config := embedded.Config{Dir: t.TempDir()}
	b := open(t, config)
	ann, bob := journal.Scope{User: "ann-private"}, journal.Scope{User: "bob-private"}
	for i := range 10 {
		for _, scope := range []journal.Scope{bob, ann} {
			must(save(journal.WithScope(t.Context(), scope), b, "n", fmt.Sprint(scope.User, i)))
			b.Trace(scope, "run", "model:end", scope.User)
		}
	}
	if err := b.Erase(t.Context(), ann.Owned("")); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if filesHold(config.Dir, ann.User) || !filesHold(config.Dir, bob.User) {
			t.Fatal("the files hold the erased text, or lack the other")
		}
		b.Close()
		b = open(t, config)
	}
	if traces := must(journal.Collect(b.Read(t.Context(), journal.Key{Stream: bus.TraceStream}, 0))); len(traces) != 10 {
		t.Fatalf("%d traces are left", len(traces))
	}
	if plan := must(save(journal.WithScope(t.Context(), bob), b, "n", "more")); plan.Version != 11 {
		t.Fatalf("%+v", plan)
	}
}

func TestABadDirectoryIsNamedAtOnce(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	must(os.Create(file)).Close()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	if _, err := embedded.Open(ctx, embedded.Config{Dir: file}); err == nil || !strings.Contains(err.Error(), file) {
		t.Fatal(err)
	}
}

func TestALowerLimitKeepsRecordsAndTracesErasable(t *testing.T) {
	ctx, config, ann := t.Context(), embedded.Config{Dir: t.TempDir()}, journal.Scope{User: "ann-private"}
	b := open(t, config)
	must(save(ctx, b, "n", "one"))
	must(b.Append(ctx, journal.Record{}, journal.Record{Key: journal.Scope{}.Key("work", "n"), Kind: "x"}))
	b.Trace(ann, "run", "run:start", nil)
	b.Close()

	config.MaxBytes = 8 << 20 // less than the traces were allowed
	b = open(t, config)
	if must(save(ctx, b, "n", "two")).Version != 2 || must(b.Head(ctx, journal.Scope{}.Key("work", "n"))).Seq != 1 {
		t.Fatal("records are missing")
	}
	if err := b.Erase(ctx, ann.Owned("")); err != nil || filesHold(config.Dir, ann.User) {
		t.Fatal("the trace is still there: ", err)
	}
}

func TestAWorkerOutlivesTheOwner(t *testing.T) {
	config := embedded.Config{Dir: t.TempDir()}
	owner, guest := open(t, config), open(t, config)
	ctx, cancel := context.WithCancel(t.Context())
	handled, stopped := make(chan journal.Key, 4), make(chan error)
	go func() {
		stopped <- journal.Worker{Queue: guest, Stream: "jobs", Handle: func(_ context.Context, claim *journal.Claim) error {
			handled <- claim.Key()
			return nil
		}}.Run(ctx)
	}()
	for _, name := range []string{"before", "after"} {
		key := journal.Scope{}.Key("jobs", name)
		must(guest.Append(ctx, journal.Record{}, journal.Record{Key: key, Kind: "job:created", Wake: true}))
		for got := <-handled; got != key; got = <-handled {
			t.Log("the first job came again, as it was not yet parked")
		}
		owner.Close()
	}
	cancel()
	must(0, <-stopped)
}
