package runtime

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

const (
	defaultToolTimeout = time.Minute
	defaultMaxResult   = 256 << 10
)

// Approval says who must agree before a tool runs.
type Approval string

// Who can approve. The zero value is no one.
const (
	ApprovalUser     Approval = "user"
	ApprovalOperator Approval = "operator"
)

// Raise returns the stricter of two approvals.
func (a Approval) Raise(other Approval) Approval {
	if a == ApprovalOperator {
		return a
	}
	return cmp.Or(other, a)
}

// Tool is something that a model can call. To extend one, copy it and wrap Call.
type Tool struct {
	Name, Description string
	Parameters        *Schema
	// Bind hides parameters from the model and fills them from the caller's scope.
	Bind map[string]Binding

	// Call gets arguments that have passed Parameters. Its error goes to the
	// model as the result. The calls of one reply run in parallel.
	Call func(ctx context.Context, arguments jsontext.Value) (string, error)

	// ReadOnly tools change nothing. Idempotent ones are safe to repeat when their outcome is unknown.
	ReadOnly, Idempotent bool
	// Polls allows the same call again and again, which otherwise ends the run.
	Polls bool
	// Approval keeps the tool from running until a guard has obtained it.
	Approval Approval

	// Middleware wraps its calls, and those of the sub-agents that it runs. It comes after that of any agent.
	Middleware []*Middleware

	// Timeout defaults to a minute; a negative one is none.
	Timeout time.Duration
	// MaxResult is where the result is cut, in bytes. It defaults to 256 KiB.
	MaxResult int

	// Delegates is set if Call only runs a sub-agent, on the calling goroutine.
	// The run's limits then take the place of Timeout.
	Delegates bool
	// Show streams the text of that sub-agent straight to the user.
	Show bool
	// Cue helps a [ModelInfo.Guided] model tell when to call the tool.
	Cue *Cue
}

// NewTool makes a tool of a typed function, with the parameters of [SchemaFor].
// A string result goes to the model as it is, and any other as JSON.
func NewTool[In, Out any](name, description string, call func(context.Context, In) (Out, error)) Tool {
	return Tool{
		Name: name, Description: description, Parameters: SchemaFor[In](),
		Call: func(ctx context.Context, arguments jsontext.Value) (string, error) {
			// Users' types expect the rules of encoding/json.
			var in In
			if err := json.Unmarshal(arguments, &in, jsonv1.DefaultOptionsV1()); err != nil {
				return "", fmt.Errorf("%w: %w", ErrInvalid, err)
			}
			out, err := call(ctx, in)
			if err != nil {
				return "", err
			}
			if text, ok := any(out).(string); ok {
				return text, nil
			}
			encoded, err := json.Marshal(out, jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false))
			return string(encoded), err
		},
	}
}

// Check refuses a tool that cannot work, or that would leave a bound parameter to the model.
func (t Tool) Check() error {
	if t.Name == "" || t.Call == nil {
		return fmt.Errorf("tool %q needs a Name and a Call", t.Name)
	}
	if t.Parameters != nil && t.Parameters.err != nil {
		return fmt.Errorf("tool %q: %w", t.Name, t.Parameters.err)
	}
	return t.checkBindings()
}

// Invoke checks the arguments and calls the tool within its limits, through its middleware and that of ctx.
// A panic, or a tool that ignores its context, comes back as an error.
func (t Tool) Invoke(ctx context.Context, arguments jsontext.Value) (string, error) {
	checked, err := t.Arguments(ctx, arguments)
	if err != nil {
		return "", err
	}
	f := frameOf(ctx)
	if len(t.Middleware) > 0 {
		f.innermost = union(t.Middleware, f.innermost)
		ctx = f.in(ctx)
	}
	chain := f.chain()
	if len(chain) == 0 {
		return t.Run(ctx, checked)
	}
	return wrapTool(chain, func(ctx context.Context, call Invocation) (_ string, err error) {
		if !bytes.Equal(call.Arguments, checked) {
			if call.Arguments, err = t.Arguments(ctx, call.Arguments); err != nil {
				return "", err
			}
		}
		return call.Tool.Run(ctx, call.Arguments)
	})(ctx, Invocation{t, checked.Clone()})
}

// Cut reports whether a result of this tool was longer than its MaxResult.
func (t Tool) Cut(result string) bool { return len(result) > cmp.Or(t.MaxResult, defaultMaxResult) }

// Run is [Tool.Invoke] for checked arguments and with no middleware.
func (t Tool) Run(ctx context.Context, arguments jsontext.Value) (string, error) {
	switch {
	case t.Approval != "":
		return "", fmt.Errorf("%s: %w", t.Name, ErrNeedsApproval)
	case ctx.Err() != nil:
		return "", ctx.Err()
	case t.Delegates:
		return t.Call(ctx, arguments)
	}
	if t.Timeout >= 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, cmp.Or(t.Timeout, defaultToolTimeout))
		defer cancel()
	}
	result, err := t.await(ctx, arguments)
	if err != nil && ctx.Err() != nil && !t.ReadOnly && !errors.Is(err, ErrOutcomeUnknown) {
		err = fmt.Errorf("%w; %w", err, ErrOutcomeUnknown)
	}
	return clip(result, cmp.Or(t.MaxResult, defaultMaxResult)), err
}

// await does not wait for a tool that ignores its context.
func (t Tool) await(ctx context.Context, arguments jsontext.Value) (string, error) {
	var result string
	done := make(chan error, 1)
	go func() {
		done <- recovered(func() (err error) {
			result, err = t.Call(ctx, arguments)
			return err
		})
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
	}
	// A tool that is just finishing knows its outcome better than we do.
	select {
	case err := <-done:
		return result, err
	case <-time.After(50 * time.Millisecond):
		return "", ctx.Err()
	}
}

func recovered(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the tool panicked: %v", cause)
		}
	}()
	return work()
}

const clipNote = "\n[The rest of this result was left out.]"

func clip(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + clipNote
}

// portableName turns a tool name into one that every provider accepts.
func portableName(name string) string {
	name = strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, name)
	return cmp.Or(name[:min(len(name), 64)], "tool")
}
