package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxRepeats       = 3
	maxCallsPerReply = 64
	shownResult      = "This has already been shown to the user, word for word. Do not repeat it."
)

// call is one tool call of a run.
type call struct {
	ToolCall
	run     *run
	tool    *Tool // nil if the model made the name up
	history []Message
	at      int // where its result belongs in the run's history
	resume  *Suspension
	result  string
	err     error // set beforehand if the call is refused

	mu    sync.Mutex
	send  func(Event) // nil once the call has ended
	shown strings.Builder
	ends  bool
	stop  Stop
	// These go with the result.
	images  []Image
	files   []File
	remarks string

	heard bool // some of its text has gone to the user; only the run's goroutine uses this
}

// callTools runs the calls of a reply and records the round.
func (r *run) callTools(reply *answer) (ended Stop, repeating bool, err error) {
	calls, repeating := r.admit(reply)
	request := Message{Role: RoleAssistant, Text: reply.Text, State: reply.State}
	for i, c := range calls {
		c.at = len(r.history) + 1 + i
		request.Calls = append(request.Calls, ToolCall{ID: c.ID, Name: portableName(c.Name), Arguments: replayable(c.Arguments)})
	}
	ended, err = r.perform(calls, reply.final, append([]Message{request}, make([]Message, len(calls))...))
	return ended, repeating, err
}

// perform runs calls and fills in their results. With final, the turn ends if they show something.
// A new round joins the history only afterwards, so that a waiting run holds no copy of the conversation.
func (r *run) perform(calls []*call, final bool, round []Message) (ended Stop, err error) {
	if len(calls) == 1 && calls[0].tool != nil && calls[0].tool.Delegates {
		calls[0].execute(func(event Event) { r.relay(calls[0], event) }, false)
	} else {
		r.executeInParallel(calls)
	}
	r.history = append(r.history, round...)
	return r.record(calls, final)
}

func (r *run) record(calls []*call, final bool) (ended Stop, err error) {
	err = r.ctx.Err()
	for _, c := range calls {
		if c.ends || final && c.heard {
			ended = cmp.Or(ended, c.stop)
		}
		if c.err != nil && c.heard && !isSuspension(c.err) {
			err = cmp.Or(err, c.err) // the user has seen part of an answer that cannot be finished
		}
	}
	if slices.ContainsFunc(calls, func(c *call) bool { return c.err != nil }) {
		ended = ""
	}
	for _, c := range calls {
		r.history[c.at] = c.message(ended != "")
	}
	return ended, cmp.Or(err, r.suspend(calls))
}

func (r *run) newCall(requested ToolCall, history []Message) *call {
	c := &call{ToolCall: requested, run: r, tool: r.agent.tools[requested.Name], history: history}
	if c.tool == nil {
		c.err = fmt.Errorf("there is no tool %q; the tools are %s", c.Name, strings.Join(slices.Sorted(maps.Keys(r.agent.tools)), ", "))
	}
	return c
}

// admit decides which calls of a reply may run.
func (r *run) admit(reply *answer) (calls []*call, repeating bool) {
	history := withoutState(r.history)
	for i, requested := range reply.Calls {
		requested.ID = r.ids.unique(requested.ID)
		c := r.newCall(requested, history)
		arguments := jsontext.Value(c.Arguments)
		blank := strings.TrimSpace(c.Arguments) == ""
		switch {
		case (c.tool == nil || !c.tool.Polls) && r.countRepeats(c.Name, arguments) > maxRepeats:
			c.err, repeating = errors.New("not run: the same call has been made three times already"), true
		case c.tool == nil:
		case i >= maxCallsPerReply:
			c.err = fmt.Errorf("not run: one reply may make at most %d calls", maxCallsPerReply)
		case blank && reply.Truncated, !blank && !arguments.IsValid():
			c.err = errors.New("not run: the arguments were cut off or are not valid JSON; send the whole call again")
		}
		calls = append(calls, c)
	}
	return calls, repeating
}

func (r *run) countRepeats(name string, arguments jsontext.Value) int {
	if r.repeats == nil {
		r.repeats = map[string]int{}
	}
	// Arguments that are not JSON are compared as they are.
	canonical := arguments.Clone()
	_ = canonical.Format(jsontext.ReorderRawObjects(true))
	key := name + string(canonical)
	r.repeats[key]++
	return r.repeats[key]
}

// executeInParallel hands the calls' events to the caller on this goroutine.
// The first call to speak has the floor until it ends; the others' text waits.
func (r *run) executeInParallel(calls []*call) {
	type report struct {
		call  *call
		event Event
		ended bool
	}
	reports, gone := make(chan report), make(chan struct{})
	defer close(gone)
	send := func(next report) {
		select {
		case reports <- next:
		case <-gone:
		}
	}
	for _, c := range calls {
		go func() {
			defer send(report{call: c, ended: true})
			c.execute(func(event Event) { send(report{call: c, event: event}) }, true)
		}()
	}

	var speakers []*call
	waiting, ended := map[*call][]Event{}, map[*call]bool{}
	for len(ended) < len(calls) {
		switch next := <-reports; {
		case next.ended:
			ended[next.call] = true
		case next.event.Kind != TextDelta:
			r.deliver(next.event)
		default:
			if !slices.Contains(speakers, next.call) {
				speakers = append(speakers, next.call)
			}
			waiting[next.call] = append(waiting[next.call], next.event)
		}
		for len(speakers) > 0 {
			c := speakers[0]
			if failed := ended[c] && c.err != nil; !failed {
				for _, event := range waiting[c] {
					r.relay(c, event)
				}
			}
			if waiting[c] = nil; !ended[c] {
				break
			}
			r.recordShown(c)
			speakers = speakers[1:]
		}
	}
}

// relay passes on an event from inside a call.
func (r *run) relay(c *call, event Event) {
	if event.Kind != TextDelta {
		r.deliver(event)
		return
	}
	r.speak(event, !c.heard)
	c.heard = true
}

func (r *run) recordShown(c *call) {
	if c.err == nil && c.heard {
		r.said, r.unrecorded = append(r.said, c.shown.String()), append(r.unrecorded, c.shown.String())
	}
}

// execute runs the call. On the caller's goroutine a panic may be the caller's own, so it is left alone.
func (c *call) execute(send func(Event), detached bool) {
	c.send = send
	use := ToolUse{Call: c.ToolCall, Known: c.tool != nil}
	if use.Known {
		use.Call.Name = c.tool.Name
	}
	start := c.report(ToolStart, use)
	ctx := c.run.enter(c.run.ctx, start)
	invoke := func() (err error) {
		f := frameOf(c.run.ctx)
		f.call, f.resume = c, c.resume
		c.result, err = c.tool.Invoke(f.in(ctx), jsontext.Value(c.Arguments))
		return err
	}
	switch {
	case c.err != nil:
	case detached:
		c.err = recovered(invoke)
	default:
		c.err = invoke()
		c.run.recordShown(c)
	}
	if isSuspension(c.err) {
		c.result = suspendedResult
	}
	use.Result, use.Duration = c.result, time.Since(start.Time)
	c.report(ToolEnd, use)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.send = nil
}

func (c *call) report(kind Kind, use ToolUse) Event {
	event := c.run.event(kind)
	if event.Tool = &use; kind == ToolEnd && !isSuspension(c.err) {
		event.Err = c.err
	}
	c.run.notify(event)
	c.forward(event)
	return event
}

// forward sends an event from inside the call towards the caller.
func (c *call) forward(event Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.send == nil {
		return
	}
	if event.Result != nil && !c.ends {
		c.stop = event.Result.Stop
	}
	c.shown.WriteString(event.Text)
	c.send(event)
}

func (c *call) say(text string) {
	event := c.run.event(TextDelta)
	c.mu.Lock()
	if event.Text = text; c.shown.Len() > 0 {
		event.Text = "\n\n" + text
	}
	c.mu.Unlock()
	c.forward(event)
}

// message is the call's result as the model reads it.
func (c *call) message(turnEnds bool) Message {
	m := Message{Role: RoleTool, CallID: c.ID, Text: resultText(c.result), Images: c.images, Files: c.files, Failed: c.err != nil}
	switch {
	case isSuspension(c.err):
	case errors.Is(c.err, context.Canceled) && !errors.Is(c.err, ErrOutcomeUnknown):
		m.Text = cancelledResult
	case errors.Is(c.err, context.Canceled):
		m.Text = "Error: cancelled, and " + ErrOutcomeUnknown.Error()
	case c.err != nil:
		m.Text = "Error: " + c.err.Error()
	case c.heard && c.tool.Show && turnEnds:
		m.Text = shownResult // the assistant's turn that follows holds the text
	case c.heard && c.tool.Show:
		m.Text = paragraphs(shownResult, c.result)
	}
	m.Text += c.remarks
	return m
}
