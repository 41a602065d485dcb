package executor

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

// Cancel ends an execution at once, in whichever process it runs. No further step
// starts. An action that was already sent is unknown until its outcome comes in.
// An execution that ended otherwise is [journal.ErrConflict].
func (e *Executor) Cancel(ctx context.Context, id string) (Execution, error) {
	s, err := e.intervene(ctx, id, func(s *state) (string, any, error) {
		if s.Status == Cancelled {
			return "", nil, nil
		} else if s.Finished() {
			return "", nil, conflict(fmt.Sprintf("the execution has already %s", s.Status))
		}
		return KindFinished, finished{Status: Cancelled}, nil
	})
	if err != nil {
		return Execution{}, err
	}
	return s.snapshot(s.Steps), nil
}

// Resolution is what a person found out about a step whose outcome is unknown.
type Resolution struct {
	// Status is [StepCompleted] if the action happened, [StepFailed] if it did not,
	// or [StepPending] if it did not and should be sent again.
	Status StepStatus     `json:"status"`
	Result jsontext.Value `json:"result,omitzero"`
	Error  string         `json:"error,omitzero"`
}

// Resolve settles an unknown step, for an operator. Any other step is [journal.ErrConflict].
func (e *Executor) Resolve(ctx context.Context, id, step string, resolution Resolution) (Execution, error) {
	s, err := e.intervene(ctx, id, func(s *state) (string, any, error) {
		i, known := s.index[step]
		switch status := resolution.Status; {
		case plans.ByModel(ctx) || !journal.ScopeOf(ctx).Operator:
			return "", nil, fmt.Errorf("%w: only an operator can resolve a step", plans.ErrForbidden)
		case !known:
			return "", nil, fmt.Errorf("step %.128q %w", step, journal.ErrNotFound)
		case status != StepCompleted && status != StepFailed && status != StepPending:
			return "", nil, fmt.Errorf("%w resolution: its status is completed (it happened), failed (it did not) or pending (send it again)", journal.ErrInvalid)
		case len(resolution.Result) > tools.MaxResultBytes || len(resolution.Error) > maxErrorBytes:
			return "", nil, fmt.Errorf("the resolution is %w: a result may have %d bytes, and an error %d", journal.ErrTooLarge, tools.MaxResultBytes, maxErrorBytes)
		case s.Steps[i].Status != StepUnknown:
			return "", nil, conflict(fmt.Sprintf("step %s is %s, not unknown", step, s.Steps[i].Status))
		case s.Finished() && status == StepPending:
			return "", nil, conflict("the execution has ended, so nothing can be sent again")
		}
		return KindTaskResolved, resolved{step, plans.AuthorOf(ctx), resolution}, nil
	})
	if err != nil {
		return Execution{}, err
	}
	return s.snapshot(s.Steps), nil
}

// Approve approves the calls that wait at this version of an execution's plan, as far
// as the caller may: an operator those for an operator, and whoever asked those for the user.
// A version that is not the newest, or is already decided, is a [plans.ConflictError].
func (e *Executor) Approve(ctx context.Context, id string, version int, reason string) (plans.Plan, error) {
	return e.decide(ctx, id, decided{Version: version, Approved: true, Reason: reason})
}

// Reject is the opposite of [Executor.Approve], but an operator can reject any call.
// Those steps fail, and there is no replan that might get around the decision.
func (e *Executor) Reject(ctx context.Context, id string, version int, reason string) (plans.Plan, error) {
	return e.decide(ctx, id, decided{Version: version, Reason: reason})
}

func (e *Executor) decide(ctx context.Context, id string, d decided) (plans.Plan, error) {
	caller := journal.ScopeOf(ctx)
	d.By, d.Reason = plans.AuthorOf(ctx), clip(d.Reason, maxErrorBytes)
	s, err := e.intervene(ctx, id, func(s *state) (string, any, error) {
		asked := caller.User == s.User && (s.User != "" || caller.Conversation == s.Conversation)
		var other runtime.Approval
		d.Steps = nil
		for _, step := range s.Steps {
			switch {
			case !step.AwaitsApproval():
			case step.Call.Approval == runtime.ApprovalUser && asked,
				caller.Operator && (step.Call.Approval == runtime.ApprovalOperator || !d.Approved):
				d.Steps = append(d.Steps, step.ID)
			default:
				other = step.Call.Approval
			}
		}
		switch {
		case plans.ByModel(ctx):
			return "", nil, fmt.Errorf("%w: only a person can approve or reject a plan", plans.ErrForbidden)
		case d.Version <= 0:
			return "", nil, fmt.Errorf("%w decision: name the version that was reviewed", journal.ErrInvalid)
		case d.Version != s.Version:
			return "", nil, staleVersion(s.document(), d.Version)
		case len(d.Steps) > 0:
			return KindApprovalDecided, d, nil
		case other != "" && s.decision.Version != s.Version:
			return "", nil, fmt.Errorf("%w: this is for the %s to decide", plans.ErrForbidden, other)
		case s.decision.Version == s.Version:
			reason := fmt.Sprintf("version %d was already %s by %s", s.Version, s.decision.word(), s.decision.By)
			return "", nil, &plans.ConflictError{Reason: reason, Current: s.document()}
		}
		return "", nil, &plans.ConflictError{Reason: "nothing in this plan is waiting for approval", Current: s.document()}
	})
	if err != nil {
		return plans.Plan{}, err
	}
	return s.document(), nil
}

func (d decided) word() string {
	if d.Approved {
		return plans.Approved
	}
	return plans.Rejected
}

// intervene appends a person's record, which also wakes a worker. If decide names no kind, there is nothing to write.
func (e *Executor) intervene(ctx context.Context, id string, decide func(*state) (kind string, data any, err error)) (*state, error) {
	s, err := e.load(ctx, id, nil)
	for err == nil {
		kind, data, refusal := decide(s)
		if refusal != nil || kind == "" {
			return s, refusal
		}
		var record journal.Record
		if record, err = journal.NewRecord(kind, data); err != nil {
			break
		}
		head := s.head
		record.Wake = true
		if record, err = e.config.Queue.Append(ctx, head, record); err == nil {
			return s, s.apply(record)
		} else if errors.Is(err, journal.ErrConflict) {
			if err = s.catchUp(ctx, e.config.Queue, head.Key, nil); err == nil && s.head.Seq == head.Seq {
				err = errNoExecution
			}
		}
	}
	return nil, err
}

// conflict is a [journal.ErrConflict] in its own words.
type conflict string

func (c conflict) Error() string { return string(c) }
func (conflict) Unwrap() error   { return journal.ErrConflict }

func staleVersion(plan plans.Plan, version int) error {
	return &plans.ConflictError{Reason: fmt.Sprintf("the plan is at version %d, not %d: read it again", plan.Version, version), Current: plan}
}
