package devtools

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/service/traces"
)

// planView is a plan with what the pages derive from it.
type planView struct{ plans.Plan }

// State is the plan's approval, in the dashboard's words.
func (p planView) State() string {
	switch state := p.Metadata.Text(plans.ApprovalKey); state {
	case plans.Pending:
		return "waiting"
	case "":
		return "draft"
	default:
		return state
	}
}

// Open reports whether this version can still be decided.
func (p planView) Open() bool { return p.State() == "waiting" || p.State() == "draft" }

// Runnable reports whether this version may run, and has not or has stopped short.
func (p planView) Runnable() bool {
	x := p.Execution
	return (p.Approved || p.State() == "draft") && (x.Version != p.Version || x.Status == string(executor.Failed) || x.Status == string(executor.Cancelled))
}

// Finished counts the steps that are done or skipped.
func (p planView) Finished() (finished int) {
	for _, step := range p.Steps {
		if step.Status.Finished() {
			finished++
		}
	}
	return finished
}

// OfExecution reports whether this is the plan of an execution, which has the same id.
func (p planView) OfExecution() bool { return p.Metadata.Text("executionId") == p.ID }

func planViews(list []plans.Plan) []planView {
	views := make([]planView, len(list))
	for i, plan := range list {
		views[i].Plan = plan
	}
	return views
}

type planListPage struct {
	Tab, Next string
	Plans     []planView
}

func (d *dashboard) planList(r *http.Request) (planListPage, error) {
	tab, query := r.FormValue("tab"), plans.Query{Cursor: r.FormValue("cursor")}
	if tab != "" {
		query.Metadata = map[string]string{plans.ApprovalKey: tab}
	}
	found, err := d.svc.Plans().List(r.Context(), query)
	return planListPage{tab, found.Next, planViews(found.Plans)}, err
}

// maxVersionsShown keeps the page short. An older version can still be opened by its number.
const maxVersionsShown = 100

type planPage struct {
	planView               // the newest version
	Shown    planView      // the version asked for
	Versions []versionView // newest first
	Older    int           // how many more there are
	Diff     *diffView
	Run      string // the trace of the run that wrote it, if a planner did
	Said     said
}

type versionView struct{ plans.Version }

// Decided reports a version that was approved or rejected.
func (v versionView) Decided() bool { return v.Approval != "" && v.Approval != plans.Pending }

type diffView struct {
	From, To     int
	FromApproved bool
	Lines        []diffLine
}

type diffLine struct{ Kind, Sign, Text string }

func (d *dashboard) plan(r *http.Request) (page planPage, err error) {
	ctx, store, id := r.Context(), d.svc.Plans().Store, r.PathValue("id")
	if page.Plan, err = store.Get(ctx, id); err != nil {
		return page, err
	}
	page.Shown = page.planView
	if version := number(r, "version"); version != 0 && version != page.Version {
		if page.Shown.Plan, err = store.At(ctx, id, version); err != nil {
			return page, err
		}
	}
	versions, err := store.Versions(ctx, id)
	if err != nil {
		return page, err
	}
	at := func(number int) plans.Version {
		if i := slices.IndexFunc(versions, func(v plans.Version) bool { return v.Number == number }); i >= 0 {
			return versions[i]
		}
		return plans.Version{}
	}
	page.Older = max(len(versions)-maxVersionsShown, 0)
	for _, version := range slices.Backward(versions[page.Older:]) {
		page.Versions = append(page.Versions, versionView{version})
	}
	shown, owner := at(page.Shown.Version), journal.Scope{Tenant: journal.ScopeOf(ctx).Tenant, User: page.User, Conversation: page.Conversation}
	if shown.Run != "" {
		page.Run = traces.ID(owner, shown.Run)
	}
	if page.Said, err = d.said(journal.WithScope(ctx, owner), page.Shown.Plan, shown.Time, page.Run); err != nil || r.FormValue("tab") != "diff" {
		return page, err
	}
	diff, err := store.Diff(ctx, id, number(r, "from"), page.Shown.Version)
	page.Diff = &diffView{diff.From, diff.To, at(diff.From).Approval == plans.Approved, diffLines(diff.Unified)}
	return page, err
}

// tick takes a button's value, which is a status and a step's id.
func (d *dashboard) tick(r *http.Request) (string, error) {
	status, step, _ := strings.Cut(r.FormValue("tick"), " ")
	plan, err := d.svc.Plans().SetStep(r.Context(), r.PathValue("id"), step, plans.Status(status))
	return "plans/" + plan.ID, err
}

// runPlan starts the version on show, and stays with the plan, whose steps show the progress.
func (d *dashboard) runPlan(r *http.Request) (string, error) {
	_, err := d.svc.Executions().Start(r.Context(), executor.Request{PlanID: r.PathValue("id"), Version: number(r, "version")})
	return "plans/" + r.PathValue("id"), err
}

func diffLines(unified string) (lines []diffLine) {
	kinds := map[byte]string{'+': "added", '-': "removed", ' ': "same"}
	_, hunks, _ := strings.Cut(unified, "@@\n")
	for line := range strings.Lines(hunks) {
		if kind := kinds[line[0]]; kind != "" {
			lines = append(lines, diffLine{kind, line[:1], strings.TrimSuffix(line[1:], "\n")})
		} else {
			lines = append(lines, diffLine{Kind: "gap", Sign: "⋯"})
		}
	}
	return lines
}

// number reads a field of the query or the form. One that is absent or malformed is 0.
func number(r *http.Request, name string) int {
	n, _ := strconv.Atoi(r.FormValue(name))
	return n
}

func decide(section string, decision func(ctx context.Context, id string, version int, reason string) (plans.Plan, error)) func(*http.Request) (string, error) {
	return func(r *http.Request) (string, error) {
		plan, err := decision(r.Context(), r.PathValue("id"), number(r, "version"), r.FormValue("reason"))
		return section + plan.ID, err
	}
}

func (d *dashboard) restore(r *http.Request) (string, error) {
	plan, err := d.svc.Plans().Restore(r.Context(), r.PathValue("id"), number(r, "version"))
	return "plans/" + plan.ID, err
}
