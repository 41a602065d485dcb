package server_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/approval"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

var askPlanner, runIt = script.Call("plan", `{"task":"Plan it"}`), script.Call("execute", `{"goal":"Run it"}`)

// planned is the planner's reply, after fields such as "new_plan".
func planned(fields, objective, constraint string, steps ...string) script.Step {
	return script.Say(fmt.Sprintf(`{"language":"en",%s"final_answer":{"objective":%q,"constraints":[%q],"steps":["%s"]}}`,
		fields, objective, constraint, strings.Join(steps, `","`)))
}

func graph(steps ...string) script.Step {
	return script.Say(`{"steps":[` + strings.Join(steps, ",") + `]}`)
}

func callFor(planStep int, tool, params string) string {
	return fmt.Sprintf(`{"id":"s%d","planStep":%[1]d,"description":"Do it","tool":%q,"params":%s}`, planStep, tool, params)
}

// team is a customer in a conversation, and an operator beside it.
type team struct {
	client
	talk  func(string) string
	shop  *shop
	model *script.Model
}

func onBothFacesWith(t *testing.T, adjust func(*service.Config), steps []script.Step, test func(*testing.T, team)) {
	onBothFaces(t, func(t *testing.T, face func(client) func(string) string) {
		shop := openShop(t)
		config := shop.config(t)
		config.Executor.Verify, config.Executor.MaxReplans = new(false), new(0)
		adjust(&config)
		c, model := startScripted(t, config, steps...)
		model.Otherwise = okay
		test(t, team{c.working(), face(c.with("X-User-Id", "ann", "X-Conversation-Id", "c1")), shop, model})
	})
}

func asItIs(*service.Config)              {}
func withoutTools(config *service.Config) { config.Tools = nil }
func withReview(config *service.Config)   { config.Planner.Approval = "operator" }

// plans returns the stored ones, oldest first.
func (w team) plans() []plans.Plan {
	page, err := w.service.Plans().Store.List(w.asOperator(), plans.Query{})
	want.NoError(w.t, err)
	slices.Reverse(page.Plans)
	return page.Plans
}

func (w team) asOperator() context.Context {
	return journal.WithScope(w.t.Context(), journal.Scope{Operator: true})
}

func (w team) decide(verb, id string, version int) {
	w.do("POST /api/plans/"+id+"/"+verb, fmt.Sprintf(`{"version":%d,"reason":"INTERNAL"}`, version)).is(http.StatusOK)
}

func (w team) waiting() (all string) {
	for _, request := range decode[approval.Page](w.t, w.do("GET /api/approvals", "").body).Requests {
		all += fmt.Sprintf("%s %s%s;", request.Kind, request.Tool, []byte(request.Arguments))
	}
	return all
}

// until returns the plan once it reads like this, as in "done todo/waiting person".
func (w team) until(id, standing string) plans.Plan {
	w.t.Helper()
	for change, err := range w.service.Plans().Watch(w.asOperator(), id, 0) {
		want.NoError(w.t, err)
		var statuses []string
		for _, step := range change.Plan.Steps {
			statuses = append(statuses, string(step.Status))
		}
		if x := change.Plan.Execution; strings.TrimSpace(strings.Join(statuses, " ")+"/"+x.Status+" "+x.WaitingFor) == standing {
			return change.Plan
		}
	}
	panic("unreachable")
}

func (w team) lastPrompt() string { return promptOf(w.model.Requests()[len(w.model.Requests())-1]) }

func TestAPendingOrRejectedPlanDoesNotRunAndTheBotKnowsWhy(t *testing.T) {
	byHand, goal := script.Call("refund", `{"order":"7"}`), script.Call("execute", `{"goal":"Refund 8","plan":"none"}`)
	steps := []script.Step{askPlanner, planned("", "Refund", "Order 7", "Refund it"), okay, runIt, okay, runIt, byHand, goal, graph(callFor(0, "refund", `{"order":"8"}`))}
	onBothFacesWith(t, withReview, steps, func(t *testing.T, w team) {
		want.In(t, w.talk("Plan the refund of order 7"), "The plan is waiting for approval.")
		want.In(t, w.talk("run it"), "still waiting for approval, so it has not been run")
		w.decide("reject", w.plans()[0].ID, 1)
		want.In(t, w.talk("run it anyway"), "was rejected, so it has not been run")
		want.In(t, promptOf(w.model.Requests()[5]), "Approval of this version: rejected")
		want.NotIn(t, promptOf(w.model.Requests()[5]), "INTERNAL")
		want.Equal(t, "requests", w.waiting(), `call refund{"order":"8"};call refund{"order":"7"};`)
		want.Equal(t, "calls", w.shop.log(), "")
	})
}

func TestADirectWriteWaitsWhileThePlanIsRejected(t *testing.T) {
	onBothFacesWith(t, asItIs, []script.Step{askPlanner, planned("", "Refund", "Order 7", "Refund it"), okay, refundSeven}, func(t *testing.T, w team) {
		w.talk("Plan the refund of order 7")
		w.decide("reject", w.plans()[0].ID, 1)
		w.talk("do it")
		want.Equal(t, "requests", w.waiting()+w.shop.log(), `call refund{"order":"7"};`)
	})
}

func TestTheCallsOfAnApprovedPlanWaitToBeSeenTogether(t *testing.T) {
	steps := []script.Step{askPlanner, planned("", "Refund", "Only order 25", "Refund order 25", "Nothing else"), okay, runIt,
		graph(callFor(1, "refund", `{"order":"400"}`), callFor(2, "flaky", `{}`))}
	onBothFacesWith(t, asItIs, steps, func(t *testing.T, w team) {
		w.talk("Plan the refund of only order 25")
		plan := w.plans()[0]
		w.decide("approve", plan.ID, 1)
		w.talk("run it")
		want.In(t, promptOf(w.model.Requests()[3]), "Approval of this version: approved")
		want.Equal(t, "requests", w.waiting(), `call refund{"order":"400"};call flaky{};`)
		x := decode[executor.Execution](t, w.do("GET /api/executions/"+w.until(plan.ID, "todo todo/waiting approval").Execution.ID, "").body)
		w.decide("reject", x.ID, x.Version)
		w.until(plan.ID, "todo todo/failed")
		want.Equal(t, "calls and requests", w.shop.log()+w.waiting(), "")
	})
}

func TestTheBotTicksAStepAndARevisionKeepsIt(t *testing.T) {
	steps := []script.Step{
		askPlanner, planned("", "Move 40 users", "40 users", "Export the accounts", "Warn the team", "Import 40 users"),
		script.Call("update_step", `{"step":1,"status":"done"}`), script.Call("update_step", `{"step":2,"status":"done"}`), okay,
		askPlanner, planned("", "Move 25 users", "25 users", "Warn the whole team", "Import 25 users"),
	}
	onBothFacesWith(t, withoutTools, steps, func(t *testing.T, w team) {
		w.talk("Plan the move of 40 users")
		want.Equal(t, "tools with no plan", len(w.model.Requests()[0].Tools), 1)
		w.decide("approve", w.plans()[0].ID, 1)
		w.talk("I have done the first two")
		want.Equal(t, "still approved", w.until(w.plans()[0].ID, "done done todo/").Approved, true)

		want.In(t, w.talk("Make it 25 users"), "1. Export the accounts\n2. Warn the team\n3. Import 25 users", "v1 → v2", "~~40 users~~", "＋ 25 users")
		want.In(t, w.lastPrompt(), "Steps with status done: 1, 2.")
		revised := w.until(w.plans()[0].ID, "done done todo/")
		want.Equal(t, "title", revised.Title, "Move 25 users")
		want.Equal(t, "constraints", fmt.Sprint(len(revised.Constraints), revised.Constraints[0].Text), "125 users")
		want.Equal(t, "it cites a later message", *revised.Constraints[0].Message >= 4, true)
	})
}

func TestPlanningSomethingElseStartsAnotherPlan(t *testing.T) {
	steps := []script.Step{
		askPlanner, planned("", "Roll out SSO", "40 users", "Stage it"),
		askPlanner, planned(`"new_plan":true,`, "Hold an offsite", "12 people", "Book a room"),
		askPlanner, planned(`"new_plan":false,"revises":1,`, "Roll out SSO", "40 users", "Stage it", "Train staff"),
		script.Call("update_step", `{"plan":2,"step":1,"status":"done"}`),
	}
	onBothFacesWith(t, withoutTools, steps, func(t *testing.T, w team) {
		w.talk("Plan SSO for 40 users")
		want.NotIn(t, w.talk("Plan an offsite for 12 people"), "40 users", "→ v")
		w.talk("Add training to the SSO plan")
		w.talk("The room is booked")
		both := w.plans()
		want.Equal(t, "plans", fmt.Sprintf("%d: %s v%d, %s v%d", len(both), both[0].Title, both[0].Version, both[1].Title, both[1].Version), "2: Roll out SSO v2, Hold an offsite v1")
		want.Equal(t, "the offsite's step", both[1].Steps[0].Status, plans.Done)
		want.Equal(t, "the first message", *both[0].Constraints[0].Message, 0)
	})
}

func TestAPlanRunsOnceTicksItsStepsAndWaitsForAPersons(t *testing.T) {
	steps := []script.Step{askPlanner, planned("", "Refund", "Two orders", "Refund order 7", "Get the manager's signature", "Refund order 8"), okay, runIt,
		graph(callFor(1, "refund", `{"order":"7"}`), callFor(3, "refund", `{"order":"8"}`))}
	onBothFacesWith(t, asItIs, steps, func(t *testing.T, w team) {
		w.talk("Plan the refund of two orders")
		w.talk("run it")
		plan := w.until(w.plans()[0].ID, "done todo todo/waiting person")
		want.Equal(t, "requests", w.waiting(), "step ;")
		w.do("PATCH /api/plans/"+plan.ID+"/steps/s2", `{"status":"done"}`).is(http.StatusOK)
		w.until(plan.ID, "done done done/completed")
		w.do("POST /api/executions", fmt.Sprintf(`{"planId":%q,"version":1}`, plan.ID)).is(http.StatusAccepted, plan.Execution.ID, `"status":"completed"`)
		want.Equal(t, "calls", w.shop.log(), `/refund ann {"order":"7"};/refund ann {"order":"8"};`)
	})
}

func TestRunningAPlanAgainResumesAndRepeatsNoWrite(t *testing.T) {
	shop, failures := openShop(t), 1
	config := shop.config(t)
	config.Executor.Verify, config.Executor.MaxReplans = new(false), new(0)
	config.Go.Tools = []runtime.Tool{runtime.NewTool("notify", "", func(context.Context, struct{}) (string, error) {
		if failures--; failures >= 0 {
			return "", runtime.ErrOutcomeUnknown
		}
		return "sent", nil
	})}
	calls := graph(callFor(1, "refund", `{"order":"7"}`), callFor(2, "notify", `{}`))
	c, model := startScripted(t, config, calls, calls, okay)
	w := team{client: c.working()}
	id := decode[plans.Plan](t, c.do("POST /api/plans", `{"title":"Refund","content":"1. Refund order 7\n2. Tell them"}`).body).ID
	run := fmt.Sprintf(`{"planId":%q,"version":1}`, id)
	c.do("POST /api/executions", run).is(http.StatusAccepted)
	first := w.until(id, "done doing/waiting resolution").Execution.ID
	c.do("POST /api/executions/"+first+"/cancel", "").is(http.StatusOK)
	c.do("POST /api/executions", run).is(http.StatusConflict, "resolve it first")
	c.do("POST /api/executions/"+first+"/steps/s2/resolve", `{"status":"failed"}`).is(http.StatusOK)

	second := c.settle("", c.do("POST /api/executions", run).is(http.StatusAccepted).body)
	want.In(t, promptOf(model.Requests()[1]), "1 (done): Refund order 7", `{"receipt":1}`)
	w.decide("approve", second.ID, second.Version)
	w.until(id, "done done/completed")
	want.Equal(t, "refunds", strings.Count(shop.log(), "/refund"), 1)
}
