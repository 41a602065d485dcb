package runtime

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/contexts"
)

// Kind says what an [Event] reports.
type Kind string

// The kinds of event. A sub-agent's run starts and ends with the delegate kinds.
const (
	RunStart         Kind = "run:start"
	RunEnd           Kind = "run:end"
	DelegateStart    Kind = "delegate:start"
	DelegateComplete Kind = "delegate:complete"
	ModelStart       Kind = "model:start"
	ModelEnd         Kind = "model:end"
	ToolStart        Kind = "tool:start"
	ToolEnd          Kind = "tool:end"
	TextDelta        Kind = "text:delta"
)

// Event is something that happened in a run or one of its sub-agents. What it points to is read-only.
type Event struct {
	Kind  Kind
	Time  time.Time
	Agent string
	// Run identifies this agent's run, and Root the run at the top of the tree.
	Run, Root string
	// ParentRun and ParentCall identify the tool call that started a sub-agent.
	ParentRun, ParentCall string

	// Text is the next piece of what the user should see. Only [TextDelta] has it.
	Text string
	// Model is set on the model kinds, Tool on the tool kinds, and Result at the end of a run.
	Model  *ModelCall
	Tool   *ToolUse
	Result *Result
	// Err is set on the event that ends something which failed.
	Err error
}

// ModelCall describes one call to a model.
type ModelCall struct {
	// Number counts the calls of this run from 1.
	Number  int
	Name    string
	Request *Request
	// Contexts reports what became of each context.
	Contexts []contexts.Entry
	// History is the conversation before it was fitted. Cuts, unless all of it fitted, gives each message's outcome.
	History []Message
	Cuts    []contexts.Outcome

	// The rest is set on [ModelEnd]. Reply is cleared of everything private.
	Reply               Reply
	FirstText, Duration time.Duration
}

// ToolUse describes one tool call.
type ToolUse struct {
	Call ToolCall
	// Known is false for a name that the model made up.
	Known bool

	// The rest is set on [ToolEnd].
	Result   string
	Duration time.Duration
}

// Stop says why a run ended.
type Stop string

// The reasons for a run to end.
const (
	StopAnswered   Stop = "answered"
	StopNeedsInput Stop = "needs_input"
	StopTruncated  Stop = "truncated"
	StopRepeating  Stop = "repeating"
	StopStepLimit  Stop = "step_limit"
	StopTokenLimit Stop = "token_limit"
	StopSuspended  Stop = "suspended" // the error is a [Suspension]
	StopCancelled  Stop = "cancelled"
	StopFailed     Stop = "failed"
)

// Result is the outcome of a run. A failed run has one too, with what was done by then.
type Result struct {
	Run  string `json:"run"`
	Stop Stop   `json:"stop"`
	// Text is everything that the user was to see.
	Text string `json:"text"`
	// Output is the checked object of an agent with an [Output].
	Output jsontext.Value `json:"output,omitzero"`
	// Messages are the new turns, tool rounds included. Append them to the history.
	Messages []Message `json:"messages"`
	// Usage covers the run and its sub-agents, and ByAgent splits it up.
	Usage   Usage            `json:"usage"`
	ByAgent map[string]Usage `json:"byAgent"`

	FirstText time.Duration `json:"-"`
	Duration  time.Duration `json:"-"`
}
