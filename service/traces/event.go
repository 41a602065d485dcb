// Package traces publishes the events of runs on a bus, and reads them back as trees.
//
// A [Recorder] needs only the library and a bus, so any app can feed the dashboard. Every record is
// keyed by the scope of its run, and [journal.Log.Erase] on that scope removes it.
package traces

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// Outcomes besides those of [runtime.Stop] and [Outcome].
const (
	Running = "running"
	// Unfinished is what started over an hour ago and has no recorded end: its process may have died.
	Unfinished = "unfinished"

	unfinishedAfter = time.Hour
)

// event is the data of a record. What can be long is a [text].
type event struct {
	Agent      string    `json:"agent"`
	Run        string    `json:"run"`
	Root       string    `json:"root"`
	ParentRun  string    `json:"parentRun,omitzero"`
	ParentCall string    `json:"parentCall,omitzero"`
	At         time.Time `json:"at"`

	// Call is the id of a tool call or the number of a model call, and Name the tool or the model.
	Call string `json:"call,omitzero"`
	Name string `json:"name,omitzero"`

	Outcome   string           `json:"outcome,omitzero"`
	Error     string           `json:"error,omitzero"`
	FirstText int64            `json:"firstTextMicros,omitzero"`
	Usage     runtime.Usage    `json:"usage,omitzero"`
	Contexts  []contexts.Entry `json:"contexts,omitempty"`
	Offered   []string         `json:"offered,omitempty"`
	Called    []string         `json:"called,omitempty"`

	// Private says that content was left out. Sizes then gives the tokens of each message.
	Private   bool `json:"private,omitzero"`
	Sizes     text `json:"sizes,omitzero"`
	Request   text `json:"request,omitzero"`
	Prompt    text `json:"prompt,omitzero"`
	Cuts      text `json:"cuts,omitzero"`  // the first letter of each message's outcome
	Ranks     text `json:"ranks,omitzero"` // the digit of each message's priority
	Arguments text `json:"arguments,omitzero"`
	Output    text `json:"output,omitzero"`
	Reasoning text `json:"reasoning,omitzero"`
	Brief     text `json:"brief,omitzero"`

	// The start and the end of a whole tree say all that a list of runs needs.
	Execution string    `json:"execution,omitzero"`
	Thread    string    `json:"thread,omitzero"` // see [contentKey]; by default the Root
	Title     string    `json:"title,omitzero"`
	Started   time.Time `json:"started,omitzero"`
	Calls     []Call    `json:"calls,omitempty"`
}

// Call is what one model call of a run consumed.
type Call struct {
	Agent  string        `json:"agent"`
	Model  string        `json:"model"`
	Micros int64         `json:"micros"`
	Failed bool          `json:"failed,omitzero"`
	Usage  runtime.Usage `json:"usage"`
}

// summaries is the name in the key of each tree's start and end, so that one filter finds them all.
var summaries = journal.Hash("summaries")

// summaryKey is the same for a whole conversation. A run outside one has its own, so that it can be erased alone.
func summaryKey(scope journal.Scope, run journal.Key) journal.Key {
	if scope.Conversation == "" {
		run.Conversation = run.Name
	}
	run.Name = summaries
	return run
}

// contentKey holds the chunks of a conversation. Outside one, it holds those of a thread:
// the caller's runs whose histories begin alike, as when a client sends all of it at each turn.
func contentKey(scope journal.Scope, thread string) journal.Key {
	if scope.Conversation != "" {
		thread = ""
	}
	return scope.Key(bus.TraceStream, "content:"+thread)
}

// Keys returns the keys that hold the trace of a root run outside a conversation.
func Keys(ctx context.Context, log journal.Log, scope journal.Scope, root string) ([]journal.Key, error) {
	run := scope.Key(bus.TraceStream, root)
	var data event
	summary, err := log.Head(ctx, summaryKey(scope, run))
	if err == nil && summary.Seq != 0 {
		err = summary.Decode(&data)
	}
	return []journal.Key{run, summaryKey(scope, run), contentKey(scope, cmp.Or(data.Thread, root))}, err
}

// ID returns the id under which a [Store] finds the tree of a root run.
func ID(scope journal.Scope, root string) string { return scope.Key(bus.TraceStream, root).ID() }

// Outcome says how a model call or a tool call ended: ok, error, cancelled or unknown.
func Outcome(err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, runtime.ErrOutcomeUnknown):
		return "unknown"
	case errors.Is(err, context.Canceled):
		return "cancelled"
	}
	return "error"
}

// ToolName is the name of a call's tool, or "unknown" for one that the model made up.
func ToolName(use *runtime.ToolUse) string {
	if !use.Known {
		return "unknown"
	}
	return use.Call.Name
}

// Cause describes an error without quoting anything that a user, a model or a tool wrote.
func Cause(err error) string {
	if failure, ok := errors.AsType[*runtime.ModelError](err); ok && failure.Kind != nil {
		return failure.Kind.Error()
	}
	for _, kind := range []error{
		runtime.ErrOutcomeUnknown, runtime.ErrNeedsApproval, runtime.ErrNoAnswer, runtime.ErrDoesNotFit,
		runtime.ErrLimit, runtime.ErrInvalid, context.Canceled, context.DeadlineExceeded,
	} {
		if errors.Is(err, kind) {
			return kind.Error()
		}
	}
	return "it failed"
}

func stillOpen(started time.Time) string {
	if time.Since(started) > unfinishedAfter {
		return Unfinished
	}
	return Running
}
