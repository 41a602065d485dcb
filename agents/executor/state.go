package executor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

// Stream is the journal stream of executions. Its keys belong to the caller's scope, so an erasure covers them.
const Stream = "executions"

// The kinds of record, which are also the events.
const (
	KindCreated           = "execution:created"
	KindTasksAdded        = "task:added" // the first plan
	KindReplanned         = "execution:replanned"
	KindTaskUpdated       = "task:updated"
	KindTaskResolved      = "task:resolved"
	KindApprovalRequested = "approval:requested"
	KindApprovalDecided   = "approval:decided"
	KindWaiting           = "execution:waiting"
	KindFinished          = "execution:finished"
)

type created struct {
	Goal          string            `json:"goal"`
	Steps         []planner.Step    `json:"steps,omitempty"`
	Source        Source            `json:"source,omitzero"`
	Document      string            `json:"document,omitzero"` // the content of Source
	History       []runtime.Message `json:"history,omitempty"`
	Verify        bool              `json:"verify"`
	MaxIterations int               `json:"maxIterations"`
	MaxReplans    int               `json:"maxReplans"`
	// PlanSteps are those of Source. Key is the request's, and Earlier the results of the runs of Source before this one.
	PlanSteps []plans.Step `json:"planSteps,omitempty"`
	Key       string       `json:"key,omitzero"`
	Earlier   string       `json:"earlier,omitzero"`
	// Written has the actions of those runs, each with the id of the finished step that it was for.
	Written map[string]string `json:"written,omitempty"`
	// Review has every write wait for an operator.
	Review bool `json:"review,omitzero"`
	// Bare marks a single call that was put off for this approval. It needs no model.
	Bare runtime.Approval `json:"bare,omitzero"`
	// Ledger is shared with the turn that started it. It defaults to the execution's id.
	Ledger string `json:"ledger,omitzero"`
	// Run is the attempt at that turn, and Turn what it had left to spend.
	Run  string       `json:"run,omitzero"`
	Turn runtime.Turn `json:"turn,omitzero"`
	// Inherits is set if the turn had middleware that the executor has not.
	Inherits bool `json:"inherits,omitzero"`
	// Call is the one that was put off, and Resume the way back to it if a sub-agent made it.
	Call   *Call      `json:"call,omitzero"`
	Resume *resumable `json:"resume,omitzero"`
}

// asksTheSameAs ignores what a retry may change, such as the order of keys.
func (c created) asksTheSameAs(other created) bool {
	return c.Bare != "" && other.Bare != "" || c.Goal == other.Goal && c.Source == other.Source &&
		slices.EqualFunc(c.Steps, other.Steps, func(a, b planner.Step) bool { return a.ID == b.ID && wording(a) == wording(b) })
}

type planned struct {
	Steps []planner.Step `json:"steps"`
}

// updated leaves out a Result and a Resume that have not changed.
type updated struct {
	ID string `json:"id"`
	Progress
	Resume *resumable `json:"resume,omitzero"`
}

// metered is the data of any record, with the execution's usage if that has changed.
type metered[T any] struct {
	Data  T                        `json:",embed"`
	Usage map[string]runtime.Usage `json:"usage,omitempty"`
}

type requested struct {
	Steps []updated `json:"steps"`
}

type decided struct {
	Version  int      `json:"version"`
	Approved bool     `json:"approved"`
	By       string   `json:"by"`
	Reason   string   `json:"reason,omitzero"`
	Steps    []string `json:"steps"`

	at time.Time
}

type resolved struct {
	ID string `json:"id"`
	By string `json:"by"`
	Resolution
}

type waiting struct {
	For    Obstacle `json:"for"`
	Reason string   `json:"reason,omitzero"`
}

type finished struct {
	Status      Status `json:"status"`
	FinalAnswer string `json:"finalAnswer,omitzero"`
	Error       string `json:"error,omitzero"`
}

// state is what an execution's records come to.
type state struct {
	Execution
	request created
	head    journal.Record

	planned bool
	index   map[string]int
	spent   int // step executions
	// failures holds the signatures of the steps that went wrong under earlier plans.
	failures map[string]bool
	// intended is the most steps of each wording that any one of the earlier plans had.
	intended map[string]int
	// outcomes are what people found out about interrupted actions.
	outcomes []ledger.Action
	decided  decided // the newest
	shown    []Step  // those that were awaiting approval when the version last rose
	vetoed   bool    // a person has rejected a step
	// granted holds the approved calls of all its plans, by action.
	granted map[string]*Call

	// planRevision and planTime follow the changes that show in the plan view.
	planRevision int
	planTime     time.Time
	// touched is the step that the last record changed, or everyStep.
	touched int
}

const everyStep = -1

func (s *state) apply(record journal.Record) (err error) {
	if s.head = record; record.Bookkeeping() {
		return nil
	} else if s.ID == "" && record.Kind != KindCreated {
		return errNoExecution // it is being erased
	}
	s.Revision, s.touched = record.Position, everyStep
	if !s.Finished() {
		s.Status, s.WaitingFor, s.Error = Running, "", ""
	}
	switch record.Kind {
	case KindTaskUpdated:
		return read(s, s.update)
	case KindTaskResolved:
		return decode(record, s.resolve)
	case KindWaiting:
		return read(s, func(w waiting) { s.Status, s.WaitingFor, s.Error = Waiting, w.For, w.Reason })
	case KindCreated:
		err = decode(record, s.create)
	case KindTasksAdded, KindReplanned:
		err = read(s, s.adopt)
	case KindApprovalRequested:
		err = read(s, s.ask)
	case KindApprovalDecided:
		err = decode(record, s.decide)
	case KindFinished:
		err = read(s, s.finish)
	default:
		err = fmt.Errorf("execution %s has a record of the unknown kind %q: upgrade Deputy", s.ID, record.Kind)
	}
	s.planRevision, s.planTime = s.planRevision+1, record.Time
	return err
}

func decode[T any](record journal.Record, apply func(T)) error {
	var data T
	err := record.Decode(&data)
	if err == nil {
		apply(data)
	}
	return err
}

// read is decode for the newest record, if a worker may have written it.
func read[T any](s *state, apply func(T)) error {
	return decode(s.head, func(m metered[T]) {
		if apply(m.Data); m.Usage != nil {
			s.Usage = m.Usage
		}
	})
}

func (s *state) create(request created) {
	id, owner := s.head.Key.ID(), s.head.Scope
	s.request, s.failures, s.intended, s.granted = request, map[string]bool{}, map[string]int{}, map[string]*Call{}
	s.Execution = Execution{
		ID: id, PlanID: id, Version: 1, Goal: request.Goal, Source: request.Source, Status: Running, Steps: []Step{},
		User: owner.User, Conversation: owner.Conversation, CreatedAt: s.head.Time, Revision: s.Revision, Turn: ledger.Turn(request.Ledger),
	}
	s.add(request.Steps)
}

func (s *state) add(steps []planner.Step) {
	for _, step := range steps {
		s.Steps = append(s.Steps, Step{Step: step, Progress: Progress{Status: StepPending}, Replan: s.Replans})
	}
	s.index = make(map[string]int, len(s.Steps))
	for i, step := range s.Steps {
		s.index[step.ID] = i
	}
}

// adopt replaces the steps that have not run. One that has run gives up its id if the new plan uses it.
func (s *state) adopt(plan planned) {
	if s.planned || len(s.request.Steps) == 0 {
		s.Version++
	}
	if s.planned {
		equal := map[string]int{}
		for _, step := range s.current() {
			words := wording(step.Step)
			equal[words]++
			s.intended[words] = max(s.intended[words], equal[words])
		}
		s.Replans++
	}
	s.planned, s.shown = true, nil
	s.Steps = slices.DeleteFunc(s.Steps, func(step Step) bool { return step.Status == StepPending && !step.Acted })
	taken, renamed := map[string]bool{}, map[string]string{}
	for _, step := range slices.Concat(plan.Steps, s.definitions()) {
		taken[step.ID] = true
	}
	for _, step := range plan.Steps {
		id := step.ID
		for taken[id] {
			id += "'"
		}
		taken[id], renamed[step.ID] = true, id
	}
	for i := range s.Steps {
		step := &s.Steps[i]
		if step.wentWrong() {
			s.failures[step.signature()] = true
		}
		if step.Status == StepPending {
			step.Status = StepSkipped
		}
		step.ID, step.DependsOn = cmp.Or(renamed[step.ID], step.ID), slices.Clone(step.DependsOn)
		for k, id := range step.DependsOn {
			step.DependsOn[k] = cmp.Or(renamed[id], id)
		}
	}
	s.add(plan.Steps)
}

func (s *state) definitions() []planner.Step {
	steps := make([]planner.Step, len(s.Steps))
	for i, step := range s.Steps {
		steps[i] = step.Step
	}
	return steps
}

func (s *state) update(u updated) {
	s.touched = s.index[u.ID]
	step := &s.Steps[s.touched]
	if u.Result == nil && u.Status != StepPending {
		u.Result = step.Result
	}
	s.spent += u.cost() - step.cost()
	u.resume = cmp.Or(u.Resume, step.resume)
	step.Progress, step.changedAt = u.Progress, s.head.Time
	s.grant(step)
}

// cost is what a step counts for among the step executions. One whose result was discarded is free again.
func (p Progress) cost() int {
	if p.StartedAt.IsZero() || p.Reused {
		return 0
	}
	return 1
}

func (s *state) ask(r requested) {
	for _, u := range r.Steps {
		s.update(u)
		s.Steps[s.touched].askedVersion = s.Version + 1
	}
	s.Version, s.touched = s.Version+1, everyStep
	s.shown = slices.DeleteFunc(slices.Concat(s.shown, s.stepsOf(r.Steps)), func(step Step) bool {
		now := s.Steps[s.index[step.ID]]
		return !now.AwaitsApproval() || now.Call != step.Call
	})
}

func (s *state) stepsOf(updates []updated) (steps []Step) {
	for _, u := range updates {
		steps = append(steps, s.Steps[s.index[u.ID]])
	}
	return steps
}

func (s *state) decide(d decided) {
	d.at, s.vetoed = s.head.Time, s.vetoed || !d.Approved
	s.decided = d
	for _, id := range d.Steps {
		step := &s.Steps[s.index[id]]
		if !d.Approved {
			step.Status, step.Error = StepFailed, "rejected by "+d.By+": "+cmp.Or(d.Reason, "no reason was given")
			continue
		}
		step.Call = new(*step.Call)
		step.Call.ApprovedBy = d.By
		s.grant(step)
	}
}

// grant notes the step's call if that is approved.
func (s *state) grant(step *Step) {
	if step.Call == nil || step.Call.ApprovedBy == "" {
		return
	}
	approved := map[string]runtime.Approval{step.Call.Action: step.Call.Approval} // a copy, since a running step may hold the old one
	for action, role := range step.approved {
		approved[action] = role.Raise(approved[action])
	}
	step.approved, s.granted[step.Call.Action] = approved, step.Call
}

func (s *state) resolve(r resolved) {
	s.touched = s.index[r.ID]
	step := &s.Steps[s.touched]
	outcome, personal := ledger.Action{State: ledger.Failed}, s.isPersonal(step.Step)
	step.Status, step.Error, step.Note = r.Status, "", "resolved by "+r.By
	switch r.Status {
	case StepFailed:
		step.Error, outcome.Withheld, s.vetoed = cmp.Or(r.Error, "it did not happen"), true, s.vetoed || personal
	case StepCompleted:
		outcome.State, outcome.Result, step.Acted = ledger.Succeeded, textOf(r.Result), !personal
		if (step.Params == nil || step.resumable() != nil) && !s.Finished() && !personal {
			step.Status = StepPending // its agent goes on from there
		} else {
			step.Result, step.ReturnedAt = valueOf(outcome.Result), s.head.Time
		}
	}
	if step.Call != nil {
		outcome.ID, outcome.Attempt = step.Call.Action, step.Call.Attempt
		s.outcomes = append(s.outcomes, outcome)
	}
}

func (s *state) finish(f finished) {
	s.Status, s.Error, s.CompletedAt = f.Status, f.Error, new(s.head.Time)
	for i := range s.Steps {
		switch step := &s.Steps[i]; {
		case step.Status == StepRunning && step.Result != nil && step.Acted:
			step.Status, step.Verdict = StepCompleted, cmp.Or(step.Verdict, Unverified)
		case step.Status == StepRunning && step.Result == nil && (step.Params == nil || !step.Call.ReadOnly):
			step.Status = StepUnknown // until its worker has seen it stop
		case step.Status == StepRunning || step.Status == StepPending:
			step.Status, step.Result = StepSkipped, nil
		}
	}
	s.FinalAnswer = f.FinalAnswer
}

// snapshot returns a copy of the execution with these steps.
func (s *state) snapshot(steps []Step) Execution {
	x := s.Execution
	x.Steps = slices.Clone(steps)
	if x.Finished() && x.FinalAnswer == "" {
		heading := map[Status]string{Completed: "It is complete", Cancelled: "It was cancelled", Failed: "It stopped: " + x.Error}[x.Status]
		x.FinalAnswer = heading + ".\n\n" + cmp.Or(account(s.Steps), "Nothing was done.")
	}
	return x
}

func (s Step) wentWrong() bool { return s.Status == StepFailed || s.Verdict == Rejected }

// signature is the same for steps that do the same thing, whatever their ids.
func (s Step) signature() string {
	switch {
	case s.Params == nil:
		return journal.Hash(s.Tool, s.Description)
	case s.Call != nil:
		return s.ownCall().Action
	}
	return ledger.ActionID(s.Tool, s.Params, 0)
}
