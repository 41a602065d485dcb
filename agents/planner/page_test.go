package planner_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func newPlanner(t *testing.T, config planner.Config) *planner.Planner {
	t.Helper()
	p, err := planner.New(config)
	want.NoError(t, err)
	return p
}

// planned has the model write its reply a byte at a time.
func planned(t *testing.T, reply string, history ...runtime.Message) planner.Outcome {
	t.Helper()
	outcome, err := newPlanner(t, planner.Config{Model: script.New(t, script.Say(strings.Split(reply, "")...))}).Plan(t.Context(), "Plan it.", history...)
	want.NoError(t, err)
	return outcome
}

func checks(outcome planner.Outcome) string {
	var all []string
	for _, c := range outcome.Brief {
		all = append(all, fmt.Sprintf("%s@%d %s", c.Value, c.Message, c.Check))
	}
	return strings.Join(all, "; ")
}

const answer = `"final_answer":{"objective":"Move the office","constraints":["- By 14 May"],` +
	`"steps":["1. Pack\nthe desks","Step 2: Ship","Ship",{"step":3,"title":"Unpack","reasoning":"HIDDEN"}],"next_action":"Call the movers"}`

func TestAPlanIsLaidOutInTheUsersLanguage(t *testing.T) {
	for language, expected := range map[string]string{
		"en-GB": "## Move the office\n\n**Constraints**\n\n- By 14 May\n\n**Steps**\n\n1. Pack the desks\n2. Ship\n3. Unpack\n\n**Next action:** Call the movers",
		"de":    "## Move the office\n\n**Vorgaben**\n\n- By 14 May\n\n**Schritte**\n\n1. Pack the desks\n2. Ship\n3. Unpack\n\n**Als Nächstes:** Call the movers",
		"sw":    "## Move the office\n\n- By 14 May\n\n1. Pack the desks\n2. Ship\n3. Unpack\n\n→ Call the movers",
	} {
		outcome := planned(t, `{"reasoning":"HIDDEN","new_plan":false,"language":"`+language+`",`+answer+`}`, runtime.User("We move by 14 May."))
		want.Equal(t, language, outcome.Text, expected)
		want.Equal(t, "title", outcome.Title, "Move the office")
		want.Equal(t, "brief", checks(outcome), "by 14 May@1 kept")
	}
}

func TestEachItemIsShownBeforeTheNextIsWritten(t *testing.T) {
	var shown string
	model := script.New(t, func(_ context.Context, _ *runtime.Request, stream func(string)) (runtime.Reply, error) {
		stream(`{"final_answer":{"objective":"Move","steps":["Pack","Sh`)
		want.Equal(t, "shown so far", shown, "## Move\n\n1. Pack")
		stream(`ip"]}}`)
		return runtime.Reply{}, nil
	})
	for event, err := range newPlanner(t, planner.Config{Model: model}).Stream(t.Context(), "Plan it.") {
		want.NoError(t, err)
		shown += event.Text
	}
	want.Equal(t, "shown", shown, "## Move\n\n1. Pack\n2. Ship")
}

var move = []runtime.Message{
	runtime.User("We move to Leeds, for £18,000."), runtime.Assistant("Shall I book Acme Vans?"),
	runtime.User("Yes. Finance cut it to £15,500, and Priya must approve."),
}

const moveBrief = `"brief":[{"quote":"leeds"},{"quote":"£18,000","replaced_by":"£15,500"},{"quote":"£15,500"},{"quote":"Acme Vans"},` +
	`{"quote":"Priya must approve"},{"quote":"by 9 June"}],`

func TestItemsAreCheckedAgainstTheBrief(t *testing.T) {
	outcome := planned(t, `{`+moveBrief+`"final_answer":{"objective":"Move to Leeds","constraints":["Budget: £18,000","Use Acme Vans"],`+
		`"steps":["Go from £18,000 to £15,500","Insure for £18,000,000"]}}`, move...)
	want.Equal(t, "plan", outcome.Text, "## Move to Leeds\n\n- Budget: £15,500\n- Use Acme Vans\n- And Priya must approve\n\n"+
		"1. Go from ~~£18,000~~ to £15,500\n2. Insure for £18,000,000")
	want.Equal(t, "brief", checks(outcome),
		"Leeds@1 kept; £18,000@1 corrected; £15,500@3 kept; Acme Vans@2 kept; Priya must approve@3 added; by 9 June@0 unsourced")
}

func TestAStringAnswerIsNotAltered(t *testing.T) {
	want.Equal(t, "plan", planned(t, `{`+moveBrief+`"final_answer":"1) Spend £18,000\n1) Go"}`, move...).Text, "1) Spend £18,000\n1) Go")
}

func TestTheRootsTaskIsNoSourceOfFacts(t *testing.T) {
	model := script.New(t, script.Call("plan", `{"task":"Move 2 sites, sign-off within 2 hours, refunds for 30 days, $15,000 in 2027"}`),
		script.Say(`{"final_answer":{"objective":"Move","constraints":["Sign-off within 2 hours","2 sites","Refunds for 30 days","$15,000 in 2027"],"steps":["Wait 2 hours"]}}`))
	tool := newPlanner(t, planner.Config{Model: model}).Tool()
	tool.Show, model.Otherwise = true, script.Say("")
	agent, err := runtime.New(runtime.Config{Model: model, Tools: []runtime.Tool{tool}, Contexts: []contexts.Context{{Name: "policy", Text: "Refund within 30 days."}}})
	want.NoError(t, err)
	result, err := agent.Run(t.Context(), runtime.User("Plan the move of our two sites, with sign-off, for $15k."))
	want.NoError(t, err)
	want.Equal(t, "plan", result.Text, "## Move\n\n- 2 sites\n- Refunds for 30 days\n- $15,000 in 2027\n\n1. Wait 2 hours (?)")
}

func TestOddRepliesLoseNothing(t *testing.T) {
	for reply, expected := range map[string]string{
		`{"final_answer":{"Objective":"Go","constraints":{"seats":85},"Steps":{"1":"Pack","2":"Ship"}}}`:   "## Go\n\n- seats: 85\n\n1. Pack\n2. Ship",
		`{"final_answer":{"plan":{"objective":"Go","steps":["Pack"]}}}`:                                    "## Go\n\n1. Pack",
		`{"final_answer":{"constraints":["12. April"],"steps":["12. April: bis Fr. 9. Mai"]}}`:             "- 12. April\n\n1. 12. April: bis Fr. 9. Mai",
		`{"final_answer":{"steps":["Pay £18,000"]},"brief":[{"quote":"£18,000","replaced_by":"£15,500"}]}`: "1. Pay £18,000\n\n- Finance cut it to £15,500\n- ~~£18,000~~ £15,500",
	} {
		want.Equal(t, reply, planned(t, reply, move...).Text, expected)
	}
	want.Equal(t, "no steps is no plan", planned(t, `{"final_answer":{"objective":"Hello","steps":[]}}`).NoPlan, true)
}

func TestOnlyTheReplacedValueIsCorrected(t *testing.T) {
	outcome := planned(t, `{"brief":[{"quote":"May","replaced_by":"June"},{"quote":"10","replaced_by":"12"}],`+
		`"final_answer":{"steps":["Staff may pack in May, and ship in May","Hold a 10-minute call for 12"]}}`,
		runtime.User("Caf\xe9: 10 of us, in May."), runtime.User("No, 12, in June."))
	want.Equal(t, "plan", outcome.Text, "1. Staff may pack in June, and ship in June\n2. Hold a 10-minute call for 12")
}
