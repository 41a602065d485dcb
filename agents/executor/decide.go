package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/approval"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/tools"
)

// Cancel ends an execution at once, in whichever process it runs. No further step
// starts. An action that was already sent is unknown until its outcome comes in.
// An execution that ended otherwise is [journal.ErrConflict].
func (e *Executor) Cancel(ctx context.Context, id string) (Execution, error) {
	s, err := e.intervene(ctx, id, func(s *state) (journal.Record, error) {
		if s.Status == Cancelled {
			return journal.Record{}, nil
		} else if s.Finished() {
			return journal.Record{}, journal.Conflict(fmt.Sprintf("the execution has already %s", s.Status))
		}
		return journal.NewRecord(KindFinished, finished{Status: Cancelled})
	})
	return s.snapshot(s.Steps), err
}

// Resolution is what a person found out about a step whose outcome is unknown.
type Resolution struct {
	// Status is [StepCompleted] if the action happened, or [StepPending] if it did not and should be sent again.
	// With [StepFailed] it did not, and its tool then needs an operator's approval for the rest of the turn.
	Status StepStatus     `json:"status"`
	Result jsontext.Value `json:"result,omitzero"`
	Error  string         `json:"error,omitzero"`
}

// Resolve settles an unknown step, for an operator. Any other step is [journal.ErrConflict].
func (e *Executor) Resolve(ctx context.Context, id, step string, resolution Resolution) (Execution, error) {
	s, err := e.intervene(ctx, id, func(s *state) (journal.Record, error) {
		i, known := s.index[step]
		if !known {
			return journal.Record{}, fmt.Errorf("step %.128q %w", step, journal.ErrNotFound)
		}
		return s.resolution(ctx, s.Steps[i], s.Steps[i].version(), resolution)
	})
	return s.snapshot(s.Steps), err
}

func (s *state) resolution(ctx context.Context, step Step, version int, resolution Resolution) (journal.Record, error) {
	err := s.requestOf(step, approval.Outcome).Check(plans.DeciderOf(ctx), approval.Decision{Version: version})
	switch status := resolution.Status; {
	case err != nil:
	case status != StepCompleted && status != StepFailed && status != StepPending:
		err = fmt.Errorf("%w resolution: its status is completed (it happened), failed (it did not) or pending (send it again)", journal.ErrInvalid)
	case len(resolution.Result) > tools.MaxResultBytes || len(resolution.Error) > maxErrorBytes || tooDeep(resolution.Result):
		err = fmt.Errorf("the resolution is %w: a result may have %d bytes and %d levels, and an error %d bytes",
			journal.ErrTooLarge, tools.MaxResultBytes, maxDepth, maxErrorBytes)
	case step.Status != StepUnknown:
		err = journal.Conflict(fmt.Sprintf("step %s is %s, not unknown", step.ID, step.Status))
	case s.Finished() && status == StepPending:
		err = journal.Conflict("the execution has ended, so nothing can be sent again")
	default:
		return journal.NewRecord(KindTaskResolved, resolved{step.ID, plans.AuthorOf(ctx), resolution})
	}
	return journal.Record{}, err
}

// Approve approves all the calls that wait at this version of an execution's plan, as far as [approval.Request.Check]
// lets the caller. A version that is not the newest, or is already decided, is a [plans.ConflictError].
func (e *Executor) Approve(ctx context.Context, id string, version int, reason string) (plans.Plan, error) {
	return e.decideAll(ctx, id, approval.Decision{Version: version, Approved: true, Reason: reason})
}

// Reject is the opposite of [Executor.Approve]. Those steps fail, and there is no replan that might get around the decision.
func (e *Executor) Reject(ctx context.Context, id string, version int, reason string) (plans.Plan, error) {
	return e.decideAll(ctx, id, approval.Decision{Version: version, Reason: reason})
}

func (e *Executor) decideAll(ctx context.Context, id string, decision approval.Decision) (plans.Plan, error) {
	if err := e.expire(ctx, id); err != nil {
		return plans.Plan{}, err
	}
	s, err := e.intervene(ctx, id, func(s *state) (journal.Record, error) {
		var steps []string
		var refusal error
		for _, step := range s.Steps {
			if step.AwaitsApproval() {
				request := s.requestOf(step, approval.Call)
				request.Kind, request.Version = approval.Plan, s.Version // the plan shows them all
				if err := request.Check(plans.DeciderOf(ctx), decision); err == nil {
					steps = append(steps, step.ID)
				} else if refusal == nil || !errors.Is(err, approval.ErrForbidden) {
					refusal = err
				}
			}
		}
		switch {
		case len(steps) > 0:
			return s.decision(ctx, decision, steps...)
		case s.decided.Version == s.Version && decision.Version == s.Version:
			refusal = journal.Conflict(fmt.Sprintf("version %d was already %s by %s", s.Version, s.decided.word(), s.decided.By))
		}
		if refusal = cmp.Or[error](refusal, journal.Conflict("nothing in this plan is waiting for approval")); errors.Is(refusal, journal.ErrConflict) {
			refusal = &plans.ConflictError{Reason: refusal.Error(), Current: s.document()}
		}
		return journal.Record{}, refusal
	})
	if err != nil {
		return plans.Plan{}, err
	}
	return s.document(), nil
}

func (s *state) decision(ctx context.Context, d approval.Decision, steps ...string) (journal.Record, error) {
	return journal.NewRecord(KindApprovalDecided, decided{
		Version: s.Version, Approved: d.Approved, By: plans.AuthorOf(ctx), Reason: clip(d.Reason, maxErrorBytes), Steps: steps,
	})
}

func (d decided) word() string {
	if d.Approved {
		return plans.Approved
	}
	return plans.Rejected
}

// intervene appends a person's record, if decide makes one, which also wakes a worker. After an error the state is empty.
func (e *Executor) intervene(ctx context.Context, id string, decide func(*state) (journal.Record, error)) (*state, error) {
	fold, err := e.load(ctx, id, nil)
	if err == nil {
		_, err = fold.Update(ctx, func(s *state) (journal.Record, error) {
			record, err := decide(s)
			record.Wake = true
			return record, err
		})
	}
	if err != nil {
		return new(state), err
	}
	return &fold.State, nil
}
