package plans_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/deputy/deputy/plans"
)

func origin(run, turns string) plans.Origin {
	return plans.Origin{Run: run, UserTurns: strings.Fields(turns)}
}

func current(ctx context.Context, s *plans.Store, at plans.Origin) string {
	plan, head, err := s.Current(ctx, at)
	if must(plan, err) == nil {
		return fmt.Sprint("none@", head)
	}
	return fmt.Sprint(plan.Content, "@", head)
}

func TestAPlanFromAbandonedTurnsIsNotCurrent(t *testing.T) {
	s, ctx := newStore(), as(t, "ann", "chat")
	id := must(s.Save(ctx, origin("1", "a"), 0, "T", "first")).ID
	must(s.Update(ctx, id, content("first, edited")))
	must(s.Save(ctx, origin("2", "a b"), 2, "T", "second"))
	must(s.Update(asOperator(t), id, content("second, edited")))

	equal(t, current(ctx, s, origin("3", "a b c")), "second, edited@4")
	equal(t, current(ctx, s, origin("2", "a b")), "second, edited@4")
	equal(t, current(ctx, s, origin("regenerated", "a b")), "first, edited@4")
	equal(t, current(ctx, s, origin("3", "a B c")), "first, edited@4")
	equal(t, current(ctx, s, origin("3", "A b c")), "none@4")
	equal(t, current(as(t, "bob", "chat"), s, origin("3", "a b c")), "none@0")

	// The same text from other turns makes no new version, and is current for those turns.
	must(s.Save(ctx, origin("4", "A"), 4, "T", "second, edited"))
	equal(t, current(ctx, s, origin("5", "A z")), "second, edited@4")
}

func TestSavingOverAnotherEditIsAConflict(t *testing.T) {
	s, ctx := newStore(), as(t, "", "chat")
	id := must(s.Save(ctx, origin("1", "a"), 0, "T", "first")).ID
	must(s.Update(ctx, id, content("by a person")))
	for _, head := range []int{0, 1} {
		_, err := s.Save(ctx, origin("2", "a b"), head, "T", "second")
		wantError(t, err, plans.ErrConflict)
	}
	equal(t, s.Delete(ctx, id, 0), nil)
	_, err := s.Save(ctx, origin("2", "a b"), 2, "T", "second")
	wantError(t, err, plans.ErrConflict)
	equal(t, must(s.Save(ctx, origin("3", "a c"), 0, "T", "third")).Version, 3)
	equal(t, current(ctx, s, origin("4", "a d")), "none@3")
}

func TestWithoutAConversationNothingIsShared(t *testing.T) {
	s := newStore()
	first := must(s.Save(t.Context(), origin("1", "hello"), 0, "T", "mine"))
	equal(t, current(t.Context(), s, origin("2", "hello more")), "none@0")
	if second := must(s.Save(t.Context(), origin("2", "hello"), 0, "T", "yours")); second.ID == first.ID || second.Version != 1 {
		t.Fatalf("%+v", second)
	}
	equal(t, must(s.Get(t.Context(), first.ID)).Content, "mine")
	equal(t, len(must(s.List(plans.ForModel(t.Context()), plans.Query{})).Plans), 0)
	equal(t, len(must(s.List(asOperator(t), plans.Query{})).Plans), 2)
}
