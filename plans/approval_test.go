package plans_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
)

func TestConcurrentDecisionsHaveOneRecordedWinner(t *testing.T) {
	onBoth(t, func(t *testing.T, s *plans.Store, _ journal.Log) {
		id := upsert(as(t, "ann", ""), s, "refund", meta("approval", "pending")).ID
		var winners atomic.Int32
		seen := make([]plans.Plan, 20)
		var wg sync.WaitGroup
		for i := range seen {
			wg.Go(func() {
				decide := s.Approve
				if i%2 == 1 {
					decide = s.Reject
				}
				var err error
				seen[i], err = decide(plans.WithAuthor(asOperator(t), fmt.Sprint("reviewer ", i)), id, 1, "because")
				if conflict, ok := errors.AsType[*plans.ConflictError](err); ok {
					seen[i] = conflict.Current
				} else if err == nil {
					winners.Add(1)
				}
			})
		}
		wg.Wait()
		equal(t, winners.Load(), 1)
		final := must(s.Get(asOperator(t), id))
		m := final.Metadata
		equal(t, m.Text("approvedBy")+m.Text("rejectedBy"), final.Author)
		equal(t, m.Text("approvalReason")+m.Text("rejectionReason")+m.Text("approvalVersion")+final.User, "because1ann")
		equal(t, final.Approved, m.Text("approvedAt") != "")
		for _, plan := range seen {
			equal(t, fmt.Sprint(plan.Metadata), fmt.Sprint(m))
		}
	})
}

func TestApprovalNamesAVersionAndLapses(t *testing.T) {
	s, ctx := newStore(), asOperator(t)
	upsert(ctx, s, "refund", content("refund 20"))
	id := upsert(ctx, s, "refund", content("refund 200")).ID
	_, err := s.Approve(ctx, id, 1, "")
	wantError(t, err, plans.ErrConflict)
	_, err = s.Approve(ctx, id, 0, "")
	wantError(t, err, plans.ErrInvalid)

	must(s.Approve(ctx, id, 2, ""))
	ticked := must(s.Update(ctx, id, meta("progress", "half")))
	equal(t, ticked.Approved, true)

	// A client sends back the metadata that it read, along with new content.
	edited := must(s.Update(ctx, id, plans.Patch{Content: new("refund 2000"), Metadata: ticked.Metadata}))
	equal(t, fmt.Sprint(edited.Approved, edited.Metadata), `false map[approval:"pending" progress:"half"]`)
	equal(t, must(s.Approve(ctx, id, 3, "")).Approved, true)
}

func TestOnlyADecisionWritesApproval(t *testing.T) {
	s, operator := newStore(), asOperator(t)
	id := upsert(operator, s, "refund", meta("approval", "pending")).ID
	for _, patch := range []plans.Patch{meta("approval", "approved"), meta("approvedBy", "boss"), meta(" Approval", "approved"), meta("approved", "true")} {
		_, err := s.Update(operator, id, patch)
		wantError(t, err, plans.ErrForbidden)
		_, err = s.Create(operator, plans.Draft{Title: "T", Metadata: patch.Metadata})
		wantError(t, err, plans.ErrForbidden)
	}
	_, err := s.Approve(t.Context(), id, 1, "")
	wantError(t, err, plans.ErrForbidden)
	_, err = s.Approve(plans.ForModel(operator), id, 1, "")
	wantError(t, err, plans.ErrForbidden)

	must(s.Reject(operator, id, 1, "too much"))
	for _, patch := range []plans.Patch{meta("approval", "pending"), {Metadata: plans.Metadata{"approval": nil}}} {
		_, err = s.Update(operator, id, patch)
		wantError(t, err, plans.ErrConflict)
	}
}
