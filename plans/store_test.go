package plans_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/bus/embedded"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
)

// must unwraps a result. Its panic fails the test, with the line in the stack.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// onBoth runs a test in memory and on the embedded server.
func onBoth(t *testing.T, test func(*testing.T, *plans.Store, journal.Log)) {
	t.Run("memory", func(t *testing.T) {
		log := new(journal.Memory)
		test(t, plans.NewStore(log), log)
	})
	t.Run("embedded", func(t *testing.T) {
		log := must(embedded.Open(t.Context(), embedded.Config{Dir: t.TempDir()}))
		defer log.Close()
		test(t, plans.NewStore(log), log)
	})
}

func newStore() *plans.Store { return plans.NewStore(new(journal.Memory)) }

func as(t *testing.T, user, conversation string) context.Context {
	return journal.WithScope(t.Context(), journal.Scope{User: user, Conversation: conversation})
}

func asOperator(t *testing.T) context.Context {
	return journal.WithScope(t.Context(), journal.Scope{Operator: true})
}

func content(text string) plans.Patch { return plans.Patch{Content: &text} }

func meta(key, value string) plans.Patch {
	return plans.Patch{Metadata: plans.Metadata{key: plans.Text(value)}}
}

func upsert(ctx context.Context, s *plans.Store, name string, patch plans.Patch) plans.Plan {
	plan, _, err := s.Upsert(ctx, name, patch)
	return must(plan, err)
}

func TestOnlyTitleAndContentRaiseTheVersion(t *testing.T) {
	onBoth(t, func(t *testing.T, s *plans.Store, _ journal.Log) {
		ctx := as(t, "ann", "")
		const six = "1\n2\n3\n4\n5\n6"
		id := must(s.Create(ctx, plans.Draft{Title: "Move", Content: six})).ID
		must(s.Approve(asOperator(t), id, 1, ""))
		equal(t, must(s.Update(ctx, id, plans.Patch{Title: new("Renamed"), Content: new("3")})).Version, 2)
		equal(t, must(s.Update(ctx, id, meta("status", "paused"))).Version, 2)
		same := must(s.Update(ctx, id, content("3")))
		equal(t, fmt.Sprint(same.ID, same.Title, same.Version, same.Revision, same.Metadata.Text("status")), id+"Renamed2 4paused")
		must(s.Update(ctx, id, content("3\n7")))

		diff := must(s.Diff(ctx, id, 0, 0))
		if diff.From != 1 || diff.To != 3 || !strings.Contains(diff.Unified, "-# Move\n+# Renamed\n") || !strings.Contains(diff.Unified, "\n+7\n") {
			t.Fatalf("diff against the approved version: %+v", diff)
		}
		restored := must(s.Restore(ctx, id, 1))
		equal(t, fmt.Sprint(restored.Title, restored.Content, restored.Version, restored.Approved), "Move"+six+"4 false")
		var authors []string
		for _, revision := range must(s.Revisions(ctx, id)) {
			authors = append(authors, revision.Author)
		}
		equal(t, strings.Join(authors, " "), "ann operator ann ann ann ann")
		_, err := s.Restore(ctx, id, 9)
		wantError(t, err, plans.ErrNotFound)
	})
}

func TestMetadataMergesAndNullRemoves(t *testing.T) {
	s, ctx := newStore(), t.Context()
	id := must(s.Create(ctx, plans.Draft{Title: "T", Metadata: plans.Metadata{
		"a": plans.Text("x"), "b": plans.Text("y"), "big": jsontext.Value("9007199254740993"),
	}})).ID
	must(s.Update(ctx, id, plans.Patch{Metadata: plans.Metadata{"a": jsontext.Value("null"), "b": nil, "c": jsontext.Value(`[1, 2]`)}}))
	equal(t, fmt.Sprint(must(s.Get(ctx, id)).Metadata), "map[big:9007199254740993 c:[1,2]]")
}

func TestOfTwoWritersOfOneVersionOneGetsAConflict(t *testing.T) {
	onBoth(t, func(t *testing.T, s *plans.Store, _ journal.Log) {
		id := must(s.Create(t.Context(), plans.Draft{Title: "T"})).ID
		errs := make([]error, 2)
		var wg sync.WaitGroup
		for i := range errs {
			wg.Go(func() { _, errs[i] = s.Update(t.Context(), id, plans.Patch{Content: new(fmt.Sprint(i)), IfVersion: 1}) })
		}
		wg.Wait()
		conflict, ok := errors.AsType[*plans.ConflictError](errors.Join(errs...))
		if !ok || !slices.Contains(errs, nil) || conflict.Current.Version != 2 {
			t.Fatal(errs)
		}
		wantError(t, s.Delete(t.Context(), id, 1), plans.ErrConflict)
	})
}

func TestNamesMatchAsPeopleTypeThem(t *testing.T) {
	s, ctx := newStore(), t.Context()
	patch := plans.Patch{Defaults: plans.Metadata{"status": plans.Text("active")}}
	first := upsert(ctx, s, "Café Straße", patch)
	equal(t, first.Title+first.Metadata.Text("status"), "Café Straßeactive")
	upsert(ctx, s, "café straße", meta("status", "paused"))
	for _, name := range []string{" CAFE\u0301 STRASSE\t", "ｃａｆé\u00a0straße"} {
		plan, created, err := s.Upsert(ctx, name, patch)
		if err != nil || created || plan.ID != first.ID || plan.Name != first.Name || plan.Metadata.Text("status") != "paused" {
			t.Errorf("%q: %+v, %v", name, plan, err)
		}
	}
	_, err := s.Create(ctx, plans.Draft{Name: "CAFÉ STRASSE", Title: "T"})
	wantError(t, err, plans.ErrConflict)
	_, _, err = s.Upsert(ctx, "unknown", plans.Patch{IfVersion: 3})
	wantError(t, err, plans.ErrConflict)
}

func TestADeletedNameGoesOnCountingAndShowsNoPast(t *testing.T) {
	s, ctx := newStore(), t.Context()
	upsert(ctx, s, "n", meta("old", "secret"))
	id := upsert(ctx, s, "n", content("secret")).ID
	equal(t, s.Delete(ctx, id, 0), nil)
	_, err := s.GetByName(ctx, "n")
	wantError(t, err, plans.ErrNotFound)
	_, err = s.Update(ctx, id, content("x"))
	wantError(t, err, plans.ErrNotFound)
	equal(t, len(must(s.List(ctx, plans.Query{})).Plans), 0)

	equal(t, upsert(ctx, s, "n", content("fresh")).Version, 3)
	seen := fmt.Sprint(must(s.Revisions(ctx, id)), must(s.Diff(ctx, id, 0, 0)), must(s.List(ctx, plans.Query{})))
	for change, err := range s.Watch(ctx, id, 1) {
		seen += fmt.Sprint(must(change, err))
		break
	}
	if strings.Contains(seen, "secret") || strings.Count(seen, "fresh") != 4 {
		t.Fatal(seen)
	}
}

func TestUsersWithOnePlanNameShareNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, s *plans.Store, _ journal.Log) {
		var wg sync.WaitGroup
		for i := range 50 {
			wg.Go(func() {
				word := fmt.Sprint("word-", i)
				ctx := as(t, word, "chat")
				upsert(ctx, s, "rollout", content(word))
				page := must(s.List(ctx, plans.Query{}))
				if len(page.Plans) != 1 || page.Plans[0].Content != word || must(s.GetByName(ctx, "rollout")).Version != 1 {
					t.Errorf("%s sees %+v", word, page)
				}
			})
		}
		wg.Wait()
		equal(t, len(must(s.List(asOperator(t), plans.Query{Limit: 99})).Plans), 50)
	})
}

func TestOddNamesNeverCrossAScope(t *testing.T) {
	onBoth(t, func(t *testing.T, s *plans.Store, _ journal.Log) {
		odd := []string{"*", ">", ".", "a.b", "a b", "\x00", strings.Repeat("n", 5000)}
		var scopes []journal.Scope
		for _, text := range odd {
			scopes = append(scopes, journal.Scope{Tenant: text, User: "ann", Operator: true}, journal.Scope{User: text}, journal.Scope{Conversation: text})
		}
		var ids []string
		for i, scope := range scopes {
			ids = append(ids, upsert(journal.WithScope(t.Context(), scope), s, odd[i/3], plans.Patch{}).ID)
		}
		for i, scope := range scopes {
			ctx := journal.WithScope(t.Context(), scope)
			equal(t, len(must(s.List(ctx, plans.Query{})).Plans), 1)
			equal(t, must(s.GetByName(ctx, odd[i/3])).ID, ids[i])
			for j, id := range slices.Concat(ids, odd) {
				if j != i {
					_, err := s.Get(ctx, id)
					wantError(t, err, plans.ErrNotFound)
					wantError(t, s.Delete(ctx, id, 0), plans.ErrNotFound)
				}
			}
		}
	})
}

func TestLimitsRefuseClearlyAndLoseNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, s *plans.Store, _ journal.Log) {
		ctx := t.Context()
		largest := strings.Repeat("\x01", plans.MaxContentBytes) // six times the size as JSON
		id := must(s.Create(ctx, plans.Draft{Title: "T", Content: largest})).ID
		_, err := s.Update(ctx, id, content(largest+"x"))
		wantError(t, err, plans.ErrTooLarge)
		equal(t, err.Error(), "plan content is too large: 524289 bytes, and the limit is 512 KiB")
		_, err = s.Update(ctx, id, meta("k", largest))
		wantError(t, err, plans.ErrTooLarge)
		for _, bad := range []plans.Patch{{Title: new(" ")}, content("\xff"), {Metadata: plans.Metadata{"k": jsontext.Value("{")}}} {
			_, err = s.Update(ctx, id, bad)
			wantError(t, err, plans.ErrInvalid)
		}
		if plan := must(s.List(ctx, plans.Query{})).Plans[0]; plan.Content != largest || plan.Revision != 1 {
			t.Fatal("the plan changed")
		}
	})
}

func TestListPagesFiltersAndSeesOtherWriters(t *testing.T) {
	onBoth(t, func(t *testing.T, s *plans.Store, log journal.Log) {
		other := plans.NewStore(log)
		titles := func(filter map[string]string) (all string) {
			for cursor := ""; ; all += "|" {
				page := must(s.List(asOperator(t), plans.Query{Metadata: filter, Limit: 2, Cursor: cursor}))
				for _, plan := range page.Plans {
					all += plan.Title
				}
				if cursor = page.Next; cursor == "" {
					return all
				}
			}
		}
		equal(t, titles(nil), "")
		for i, name := range []string{"a", "b", "c", "d", "e", "f"} {
			upsert(as(t, name, ""), other, name, meta("odd", fmt.Sprint(i%2)))
		}
		equal(t, titles(nil), "fe|dc|ba")
		upsert(as(t, "a", ""), other, "a", meta("odd", "1"))
		equal(t, titles(map[string]string{"odd": "1"}), "fd|ba")
		equal(t, log.Erase(t.Context(), journal.Scope{User: "e"}.Owned("")), nil)
		equal(t, titles(nil)+" "+titles(nil), "fd|cb|a fd|cb|a")
		_, err := s.List(t.Context(), plans.Query{Cursor: "x"})
		wantError(t, err, plans.ErrInvalid)
	})
}

func pull(t *testing.T, changes iter.Seq2[plans.Change, error]) func() string {
	next, stop := iter.Pull2(changes)
	t.Cleanup(stop)
	return func() string {
		change, err, ok := next()
		if !ok || err != nil {
			return fmt.Sprint("end ", err)
		}
		return change.Kind + " " + change.Plan.Content
	}
}

func TestWatchGivesTheCurrentPlanThenEachChangeAndResumes(t *testing.T) {
	onBoth(t, func(t *testing.T, s *plans.Store, _ journal.Log) {
		ctx := as(t, "ann", "")
		upsert(ctx, s, "n", content("one"))
		id := upsert(ctx, s, "n", content("two")).ID
		live := pull(t, s.Watch(ctx, id, 0))
		equal(t, live(), "plan:updated two")
		upsert(ctx, s, "n", content("two"))
		upsert(ctx, s, "n", content("three"))
		equal(t, live(), "plan:updated three")

		resumed := pull(t, s.Watch(ctx, id, 1))
		equal(t, resumed()+", "+resumed(), "plan:updated two, plan:updated three")
		equal(t, pull(t, s.Watch(as(t, "bob", ""), id, 0))(), "end plan not found")

		equal(t, s.Delete(ctx, id, 0), nil)
		for _, next := range []func() string{live, resumed, pull(t, s.Watch(ctx, id, 3))} {
			equal(t, next()+next(), "plan:deleted end <nil>")
		}
	})
}

func TestChangesStayWithinReach(t *testing.T) {
	onBoth(t, func(t *testing.T, s *plans.Store, _ journal.Log) {
		ann := as(t, "ann", "")
		upsert(ann, s, "n", content("before"))
		mine := pull(t, s.Changes(ann, must(s.List(ann, plans.Query{})).Seq))
		all := pull(t, must(s.AllChanges(t.Context())))
		upsert(journal.WithScope(t.Context(), journal.Scope{Tenant: "other", User: "ann"}), s, "n", content("theirs"))
		upsert(ann, s, "n", content("mine"))
		equal(t, mine(), "plan:updated mine")
		equal(t, all()+", "+all(), "plan:created theirs, plan:updated mine")
	})
}
