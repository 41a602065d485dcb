package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

const (
	maxErrorBytes = 4 << 10
	// maxAttempts is how often an idempotent call with no known outcome is sent before a person is asked.
	maxAttempts = 3
)

// hold is the request with which the executor suspends a call, at any depth.
type hold struct {
	Call Call `json:"deputyCall"`
	// With neither of these errors, the call waits for approval.
	Unknown string `json:"unknown,omitzero"`
	Outage  string `json:"outage,omitzero"`
	// These tie a talking agent's call to its turn.
	Key    string `json:"key,omitzero"`
	Ledger string `json:"ledger,omitzero"`
	Run    string `json:"run,omitzero"`
}

func (h hold) suspend() error {
	request, err := json.Marshal(h)
	return cmp.Or(err, runtime.Suspend(request))
}

// resumable is the call of a tool whose sub-agent is suspended at the action Within.
type resumable struct {
	Call       Call                `json:"call"`
	Within     string              `json:"within"`
	Suspension *runtime.Suspension `json:"suspension"`
}

// holdOf reads the first hold in the error of a call. Any other comes up again when that call resumes.
func holdOf(call Call, err error) (h hold, _ *resumable, held bool) {
	suspension, suspended := errors.AsType[*runtime.Suspension](err)
	if !suspended || json.Unmarshal(suspension.Requests()[0], &h) != nil || h.Call.Tool == "" {
		return h, nil, false
	} else if len(suspension.Within) == 0 {
		return h, nil, true
	}
	dropAttachments(suspension)
	return h, &resumable{call, h.Call.Action, suspension}, true
}

// dropAttachments leaves notes in their place, since one image can exceed a record.
func dropAttachments(s *runtime.Suspension) {
	for i := range s.Messages {
		m := &s.Messages[i]
		m.Text, m.Images, m.Files = m.AsText(), nil, nil
	}
	for _, inner := range s.Within {
		dropAttachments(inner)
	}
}

// callOf returns the call that a request is for, unless no one can be asked for its approval.
func (e *Executor) callOf(ctx context.Context, request tools.Request) (*Call, error) {
	call := &Call{
		Action: request.Action, Tool: request.Tool.Name, Arguments: request.Arguments.Clone(),
		ReadOnly: request.Tool.ReadOnly, Approval: request.Approval, Repeats: request.Repeats,
	}
	_ = call.Arguments.Compact() // the guard has found them valid
	switch turn := runtime.TurnOf(ctx); {
	case tooDeep(call.Arguments):
		return nil, fmt.Errorf("%w for %s: the arguments are nested more than %d deep", runtime.ErrInvalid, call.Tool, maxDepth)
	case call.Approval == "":
	case !slices.Contains(e.config.Approvers, call.Approval) && !slices.Contains(turn.Middleware, e.reviewer):
		return nil, fmt.Errorf("%s: %w", call.Tool, runtime.ErrNeedsApproval)
	case call.Approval == runtime.ApprovalUser && turn.Unattended:
		return nil, fmt.Errorf("%s has not run: %w", call.Tool, errUnattended)
	default:
		call.ExpiresAt = time.Now().UTC().Add(e.config.Expiry.Of(call.Approval))
	}
	return call, nil
}

var errUnattended = errors.New("it needs the user's confirmation, which cannot be asked for, because the app sent no conversation id")

// approver is the [tools.Approver] of every call that the executor guards.
func (e *Executor) approver(ctx context.Context, request tools.Request) (string, error) {
	call, err := e.callOf(ctx, request)
	if err != nil {
		return "", err
	}
	call.Final = true
	actor := ledger.ActorOf(ctx)
	turn, err := actor.Ledger(ctx, true)
	if err != nil {
		return "", err
	}
	return "", hold{Call: *call, Key: actor.Doing.Key, Ledger: turn.Name, Run: actor.Run}.suspend()
}

// holdInDoubt suspends a step's call if its outcome is unknown, or if it could not be recorded.
var holdInDoubt = &runtime.Middleware{Tool: func(ctx context.Context, call runtime.Invocation, next runtime.ToolHandler) (result string, err error) {
	var unknown *ledger.UnknownError
	pace := &backoff.ExponentialBackOff{InitialInterval: 200 * time.Millisecond, Multiplier: 2, MaxInterval: time.Second}
	if result, err = next(ctx, call); errors.As(err, &unknown) && call.Tool.Idempotent {
		for attempt := 1; attempt < maxAttempts && errors.As(err, &unknown) && pause(ctx, pace.NextBackOff()); attempt++ {
			result, err = next(ctx, call)
		}
	}
	h := hold{Call: Call{Tool: call.Tool.Name, Arguments: call.Arguments}}
	switch {
	case errors.As(err, &unknown):
		h.Call, h.Unknown = callFor(unknown.Action), clip(err.Error(), maxErrorBytes)
	case errors.Is(err, ledger.ErrNotRecorded) && !errors.Is(err, journal.ErrTooLarge):
		h.Outage = clip(err.Error(), maxErrorBytes)
	default:
		return result, err
	}
	return "", h.suspend()
}}

func callFor(action ledger.Action) Call {
	return Call{Action: action.ID, Attempt: action.Attempt, Tool: action.Tool, Arguments: action.Arguments, Final: true}
}

func pause(ctx context.Context, delay time.Duration) bool {
	select {
	case <-time.After(delay):
		return true
	case <-ctx.Done():
		return false
	}
}

// guarded returns tools as a step uses them.
func (e *Executor) guarded(tools []runtime.Tool) []runtime.Tool {
	return runtime.Wrap(tools, holdInDoubt, e.guard)
}

// actor stands for a step in the ledger. Its id alone may be used again by a replan, or by another execution of the turn.
func (d *driver) actor(step Step) ledger.Actor {
	execution, plan := "", "/"+strconv.Itoa(step.Replan)
	if d.request.Run != "" {
		execution = d.claim.Key().Name + "/"
	}
	actor := ledger.Actor{
		Ledger: func(context.Context, bool) (*ledger.Ledger, error) { return d.ledger, nil },
		Run:    d.request.Run, Name: execution + step.ID + plan, Step: true, Approved: step.approved,
	}
	// It follows its plan's other steps and, if it resumes a sub-agent, the turn in which that stopped.
	actor.Follows = func(action ledger.Action) bool {
		taker, _, _ := strings.Cut(action.Actor, ">")
		beside := strings.HasPrefix(taker, execution) && strings.HasSuffix(taker, plan)
		return action.Delegated || !actor.Took(action) && (beside || d.request.Resume != nil)
	}
	return actor
}

// callTool runs a step that needs no model. Admitted says that its call has only just been authorised.
func (d *driver) callTool(step Step, admitted bool) activity {
	actor, verify := d.actor(step), d.request.Verify
	actor.Admitted = admitted
	return func(ctx context.Context) (func(*Progress), error) {
		call := step.ownCall()
		result, err := d.perform(ctx, actor, call, step.resumable())
		if err != nil {
			return d.stopAt(ctx, call, err)
		}
		return returned(valueOf(result), !call.ReadOnly, verify), nil
	}
}

func (p Progress) resumable() *resumable {
	if p.resume != nil && p.Call != nil && p.resume.Within == p.Call.Action {
		return p.resume
	}
	return nil
}

// ownCall is the step's Call or, if a sub-agent made that, the call that runs the sub-agent.
func (p Progress) ownCall() Call {
	if resume := p.resumable(); resume != nil {
		return resume.Call
	}
	return *p.Call
}

// perform makes a stored call, like any other: through all middleware, and so authorised once more.
func (d *driver) perform(ctx context.Context, actor ledger.Actor, call Call, resume *resumable) (string, error) {
	tool, err := d.lookUp(ctx, call.Tool)
	if err != nil {
		return "", hold{Call: call, Outage: err.Error()}.suspend()
	}
	if resume != nil {
		ctx, actor = runtime.Resume(ctx, resume.Suspension), actor.Sub(resume.Within)
	}
	if tool.Delegates { // it may have been here before a crash or an outage, and its agent does not remember
		if _, err := d.ledger.Abandon(ctx, actor); err != nil {
			return "", hold{Call: call, Outage: err.Error()}.suspend()
		}
	}
	actor.Planned, actor.Final = ledger.Action{ID: call.Action, Tool: call.Tool, Arguments: call.Arguments}, call.Final
	return d.guarded([]runtime.Tool{tool})[0].Invoke(runtime.WithContexts(actor.In(ctx), d.config.Contexts...), call.Arguments)
}

// stopAt returns what becomes of a step whose call gave this error, or else an outage.
func (d *driver) stopAt(ctx context.Context, call Call, err error) (_ func(*Progress), outage error) {
	h, resume, held := holdOf(call, err)
	tool := d.tools[call.Tool]
	switch {
	case !held && (tool.Delegates && modelIsDown(err) || ctx.Err() != nil && (errors.Is(err, ctx.Err()) || tool.ReadOnly)):
		return nil, err
	case !held:
		return failure(err), nil
	case h.Outage != "":
		return nil, fmt.Errorf("%w: %s", journal.ErrUnavailable, h.Outage)
	}
	return func(p *Progress) {
		if p.Status, p.Error, p.resume = StepPending, h.Unknown, resume; h.Unknown != "" {
			if p.Status = StepUnknown; p.Call != nil && p.Call.Action == h.Call.Action {
				h.Call.Approval, h.Call.ApprovedBy = p.Call.Approval, p.Call.ApprovedBy
			}
		}
		p.Call = &h.Call
	}, nil
}

type panicked struct{ cause any }

func (p panicked) Error() string { return fmt.Sprintf("the step panicked: %v", p.cause) }

func failure(err error) func(*Progress) {
	return func(p *Progress) { p.Status, p.Error = StepFailed, clip(err.Error(), maxErrorBytes) }
}

func returned(result jsontext.Value, acted, verify bool) func(*Progress) {
	return func(p *Progress) {
		p.Status, p.Result, p.Acted, p.ReturnedAt = StepCompleted, result, acted, time.Now().UTC()
		if verify {
			p.Status = StepRunning
		}
	}
}
