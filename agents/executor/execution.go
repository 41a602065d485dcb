package executor

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/runtime"
)

// Status is the state of an [Execution].
type Status string

// The states of an execution. The last three are final.
const (
	Running   Status = "running"
	Waiting   Status = "waiting"
	Completed Status = "completed"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
)

// Obstacle is what an execution is waiting for.
type Obstacle string

// The obstacles. A person has to clear all but the last.
const (
	ForApproval   Obstacle = "approval"
	ForResolution Obstacle = "resolution" // of a step whose outcome is unknown
	ForPerson     Obstacle = "person"     // to do a step of the stored plan that no tool can, and tick it
	ForModel      Obstacle = "model"
)

// StepStatus is the state of a [Step].
type StepStatus string

// The states of a step. One that waits for approval is pending, and one that is being verified is running.
const (
	StepPending   StepStatus = "pending"
	StepRunning   StepStatus = "running"
	StepCompleted StepStatus = "completed"
	StepFailed    StepStatus = "failed"
	StepSkipped   StepStatus = "skipped"
	StepUnknown   StepStatus = "unknown"
)

// Verdict is what the verifier made of a step.
type Verdict string

// The verdicts. A step that changed something stays completed even if it is Rejected.
const (
	Passed     Verdict = "passed"
	Rejected   Verdict = "rejected"
	Unverified Verdict = "unverified" // the verifier gave no verdict
)

// Execution is one run of a plan, as it stood when it was read.
type Execution struct {
	ID   string `json:"id"`
	Goal string `json:"goal"`
	// PlanID names its plan, a read-only view: see [Executor.Plan]. Version is that plan's, which an approval names.
	PlanID  string `json:"planId"`
	Version int    `json:"version"`
	// Source is the stored plan that it was started from, if any.
	Source Source `json:"source,omitzero"`

	Status     Status   `json:"status"`
	WaitingFor Obstacle `json:"waitingFor,omitzero"`
	// Steps are those of the current plan, after the ones that ran under earlier plans.
	Steps   []Step `json:"steps"`
	Replans int    `json:"replans"`

	// FinalAnswer says, unless the execution completed, what was done and what was not.
	FinalAnswer string `json:"finalAnswer"`
	Error       string `json:"error,omitzero"`

	// User and Conversation say who asked.
	User         string     `json:"user,omitzero"`
	Conversation string     `json:"conversation,omitzero"`
	CreatedAt    time.Time  `json:"createdAt"`
	CompletedAt  *time.Time `json:"completedAt"`
	// Revision rises at every change.
	Revision int `json:"revision"`

	// Turn is the id of the [runtime.Turn] that started it, if one did.
	Turn string `json:"-"`
	// Usage is what each of its agents has spent.
	Usage map[string]runtime.Usage `json:"-"`
}

// SpentSince returns the usage that has been added since an earlier reading, for [runtime.Charge].
func (x Execution) SpentSince(earlier Execution) map[string]runtime.Usage {
	spent := map[string]runtime.Usage{}
	for agent, now := range x.Usage {
		if was := earlier.Usage[agent]; now != was {
			spent[agent] = runtime.Usage{
				Input: now.Input - was.Input, Output: now.Output - was.Output, Cached: now.Cached - was.Cached, CacheWrite: now.CacheWrite - was.CacheWrite,
				Reasoning: now.Reasoning - was.Reasoning, Cost: now.Cost - was.Cost, Calls: now.Calls - was.Calls, Unknown: now.Unknown - was.Unknown,
			}
		}
	}
	return spent
}

// Source is a version of a stored plan.
type Source struct {
	PlanID  string `json:"planId"`
	Version int    `json:"version"`
}

// Step is a step of the plan with what has become of it.
type Step struct {
	planner.Step
	Progress
	// Replan is the number of the replan that brought it, or 0.
	Replan int `json:"replan,omitzero"`

	approved     map[string]runtime.Approval // by action
	askedVersion int
	changedAt    time.Time
}

// Progress is what has become of a step.
type Progress struct {
	Status StepStatus `json:"status"`
	// Result is the tool's JSON as it is, or else its text as a string.
	Result jsontext.Value `json:"result,omitzero"`
	Error  string         `json:"error,omitzero"`
	// Call is the step's real call or, where an agent makes the calls, the one that it stopped at.
	Call *Call `json:"call,omitzero"`
	// Note is the newest report of the step's agent, and Evidence its tool calls.
	Note     string `json:"note,omitzero"`
	Evidence string `json:"evidence,omitzero"`

	Verdict Verdict `json:"verdict,omitzero"`
	// Discovery is why the verifier called for a replan although the step passed.
	Discovery string `json:"discovery,omitzero"`
	// Acted is set once the step has changed something, and Reused if its result is that of an earlier step.
	Acted  bool `json:"acted,omitzero"`
	Reused bool `json:"reused,omitzero"`

	StartedAt  time.Time `json:"startedAt,omitzero"`
	ReturnedAt time.Time `json:"returnedAt,omitzero"`

	resume *resumable
}

// Call is a tool call with its references resolved and its bound parameters filled.
type Call struct {
	// Action identifies it in the execution's record of calls.
	Action    string         `json:"action"`
	Attempt   int            `json:"attempt,omitzero"`
	Tool      string         `json:"tool"`
	Arguments jsontext.Value `json:"arguments"`
	ReadOnly  bool           `json:"readOnly,omitzero"`
	// Approval says who has to approve it, and ApprovedBy who has.
	Approval   runtime.Approval `json:"approval,omitzero"`
	ApprovedBy string           `json:"approvedBy,omitzero"`
	// ExpiresAt is when it is rejected, if no one has decided by then.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	// Repeats is set if its turn has made the same call before.
	Repeats bool `json:"repeats,omitzero"`
	// Final is set once it has passed all middleware, which can then block it but not change it again.
	Final bool `json:"final,omitzero"`
}

// Shown returns the arguments for an approver: the same JSON on one line,
// with escapes for the characters that would hide text or reverse it.
func (c Call) Shown() string {
	arguments := c.Arguments.Clone()
	_ = arguments.Compact() // they were checked before they were stored
	var text strings.Builder
	for _, r := range string(arguments) {
		if unicode.IsGraphic(r) {
			text.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	return text.String()
}

// AwaitsApproval reports whether the step waits for a decision on its Call.
func (p Progress) AwaitsApproval() bool {
	return p.Status == StepPending && p.Call != nil && p.Call.Approval != "" && p.Call.ApprovedBy == ""
}

// Finished reports whether the status is final.
func (x Execution) Finished() bool { return x.Status != Running && x.Status != Waiting }

// Settled reports whether nothing more will happen unless a person acts.
func (x Execution) Settled() bool {
	return x.Finished() || x.Status == Waiting && x.WaitingFor != ForModel
}

// Report tells a person or a model how things stand: the final answer, or what has been done and what has not.
func (x Execution) Report() string {
	if x.Finished() {
		return x.FinalAnswer
	}
	return strings.TrimSpace(map[Obstacle]string{
		"":            "It is still running.",
		ForApproval:   "It is waiting for approval. What needs approval has NOT run yet.",
		ForResolution: "It is waiting for a person to find out whether an interrupted action happened.",
		ForPerson:     "It is waiting for a person to do a step that no tool can, and to tick it in the plan.",
		ForModel:      "It is waiting for the model to be available again.",
	}[x.WaitingFor] + "\n\n" + account(x.Steps))
}

// account lists what was done and what was not. It is written by code, so that it is true.
func account(steps []Step) string {
	const maxListed = 50
	var done, doubtful, undone []string
	for _, step := range steps {
		line := fmt.Sprintf("- %s: %.200s", step.ID, cmp.Or(step.Description, step.Tool))
		switch {
		case step.Status == StepCompleted && step.Verdict == Rejected:
			done = append(done, fmt.Sprintf("%s (but it failed verification: %.300s)", line, step.Error))
		case step.Status == StepCompleted && step.Verdict == Unverified:
			done = append(done, line+" (not verified)")
		case step.Status == StepCompleted:
			done = append(done, line)
		case step.Status == StepUnknown:
			doubtful = append(doubtful, line)
		case step.AwaitsApproval():
			undone = append(undone, fmt.Sprintf("%s (waits for the %s to approve %s %.2000s)", line, step.Call.Approval, step.Call.Tool, step.Call.Shown()))
		case step.Acted:
			undone = append(undone, fmt.Sprintf("%s (%s after making some changes: %.300s)", line, step.Status, step.Error))
		default:
			undone = append(undone, fmt.Sprintf("%s (%s)", line, strings.TrimSuffix(fmt.Sprintf("%s: %.300s", step.Status, step.Error), ": ")))
		}
	}
	var parts []string
	for i, lines := range [][]string{done, doubtful, undone} {
		if more := len(lines) - maxListed; more > 0 {
			lines = append(lines[:maxListed], fmt.Sprintf("- and %d more", more))
		}
		if len(lines) > 0 {
			parts = append(parts, []string{"Done:\n", "May or may not have happened:\n", "Not done:\n"}[i]+strings.Join(lines, "\n"))
		}
	}
	return strings.Join(parts, "\n\n")
}

// valueOf keeps a result that is JSON as it is, so that references can reach into it.
func valueOf(text string) jsontext.Value {
	if value := jsontext.Value(text); value.Compact() == nil && value.IsValid() && value.Kind() != 'n' && !tooDeep(value) {
		return value
	}
	return jsonreply.Quote(text)
}

func textOf(value jsontext.Value) string {
	if value.Kind() == '"' {
		return jsonreply.Text(value)
	}
	return string(value)
}

// maxDepth keeps a value readable inside the records and lists that will hold it.
const maxDepth = 200

func tooDeep(value jsontext.Value) bool {
	if len(value) <= 2*maxDepth {
		return false
	}
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(value)); ; {
		if _, err := decoder.ReadToken(); err != nil || decoder.StackDepth() > maxDepth {
			return err == nil
		}
	}
}

// clip also makes text fit for a record.
func clip(text string, size int) string {
	if len(text) > size {
		return strings.ToValidUTF8(text[:size], "") + " [The rest was left out.]"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
