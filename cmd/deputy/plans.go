package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/service"
)

type plansCommand struct {
	List    listPlans   `cmd:"" help:"List plans, newest first."`
	Show    showPlan    `cmd:"" help:"Print a plan."`
	Step    setStep     `cmd:"" help:"Tick a step of a plan."`
	Diff    diffPlan    `cmd:"" help:"Compare two versions of a plan."`
	Restore restorePlan `cmd:"" help:"Bring back an earlier version as a new one."`
	Approve approvePlan `cmd:"" help:"Approve a version."`
	Reject  rejectPlan  `cmd:"" help:"Reject a version."`
	Delete  deletePlan  `cmd:"" help:"Delete a plan and its revisions from view, or erase them."`
}

// ownerFlags say whose plan names are meant.
type ownerFlags struct {
	Tenant  string `env:"DEPUTY_TENANT" placeholder:"NAME" help:"The tenant, if not the default one."`
	Project string `env:"DEPUTY_PROJECT" placeholder:"NAME" help:"A project, which has plan names of its own."`
}

func (f ownerFlags) scope() journal.Scope {
	if f.Project == "" {
		return journal.Scope{Tenant: f.Tenant}
	}
	return journal.Scope{Tenant: f.Tenant, User: "project:" + f.Project}
}

type plansFlags struct {
	flags
	ownerFlags
	JSON bool `name:"json" help:"Print JSON."`
}

// asOperator runs work with the reach of the whole tenant, signed with the OS user's name.
func (f plansFlags) asOperator(ctx context.Context, term console, work func(context.Context, *service.Service) error) error {
	scope := f.scope()
	scope.Operator = true
	ctx = signed(journal.WithScope(ctx, scope))
	return f.withStore(ctx, term, func(svc *service.Service) error { return work(ctx, svc) })
}

func signed(ctx context.Context) context.Context {
	if me, err := user.Current(); err == nil {
		return plans.WithAuthor(ctx, me.Username)
	}
	return ctx
}

// report prints a value as JSON if that was asked for, and otherwise its text.
func report[T any](term console, asJSON bool, value T, text string) error {
	if asJSON {
		if err := json.MarshalWrite(term.out, value, jsontext.WithIndent("  "), json.Deterministic(true)); err != nil {
			return err
		}
		text = ""
	}
	_, err := fmt.Fprintln(term.out, printable(text))
	return err
}

type listPlans struct {
	plansFlags
	Metadata map[string]string `placeholder:"KEY=VALUE" help:"Only plans with this metadata."`
	Limit    int               `default:"50" help:"How many, up to 200."`
	Cursor   string            `help:"Where the page before ended."`
}

func (c *listPlans) Run(ctx context.Context, term console) error {
	return c.asOperator(ctx, term, func(ctx context.Context, svc *service.Service) error {
		if c.Project != "" {
			ctx = journal.WithScope(ctx, c.scope())
		}
		page, err := svc.Plans().List(ctx, plans.Query{Metadata: c.Metadata, Limit: c.Limit, Cursor: c.Cursor})
		if err != nil {
			return err
		}
		if c.JSON || len(page.Plans) == 0 {
			return report(term, c.JSON, page, "No plans yet. Ask for one with deputy chat.")
		}
		table := tabwriter.NewWriter(term.out, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "ID\tVERSION\tSTATE\tUPDATED\tTITLE")
		for _, p := range page.Plans {
			fmt.Fprintf(table, "%s\t%d\t%.20s\t%s\t%.60s\n", p.ID, p.Version, oneLine(state(p)), p.UpdatedAt.Local().Format(time.DateTime), oneLine(p.Title))
		}
		if page.Next != "" {
			defer fmt.Fprintf(term.err, "There are more: add --cursor %s\n", page.Next)
		}
		return table.Flush()
	})
}

func state(p plans.Plan) string {
	return cmp.Or(p.Metadata.Text(plans.ApprovalKey), p.Metadata.Text("status"), "-")
}

// onePlan is the start of every command that acts on a plan.
type onePlan struct {
	plansFlags
	Plan string `arg:"" help:"The plan's id or name."`
}

func (c onePlan) with(ctx context.Context, term console, work func(context.Context, *service.Service, plans.Plan) error) error {
	return c.asOperator(ctx, term, func(ctx context.Context, svc *service.Service) error {
		plan, err := svc.Plans().Find(ctx, c.Plan)
		if errors.Is(err, plans.ErrNotFound) {
			return fmt.Errorf("no plan has the id or name %q: see deputy plans list", c.Plan)
		} else if err != nil {
			return err
		}
		return work(ctx, svc, plan)
	})
}

type showPlan struct{ onePlan }

func (c *showPlan) Run(ctx context.Context, term console) error {
	return c.with(ctx, term, func(_ context.Context, _ *service.Service, p plans.Plan) error {
		version := fmt.Sprint("v", p.Version)
		if state(p) != "-" {
			version += ", " + state(p)
		}
		return report(term, c.JSON, p, fmt.Sprintf("# %s (%s)\n\n%s%s", p.Title, version, p.Content, progressOf(p)))
	})
}

// progressOf is empty until a step has been begun.
func progressOf(p plans.Plan) string {
	if !slices.ContainsFunc(p.Steps, func(step plans.Step) bool { return step.Status != plans.Todo }) {
		return ""
	}
	var text strings.Builder
	for i, step := range p.Steps {
		fmt.Fprintf(&text, "\n%3d  %-7s  %s", i+1, step.Status, step.Text)
	}
	return "\n\nProgress:" + text.String()
}

type setStep struct {
	onePlan
	Step   string       `arg:"" help:"The step's number, from 1, or its id."`
	Status plans.Status `arg:"" optional:"" default:"done" enum:"todo,doing,done,skipped" help:"One of ${enum}."`
}

func (c *setStep) Run(ctx context.Context, term console) error {
	return c.with(ctx, term, func(ctx context.Context, svc *service.Service, p plans.Plan) error {
		p, err := svc.Plans().SetStep(ctx, p.ID, c.Step, c.Status)
		if err != nil {
			return err
		}
		return report(term, c.JSON, p, fmt.Sprintf("Step %s is marked %s.%s", c.Step, c.Status, progressOf(p)))
	})
}

type diffPlan struct {
	onePlan
	From int `placeholder:"N" help:"By default the last approved version, else the one before."`
	To   int `placeholder:"N" help:"By default the newest version."`
}

func (c *diffPlan) Run(ctx context.Context, term console) error {
	return c.with(ctx, term, func(ctx context.Context, svc *service.Service, p plans.Plan) error {
		diff, err := svc.Plans().Diff(ctx, p.ID, c.From, c.To)
		if err != nil {
			return err
		}
		return report(term, c.JSON, diff, cmp.Or(diff.Unified, "The versions are the same."))
	})
}

type restorePlan struct {
	onePlan
	Number int `arg:"" name:"version" help:"The version to bring back."`
}

func (c *restorePlan) Run(ctx context.Context, term console) error {
	return c.with(ctx, term, func(ctx context.Context, svc *service.Service, p plans.Plan) error {
		p, err := svc.Plans().Restore(ctx, p.ID, c.Number)
		if err != nil {
			return err
		}
		return report(term, c.JSON, p, fmt.Sprintf("Version %d is restored as version %d.", c.Number, p.Version))
	})
}

type decision struct {
	onePlan
	Number int    `arg:"" name:"version" help:"The version that you reviewed."`
	Reason string `help:"Why."`
}

func (c decision) record(ctx context.Context, term console, approve bool) error {
	return c.with(ctx, term, func(ctx context.Context, svc *service.Service, p plans.Plan) error {
		decide := svc.Plans().Reject
		if approve {
			decide = svc.Plans().Approve
		}
		p, err := decide(ctx, p.ID, c.Number, c.Reason)
		if err != nil {
			return err
		}
		return report(term, c.JSON, p, fmt.Sprintf("Version %d is %s.", c.Number, state(p)))
	})
}

type (
	approvePlan struct{ decision }
	rejectPlan  struct{ decision }
	deletePlan  struct {
		onePlan
		Erase bool `help:"Destroy its records and free their space. This works on a full store too."`
	}
)

func (c *approvePlan) Run(ctx context.Context, term console) error { return c.record(ctx, term, true) }
func (c *rejectPlan) Run(ctx context.Context, term console) error  { return c.record(ctx, term, false) }

type deletion struct {
	Deleted string   `json:"deleted"`
	Left    []string `json:"left,omitempty"`
}

func (c *deletePlan) Run(ctx context.Context, term console) error {
	return c.with(ctx, term, func(ctx context.Context, svc *service.Service, p plans.Plan) error {
		remove := func(ctx context.Context, id string) error { return svc.Plans().Delete(ctx, id, 0) }
		if c.Erase {
			remove = svc.Plans().Erase
		}
		result, text := deletion{Deleted: p.ID}, "Deleted."
		err := remove(ctx, p.ID)
		if remains, erased := errors.AsType[*service.Remains](err); erased {
			result.Left, text = remains.Left, "Deleted: "+remains.Error()
		} else if err != nil {
			return err
		}
		return report(term, c.JSON, result, text)
	})
}
