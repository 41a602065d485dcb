package plans_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

func TestDroppingOldTurnsOrDecoratingTheNewestIsNoEdit(t *testing.T) {
	for name, decorate := range map[string]func(string) string{
		"plain": func(turn string) string { return turn },
		"before": func(turn string) string {
			return "<context>\n" + strings.Repeat("retrieved\n", 40) + "</context>\n" + turn
		},
		"after": func(turn string) string { return turn + "\n\nAnswer briefly." },
	} {
		for _, window := range []int{2, 4, 100} {
			for _, lines := range []int{0, 30} {
				s, ctx := newStore(), as(t, "ann", "chat")
				var said []string
				expected := "none@0"
				for turn := range 40 {
					said = append(said, fmt.Sprint("turn ", turn, strings.Repeat(fmt.Sprint("\nline of ", turn), lines)))
					sent := append([]string{}, said[max(len(said)-window, 0):]...)
					sent[len(sent)-1] = decorate(sent[len(sent)-1])
					at := plans.Origin{Run: fmt.Sprint(turn), UserTurns: sent}
					if got := current(ctx, s, at); got != expected {
						t.Fatalf("%s, window %d, %d lines, turn %d: got %s, want %s", name, window, lines, turn, got, expected)
					}
					if turn == 0 || turn == 9 || turn == 25 {
						_, head, _ := s.Current(ctx, at)
						plan := must(s.Update(ctx, must(s.Save(ctx, at, head, "T", "planned")).ID, content(fmt.Sprint("edited at ", turn))))
						expected = fmt.Sprint(plan.Content, "@", plan.Version)
					}
				}
			}
		}
	}
}

func TestAClientThatDropsOldTurnsCanStillEdit(t *testing.T) {
	s, ctx := newStore(), as(t, "ann", "chat")
	must(s.Save(ctx, origin("1", "a"), 0, "T", "first"))
	must(s.Save(ctx, origin("2", "c d e f"), 1, "T", "second"))
	equal(t, current(ctx, s, origin("regenerated", "c d e f")), "first@2")
	equal(t, current(ctx, s, origin("3", "d e F g")), "first@2")
	equal(t, current(ctx, s, origin("3", "d e f g")), "second@2")
	equal(t, current(ctx, s, origin("9", "d x y z")), "second@2")
}

func TestEditingTheFirstTurnAbandonsThePlan(t *testing.T) {
	s, ctx := newStore(), as(t, "ann", "chat")
	plan := must(s.Save(ctx, origin("1", "a"), 0, "T", "first"))
	for _, turns := range []string{"A", "A b", "A b c"} {
		equal(t, current(ctx, s, origin("2", turns)), "none@1")
	}
	equal(t, current(ctx, s, origin("3", "a b")), "first@1")
	equal(t, must(s.Get(ctx, plan.ID)).Revision, plan.Revision)

	must(s.Save(ctx, origin("4", "A x"), 1, "T", "second"))
	equal(t, current(ctx, s, origin("5", "A Y")), "none@2")
	equal(t, current(ctx, s, origin("6", "a b c")), "first@2")
	equal(t, current(ctx, s, origin("7", "y z")), "second@2")
}

func TestARetriedTurnRevisesItsOwnPlans(t *testing.T) {
	s, ctx := newStore(), runtime.WithTurn(as(t, "ann", ""), runtime.Turn{ID: "key"})
	first, second := must(s.Save(ctx, origin("1", "a"), 0, "T", "one")), must(s.Save(ctx, origin("1", "a"), 0, "T", "two"))
	equal(t, must(s.Save(ctx, origin("retry", "a"), 0, "T", "one again")).ID, first.ID)
	must(s.Update(ctx, second.ID, content("by a person")))
	_, err := s.Save(ctx, origin("retry", "a"), 0, "T", "two again")
	wantError(t, err, plans.ErrConflict)
	equal(t, len(must(s.List(ctx, plans.Query{})).Plans), 2)
}
