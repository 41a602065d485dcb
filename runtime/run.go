package runtime

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/deputy/deputy/contexts"
)

// run is one agent working on one conversation. Only its meter is shared between goroutines.
type run struct {
	agent     *Agent
	ctx       context.Context
	stamp     Event // what all its events have in common
	parent    frame
	yield     func(Event)
	observers []*Observer
	meter     *meter
	started   time.Time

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

func (a *Agent) newRun(ctx context.Context, yield func(Event)) *run {
	id := rand.Text()
	r := &run{agent: a, yield: yield, parent: frameOf(ctx), started: time.Now()}
	r.stamp = Event{Agent: a.config.Name, Run: id, Root: id}
	var parentMeter *meter
	if c := r.parent.call; c != nil {
		up := r.parent.run
		r.stamp.Root, r.stamp.ParentRun, r.stamp.ParentCall = up.stamp.Root, up.stamp.Run, c.ID
		r.observers, r.blocks, parentMeter = slices.Clip(up.observers), slices.Clip(up.blocks), up.meter
	}
	for _, o := range a.config.Observers {
		if !slices.Contains(r.observers, o) {
			r.observers = append(r.observers, o)
		}
	}
	r.meter = newMeter(a.config.Limits, parentMeter)
	r.ctx = frame{run: r}.in(ctx)
	return r
}

func (r *run) execute(history []Message) error {
	start, end := RunStart, RunEnd
	if r.parent.call != nil {
		start, end = DelegateStart, DelegateComplete
	}
	r.emit(r.event(start))
	err := r.begin(history)
	if err == nil {
		r.result.Stop, err = r.loop()
	}
	event := r.event(end)
	event.Result, event.Err = r.finish(err), err
	r.emit(event)
	return err
}

var localDate = contexts.Date(nil)

func isDate(c contexts.Context) bool { return c.Name == contexts.DateName }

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

	// A context that is configured on both this agent and its parent is read once.
	wanted := slices.DeleteFunc(slices.Clone(r.agent.config.Contexts), func(c contexts.Context) bool {
		return c.Name != "" && slices.ContainsFunc(r.blocks, func(b contexts.Block) bool {
			return b.Name == c.Name && b.Reaches(r.stamp.Agent) && (b.Compute != nil && c.Compute != nil || b.Text == c.Text)
		})
	})
	wanted = append(wanted, r.parent.contexts...)
	if r.parent.call == nil && !slices.ContainsFunc(wanted, isDate) {
		wanted = append(wanted, localDate)
	}
	blocks, err := contexts.Resolve(r.ctx, wanted...)
	r.blocks = append(r.blocks, blocks...)
	r.own = slices.DeleteFunc(slices.Clone(r.blocks), func(b contexts.Block) bool { return !b.Reaches(r.stamp.Agent) })
	for i, block := range r.own {
		if isDate(block.Context) && r.agent.config.Model.Info(r.ctx).Guided {
			r.own[i].Volatile = false // beside a request, a small model takes today for the day that is meant
		}
	}
	if system != "" {
		r.own = append(r.own, contexts.Block{Context: contexts.Context{
			Name: "system", Text: system, Priority: contexts.PriorityDefault, Required: true,
		}})
	}
	return err
}

// loop alternates model calls and tool calls until there is an answer.
func (r *run) loop() (Stop, error) {
	var next turn
	for {
		limit, err := r.meter.takeStep()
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
		if reply.shown || next.retried {
			return "", fmt.Errorf("%w: %w", ErrNoAnswer, reply.flaw)
		}
		next.retried, next.correction = true, reply.correction()
	}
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
