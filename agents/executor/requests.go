package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deputy/deputy/approval"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

// Approvals returns the calls that wait for approval and the unknown steps, for an [approval.Inbox].
func (e *Executor) Approvals() *approval.Source { return &e.approvals }

// version is that of the step's request: the plan's when the call was put up, or the number of the attempt.
func (s Step) version() int {
	if s.Status == StepUnknown {
		return max(cmp.Or(s.Call, new(Call)).Attempt, 1)
	}
	return max(s.askedVersion, 1)
}

func (s *state) requestOf(step Step, kind approval.Kind) approval.Request {
	call := cmp.Or(step.Call, &Call{Tool: step.Tool})
	request := approval.Request{
		ID: s.ID + "-" + journal.Hash(string(kind), step.ID, call.Action), Kind: kind, Version: step.version(), Role: runtime.ApprovalOperator,
		Summary: oneLine(s.Goal, 200), Tool: call.Tool, Arguments: call.Arguments, Execution: s.ID,
		User: s.User, Conversation: s.Conversation, CreatedAt: step.changedAt,
	}
	if len(s.Steps) > 1 {
		request.Summary += ": " + oneLine(step.title(), 200)
	}
	if kind == approval.Call {
		request.Role, request.ExpiresAt = call.Approval, call.ExpiresAt
	}
	return request
}

// open returns the request of a step that waits for a person.
func (s *state) open(step Step) (_ approval.Request, waits bool) {
	switch {
	case step.AwaitsApproval():
		return s.requestOf(step, approval.Call), true
	case step.Status == StepUnknown:
		return s.requestOf(step, approval.Outcome), true
	case s.WaitingFor == ForPerson && s.awaitsPerson(step):
		return s.requestOf(step, approval.Step), true
	}
	return approval.Request{}, false
}

func (e *Executor) openRequests(ctx context.Context, newest journal.Record) (requests []approval.Request, _ error) {
	fold, err := e.load(ctx, newest.Key.ID(), nil)
	for _, step := range fold.State.Steps {
		if request, waits := fold.State.open(step); waits {
			requests = append(requests, request)
		}
	}
	return requests, err
}

// decideOne is the [approval.Source.Decide] of executions.
func (e *Executor) decideOne(ctx context.Context, id string, decision approval.Decision) error {
	execution, _, isRequest := strings.Cut(id, "-")
	if !isRequest {
		return errNoExecution
	}
	_, err := e.intervene(ctx, execution, func(s *state) (journal.Record, error) {
		for _, step := range s.Steps {
			switch request, _ := s.open(step); {
			case request.ID != id:
			case request.Kind == approval.Step:
				return decideStep(ctx, step, request, decision)
			case request.Kind == approval.Outcome && decision.Approved:
				return s.resolution(ctx, step, decision.Version, Resolution{Status: StepCompleted})
			case request.Kind == approval.Outcome:
				return s.resolution(ctx, step, decision.Version, Resolution{Status: StepFailed, Error: decision.Reason})
			default:
				if err := request.Check(plans.DeciderOf(ctx), decision); err != nil {
					return journal.Record{}, err
				}
				return s.decision(ctx, decision, step.ID)
			}
		}
		return journal.Record{}, journal.Conflict("this request is no longer open")
	})
	if errors.Is(err, approval.ErrExpired) {
		return errors.Join(err, e.expire(ctx, execution))
	}
	return err
}

// decideStep completes a person's step or, if they reject it, ends the execution there.
func decideStep(ctx context.Context, step Step, request approval.Request, decision approval.Decision) (journal.Record, error) {
	if err := request.Check(plans.DeciderOf(ctx), decision); err != nil {
		return journal.Record{}, err
	}
	resolution := Resolution{Status: StepCompleted}
	if !decision.Approved {
		resolution = Resolution{Status: StepFailed, Error: clip(cmp.Or(decision.Reason, "a person declined it"), maxErrorBytes)}
	}
	return journal.NewRecord(KindTaskResolved, resolved{step.ID, plans.AuthorOf(ctx), resolution})
}

// track follows an execution's open requests for the index, by the hashes of their steps' ids.
func track(open []approval.Pending, record journal.Record) (next []approval.Pending, err error) {
	next = slices.Clip(open)
	drop := func(gone func(approval.Pending) bool) {
		if slices.ContainsFunc(next, gone) {
			next = slices.DeleteFunc(slices.Clone(next), gone)
		}
	}
	settle := func(steps ...string) {
		names := map[string]bool{}
		for _, step := range steps {
			names[journal.Hash(step)] = true
		}
		drop(func(p approval.Pending) bool { return names[p.Name] })
	}
	if !record.Bookkeeping() {
		drop(func(p approval.Pending) bool { return p.Kind == approval.Step })
	}
	switch record.Kind {
	case KindWaiting:
		err = decode(record, func(w waiting) {
			if w.For == ForPerson {
				next = append(next, approval.Pending{Kind: approval.Step})
			}
		})
	case KindApprovalRequested:
		err = decode(record, func(r requested) {
			for _, u := range r.Steps {
				next = append(next, approval.Pending{Name: journal.Hash(u.ID), Kind: approval.Call, ExpiresAt: u.Call.ExpiresAt})
			}
		})
	case KindApprovalDecided:
		err = decode(record, func(d decided) { settle(d.Steps...) })
	case KindTaskUpdated, KindTaskResolved:
		err = decode(record, func(u struct {
			ID     string     `json:"id"`
			Status StepStatus `json:"status"`
		}) {
			if settle(u.ID); u.Status == StepUnknown {
				next = append(next, approval.Pending{Name: journal.Hash(u.ID), Kind: approval.Outcome})
			}
		})
	case KindReplanned, KindFinished:
		drop(func(p approval.Pending) bool { return p.Kind == approval.Call })
	}
	return next, err
}

// expire rejects the calls of an execution that have waited too long.
func (e *Executor) expire(ctx context.Context, id string) error {
	_, err := e.intervene(ctx, id, func(s *state) (journal.Record, error) {
		var steps []string
		for _, step := range s.Steps {
			if request, _ := s.open(step); request.Expired() {
				steps = append(steps, step.ID)
			}
		}
		if steps == nil {
			return journal.Record{}, nil
		}
		return s.decision(plans.WithAuthor(ctx, "expiry"), approval.Decision{Reason: "the request expired before anyone decided it"}, steps...)
	})
	return err
}

// sweep calls [Executor.catchUpOnWaiting] now and then, until ctx ends.
func (e *Executor) sweep(ctx context.Context) {
	expiry := e.config.Expiry
	for pause(ctx, max(min(time.Minute, expiry.Of(runtime.ApprovalUser)/2, expiry.Of(runtime.ApprovalOperator)/2), time.Millisecond)) {
		e.catchUpOnWaiting(ctx)
	}
}

// catchUpOnWaiting expires the calls of every tenant that are due, and looks for the ticks that executions wait for.
func (e *Executor) catchUpOnWaiting(ctx context.Context) {
	var due []uint64
	err := e.approvals.Index.Each(ctx, journal.Key{}, func(entry journal.Entry[[]approval.Pending]) {
		if slices.ContainsFunc(entry.Value, func(p approval.Pending) bool {
			return p.Kind == approval.Step || approval.Request{ExpiresAt: p.ExpiresAt}.Expired()
		}) {
			due = append(due, entry.Last)
		}
	})
	var records []journal.Record
	if err == nil && due != nil {
		records, err = e.config.Queue.Get(ctx, Stream, due...)
	}
	for _, record := range records {
		owner, id := journal.WithScope(ctx, record.Scope), record.Key.ID()
		_, failure := e.followPlan(owner, id)
		if failure = cmp.Or(e.expire(owner, id), failure); failure != nil && !errors.Is(failure, journal.ErrNotFound) {
			err = fmt.Errorf("execution %s: %w", id, failure)
		}
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, journal.ErrUnavailable) {
		e.config.Logger.WarnContext(ctx, "could not look after the executions that wait", "error", err)
	}
}
