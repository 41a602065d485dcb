package runtime

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

const suspendedResult = "This has NOT run. It waits for an answer from outside the conversation."

// Suspension is the error of a tool call that waits for something outside, such as a person,
// and of each run above that call. It holds nothing private and can be stored as JSON.
type Suspension struct {
	// Request says what a call waits for. See [Suspend].
	Request jsontext.Value `json:"request,omitzero"`
	// Call is the tool call that it stops. The topmost run has none.
	Call ToolCall `json:"call,omitzero"`

	// These belong to a run: its id after those that it resumed, its agent, its messages so far, and those of its last calls that wait.
	Runs     []string      `json:"runs,omitempty"`
	Agent    string        `json:"agent,omitzero"`
	Messages []Message     `json:"messages,omitempty"`
	Within   []*Suspension `json:"within,omitempty"`
}

func (*Suspension) Error() string { return "it is suspended until it gets an answer" }

// Suspend returns the error with which a tool or middleware stops its run, and the runs
// above it, once the other calls of the same reply have ended. The request is any JSON.
func Suspend(request jsontext.Value) error { return &Suspension{Request: request} }

// Requests returns what the suspended calls wait for, at any depth.
func (s *Suspension) Requests() (requests []jsontext.Value) {
	if len(s.Within) == 0 {
		return []jsontext.Value{s.Request}
	}
	for _, inner := range s.Within {
		requests = append(requests, inner.Requests()...)
	}
	return requests
}

// Resume has a run go on from its suspension. Give it the history that it began with. The calls that
// waited are made again, through all middleware, and find their answer in ctx or wherever it is kept.
func Resume(ctx context.Context, suspension *Suspension) context.Context {
	f := frameOf(ctx)
	f.resume = suspension
	return f.in(ctx)
}

func isSuspension(err error) bool {
	_, suspended := errors.AsType[*Suspension](err)
	return suspended
}

// suspend returns the run's suspension if any of these calls waits.
func (r *run) suspend(calls []*call) error {
	var within []*Suspension
	for _, c := range calls {
		if inner, waits := errors.AsType[*Suspension](c.err); waits {
			within = append(within, new(*inner))
			within[len(within)-1].Call = c.ToolCall
		}
	}
	if within == nil {
		return nil
	}
	return &Suspension{
		Runs: append(slices.Clip(r.resumes), r.stamp.Run), Agent: r.stamp.Agent,
		Messages: withoutState(slices.Clone(r.history[len(r.given):])), Within: within,
	}
}

// resume makes the calls that the run was suspended at, if it was.
func (r *run) resume() (ended Stop, err error) {
	s := r.parent.resume
	if s == nil || s.Agent != r.stamp.Agent {
		return "", nil
	}
	round, history := len(r.given), slices.Concat(r.history, s.Messages)
	for i, m := range s.Messages {
		for _, made := range m.Calls {
			r.ids.unique(made.ID)
			round = len(r.given) + i
		}
	}
	r.history = history[:round] // the toolsets choose as they did when the calls were made
	err = r.chooseTools()
	if r.resumes, r.history = s.Runs, history; err != nil {
		return "", err
	}
	var calls []*call
	for _, inner := range s.Within {
		at := slices.IndexFunc(r.history[round:], func(m Message) bool { return m.CallID == inner.Call.ID })
		if at < 0 {
			return "", errors.New("the suspension is damaged: one of its calls is not among its messages")
		}
		c := r.newCall(inner.Call, slices.Clip(r.history[:round]))
		c.at, c.resume, calls = round+at, inner, append(calls, c)
	}
	return r.perform(calls, false, nil)
}
