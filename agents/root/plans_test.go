package root_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

// conversation is a root agent with a plan store, and the history that its client keeps.
type conversation struct {
	t       *testing.T
	ctx     context.Context
	model   *script.Model
	store   *plans.Store
	agent   *runtime.Agent
	history []runtime.Message
}

func converse(t *testing.T, log journal.Log, steps ...script.Step) *conversation {
	c := &conversation{t: t, model: script.New(t, steps...), store: plans.NewStore(log)}
	c.ctx = journal.WithScope(t.Context(), journal.Scope{User: "u", Conversation: "c"})
	c.agent = newRoot(t, root.Config{Model: c.model, Planner: planner.Config{Plans: c.store}})
	return c
}

func (c *conversation) say(text string) *runtime.Result {
	c.history = append(c.history, runtime.User(text))
	result := turn(c.ctx, c.t, c.agent, c.history...)
	c.history = append(c.history, result.Messages...)
	return result
}

func (c *conversation) stored() (all []plans.Plan) {
	page, err := c.store.List(c.ctx, plans.Query{})
	want.NoError(c.t, err)
	return page.Plans
}

func TestAQuestionIsShownButNotSaved(t *testing.T) {
	for _, question := range []script.Step{
		script.Think("", "Where are you moving to?"),
		script.Think("", "I need one detail.\n\nWhere are you moving to?"),
		script.Say(`{"final_answer":"Please tell me:\n- Where to\n- The date","needs_input":true}`),
		script.Say(`{"final_answer":"1. Where to?\n2. When?","needs_input":true}`),
	} {
		c := converse(t, new(journal.Memory), callPlan, question, callPlan, writePlan)
		result := c.say("Plan our move.")
		want.Equal(t, "stop", result.Stop, runtime.StopNeedsInput)
		want.In(t, result.Text, "Where")
		want.Equal(t, "stored plans", len(c.stored()), 0)

		c.say("To Lisbon.")
		want.In(t, text(c.model.Requests()[3]), "Where", "To Lisbon.")
		want.Equal(t, "version", c.stored()[0].Version, 1)
	}
}

func TestThePlannerRevisesTheCurrentPlanAndAFailureLeavesItAlone(t *testing.T) {
	allReasoning := script.Reply(runtime.Reply{Text: "<think>Perhaps audit first, then", Truncated: true})
	c := converse(t, new(journal.Memory), callPlan, writePlan, callPlan, script.Think(secret, "1. Go"),
		callPlan, allReasoning, allReasoning, script.Say("That did not work."))
	c.say("Plan it.")
	c.say("Shorter.")
	for _, request := range c.model.Requests()[2:4] {
		want.In(t, request.System, "## Plan: rollout plan (v1)\n"+thePlan)
	}
	want.In(t, c.say("Again.").Messages[1].Text, "no usable answer")
	plan := c.stored()[0]
	want.Equal(t, "version", plan.Version, 2)
	want.Equal(t, "content", plan.Content, "1. Go")
}

func TestARevisionKeepsTheTitleAndAnIdenticalOneTheVersion(t *testing.T) {
	c := converse(t, new(journal.Memory), callPlan, writePlan, script.Call("plan", `{"task":"Show it again"}`), writePlan)
	c.ctx = runtime.WithContexts(c.ctx, contexts.Static("plan", "The customer is on the Team plan."))
	c.say("Plan it.")
	want.Equal(t, "reply", c.say("Again.").Text, thePlan+"\n\n(The plan is unchanged.)")
	want.Equal(t, "plan", fmt.Sprint(c.stored()[0].Title, c.stored()[0].Version), "rollout plan1")
}

func TestParallelPlansOfOneTurnAreBothSaved(t *testing.T) {
	var reading sync.WaitGroup
	reading.Add(2)
	together := func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		reading.Done()
		reading.Wait()
		return script.Think("", request.Messages[0].Text)(ctx, request, stream)
	}
	c := converse(t, new(journal.Memory), script.Reply(runtime.Reply{Calls: []runtime.ToolCall{
		{Name: "plan", Arguments: `{"task":"EU"}`}, {Name: "plan", Arguments: `{"task":"US"}`},
	}}), together, together)
	want.NotIn(t, c.say("Plan both.").Text, "not saved")
	want.Equal(t, "stored plans", len(c.stored()), 2)
}

func TestAPlanFromEditedTurnsIsNotInjected(t *testing.T) {
	c := converse(t, new(journal.Memory), callPlan, writePlan, callPlan, script.Think("", "1. Fly"))
	c.say("Plan a move to Lisbon.")
	c.history = nil
	c.say("Plan a move to Oslo.")
	for _, request := range c.model.Requests()[2:] {
		want.NotIn(t, text(request), "## Plan", "Export")
	}
	want.Equal(t, "content", c.stored()[0].Content, "1. Fly")
}

func TestAnEditMadeWhilePlanningIsNotOverwritten(t *testing.T) {
	var c *conversation
	c = converse(t, new(journal.Memory), callPlan, writePlan, callPlan,
		func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
			_, err := c.store.Update(c.ctx, c.stored()[0].ID, plans.Patch{Content: new("By hand.")})
			want.NoError(t, err)
			return script.Think("", "1. Go")(ctx, request, stream)
		})
	c.say("Plan it.")
	want.In(t, c.say("Shorter.").Text, "1. Go\n\n", "not saved")
	want.Equal(t, "kept", slices.ContainsFunc(c.stored(), func(p plans.Plan) bool { return p.Content == "By hand." }), true)
}
