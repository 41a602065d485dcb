package executor

import (
	"context"
	"time"

	"github.com/deputy/deputy/runtime"
)

// schedule counts what each step still waits for, so that a change costs only as much as the step has dependents.
type schedule struct {
	nodes []node
	// changed lists the steps to look at again, and ready those that want a slot.
	changed, ready []int
	// outdated is set once the verifier has called for another plan.
	outdated bool
}

type node struct {
	dependents []int
	// returned means that the step has a result which may yet pass, and accepted that it has passed.
	returned, accepted        bool
	unreturned, unaccepted    int // among its dependencies
	queued, asking, previewed bool
}

func (c *schedule) rebuild(s *state) {
	*c = schedule{nodes: make([]node, len(s.Steps))}
	if !s.planned {
		return
	}
	for i, step := range s.Steps {
		if step.Replan != s.Replans {
			continue
		}
		c.nodes[i].unreturned, c.nodes[i].unaccepted = len(step.DependsOn), len(step.DependsOn)
		for _, id := range step.DependsOn {
			dependency := &c.nodes[s.index[id]]
			dependency.dependents = append(dependency.dependents, i)
		}
	}
	for i := range s.Steps {
		c.sync(s, i)
	}
}

// sync passes a change of step i on to its dependents.
func (c *schedule) sync(s *state, i int) {
	step, n := &s.Steps[i], &c.nodes[i]
	current := step.Replan == s.Replans
	// A replan that builds on a completed step has seen its verdict.
	sound := !current || step.Verdict != Rejected && step.Verdict != Unverified
	accepted := sound && step.Status == StepCompleted
	returned := accepted || sound && step.Status == StepRunning && step.Result != nil
	c.outdated = c.outdated || current && accepted && step.Discovery != ""
	c.look(i)
	if returned == n.returned && accepted == n.accepted {
		return
	}
	for _, j := range n.dependents {
		c.nodes[j].unreturned += count(n.returned) - count(returned)
		c.nodes[j].unaccepted += count(n.accepted) - count(accepted)
		c.look(j)
	}
	n.returned, n.accepted = returned, accepted
}

func (c *schedule) look(i int) { c.changed = append(c.changed, i) }

func count(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

// settleOutcomes tells the ledger what people have found out.
func (d *driver) settleOutcomes() error {
	for ; d.settled < len(d.outcomes); d.settled++ {
		if err := d.ledger.Settle(d.ctx, d.outcomes[d.settled]); err != nil {
			return err
		}
	}
	return nil
}

// advance does all that can be done without waiting.
func (d *driver) advance() error {
	if err := d.settleOutcomes(); err != nil {
		return err
	}
	for !d.Finished() && d.settled == len(d.outcomes) {
		var i int
		var err error
		switch {
		case len(d.changed) > 0:
			i, d.changed = d.changed[0], d.changed[1:]
			err = d.consider(i)
		case len(d.ready) > 0 && len(d.active) < d.config.Concurrency && !d.stopping():
			i, d.ready = d.ready[0], d.ready[1:]
			if d.nodes[i].queued = false; d.wantsSlot(i) {
				err = d.start(i)
			}
		case len(d.asks) > 0: // together, so that one approval covers them
			asks := d.asks
			for _, ask := range asks {
				d.nodes[d.state.index[ask.ID]].asking = false
			}
			d.asks = nil
			err = d.record(KindApprovalRequested, requested{asks})
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
	if d.Finished() {
		return errFinished
	}
	return d.advance()
}

func (d *driver) consider(i int) error {
	step, n := &d.Steps[i], &d.nodes[i]
	_, active := d.active[i]
	switch {
	case step.Replan != d.Replans:
	case d.request.Review && step.Status == StepPending && step.Call == nil && !n.asking && !n.previewed && step.Params != nil && !step.Refers():
		return d.preview(i)
	case n.unreturned > 0 && (step.Status == StepRunning || step.Status == StepFailed && (step.Call == nil || step.Call.Approval == "")):
		if cancel := d.active[i]; cancel != nil {
			cancel()
			d.active[i] = nil
		}
		delete(d.stalled, i)
		return d.set(i, func(p *Progress) { *p = Progress{Status: StepPending} })
	case !active && step.Status == StepRunning && step.Verdict != "" && n.unaccepted == 0:
		return d.set(i, func(p *Progress) { p.Status = StepCompleted })
	case !n.queued && d.wantsSlot(i):
		n.queued, d.ready = true, append(d.ready, i)
	}
	return nil
}

// preview asks for the approval of a write before it is due, so that one decision can cover a whole plan.
func (d *driver) preview(i int) error {
	d.nodes[i].previewed = true
	if d.look(i); d.tools[d.Steps[i].Tool].ReadOnly || d.request.Call != nil {
		return nil
	}
	call, err := d.prepare(d.Steps[i])
	if err != nil {
		return nil //nolint:nilerr // it fails when it is due
	}
	return d.set(i, func(p *Progress) { p.Call = call })
}

// wantsSlot reports whether a step should be started, taken up again or verified now.
func (d *driver) wantsSlot(i int) bool {
	step, n := &d.Steps[i], &d.nodes[i]
	if _, active := d.active[i]; active || n.asking || d.stalled[i] != nil || n.unreturned > 0 || d.isPersonal(step.Step) {
		return false
	}
	if step.Status == StepRunning {
		return step.Verdict == ""
	}
	return step.Status == StepPending && !step.AwaitsApproval() && !d.outdated && (n.unaccepted == 0 || d.onlyReads(*step))
}

func (d *driver) onlyReads(step Step) bool {
	if step.Params == nil && d.config.Guard.Authorize != nil {
		return false // its agent might ask for approval
	}
	for _, tool := range d.toolsFor(step) {
		if !tool.ReadOnly || tool.Approval != "" {
			return false
		}
	}
	return true
}

func (d *driver) toolsFor(step Step) []runtime.Tool {
	if step.Tool == "" {
		return d.offered
	}
	return []runtime.Tool{d.tools[step.Tool]}
}

// start gives a slot to a step.
func (d *driver) start(i int) error {
	step := d.Steps[i]
	if step.Result != nil {
		d.spawn(i, d.verify(step))
		return nil
	}
	if standing, err := d.heedPlan(); err != nil {
		return err
	} else if status, spared := d.spared(step, standing); spared {
		return d.set(i, func(p *Progress) { *p = Progress{Status: StepCompleted, Result: marked(status)} })
	}
	admitted := step.Params != nil && step.Call == nil && d.request.Call == nil
	if step.Call == nil && d.request.Call != nil {
		step.Call, step.resume = d.request.Call, d.request.Resume
	} else if admitted {
		call, err := d.prepare(step)
		if err != nil {
			return d.set(i, failure(err))
		} else if call.Approval != "" && d.nodes[i].unaccepted > 0 {
			return nil // no one is asked to approve a guess
		}
		step.Call = call
	}
	if earlier := d.precedent(step); earlier != nil {
		holds := earlier.Verdict == Passed && earlier.DoneWhen == step.DoneWhen && (step.Params != nil || !d.outdates(step, *earlier))
		return d.set(i, func(p *Progress) {
			*p = earlier.Progress
			p.Status, p.Reused, p.Verdict, p.Discovery, p.Error = StepRunning, true, "", "", ""
			if holds || !d.request.Verify {
				p.Verdict = Passed
			}
		})
	}
	if step.StartedAt.IsZero() && d.spent >= d.request.MaxIterations {
		return nil
	}
	if step.Status == StepPending {
		err := d.set(i, func(p *Progress) {
			if p.Call, p.resume = step.Call, step.resume; p.AwaitsApproval() {
				return
			}
			if p.Status = StepRunning; p.StartedAt.IsZero() {
				p.StartedAt = time.Now().UTC()
			}
		})
		if step = d.Steps[i]; err != nil || step.Status != StepRunning {
			return err
		}
	}
	if step.Params != nil {
		d.spawn(i, d.callTool(step, admitted))
	} else {
		d.spawn(i, d.delegate(i))
	}
	return nil
}

// activity is work on a step, off the driver's goroutine: it must not touch the state.
// It returns the change to the step, or an outage.
type activity func(context.Context) (change func(*Progress), outage error)

func (d *driver) spawn(i int, do activity) {
	ctx, cancel := context.WithCancel(withOrigin(d.work, Origin{d.ID, d.Steps[i].ID}))
	d.active[i] = cancel
	go func() {
		r := report{step: i, final: true}
		defer func() {
			if cause := recover(); cause != nil { // in a model or a sub-agent of the user's
				r.change = failure(panicked{cause})
			}
			d.reports <- r
		}()
		r.change, r.outage = do(ctx)
	}()
}
