// Package executor carries out a goal: it plans a graph of steps, runs them side
// by side, verifies each, replans when one goes wrong, and gives a final answer.
//
// Every change is a record in a journal, so any process can resume any
// execution, and a finished action is never taken again. Every call works on
// behalf of the [journal.Scope] in its context.
package executor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/approval"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

// The names of the executor's agents, by which a context can be narrowed. It plans as [planner.Name].
const (
	Name         = "executor" // writes the final answer
	WorkerName   = "worker"
	VerifierName = "verifier"
)

const (
	maxGoalBytes    = 256 << 10
	maxHistoryBytes = 1 << 20
	maxReplans      = 100
)

// ErrNoModel refuses work that needs a model, from an executor without one.
var ErrNoModel = errors.New("no model is configured")

var errNoExecution = fmt.Errorf("execution %w", journal.ErrNotFound)

// Config describes an executor.
type Config struct {
	// Model works, verifies and answers. Without one, only supplied steps with params can run, unverified.
	Model runtime.Model
	// PlannerModel defaults to Model.
	PlannerModel runtime.Model
	// Instructions are added to those of each of its agents.
	Instructions string
	// Contexts, such as a policy or a user's memory, are read for each agent in the scope of whoever asked.
	Contexts []contexts.Context

	// Tools are given as they are: the executor guards them itself.
	Tools []runtime.Tool
	// Toolset adds tools that can change. It is asked in the scope of whoever asked, and again before each call.
	Toolset runtime.Toolset
	// ToolTokens is the budget of the [tools.Shortlist] that its agents and [Executor.Toolset] are offered.
	ToolTokens int
	// Middleware wraps every model call and tool call, in whichever process. An execution also inherits that of
	// the turn that starts it, but only in that process: elsewhere it fails, unless that middleware is here too.
	Middleware []*runtime.Middleware
	// Guard defaults to one on Queue that denies nothing.
	Guard *tools.Guard
	// Approvers lists who can be asked. A call that needs anyone else is refused.
	Approvers []runtime.Approval
	Expiry    approval.Expiry

	// Queue defaults to a [journal.Memory].
	Queue journal.Queue
	// Plans is where [Request.PlanID] is looked up, and where an execution's progress is ticked.
	Plans *plans.Store
	// Review has every write wait for an operator if it comes from a stored plan, a talking agent or [plans.ForModel].
	// Without it, those wait that come from an approved plan, or from a conversation with a pending or rejected one.
	Review bool

	// MaxIterations limits the step executions over all replans. It defaults to 15.
	MaxIterations int
	// MaxReplans defaults to 3.
	MaxReplans *int
	// Verify defaults to true.
	Verify *bool
	// Temperature is that of planning. It defaults to 0.5.
	Temperature *float64
	// Concurrency is how many steps of one execution run at once. It defaults to 8.
	Concurrency int

	// Settled is called, in the scope of whoever asked, when an execution has finished or
	// waits for a person. It is called until it succeeds, and may be called again after that.
	Settled func(context.Context, Execution) error

	// Lease and Logger are those of its [journal.Worker].
	Lease  time.Duration
	Logger *slog.Logger
	// Observers see each model call as part of a run. See [OriginOf].
	Observers []*runtime.Observer
}

// Executor starts, runs and reads executions. It is safe to share.
type Executor struct {
	config             Config
	verifier, answerer *runtime.Agent
	guard, deferral    *runtime.Middleware
	reviewer           *runtime.Middleware
	execute            runtime.Tool
	shortlist          tools.Shortlist
	book               ledger.Book
	unplanned          sync.Map // the tools of [Executor.Protect], by name
	inherited          sync.Map // the inheritance of unfinished executions, by key
	index              journal.Index[summary]
	approvals          approval.Source
	localWork          localWork
}

// inheritance is what an execution has of its turn, but cannot store.
type inheritance struct {
	middleware []*runtime.Middleware
	tool       *runtime.Tool // of [Executor.Protect], which may have been made for this caller
}

// New checks a configuration and returns its executor.
func New(config Config) (*Executor, error) {
	config.MaxIterations, config.Concurrency = cmp.Or(config.MaxIterations, 15), cmp.Or(config.Concurrency, 8)
	config.MaxReplans, config.Temperature = cmp.Or(config.MaxReplans, new(3)), cmp.Or(config.Temperature, new(0.5))
	config.Verify = cmp.Or(config.Verify, new(config.Model != nil))
	if min(config.MaxIterations, config.Concurrency, *config.MaxReplans) < 0 || min(config.Lease, config.Expiry.User, config.Expiry.Operator) < 0 {
		return nil, errors.New("executor: its limits must not be negative")
	}
	if config.Queue == nil {
		config.Queue = new(journal.Memory)
	}
	config.Guard = cmp.Or(config.Guard, &tools.Guard{Log: config.Queue})
	if config.Guard.Log == nil {
		config.Guard.Log = config.Queue // calls recorded in memory would be forgotten by the process that resumes
	}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	e := &Executor{config: config, index: journal.Index[summary]{Log: config.Queue, Pattern: journal.Key{Stream: Stream}, Apply: summarise}}
	e.shortlist.Tokens, e.reviewer = config.ToolTokens, (&tools.Guard{Authorize: e.review}).Middleware(nil)
	e.guard, e.deferral, e.execute = config.Guard.Middleware(e.approver), &runtime.Middleware{Tool: e.deferCall}, e.executeTool()
	e.approvals = approval.Source{Index: approval.NewIndex(config.Queue, Stream, track), Open: e.openRequests, Decide: e.decideOne}
	e.localWork.open, e.localWork.close = context.WithCancel(context.Background())
	named := map[string]bool{}
	for _, tool := range config.Tools {
		if err := tool.Check(); err != nil {
			return nil, fmt.Errorf("executor: %w", err)
		} else if named[tool.Name] {
			return nil, fmt.Errorf("executor: two tools are named %q", tool.Name)
		}
		named[tool.Name] = true
	}
	if config.Model == nil {
		return e, nil
	}
	e.config.Model = runtime.HideThinking(config.Model)
	if config.PlannerModel == nil {
		e.config.PlannerModel = e.config.Model
	}
	return e, e.buildAgents()
}

// Request is something to carry out: a goal, steps, or a stored plan.
type Request struct {
	Goal string `json:"goal,omitzero"`
	// Steps, if given, are run with no planning call.
	Steps []planner.Step `json:"steps,omitzero"`
	// PlanID and Version name a stored plan, in place of Goal and Steps. A version runs once: asking
	// again returns that execution or, if it failed or was cancelled, starts one that takes up from there.
	PlanID  string `json:"planId,omitzero"`
	Version int    `json:"version,omitzero"`

	// These default to the executor's. For more Steps than that, MaxIterations is raised by their number.
	Verify        *bool `json:"verify,omitzero"`
	MaxIterations int   `json:"maxIterations,omitzero"`
	MaxReplans    *int  `json:"maxReplans,omitzero"`

	// History is the conversation so far. Past 1 MiB, its oldest messages are left out, the user's last.
	History []runtime.Message `json:"-"`
	// Key makes the request safe to repeat: in one scope, one key is one execution.
	// Another request under the same key is [journal.ErrConflict].
	Key string `json:"-"`

	// from ties it to a turn's actions. If that has a call, the execution is only that call.
	from   hold
	resume *resumable
	tool   *runtime.Tool
}

// Run starts an execution and waits, as [Executor.Wait] does. That it failed is a status, not an error.
func (e *Executor) Run(ctx context.Context, request Request) (Execution, error) {
	x, err := e.Start(ctx, request)
	if err != nil {
		return x, err
	}
	settled, err := e.Wait(ctx, x.ID)
	if err != nil {
		return x, err
	}
	return settled, nil
}

// Start stores an execution and returns. It outlives ctx: only [Executor.Cancel] stops it.
func (e *Executor) Start(ctx context.Context, request Request) (Execution, error) {
	data, owner, err := e.prepare(ctx, &request)
	if err != nil {
		return Execution{}, err
	}
	inherited := slices.DeleteFunc(slices.Clone(data.Turn.Middleware), func(m *runtime.Middleware) bool {
		return m.Local || slices.Contains(e.config.Middleware, m)
	})
	data.Inherits = len(inherited) > 0
	record, err := journal.NewRecord(KindCreated, data)
	if err != nil {
		return Execution{}, err
	}
	record.Key, record.Scope, record.Wake = owner.Key(Stream, cmp.Or(request.Key, rand.Text())), owner, true
	defer e.takeOn(record.Key)()
	if data.Inherits || request.tool != nil {
		e.inherited.LoadOrStore(record.Key, inheritance{inherited, request.tool})
	}
	fold := journal.Fold[state]{Log: e.config.Queue, Key: record.Key, Apply: (*state).apply}
	_, err = fold.Update(ctx, func(s *state) (journal.Record, error) {
		if s.ID == "" {
			return record, nil
		} else if !s.request.asksTheSameAs(data) {
			return journal.Record{}, journal.Conflict("this idempotency key was already used for another request")
		}
		return journal.Record{}, nil
	})
	s := &fold.State
	if s.ID == "" || s.Finished() {
		e.inherited.Delete(record.Key)
	}
	if err != nil {
		return Execution{}, err
	}
	e.Resume(ctx, s.ID)
	return s.snapshot(s.Steps), nil
}

func (e *Executor) prepare(ctx context.Context, request *Request) (data created, owner journal.Scope, err error) {
	owner = journal.ScopeOf(ctx)
	data = created{
		Goal: strings.TrimSpace(request.Goal), Steps: planner.Graph{Steps: request.Steps}.Explicit(),
		Bare: request.from.Call.Approval, Resume: request.resume, Ledger: request.from.Ledger, Run: request.from.Run,
		Verify:        *cmp.Or(request.Verify, e.config.Verify),
		MaxIterations: cmp.Or(request.MaxIterations, e.config.MaxIterations),
		MaxReplans:    *cmp.Or(request.MaxReplans, e.config.MaxReplans),
	}
	if request.MaxIterations == 0 && len(data.Steps) > data.MaxIterations {
		data.MaxIterations += len(data.Steps)
	}
	catalog, err := e.catalog(ctx)
	if err == nil && (request.from.Ledger != "" || plans.ByModel(ctx)) {
		data.Review, err = e.reviews(ctx)
	}
	switch {
	case err != nil:
	case data.Bare != "":
		data.Call = &request.from.Call
	case data.MaxIterations < 0 || data.MaxReplans < 0 || data.MaxReplans > maxReplans:
		err = invalid("maxIterations must be positive, and maxReplans from 0 to %d", maxReplans)
	case len(data.Goal) > maxGoalBytes:
		err = fmt.Errorf("the goal is %w: %d bytes, and the limit is %d", journal.ErrTooLarge, len(data.Goal), maxGoalBytes)
	case request.PlanID != "":
		owner, request.Key, err = e.fromPlan(ctx, *request, &data)
	case request.Steps != nil:
		data.Goal = cmp.Or(data.Goal, "Carry out the steps.")
		if flaw := checkGraph(planner.Graph{Steps: data.Steps}, catalog); flaw != nil {
			err = fmt.Errorf("%w execution: %w", journal.ErrInvalid, flaw)
		} else if len(data.Steps) > data.MaxIterations {
			err = invalid("it has %d steps, and maxIterations is %d", len(data.Steps), data.MaxIterations)
		}
	case data.Goal == "":
		err = invalid("give a goal, steps, or a planId and version")
	}
	if err != nil {
		return data, owner, err
	}
	spellOut(data.Steps, byName(catalog))
	if e.config.Model == nil {
		if data.MaxReplans = 0; data.needsModel() {
			return data, owner, fmt.Errorf("%w, so only steps with a tool and params can run, with verify off", ErrNoModel)
		}
	}
	if data.Turn, err = runtime.TurnOf(ctx).Freeze(ctx); err != nil {
		return data, owner, err
	}
	data.Turn.Caller, data.Turn.Usage = journal.Scope{}, nil // the record names its owner, and the execution keeps its own count
	data.History, err = trim(request.History)
	return data, owner, err
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w execution: %s", journal.ErrInvalid, fmt.Sprintf(format, args...))
}

func (c created) needsModel() bool {
	return c.Verify || len(c.Steps) == 0 || slices.ContainsFunc(c.Steps, func(s planner.Step) bool { return s.Params == nil })
}

// trim leaves out what an execution's agents would not be given, and what does not fit a record.
func trim(history []runtime.Message) ([]runtime.Message, error) {
	brief, err := runtime.Brief(history, "none", nil)
	if err != nil {
		return nil, err
	}
	brief = brief[:len(brief)-1]
	size := func(m runtime.Message) int {
		total := len(m.Text) + 64
		for _, image := range m.Images {
			total += len(image.URL)
		}
		for _, file := range m.Files {
			total += len(file.URL)
		}
		return total
	}
	excess := -maxHistoryBytes
	for i, m := range brief {
		if brief[i].Text = strings.ToValidUTF8(m.Text, "\uFFFD"); size(m) > maxHistoryBytes/2 {
			brief[i].Text, brief[i].Images, brief[i].Files = brief[i].Text+"\n[Its attachments are too large, and were left out.]", nil, nil
		}
		excess += size(brief[i])
	}
	for _, role := range []runtime.Role{runtime.RoleAssistant, runtime.RoleUser} {
		brief = slices.DeleteFunc(brief, func(m runtime.Message) bool {
			drop := excess > 0 && m.Role == role
			if drop {
				excess -= size(m)
			}
			return drop
		})
	}
	return brief, nil
}
