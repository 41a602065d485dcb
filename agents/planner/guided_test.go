package planner_test

import (
	"context"
	"strings"
	"testing"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/internal/localmodel"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

// noting is a guided model that takes the given notes on each message, and plans with one stale step.
func noting(t *testing.T, notes map[string]string) *script.Model {
	model := script.New(t)
	model.ModelInfo.Guided = true
	model.Otherwise = func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		reply := `{"language":"en","final_answer":{"objective":"Go","steps":["Fly to Oslo"]}}`
		if request.Format == nil {
			_, message, _ := strings.Cut(request.Messages[len(request.Messages)-1].Text, "User: ")
			reply = notes[message]
		}
		return script.Say(reply)(ctx, request, stream)
	}
	return model
}

var (
	trip = []runtime.Message{
		runtime.User("I need a flight from Rome to Oslo on 3 May."), runtime.Assistant("Norwegian flies at 9:30."),
		runtime.User("Fine."), runtime.Assistant("There is also a Hertz car."),
		runtime.User("No car. Make it Bergen, ref X99."), runtime.User("I also need a hotel from 5 May."),
	}
	tripNotes = map[string]string{
		trip[0].Text: "wants a flight\n\"Rome\" departure place\n\"Oslo\" destination place\n\"3 May\" date\n\"first class\" seat type",
		trip[1].Text: "gives details\n\"Norwegian\" airline name\n\"9:30\" time", trip[2].Text: "agrees",
		trip[4].Text: "changes details\n\"Bergen\" new destination", trip[5].Text: "wants a hotel\n\"5 May\" date",
		"Make it 6 May.": "changes details\n\"6 May\" date",
	}
)

func TestAGuidedModelIsBriefedMessageByMessage(t *testing.T) {
	model := noting(t, tripNotes)
	outcome, err := newPlanner(t, planner.Config{Model: model, Budget: runtime.Budget{History: 110}}).Plan(t.Context(), "Plan it.", trip...)
	want.NoError(t, err)
	want.Equal(t, "brief", checks(outcome),
		"Rome@1 added; Oslo@1 corrected; 3 May@1 added; Norwegian@2 added; 9:30@2 added; Bergen@5 added; X99@5 added; 5 May@6 added")
	want.In(t, outcome.Text, "- Departure place: Rome\n", "X99\n", "1. Fly to Bergen")
	want.NotIn(t, outcome.Text, "Oslo", "Hertz", "first class")

	requests := model.Requests()
	last := requests[len(requests)-1]
	want.In(t, last.System, "left out")
	want.In(t, last.Messages[len(last.Messages)-1].Text, "Rome", "9:30", "Bergen")
}

func TestARevisionPaysOnlyForNewMessagesAndKeepsAPersonsEdit(t *testing.T) {
	model, store := noting(t, tripNotes), plans.NewStore(new(journal.Memory))
	p := newPlanner(t, planner.Config{Model: model, Plans: store})
	calls := func(user string, history ...runtime.Message) (planner.Outcome, int) {
		before := len(model.Requests())
		outcome, err := p.Plan(journal.WithScope(t.Context(), journal.Scope{User: user, Conversation: "c"}), "Plan it.", history...)
		want.NoError(t, err)
		return outcome, len(model.Requests()) - before
	}
	first, paid := calls("ann", trip...)
	edited := strings.Replace(first.Text, "Departure place: Rome", "Leave from Milan", 1)
	_, err := store.Update(journal.WithScope(t.Context(), journal.Scope{User: "ann"}), first.Saved.ID, plans.Patch{Content: &edited})
	want.NoError(t, err)

	revised, paidAgain := calls("ann", append(trip[:6:6], runtime.Assistant(first.Text), runtime.User("Make it 6 May."))...)
	want.Equal(t, "calls for which plan, the new message and the plan", paidAgain, 3)
	want.In(t, revised.Text, "Leave from Milan", "3 May", "6 May")
	want.NotIn(t, revised.Text, "Rome", "5 May")

	_, paidByAnother := calls("bob", trip...)
	want.Equal(t, "another user's calls", paidByAnother, paid)
}

func TestAShortConversationCostsAGuidedModelOneCall(t *testing.T) {
	model := script.New(t, script.Say(`{"language":"es","final_answer":{"objective":"Migrar","constraints":["85 usuarios"],`+
		`"steps":["Invitar a 120 usuarios. 2. Exportar.","Importar","next_action:"]}}`))
	model.ModelInfo.Guided = true
	outcome, err := newPlanner(t, planner.Config{Model: model}).Plan(t.Context(), "Serán 85 usuarios. Haz un plan.", runtime.User("Somos 120 usuarios, con 900 euros."))
	want.NoError(t, err)
	want.Equal(t, "plan", outcome.Text,
		"## Migrar\n\n**Condiciones**\n\n- 85 usuarios\n- Con 900 euros\n\n**Pasos**\n\n1. Invitar a 85 usuarios.\n2. Exportar.\n3. Importar")
	want.In(t, string(model.Requests()[0].Format.Schema), `"minItems":3`, `"maxLength"`)
}

func TestAGuidedPlanGetsNeitherAnOldDateNorTodays(t *testing.T) {
	model := script.New(t, script.Say(`{"final_answer":{"constraints":["10 June 2031","Date: 2 January 2031"],"steps":["Go"]}}`))
	model.ModelInfo.Guided = true
	outcome, err := newPlanner(t, planner.Config{Model: model}).Plan(t.Context(), "Make it 10 June instead.", runtime.User("We move on 3 May."))
	want.NoError(t, err)
	want.Equal(t, "plan", outcome.Text, "- 10 June 2031\n\n1. Go")
}

func TestAMentionOfAPlaceReplacesNoNamedOne(t *testing.T) {
	for message, note := range map[string]string{"Is there wifi at the hotel?": `"at the hotel" place`, "Which airport is best": `"airport" place`} {
		notes := map[string]string{trip[0].Text: tripNotes[trip[0].Text], message: "asks\n" + note}
		outcome, err := newPlanner(t, planner.Config{Model: noting(t, notes)}).Plan(t.Context(), "Plan it.", trip[0], runtime.User(message), runtime.User("Hm."))
		want.NoError(t, err)
		want.In(t, outcome.Text, "1. Fly to Oslo")
	}
}

func TestAUserCanWithdrawAConstraint(t *testing.T) {
	outcome, err := newPlanner(t, planner.Config{Model: noting(t, tripNotes)}).Plan(t.Context(), "Forget Norwegian.", trip...)
	want.NoError(t, err)
	want.NotIn(t, outcome.Text, "Norwegian")
	want.In(t, outcome.Text, "Rome")
}

func TestTheLocalEngineKeepsASlotForEachPrompt(t *testing.T) {
	model := noting(t, tripNotes)
	p := newPlanner(t, planner.Config{Model: model})
	_, err := p.Plan(t.Context(), "Plan it.", trip...)
	want.NoError(t, err)
	requests := model.Requests()
	for i, prompt := range []string{requests[len(requests)-1].System, p.Tool().Cue.Question, requests[0].System} {
		want.Equal(t, prompt, strings.HasPrefix(prompt, localmodel.Openings[i]), true)
	}
}

func TestAShortPlanHasTheUsersConstraintsAndNoOthers(t *testing.T) {
	model := script.New(t, script.Say(`{"language":"en","final_answer":{"constraints":["Time zone: UTC","Sites: 3 offices","Security signs off"],"steps":["Go"]}}`))
	model.ModelInfo.Guided = true
	outcome, err := newPlanner(t, planner.Config{Model: model}).Plan(t.Context(), "Plan the big one, please.",
		runtime.User("We have two environments, three offices, and security needs sign-off. We will be moving all of it next month for 40 users."))
	want.NoError(t, err)
	want.In(t, outcome.Text, "- Sites: 3 offices\n- Security signs off\n- We have two environments\n")
	want.Equal(t, "mentions", strings.Count(outcome.Text, "next month"), 1)
	want.NotIn(t, outcome.Text, "UTC")
	want.Equal(t, "temperature", *model.Requests()[0].Temperature, 0.2)
}

func TestAShortConversationsRevisionIsOneCallWithRoomForMoreSteps(t *testing.T) {
	model := script.New(t, script.Say(`{"final_answer":{"steps":["Go"]}}`))
	model.ModelInfo.Guided = true
	_, err := newPlanner(t, planner.Config{Model: model}).Plan(t.Context(), "Add a step.",
		trip[0], trip[2], runtime.User("Plan it."), runtime.Assistant("## Fly\n\n1. Go"))
	want.NoError(t, err)
	want.In(t, string(model.Requests()[0].Format.Schema), `"maxItems":12`)
}

func TestANewValueReplacesOnlyItsPartOfASloppyNote(t *testing.T) {
	for _, c := range []struct{ first, firstNote, then, thenNote, brief string }{
		{"Come at 9:15 am this Friday.", `"9:15 am this Friday" time and date`, "Make it 2 pm.", `"2 pm" time`, "this Friday@1 added; 9:15 am@1 replaced; 2 pm@2 added"},
		{"See the flat on 2nd of May.", `"flat on 2nd of May" place`, "Make it the 4th.", `"the 4th" date`, "2nd of May@1 replaced; the 4th@2 added"},
		{"We leave from Cork.", `"Cork" departure place`, "The first stop is Sligo.", `"first stop" departure place`, "Cork@1 replaced; Sligo@2 added"},
		{"Meet in Cork at 5 o’clock in the evening.", "\"Cork\" place\n\"5 o'clock in the evening\" time", "Try Sligo.", `"Sligo" place`,
			"Cork@1 replaced; 5 o’clock in the evening@1 added; Sligo@2 added"},
	} {
		model := noting(t, map[string]string{c.first: "gives details\n" + c.firstNote, c.then: "changes details\n" + c.thenNote})
		outcome, err := newPlanner(t, planner.Config{Model: model}).Plan(t.Context(), "Plan it.", runtime.User(c.first), runtime.User(c.then), runtime.User("Hm."))
		want.NoError(t, err)
		want.Equal(t, c.first, checks(outcome), c.brief)
	}
}
