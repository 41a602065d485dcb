package executor

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/plans"
)

// Plan returns an execution's plan as a document: its steps, who asked, and the exact
// calls that need approval. Progress is not part of it, so progress never lapses an approval.
func (e *Executor) Plan(ctx context.Context, id string) (plans.Plan, error) {
	fold, err := e.load(ctx, id, nil)
	if err != nil {
		return plans.Plan{}, err
	}
	return fold.State.document(), nil
}

// PlanRevisions returns every revision of [Executor.Plan], oldest first.
func (e *Executor) PlanRevisions(ctx context.Context, id string) ([]plans.Plan, error) {
	var revisions []plans.Plan
	_, err := e.load(ctx, id, func(s *state) {
		if s.planRevision > len(revisions) {
			revisions = append(revisions, s.document())
		}
	})
	return revisions, err
}

// WatchPlan is [plans.Store.Watch] for [Executor.Plan]. It ends when the execution has finished.
func (e *Executor) WatchPlan(ctx context.Context, id string, afterRevision int) iter.Seq2[plans.Change, error] {
	return func(yield func(plans.Change, error) bool) {
		listening, seen := true, afterRevision
		tell := func(s *state) {
			if listening && s.planRevision > seen {
				kind := plans.Updated
				if seen = s.planRevision; seen == 1 {
					kind = plans.Created
				}
				listening = yield(plans.Change{Kind: kind, Plan: s.document(), Tenant: s.head.Scope.Tenant, Seq: s.head.Seq}, nil)
			}
		}
		fold, err := e.load(ctx, id, func(s *state) {
			if afterRevision > 0 {
				tell(s)
			}
		})
		s := &fold.State
		if err == nil && (afterRevision <= 0 || afterRevision > s.planRevision) {
			seen = 0
			tell(s)
		}
		if err == nil && listening && !s.Finished() {
			err = follow(ctx, fold, func() bool {
				tell(s)
				return listening && !s.Finished()
			})
		}
		if err != nil && listening {
			yield(plans.Change{}, err)
		}
	}
}

func (s *state) document() plans.Plan {
	plan := plans.Plan{
		ID: s.ID, Title: oneLine(s.Goal, 120), Content: s.content(), Version: s.Version, Revision: s.planRevision, Author: Name,
		User: s.User, Conversation: s.Conversation, CreatedAt: s.CreatedAt, UpdatedAt: s.planTime,
		Metadata: plans.Metadata{"executionId": plans.Text(s.ID)},
	}
	plan.Steps, plan.Constraints = make([]plans.Step, len(s.Steps)), []plans.Constraint{}
	statuses := map[StepStatus]plans.Status{StepRunning: plans.Doing, StepCompleted: plans.Done, StepSkipped: plans.Skipped}
	for i, step := range s.Steps {
		plan.Steps[i] = plans.Step{ID: step.ID, Text: oneLine(step.title(), 1000), Status: cmp.Or(statuses[step.Status], plans.Todo)}
	}
	if s.Finished() {
		plan.Metadata["status"] = plans.Text(string(s.Status))
	}
	switch d := s.decided; {
	case slices.ContainsFunc(s.Steps, Step.AwaitsApproval):
		plan.Metadata[plans.ApprovalKey] = plans.Text(plans.Pending)
	case d.Version == s.Version:
		plan.Approved = d.Approved
		plan.Metadata[plans.ApprovalKey] = plans.Text(d.word())
		plan.Metadata["approvalVersion"] = jsontext.Value(strconv.Itoa(d.Version))
		plan.Metadata[d.word()+"By"] = plans.Text(d.By)
		plan.Metadata[d.word()+"At"] = plans.Text(d.at.Format(time.RFC3339))
		if d.Reason != "" {
			plan.Metadata[map[bool]string{true: "approvalReason", false: "rejectionReason"}[d.Approved]] = plans.Text(d.Reason)
		}
	}
	return plan
}

// content puts the real calls first. A model's words are kept to one line, so they cannot pass for such a call.
func (s *state) content() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Asked by: %s\n", oneLine(cmp.Or(s.User, "(no user id)"), 200))
	if len(s.shown) > 0 {
		text.WriteString("\n## Calls to approve\n")
	}
	for _, step := range s.shown {
		fmt.Fprintf(&text, "\nStep %s, for the %s: `%s`\n\n    %s\n", oneLine(step.ID, 128), step.Call.Approval, step.Call.Tool, step.Call.Shown())
	}
	text.WriteString("\n## Steps\n\n")
	for i, step := range s.Steps {
		fmt.Fprintf(&text, "%d. %s: %s", i+1, oneLine(step.ID, 128), oneLine(step.title(), 1000))
		if step.Tool != "" {
			fmt.Fprintf(&text, " (`%s`)", step.Tool)
		}
		if len(step.DependsOn) > 0 {
			text.WriteString(", after " + oneLine(strings.Join(step.DependsOn, ", "), 1000))
		}
		text.WriteByte('\n')
	}
	return text.String()
}

func oneLine(text string, runes int) string {
	return fmt.Sprintf("%.*s", runes, strings.Join(strings.Fields(text), " "))
}
