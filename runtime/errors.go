package runtime

import (
	"errors"
	"fmt"
	"time"

	"github.com/deputy/deputy/contexts"
)

// The kinds of [ModelError].
var (
	ErrAuth        = errors.New("the provider refused the credentials")
	ErrRateLimit   = errors.New("the provider's rate limit was reached")
	ErrQuota       = errors.New("the provider's quota is used up")
	ErrOverflow    = errors.New("the request is larger than the model's context window")
	ErrRefusal     = errors.New("the model refused to answer")
	ErrTruncated   = errors.New("the reply was cut off")
	ErrUnavailable = errors.New("the model is unavailable")
	ErrRejected    = errors.New("the provider rejected the request")
)

// Failures of a run or a tool call.
var (
	// ErrInvalid means that the caller's messages, or a tool's arguments, are not acceptable.
	ErrInvalid = errors.New("invalid input")
	// ErrNoAnswer means that the model gave nothing usable, also when asked again.
	ErrNoAnswer = errors.New("the model gave no usable answer")
	// ErrLimit means that a sub-agent could not run within the [Limits].
	ErrLimit = errors.New("a limit of the run was reached")
	// ErrDoesNotFit means that the newest user message or a required context exceeds the budget.
	ErrDoesNotFit = contexts.ErrDoesNotFit
	// ErrOutcomeUnknown means that a tool which writes was interrupted, and may or may not have acted.
	ErrOutcomeUnknown = errors.New("the outcome is unknown: the action may or may not have happened")
	// ErrNeedsApproval means that a tool needs approval and there is no one to ask.
	ErrNeedsApproval = errors.New("it needs approval and no approver is configured, so it has not run")
)

// ModelError is a failed model call. [errors.Is] matches its Kind and its Cause.
type ModelError struct {
	Kind    error
	Model   string
	Message string
	Cause   error
	// Status is the HTTP status, if there was one.
	Status int
	// RetryAfter is how long the provider asked to be left alone.
	RetryAfter time.Duration
	// Window is the context window that an overflow error named.
	Window int
}

func (e *ModelError) Error() string {
	text := fmt.Sprintf("%s: %v", e.Model, e.Kind)
	if e.Message != "" {
		text += ": " + e.Message
	}
	if e.Cause != nil {
		text += ": " + e.Cause.Error()
	}
	return text
}

func (e *ModelError) Unwrap() []error {
	if e.Cause == nil {
		return []error{e.Kind}
	}
	return []error{e.Kind, e.Cause}
}

// Retryable reports whether the same call may succeed later.
func Retryable(err error) bool {
	return errors.Is(err, ErrRateLimit) || errors.Is(err, ErrUnavailable) || errors.Is(err, ErrTruncated)
}
