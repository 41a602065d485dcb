package devtools

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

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

type planPage struct {
	planView            // the newest version
	Shown    planView   // the version asked for
	Versions []planView // newest first, each with its writer and its last metadata
	Diff     *diffView
	Run      string // the trace of the run that wrote it, if a planner did
}

type diffView struct {
	From, To     int
	FromApproved bool
	Lines        []diffLine
}

type diffLine struct{ Kind, Sign, Text string }

func (d *dashboard) plan(r *http.Request) (page planPage, err error) {
	revisions, err := d.svc.Plans().Store.Revisions(r.Context(), r.PathValue("id"))
	if err != nil {
		return page, err
	}
	for _, revision := range revisions {
		if last := len(page.Versions) - 1; last >= 0 && page.Versions[last].Version == revision.Version {
			page.Versions[last].Metadata, page.Versions[last].Approved = revision.Metadata, revision.Approved
		} else {
			page.Versions = append(page.Versions, planView{revision})
		}
	}
	slices.Reverse(page.Versions)
	page.planView, page.Shown = page.Versions[0], page.Versions[0]
	if version := number(r, "version"); version != 0 {
		if page.Shown = page.at(version); page.Shown.Version == 0 {
			return page, fmt.Errorf("version %d of the plan was %w", version, journal.ErrNotFound)
		}
	}
	run, err := d.svc.Plans().PlannedIn(r.Context(), page.ID, page.Shown.Version)
	if err != nil {
		return page, err
	} else if run != "" {
		page.Run = traces.ID(journal.Scope{Tenant: journal.ScopeOf(r.Context()).Tenant, User: page.User, Conversation: page.Conversation}, run)
	}
	if r.FormValue("tab") == "diff" {
		diff, err := d.svc.Plans().Diff(r.Context(), page.ID, number(r, "from"), page.Shown.Version)
		if err != nil {
			return page, err
		}
		page.Diff = &diffView{diff.From, diff.To, page.at(diff.From).Approved, diffLines(diff.Unified)}
	}
	return page, nil
}

func (p planPage) at(version int) planView {
	if i := slices.IndexFunc(p.Versions, func(v planView) bool { return v.Version == version }); i >= 0 {
		return p.Versions[i]
	}
	return planView{}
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
