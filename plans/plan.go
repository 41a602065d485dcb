// Package plans stores plan documents: versioned text that people read, diff
// and approve, and that agents write and follow.
//
// Every call works on behalf of the [journal.Scope] in its context. A plan out
// of that scope's reach is [ErrNotFound].
package plans

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/approval"
	"github.com/deputy/deputy/journal"
)

// Stream is the journal stream that holds plans.
const Stream = "plans"

// Limits on the parts of a plan, in bytes. Past them a write is [ErrTooLarge].
const (
	MaxContentBytes  = 512 << 10
	MaxMetadataBytes = 64 << 10
	MaxTitleBytes    = 8 << 10
	MaxNameBytes     = 8 << 10
)

// Errors of a [Store], besides those of its log. Test for them with [errors.Is].
var (
	ErrNotFound = journal.ErrNotFound
	ErrConflict = journal.ErrConflict // see [ConflictError]
	ErrInvalid  = journal.ErrInvalid
	ErrTooLarge = journal.ErrTooLarge

	// ErrForbidden refuses a write of approval by a caller that may not make it.
	ErrForbidden = approval.ErrForbidden

	errNoPlan = fmt.Errorf("plan %w", ErrNotFound)
)

// Plan is one revision of a plan document.
type Plan struct {
	ID       string   `json:"id"`
	Name     string   `json:"name"` // optional, and fixed at creation
	Title    string   `json:"title"`
	Content  string   `json:"content"`
	Version  int      `json:"version"`  // rises when the title or content changes
	Revision int      `json:"revision"` // rises at every change
	Metadata Metadata `json:"metadata"`
	Approved bool     `json:"approved"` // this very version is approved
	Author   string   `json:"author"`   // who wrote this revision

	// Steps and Constraints are read from the content. They are nil only in a stored record.
	Steps       []Step       `json:"steps,omitzero"`
	Constraints []Constraint `json:"constraints,omitzero"`
	Execution   Execution    `json:"execution,omitzero"`

	// User and Conversation say whose plan it is.
	User         string `json:"user,omitzero"`
	Conversation string `json:"conversation,omitzero"`

	CreatedAt time.Time `json:"createdAt"`
	UpdatedAt time.Time `json:"updatedAt"`
}

// Metadata holds any JSON values, kept as written so that large numbers stay exact.
type Metadata map[string]jsontext.Value

// Text returns text as a metadata value.
func Text(text string) jsontext.Value {
	quoted, _ := jsontext.AppendQuote(nil, text) // invalid UTF-8 becomes U+FFFD
	return quoted
}

// Text returns the value of key: a string without its quotes, anything else as JSON, and "" if absent.
func (m Metadata) Text(key string) string {
	var text string
	if json.Unmarshal(m[key], &text) != nil {
		return string(m[key])
	}
	return text
}

// Draft is a plan to create. It needs a title, or a name to stand in for one.
type Draft struct {
	Name     string   `json:"name,omitzero"`
	Title    string   `json:"title"`
	Content  string   `json:"content"`
	Metadata Metadata `json:"metadata,omitzero"`

	// Pending has the plan wait for approval, also where a model may not ask for that.
	Pending bool `json:"-"`
}

// Patch is a change to a plan. What it omits stays as it is.
type Patch struct {
	Title   *string `json:"title,omitzero"`
	Content *string `json:"content,omitzero"`

	// Metadata is merged key by key. A nil or null value removes its key.
	Metadata Metadata `json:"metadata,omitzero"`

	// Defaults is metadata that applies only when [Store.Upsert] creates the plan.
	Defaults Metadata `json:"-"`

	// IfVersion and IfRevision, unless zero, make the change a [ConflictError] when the plan has moved on.
	IfVersion  int `json:"-"`
	IfRevision int `json:"-"`
}

// ConflictError refuses a write that does not fit the plan as it now is. It is an [ErrConflict].
type ConflictError struct {
	Reason  string
	Current Plan // zero if the plan no longer exists
}

func (e *ConflictError) Error() string { return e.Reason }
func (e *ConflictError) Unwrap() error { return ErrConflict }

func stale(current Plan, version int) error {
	return &ConflictError{fmt.Sprintf("the plan is at version %d, not %d: read it again", current.Version, version), current}
}

type (
	authorKey struct{}
	modelKey  struct{}
)

// WithAuthor names who makes the revisions and decisions of ctx. The default is
// the scope's user, else "operator" or "app".
func WithAuthor(ctx context.Context, author string) context.Context {
	return context.WithValue(ctx, authorKey{}, author)
}

// ForModel returns the context for work that a model asked for. It has no
// operator's reach, cannot write approval in any form, and its author is "model".
func ForModel(ctx context.Context) context.Context {
	scope := journal.ScopeOf(ctx)
	scope.Operator = false
	return WithAuthor(context.WithValue(journal.WithScope(ctx, scope), modelKey{}, true), "model")
}

// ByModel reports whether ctx comes from [ForModel].
func ByModel(ctx context.Context) bool { return ctx.Value(modelKey{}) != nil }

// AuthorOf says who acts in ctx: see [WithAuthor].
func AuthorOf(ctx context.Context) string {
	author, _ := ctx.Value(authorKey{}).(string)
	scope, role := journal.ScopeOf(ctx), "app"
	if scope.Operator {
		role = "operator"
	}
	return cmp.Or(author, scope.User, role)
}
