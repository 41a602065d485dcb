package plans

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/approval"
	"github.com/deputy/deputy/journal"
)

// ApprovalKey is the metadata key that holds a plan's state of approval.
const ApprovalKey = "approval"

// The states of approval. Application code may write Pending; only
// [Store.Approve] and [Store.Reject] write the others.
const (
	Pending  = "pending"
	Approved = "approved"
	Rejected = "rejected"
)

const versionKey = "approvalVersion"

// decisionKeys are the metadata keys for who decided, when and why.
var decisionKeys = map[string]struct{ by, at, why string }{
	Approved: {"approvedBy", "approvedAt", "approvalReason"},
	Rejected: {"rejectedBy", "rejectedAt", "rejectionReason"},
}

// isApprovalKey also covers other spellings, which a reader could take for the real thing.
func isApprovalKey(key string) bool {
	reserved := []string{ApprovalKey, versionKey, Approved}
	for _, keys := range decisionKeys {
		reserved = append(reserved, keys.by, keys.at, keys.why)
	}
	return slices.ContainsFunc(reserved, func(r string) bool { return strings.EqualFold(r, strings.TrimSpace(key)) })
}

// Approve approves one version of a plan, for an operator. A version that is
// not the newest, or is already decided, is a [ConflictError].
func (s *Store) Approve(ctx context.Context, id string, version int, reason string) (Plan, error) {
	return s.decide(ctx, id, approval.Decision{Version: version, Approved: true, Reason: reason})
}

// Reject is the opposite of [Store.Approve], on the same terms.
func (s *Store) Reject(ctx context.Context, id string, version int, reason string) (Plan, error) {
	return s.decide(ctx, id, approval.Decision{Version: version, Reason: reason})
}

func (s *Store) decide(ctx context.Context, id string, d approval.Decision) (Plan, error) {
	return s.edit(ctx, id, func(r *revision) error {
		switch err := r.request().Check(DeciderOf(ctx), d); {
		case errors.Is(err, ErrConflict):
			return &ConflictError{err.Error(), r.Plan}
		case err != nil:
			return err
		case r.decided():
			return alreadyDecided(r.Plan)
		}
		decision := Rejected
		if d.Approved {
			decision = Approved
		}
		keys := decisionKeys[decision]
		r.Metadata[ApprovalKey] = Text(decision)
		r.Metadata[versionKey] = jsontext.Value(strconv.Itoa(d.Version))
		r.Metadata[keys.by] = Text(AuthorOf(ctx))
		r.Metadata[keys.at] = Text(time.Now().UTC().Format(time.RFC3339))
		if d.Reason != "" {
			r.Metadata[keys.why] = Text(d.Reason)
		}
		return r.check()
	})
}

func (r *revision) decided() bool {
	_, decided := decisionKeys[r.Metadata.Text(ApprovalKey)]
	return decided
}

func alreadyDecided(p Plan) error {
	decision := p.Metadata.Text(ApprovalKey)
	return &ConflictError{fmt.Sprintf("version %d was already %s by %s", p.Version, decision, p.Metadata.Text(decisionKeys[decision].by)), p}
}

// lapse drops the decision on an earlier version. The new one is pending, so that an edit cannot get around review.
func (r *revision) lapse() {
	if r.decided() {
		maps.DeleteFunc(r.Metadata, func(key string, _ jsontext.Value) bool { return isApprovalKey(key) })
		r.Metadata[ApprovalKey] = Text(Pending)
	}
}

// allowApprovalWrite lets application code ask for approval of an undecided version, and an operator withdraw the request.
func (r *revision) allowApprovalWrite(ctx context.Context, before Plan, key string, value jsontext.Value) error {
	switch {
	case ByModel(ctx) || key != ApprovalKey || len(value) > 0 && !sameJSON(value, Text(Pending)):
		return fmt.Errorf("%w: metadata %q is written only when a person approves or rejects the plan", ErrForbidden, key)
	case r.decided():
		return alreadyDecided(before)
	case len(value) == 0 && !journal.ScopeOf(ctx).Operator:
		return fmt.Errorf("%w: only an operator can withdraw a request for approval", ErrForbidden)
	}
	return nil
}
