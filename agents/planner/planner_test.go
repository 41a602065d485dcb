package planner_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"testing"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func TestThePromptHasDefaultsThatCanEachBeReplaced(t *testing.T) {
	system := func(config planner.Config) string {
		model := script.New(t, script.Think("", "1. Go"))
		config.Model = model
		p, err := planner.New(config)
		want.NoError(t, err)
		_, err = p.Plan(t.Context(), "Plan it.", runtime.System("You are the front desk."), runtime.User("Hi."))
		want.NoError(t, err)
		return model.Requests()[0].System
	}
	defaults := []string{"expert", "Invent nothing", "objective", "constraints", "3 to 5", "next action"}
	want.In(t, system(planner.Config{}), defaults...)
	replaced := system(planner.Config{System: "You cook.", Instructions: "Use eggs.", ExpectedOutput: "A recipe."})
	want.In(t, replaced, "You cook.\n\nUse eggs.\n\nA recipe.", `one JSON object. "reasoning" is your private notes`, `"final_answer" is`)
	want.NotIn(t, replaced, append(defaults, "front desk")...)
}

func TestAPlanIsNotTakenForAQuestion(t *testing.T) {
	for _, reply := range []string{
		`{"final_answer":"1. Export\n2. Import\nShall I start?"}`,
		`{"final_answer":"1. Export 2. Import. Shall I start?"}`,
		`{"final_answer":"1. Export 2. Open https://example.com/i?id=3 3. Import"}`,
		`{"needs_input":true,"final_answer":{"objective":"Move","steps":["Who packs?","Ship","Unpack"]}}`,
		`{"final_answer":"1. Export\n2. Import\n3. Check\nNext action: is Monday free?\n4. Go","needs_input":"maybe"}`,
	} {
		p, err := planner.New(planner.Config{Model: script.New(t, script.Say(reply))})
		want.NoError(t, err)
		outcome, err := p.Plan(t.Context(), "Plan it.")
		want.NoError(t, err)
		want.Equal(t, reply+" needs input", outcome.NeedsInput, false)
	}
}

func TestAQuestionOrARefusalIsNotSaved(t *testing.T) {
	for reply, expected := range map[string][2]bool{
		`{"needs_input":true,"final_answer":"Tell me:\n1. the date\n2. the budget\n3. the city"}`: {true, false},
		`{"no_plan":true,"final_answer":"Hello!"}`:                                                {false, true},
		`{"no_plan":true,"final_answer":"1. Export\n2. Import\n3. Check"}`:                        {false, false},
	} {
		p, err := planner.New(planner.Config{Model: script.New(t, script.Say(reply)), Plans: plans.NewStore(new(journal.Memory))})
		want.NoError(t, err)
		outcome, err := p.Plan(t.Context(), "Plan it.")
		want.NoError(t, err)
		want.Equal(t, reply, [2]bool{outcome.NeedsInput, outcome.NoPlan}, expected)
		want.Equal(t, reply+" is saved", outcome.Saved != nil, expected == [2]bool{})
	}
}

func TestAStreamedPlanIsStoredByItsLastEvent(t *testing.T) {
	store := plans.NewStore(new(journal.Memory))
	p, err := planner.New(planner.Config{Model: script.New(t, script.Think("", "1. Go")), Plans: store})
	want.NoError(t, err)
	for event, err := range p.Stream(t.Context(), "Plan\n"+strings.Repeat("é", 200)) {
		if want.NoError(t, err); event.Result != nil {
			break
		}
	}
	page, err := store.List(t.Context(), plans.Query{})
	want.NoError(t, err)
	want.Equal(t, "title", page.Plans[0].Title, "Plan "+strings.Repeat("é", 114)+"…")
}

func Example() {
	p, err := planner.New(planner.Config{Model: script.New(nil, script.Think("No destination was given.", "Where are you moving to?"))})
	if err != nil {
		log.Fatal(err)
	}
	outcome, err := p.Plan(context.Background(), "Plan the move.", runtime.User("We move in May."))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(outcome.NeedsInput, outcome.Text)
	// Output: true Where are you moving to?
}
