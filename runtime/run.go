package runtime

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deputy/deputy/contexts"
)

// run is one agent working on one conversation. Only its meter is shared between goroutines.
type run struct {
	configured *Agent
	agent      *Agent // with the tools of this step
	root       *run
	watched    bool // someone reads its text as it comes
	ctx        context.Context
	stamp      Event // what all its events have in common
	parent     frame
	yield      func(Event)
	observers  []*Observer
	meter      *meter
	started    time.Time
	resumes    []string // the runs that it goes on from

	given   []Message        // the repaired conversation that it started with
	history []Message        // given, then this run's messages
	blocks  []contexts.Block // handed down to sub-agents
	own     []contexts.Block // those in this agent's prompt
	ids     callIDs
	repeats map[string]int
	ceiling int // on a request's tokens, after an overflow
	calls   int
	guessed bool // a guided model's last call was withheld

	said       []string // what the user has seen
	unrecorded []string // the part of it that tools showed since the last assistant text
	spoken     bool
	result     Result
}

func (a *Agent) newRun(ctx context.Context, watched bool, yield func(Event)) *run {
	id := rand.Text()
	r := &run{configured: a, agent: a, watched: watched, yield: yield, parent: frameOf(ctx), started: time.Now()}
	r.root, r.stamp = r, Event{Agent: a.config.Name, Run: id, Root: id}
	if c := r.parent.call; c != nil {
		up := r.parent.run
		r.stamp.Root, r.stamp.ParentRun, r.stamp.ParentCall = up.stamp.Root, up.stamp.Run, c.ID
		r.root, r.observers, r.blocks = up.root, up.observers, slices.Clip(up.blocks)
		r.watched = watched || c.tool.Show && up.watched
	} else if r.parent.turn != nil {
		r.observers = r.parent.turn.Observers
	}
	r.observers, r.meter = union(a.config.Observers, r.observers), newMeter(a.config.Limits, r.parent.meter)
	r.ctx = frame{
		turn: r.parent.turn, meter: r.meter, run: r,
		middleware: union(a.config.Middleware, r.parent.middleware), innermost: r.parent.innermost,
	}.in(ctx)
	return r
}

func (r *run) execute(history []Message) error {
	start, end := RunStart, RunEnd
	if r.parent.call != nil {
		start, end = DelegateStart, DelegateComplete
	}
	event := r.event(start)
	r.ctx = r.enter(r.ctx, event)
	r.emit(event)
	err := r.begin(history)
	if err == nil {
		r.result.Stop, err = r.resume()
	}
	if err == nil && r.result.Stop == "" {
		r.result.Stop, err = r.loop()
	}
	event = r.event(end)
	if event.Result = r.finish(err); !isSuspension(err) {
		event.Err = err
	}
	r.emit(event)
	return err
}

// begin repairs the conversation and reads the contexts.
func (r *run) begin(history []Message) error {
	repaired, system, err := repair(history, &r.ids)
	if err != nil {
		return err
	}
	if len(repaired) == 0 {
		return fmt.Errorf("%w: the conversation is empty: add a user message", ErrInvalid)
	}
	if prepare := r.agent.config.Prepare; prepare != nil {
		if repaired, err = prepare(r.ctx, repaired); err != nil {
			return err
		}
	}
	if len(r.observers) > 0 {
		repaired = slices.Clone(repaired) // they may read it after the caller has changed its own
	}
	r.given, r.history = slices.Clip(repaired), repaired
	return r.readContexts(system)
}

// loop alternates model calls and tool calls until there is an answer.
func (r *run) loop() (Stop, error) {
	var next nextCall
	for {
		limit, err := r.meter.takeStep()
		if err == nil {
			err = r.chooseTools()
		}
		if err != nil {
			return "", err
		}
		next.last = cmp.Or(next.last, limit)
		reply, err := r.step(next)
		if err != nil {
			return "", err
		}
		if len(reply.Calls) > 0 {
			ended, repeating, err := r.callTools(reply)
			if ended != "" || err != nil {
				return ended, err
			}
			if next.correction = nil; repeating {
				next.last = StopRepeating
			}
			continue
		}
		if reply.flaw == nil {
			r.history = append(r.history, r.closingMessage(reply.Text))
			return cmp.Or(r.interrupted(next.last), reply.stop), nil
		}
		if r.interrupted(next.last) != "" && r.agent.output == nil && (next.retried || next.last == StopStepLimit) {
			r.report()
			return next.last, nil
		} else if reply.shown && reply.kept == "" || next.retried {
			return "", fmt.Errorf("%w: %w", ErrNoAnswer, reply.flaw)
		}
		next.retried, next.correction, next.kept = true, reply.correction(), reply.kept
	}
}

// report tells the user what was done, for a model that wants more tools when it can have none.
func (r *run) report() {
	lines, names := []string{"I had to stop before I was finished."}, map[string]string{}
	for _, m := range r.history[len(r.given):] {
		for _, call := range m.Calls {
			names[call.ID] = call.Name
		}
		if m.Role == RoleTool && m.Failed {
			lines = append(lines, "- Tried, with an error: "+names[m.CallID])
		} else if m.Role == RoleTool {
			lines = append(lines, "- Called: "+names[m.CallID])
		}
	}
	event := r.event(TextDelta)
	event.Text = strings.Join(lines, "\n")
	r.speak(event, true)
	r.said, r.history = append(r.said, event.Text), append(r.history, r.closingMessage(event.Text))
}

// interrupted returns why, unless the agent had no tools to be deprived of.
func (r *run) interrupted(why Stop) Stop {
	if len(r.agent.specs) == 0 {
		return ""
	}
	return why
}

// closingMessage records what tools showed as part of the assistant's turn, which is how the user saw it.
func (r *run) closingMessage(text string) Message {
	message := Assistant(paragraphs(append(r.unrecorded, text)...))
	r.unrecorded = nil
	return message
}

func (r *run) finish(err error) *Result {
	if len(r.unrecorded) > 0 {
		r.history = append(r.history, r.closingMessage(""))
	}
	result := r.result
	result.Run, result.Text, result.Duration = r.stamp.Run, paragraphs(r.said...), time.Since(r.started)
	result.Messages = withoutState(slices.Clone(r.history[len(r.given):]))
	result.Usage, result.ByAgent = r.meter.spent()
	switch {
	case isSuspension(err):
		result.Stop = StopSuspended
	case errors.Is(err, context.Canceled):
		result.Stop = StopCancelled
	case err != nil:
		result.Stop = StopFailed
	}
	return &result
}

func (r *run) event(kind Kind) Event {
	event := r.stamp
	event.Kind, event.Time = kind, time.Now()
	return event
}

// emit reports one of this run's own events.
func (r *run) emit(event Event) {
	r.notify(event)
	r.deliver(event)
}

func (r *run) notify(event Event) {
	for _, o := range r.observers {
		o.notify(r.ctx, event)
	}
}

// deliver passes an event to the caller and up the tree.
func (r *run) deliver(event Event) {
	r.yield(event)
	if c := r.parent.call; c != nil && (event.Kind != TextDelta || c.tool.Show) {
		c.forward(event)
	}
}

// speak delivers text. The first piece from a new source is set off by a blank line.
func (r *run) speak(event Event, first bool) {
	if !r.spoken {
		r.spoken, r.result.FirstText = true, time.Since(r.started)
	} else if first {
		event.Text = "\n\n" + event.Text
	}
	r.deliver(event)
}
