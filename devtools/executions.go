package devtools

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

// executionView is an execution with what the pages derive from it.
type executionView struct{ executor.Execution }

// Done counts the completed steps.
func (x executionView) Done() (done int) {
	for _, step := range x.Steps {
		if step.Status == executor.StepCompleted {
			done++
		}
	}
	return done
}

// Took is zero until the execution has finished.
func (x executionView) Took() time.Duration {
	if x.CompletedAt == nil {
		return 0
	}
	return x.CompletedAt.Sub(x.CreatedAt)
}

// Asking returns the steps whose calls wait for approval.
func (x executionView) Asking() []executor.Step {
	return slices.DeleteFunc(slices.Clone(x.Steps), func(s executor.Step) bool { return !s.AwaitsApproval() })
}

// AsksOperator is false if only the user can approve what waits.
func (x executionView) AsksOperator() bool {
	return slices.ContainsFunc(x.Asking(), func(s executor.Step) bool { return s.Call.Approval == runtime.ApprovalOperator })
}

// stepState is a step's status, in the dashboard's words.
func stepState(step executor.Step) string {
	if step.AwaitsApproval() {
		return "waiting"
	}
	return string(step.Status)
}

func (d *dashboard) executions(ctx context.Context, query executor.Query) (views []executionView, next string, err error) {
	found, err := d.svc.Executions().List(ctx, query)
	for _, x := range found.Executions {
		views = append(views, executionView{x})
	}
	return views, found.Next, err
}

type executionListPage struct {
	Status, Next string
	Executions   []executionView
}

func (d *dashboard) executionList(r *http.Request) (page executionListPage, err error) {
	page.Status = r.FormValue("status")
	query := executor.Query{Status: executor.Status(page.Status), Cursor: r.FormValue("cursor"), Limit: 25}
	page.Executions, page.Next, err = d.executions(r.Context(), query)
	return page, err
}

type executionPage struct {
	executionView
	Graph graph
}

func (d *dashboard) execution(r *http.Request) (executionPage, error) {
	x, err := d.svc.Executions().Get(r.Context(), r.PathValue("id"))
	return executionPage{executionView{x}, newGraph(x.Steps)}, err
}

func (d *dashboard) cancel(r *http.Request) (string, error) {
	x, err := d.svc.Executions().Cancel(r.Context(), r.PathValue("id"))
	return "executions/" + x.ID, err
}

// resolve takes the note as the result of an action that happened, and else as the reason that it failed.
func (d *dashboard) resolve(r *http.Request) (string, error) {
	resolution, note := executor.Resolution{Status: executor.StepStatus(r.FormValue("status"))}, strings.TrimSpace(r.FormValue("note"))
	switch {
	case resolution.Status == executor.StepFailed:
		resolution.Error = valid(note)
	case resolution.Status != executor.StepCompleted || note == "":
	case jsontext.Value(note).IsValid():
		resolution.Result = jsontext.Value(note)
	default:
		resolution.Result = plans.Text(note)
	}
	x, err := d.svc.Executions().Resolve(r.Context(), r.PathValue("id"), r.FormValue("step"), resolution)
	return "executions/" + x.ID, err
}

func stepTitle(step executor.Step) string { return cmp.Or(step.Description, step.Tool, step.ID) }
