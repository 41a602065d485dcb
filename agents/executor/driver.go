package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

var (
	errFinished  = errors.New("the execution has finished")
	errOvertaken = errors.New("a person has acted meanwhile")
)

// driver takes one execution as far as it can go. One goroutine makes all
// decisions and writes all records; tools and models run beside it and report back.
type driver struct {
	*Executor
	state
	schedule
	claim  *journal.Claim
	ledger *ledger.Ledger
	// These are the tools as they were when this process took the execution up.
	offered   []runtime.Tool
	tools     map[string]runtime.Tool
	protected *runtime.Tool // the one whose call was put off, if this process has it
	folded    int           // how many of the claim's records are in the state

	ctx     context.Context // for the journal
	work    context.Context // also ends when the execution is cancelled
	reports chan report
	woken   chan struct{} // someone else has written
	active  map[int]context.CancelFunc

	asks    []updated      // calls to put up for approval
	repeats map[string]int // how often the current plan has made each call
	settled int            // how many of the outcomes the ledger has
	stalled map[int]error  // steps that met an outage

	// These are what the stored plan was last told.
	ticked map[string]plans.Status
	linked plans.Execution
}

// report is word from a running step.
type report struct {
	step int
	// change makes the step's new progress. An outage leaves it as it is.
	change func(*Progress)
	outage error
	final  bool
}

func (d *driver) drive() error {
	work, stop := context.WithCancel(d.ctx)
	var listener sync.WaitGroup
	defer listener.Wait()
	defer stop()
	d.reports, d.woken, d.active, d.stalled = make(chan report), make(chan struct{}, 1), map[int]context.CancelFunc{}, map[int]error{}
	if err := d.fold(d.claim.Records()); err != nil {
		return err
	}
	d.ledger = d.book.Open(d.ctx, d.config.Guard.Log, cmp.Or(d.request.Ledger, d.ID))
	turn, whole := d.inherit()
	d.work = runtime.WithTurn(work, turn)
	runtime.Charge(d.work, d.Usage)
	switch err := d.ledger.CatchUp(d.ctx); {
	case err != nil:
		return err
	case d.Finished():
		return d.tidy()
	case !whole:
		return d.fail("it was started under middleware that this process lacks: add that to executor.Config.Middleware, or mark it Local")
	}
	if _, err := d.heedPlan(); d.Finished() {
		return d.tidy()
	} else if err != nil {
		return err
	} else if err := d.equip(); err != nil {
		return err
	}
	after := d.head.Seq
	listener.Go(func() { d.listen(after, stop) })

	err := d.loop()
	if errors.Is(err, journal.ErrTooLarge) || errors.Is(err, journal.ErrInvalid) { // trying again would end the same way
		err = d.fail("its progress cannot be stored: " + err.Error())
	}
	if stop(); err != nil && d.catchUpClaim() == nil && d.Finished() {
		err = nil
	}
	for len(d.active) > 0 { // an action that was sent runs to its end, and is put on record even after a cancellation
		if r := <-d.reports; r.final && d.Finished() {
			err = errors.Join(err, d.receive(r))
		} else if r.final {
			delete(d.active, r.step)
		}
	}
	if err == nil && d.Finished() {
		return d.tidy()
	}
	return err
}

// inherit returns the turn that the execution is part of, and whether this process has all its middleware.
func (d *driver) inherit() (_ runtime.Turn, whole bool) {
	turn := d.request.Turn
	turn.History, turn.Observers, turn.Middleware = d.request.History, d.config.Observers, d.config.Middleware
	stored, _ := d.inherited.Load(d.claim.Key())
	inherited, kept := stored.(inheritance)
	turn.Middleware, d.protected = slices.Concat(turn.Middleware, inherited.middleware), inherited.tool
	if d.request.Review {
		turn.Middleware = append(turn.Middleware, d.reviewer)
	}
	return turn, kept || !d.request.Inherits
}

// equip reads the tools, and hands back an execution that needs what this process lacks.
func (d *driver) equip() (err error) {
	if d.offered, err = d.catalog(d.work); err != nil {
		return err
	}
	if d.tools = byName(d.offered); d.request.Bare != "" {
		if tool, err := d.lookUp(d.work, d.Steps[0].Tool); err == nil {
			d.tools[tool.Name] = tool
		}
	}
	if d.config.Model == nil && (d.request.needsModel() || d.request.MaxReplans > 0) {
		return fmt.Errorf("%w: %w", journal.ErrHandBack, ErrNoModel)
	}
	for _, step := range d.Steps {
		name := step.Tool
		if step.AwaitsApproval() || step.Call != nil && step.Call.ApprovedBy != "" {
			name = step.ownCall().Tool
		}
		if _, known := d.tools[name]; name != "" && !known && (step.Status == StepPending || step.Status == StepRunning) {
			return fmt.Errorf("%w: this process has no tool %q", journal.ErrHandBack, name)
		}
	}
	return nil
}

// listen wakes the loop when a person approves, resolves or cancels.
func (d *driver) listen(after uint64, cancelled func()) {
	for record, err := range d.config.Queue.Follow(d.work, d.claim.Key(), after) {
		if err != nil {
			return
		} else if !record.Wake {
			continue
		}
		select {
		case d.woken <- struct{}{}:
		default:
		}
		if record.Kind == KindFinished {
			cancelled()
		}
	}
}

func (d *driver) loop() error {
	for !d.Finished() {
		if err := cmp.Or(d.advance(), d.tick()); err != nil {
			return err
		}
		if len(d.active) == 0 {
			if parked, err := d.conclude(); parked || err != nil && !errors.Is(err, errOvertaken) {
				return err
			}
			continue
		}
		var err error
		select {
		case r := <-d.reports:
			if err = d.work.Err(); err == nil {
				err = d.receive(r)
			} else if r.final {
				go func() { d.reports <- r }() // drive takes it, once it knows why the work ended
			}
		case <-d.woken:
			err = d.catchUpClaim()
		case <-d.work.Done():
			err = d.work.Err()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *driver) receive(r report) error {
	cancel := d.active[r.step]
	if r.final {
		delete(d.active, r.step)
		if d.look(r.step); cancel != nil {
			cancel()
		}
	}
	step := &d.Steps[r.step]
	switch {
	case d.Finished() && step.Status != StepUnknown, cancel == nil: // its result was discarded
		return nil
	case r.outage != nil:
		d.stalled[r.step] = r.outage
		return nil
	}
	err := d.set(r.step, r.change)
	if errors.Is(err, errFinished) && r.final { // cancelled at this very moment
		d.active[r.step] = cancel
		return d.receive(r)
	}
	return err
}

// conclude decides what comes next when no step is running. Parked means that there is nothing to do for now.
func (d *driver) conclude() (parked bool, err error) {
	if d.stopping() {
		return true, journal.ErrHandBack
	}
	for _, outage := range d.stalled {
		return true, d.postpone(outage)
	}
	if !d.planned {
		return false, d.plan()
	}
	current := d.current()
	has := func(test func(Step) bool) bool { return slices.ContainsFunc(current, test) }
	if seen := d.folded; has(d.awaitsPerson) {
		_, err := d.followPlan(d.ctx, d.ID)
		if err = cmp.Or(err, d.catchUpClaim()); err != nil || d.folded > seen {
			return false, err
		}
	}
	wrong := slices.IndexFunc(current, Step.wentWrong)
	unfinished := has(func(s Step) bool { return s.Status != StepCompleted })
	stuck := wrong >= 0 && !has(func(s Step) bool {
		return s.wentWrong() && !d.failures[s.signature()] || !s.wentWrong() && s.Status == StepCompleted && !s.Reused
	})
	switch {
	case has(func(s Step) bool { return s.Status == StepUnknown }):
		return d.park(ForResolution)
	case (wrong >= 0 || d.outdated) && !stuck && !d.vetoed && d.Replans < d.request.MaxReplans && d.spent < d.request.MaxIterations:
		return false, d.plan()
	case has(Step.AwaitsApproval) && !d.outdated && (wrong < 0 || !d.request.Review):
		return d.park(ForApproval)
	case wrong >= 0:
		return false, d.fail(d.explain(current[wrong], stuck))
	case has(d.awaitsPerson) && !d.outdated:
		return d.park(ForPerson)
	case !unfinished && !has(func(s Step) bool { return !s.Reused }) && d.dropped() != nil:
		return false, d.fail(d.explain(*d.dropped(), true))
	case !unfinished:
		return false, d.answer()
	case d.spent >= d.request.MaxIterations:
		return false, d.fail(fmt.Sprintf("the limit of %d step executions was reached", d.request.MaxIterations))
	case d.outdated:
		return false, d.fail("new information called for another plan, and no replans are left")
	}
	return false, d.fail("a step could not be verified, so those that depend on it were not started")
}

// dropped returns a step that went wrong under the plan before, and that the current one does not take up.
func (s *state) dropped() *Step {
	for i, step := range s.Steps {
		if step.Replan == s.Replans-1 && step.wentWrong() &&
			!slices.ContainsFunc(s.current(), func(now Step) bool { return now.signature() == step.signature() }) {
			return &s.Steps[i]
		}
	}
	return nil
}

func (d *driver) explain(step Step, stuck bool) string {
	cause := fmt.Sprintf("step %s failed: %s", step.ID, step.Error)
	switch {
	case stuck:
		return "replanning made no progress; " + cause
	case d.vetoed || d.request.MaxReplans == 0:
		return cause
	case d.Replans >= d.request.MaxReplans:
		return fmt.Sprintf("the limit of %d replans was reached; %s", d.request.MaxReplans, cause)
	}
	return fmt.Sprintf("the limit of %d step executions was reached; %s", d.request.MaxIterations, cause)
}

// current returns the steps of the newest plan.
func (s *state) current() []Step {
	if first := slices.IndexFunc(s.Steps, func(step Step) bool { return step.Replan == s.Replans }); first >= 0 {
		return s.Steps[first:]
	}
	return nil
}

func (d *driver) stopping() bool {
	select {
	case <-d.claim.Stopping():
		return true
	default:
		return false
	}
}

func (d *driver) park(obstacle Obstacle) (parked bool, err error) {
	if d.WaitingFor != obstacle {
		err = d.record(KindWaiting, waiting{For: obstacle})
	}
	return err == nil, err
}

// postpone hands the work back after an outage, having spent no step and no replan.
func (d *driver) postpone(outage error) error {
	if modelIsDown(outage) && d.WaitingFor != ForModel {
		if err := d.record(KindWaiting, waiting{ForModel, clip(outage.Error(), maxErrorBytes)}); err != nil && !errors.Is(err, errOvertaken) {
			return err
		}
	}
	return fmt.Errorf("%w: %w", journal.ErrHandBack, outage)
}

func (d *driver) fail(reason string) error {
	return d.record(KindFinished, finished{Status: Failed, Error: clip(reason, maxErrorBytes)})
}

// tidy marks as skipped the steps that a cancellation interrupted, if the ledger shows that they did no harm.
func (d *driver) tidy() error {
	if err := d.settleOutcomes(); err != nil {
		return err
	}
	for i, step := range d.Steps {
		if step.Status != StepUnknown || step.Error != "" {
			continue
		}
		actor := d.actor(step)
		err := d.set(i, func(p *Progress) {
			if p.Status = StepSkipped; d.ledger.Filter(func(a ledger.Action) bool { return a.Acted() && actor.Took(a) }) != nil {
				p.Status, p.Error = StepUnknown, "it was cancelled after it had begun to act"
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// set records a change to a step.
func (d *driver) set(i int, change func(*Progress)) error {
	step := d.Steps[i]
	next := updated{ID: step.ID, Progress: step.Progress}
	if change(&next.Progress); next.resume != step.resume {
		next.Resume = next.resume
	}
	switch {
	case d.Finished() && next.Status == StepRunning:
		next.Status, next.Verdict = StepCompleted, Unverified
	case d.Finished() && next.Status == StepPending:
		next.Status = StepSkipped
	case next.AwaitsApproval():
		d.asks, d.nodes[i].asking = append(d.asks, next), true
		return nil
	}
	if step.Result != nil && next.Status != StepPending {
		next.Result = nil
	}
	return d.record(KindTaskUpdated, next)
}

// record appends to the journal. Nothing that was decided before a cancellation
// is stored after it, and no conclusion that overlooks what a person has just done.
func (d *driver) record(kind string, data any) error {
	next, err := journal.NewRecord(kind, data)
	if usage := runtime.TurnOf(d.work).Usage; err == nil && !maps.Equal(usage, d.Usage) {
		next, err = journal.NewRecord(kind, metered[jsontext.Value]{next.Data, usage})
	}
	if err != nil {
		return err
	}
	seen, wasFinished := d.folded, d.Finished()
	_, err = d.claim.Update(d.ctx, func(records []journal.Record) (journal.Record, error) {
		switch err := d.fold(records); {
		case err != nil:
			return next, err
		case d.Finished() && !wasFinished:
			return next, errFinished
		case d.folded > seen && (kind == KindWaiting || kind == KindReplanned):
			return next, errOvertaken
		}
		return next, nil
	})
	if err != nil {
		return err
	}
	return d.fold(d.claim.Records())
}

func (d *driver) catchUpClaim() error {
	if err := d.claim.Refresh(d.ctx); err != nil {
		return err
	}
	return d.fold(d.claim.Records())
}

func (d *driver) fold(records []journal.Record) error {
	for _, record := range records[d.folded:] {
		if err := d.apply(record); err != nil {
			return err
		}
		switch d.folded++; record.Kind {
		case KindCreated, KindTasksAdded, KindReplanned:
			d.rebuild(&d.state)
		case KindApprovalDecided:
			for _, id := range d.decided.Steps {
				d.sync(&d.state, d.state.index[id])
			}
		case KindTaskUpdated, KindTaskResolved:
			d.sync(&d.state, d.touched)
		}
	}
	return nil
}
