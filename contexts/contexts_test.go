package contexts_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/want"
)

func assemble(t *testing.T, budget int, estimate contexts.Estimator, list ...contexts.Context) (contexts.Prompt, error) {
	t.Helper()
	blocks, err := contexts.Resolve(t.Context(), list...)
	want.NoError(t, err)
	return contexts.Assemble(blocks, budget, estimate)
}

func outcomes(prompt contexts.Prompt) string {
	var parts []string
	for _, entry := range prompt.Report {
		parts = append(parts, entry.Name+":"+string(entry.Outcome))
	}
	return strings.Join(parts, " ")
}

func TestTheBudgetKeepsRulesShrinksThePlanAndDropsTheRest(t *testing.T) {
	rules := contexts.Context{Name: "rules", Text: strings.Repeat("rule", 80), Required: true, Priority: 10}
	list := []contexts.Context{
		contexts.Static("faq", strings.Repeat("question ", 150)),
		{Name: "plan", Text: strings.Repeat("計", 900), Short: "Plan v1: see getPlan.", Priority: contexts.PriorityPlan},
		{Name: "trivia", Text: "tiny", Priority: 20},
		rules,
	}
	prompt, err := assemble(t, 300, nil, list...)
	want.NoError(t, err)
	want.Equal(t, "report", outcomes(prompt), "plan:shortened faq:dropped trivia:dropped rules:kept")
	want.Equal(t, "prompt", prompt.Stable, "Plan v1: see getPlan.\n\n"+rules.Text)

	_, err = assemble(t, 79, nil, list...)
	want.Error(t, err, contexts.ErrDoesNotFit)
	want.In(t, err.Error(), "rules")

	prompt, err = assemble(t, 4, func(string) int { return 1 }, list...)
	want.NoError(t, err)
	want.Equal(t, "report with another estimate", outcomes(prompt), "plan:kept faq:kept trivia:kept rules:kept")
}

func TestComputedContextsAreReadConcurrently(t *testing.T) {
	var arrived sync.WaitGroup
	arrived.Add(2)
	meet := func(text string) contexts.Context {
		return contexts.Computed(text, func(context.Context) (string, error) {
			arrived.Done()
			arrived.Wait()
			return text, nil
		})
	}
	prompt, err := assemble(t, contexts.Unlimited, nil, meet("a"), contexts.Static("empty", " \n"), meet("b"), contexts.Context{Name: "clock", Text: "9", Volatile: true})
	want.NoError(t, err)
	want.Equal(t, "prompt", prompt.Stable+"|"+prompt.Volatile, "a\n\nb|9")
	want.Equal(t, "report", outcomes(prompt), "a:kept b:kept clock:kept")
}

func TestAFailedReadIsNeverTakenForEmpty(t *testing.T) {
	down := errors.New("store down")
	failing := contexts.Computed("notes", func(context.Context) (string, error) { return "", down })
	panicking := contexts.Computed("odd", func(context.Context) (string, error) { panic("boom") })
	prompt, err := assemble(t, contexts.Unlimited, nil, failing, panicking)
	want.NoError(t, err)
	want.Equal(t, "report", outcomes(prompt), "notes:failed odd:failed")
	want.In(t, prompt.Stable, `"notes" context could not be read`)

	failing.Required = true
	_, err = contexts.Resolve(t.Context(), failing)
	want.Error(t, err, down)
}

func TestTheEstimateErrsHigh(t *testing.T) {
	for _, text := range []string{"来月四十人を移行します", "下个月迁移四十个用户", "다음달에이전합니다", "20270102", "Переезд"} {
		if got, least := contexts.Estimate(text), utf8.RuneCountInString(text); got < least {
			t.Errorf("Estimate(%q) = %d, want at least one token a character", text, got)
		}
	}
	const english = "We are moving from the Pro plan to Team next month for 40 users."
	if got := contexts.Estimate(english); got <= len(english)/4 || got > len(english)/2 {
		t.Errorf("Estimate = %d for %d bytes of English", got, len(english))
	}
}

func Example() {
	blocks, err := contexts.Resolve(context.Background(),
		contexts.Static("faq", "Our offices are open on weekdays from nine to five."),
		contexts.Context{Name: "policy", Text: "Refunds need a receipt.", Priority: 90, Required: true},
	)
	if err != nil {
		log.Fatal(err)
	}
	prompt, err := contexts.Assemble(blocks, 12, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(prompt.Stable)
	fmt.Println(prompt.Report[1].Name, prompt.Report[1].Outcome)
	// Output:
	// Refunds need a receipt.
	// faq dropped
}
