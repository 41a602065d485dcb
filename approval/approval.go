// Package approval holds what waits for a person: a plan, a call that an operator must approve
// or a customer confirm, and an action whose outcome is unknown. Each is a [Request], which one
// rule decides and one [Inbox] lists. A request is stored with its plan or execution, so that
// asking and deciding are one append each.
package approval

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// Why a decision is refused. One on another version is a plain [journal.ErrConflict].
var (
	ErrForbidden = errors.New("not allowed")
	ErrExpired   = journal.Conflict("the request has expired")
)

// Kind says what a request is about.
type Kind string

// The kinds of request.
const (
	Plan Kind = "plan"
	Call Kind = "call"
	// Outcome asks whether an interrupted action happened. To approve is to say that it did.
	Outcome Kind = "outcome"
	// Step asks a person to do a step of a plan that no tool can. To approve is to say that it is done.
	Step Kind = "step"
)

// Request is one thing for one person to decide.
type Request struct {
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	// Version is what a decision must name, so that it covers only what was shown.
	Version int              `json:"version"`
	Role    runtime.Approval `json:"role"`
	Summary string           `json:"summary"`

	// Tool and Arguments are exactly what would run, in that Execution.
	Tool      string         `json:"tool,omitzero"`
	Arguments jsontext.Value `json:"arguments,omitzero"`
	Execution string         `json:"execution,omitzero"`

	// User and Conversation say on whose behalf.
	User         string    `json:"user"`
	Conversation string    `json:"conversation"`
	CreatedAt    time.Time `json:"createdAt"`
	// ExpiresAt is set for a call. A plan acts on nothing, and only a person can learn an outcome, so those wait.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

// Expired reports whether it is too late to decide.
func (r Request) Expired() bool { return !r.ExpiresAt.IsZero() && !time.Now().Before(r.ExpiresAt) }

// Decision is an answer to a request.
type Decision struct {
	Version  int
	Approved bool
	Reason   string
}

// Decider is who gives a decision.
type Decider struct {
	journal.Scope
	// Model is set if a model wrote it, which never counts.
	Model bool
}

// Check is the rule for every decision. An operator decides what is an operator's, and can reject
// anything. What is the user's is decided by whoever asked: that user or, with none, that conversation.
func (r Request) Check(by Decider, decision Decision) error {
	asked := by.User == r.User && (r.User != "" || by.Conversation == r.Conversation)
	entitled := r.Role == runtime.ApprovalUser && asked || by.Operator && (r.Role == runtime.ApprovalOperator || !decision.Approved)
	switch {
	case by.Model:
		return fmt.Errorf("%w: only a person can approve or reject", ErrForbidden)
	case !entitled && r.Role == runtime.ApprovalUser:
		return fmt.Errorf("%w: this is for the user to decide", ErrForbidden)
	case !entitled:
		return fmt.Errorf("%w: only an operator can decide this", ErrForbidden)
	case decision.Version <= 0:
		return fmt.Errorf("%w decision: name the version that was reviewed", journal.ErrInvalid)
	case decision.Version != r.Version:
		return journal.Conflict(fmt.Sprintf("the %s is at version %d, not %d: read it again", r.Kind, r.Version, decision.Version))
	case r.Expired():
		return ErrExpired
	}
	return nil
}

// Expiry says how long a call waits for each role. The defaults are a day and a week.
type Expiry struct {
	User, Operator time.Duration
}

// Of returns how long a call waits for a role.
func (e Expiry) Of(role runtime.Approval) time.Duration {
	if role == runtime.ApprovalUser {
		return cmp.Or(e.User, 24*time.Hour)
	}
	return cmp.Or(e.Operator, 7*24*time.Hour)
}
