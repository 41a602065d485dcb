package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/deputy/deputy/contexts"
)

const maxOverflows = 5

// nextCall is what the loop wants of the next model call.
type nextCall struct {
	last       Stop // why there will be no call after this one
	retried    bool
	correction []Message
	kept       string // see [answer]
	// noTools asks a guided model for its answer, and question for its decision, which the user does not see.
	noTools  bool
	question *question
}

// answer is a reply as the loop reads it: its Text is what the user may see.
type answer struct {
	Reply
	stop    Stop
	shown   bool
	final   bool       // the turn ends if its calls show something
	written []ToolCall // the calls in its text
	flaw    error      // why it is no answer
	echo    string     // what may be quoted back to the model
	kept    string     // the text of an object whose other fields are flawed, which the user has seen
}

func (a *answer) correction() []Message {
	request := User(fmt.Sprintf("Your reply could not be used: %v. Reply again, completely and concisely.", a.flaw))
	request.origin = instruction
	if a.echo == "" {
		return []Message{request}
	}
	return []Message{Assistant(a.echo), request}
}

// ask makes one model call, with less history each time that the provider finds it too long.
func (r *run) ask(next nextCall) (*answer, error) {
	var overflow error
	for attempt := 0; ; attempt++ {
		if err := r.ctx.Err(); err != nil {
			return nil, err
		}
		call, err := r.compose(next)
		if err != nil && overflow != nil {
			return nil, fmt.Errorf("%w; %w", overflow, err)
		} else if err != nil {
			return nil, err
		}
		var reply *answer
		if next.question != nil {
			reply, err = r.consult(call)
		} else {
			reply, err = r.generate(call, next.kept)
		}
		if !errors.Is(err, ErrOverflow) || reply.shown || attempt == maxOverflows {
			return reply, err
		}
		overflow = err
		r.tighten(call.Request, err)
	}
}

func (r *run) tighten(request *Request, overflow error) {
	estimate := r.agent.config.Budget.Estimate
	fixed := estimate(request.System) + specTokens(request.Tools, estimate)
	sent := fixed + historyTokens(request.Messages, estimate)
	r.ceiling = sent - (sent-fixed+estimate(request.System)/2)*2/5
	if failure, ok := errors.AsType[*ModelError](overflow); ok && failure.Window > 0 {
		r.ceiling = min(sent*9/10, r.inputRoom(failure.Window))
	}
}

// send reports the start of a model call, makes it and accounts for it. The caller reports its end.
//
// A turn waits under this function and its callers, and twice over when it delegates. They
// keep large values in helpers or behind pointers, so that its stack stays within 16 KiB.
func (r *run) send(call *ModelCall, stream func(string)) (err error) {
	r.calls++
	call.Number = r.calls
	request := call.Request
	var started time.Time
	announce := func(sent *Request) { // as middleware left it
		if started.IsZero() {
			started = r.emitModelStart(call, sent)
		}
	}
	generate := wrapModel(r.middleware(), func(ctx context.Context, sent *Request, stream func(string)) (Reply, error) {
		announce(sent)
		return r.agent.config.Model.Generate(ctx, sent, stream)
	})
	call.Reply, err = generate(r.ctx, request, func(chunk string) {
		if chunk == "" { // a sign of life
			return
		} else if call.FirstText == 0 {
			announce(request)
			call.FirstText = time.Since(started)
		}
		stream(chunk)
	})
	announce(request)
	err = cmp.Or(r.ctx.Err(), err)
	r.account(request, &call.Reply, err)
	call.Duration = time.Since(started)
	return err
}

func (r *run) middleware() []*Middleware { return frameOf(r.ctx).chain() }

func (r *run) emitModelStart(call *ModelCall, sent *Request) time.Time {
	start, public := r.event(ModelStart), *sent
	public.Messages = withoutState(public.Messages)
	call.Request, call.History = &public, withoutState(call.History)
	start.Model = new(*call)
	r.emit(start)
	return start.Time
}

// generate makes a call whose text is for the user.
func (r *run) generate(call *ModelCall, kept string) (*answer, error) {
	reply := &answer{stop: StopAnswered, kept: kept, shown: kept != ""}
	show := func(text string) {
		if text != "" {
			event := r.event(TextDelta)
			event.Text = text
			r.speak(event, !reply.shown)
			reply.shown = true
		}
	}
	reader := r.newReader(call.Request)
	// The text of an object that no one is watching waits until all of it has passed.
	held := r.agent.output != nil && (!r.watched || kept != "")
	err := r.send(call, func(chunk string) {
		if text := reader.write(chunk); !held {
			show(text)
		}
	})
	if reply.Reply = call.Reply; len(call.Request.Tools) == 0 {
		reply.Calls = nil
	}
	r.result.Output = reader.finish(reply, len(call.Request.Tools) > 0, err == nil, show)
	if err == nil && reply.flaw == nil && reply.shown {
		r.said = append(r.said, reply.Text)
	}
	call.Reply = reply.Reply
	r.emitModelEnd(call, cmp.Or(err, reply.flaw))
	return reply, err
}

// account charges a call to the limits. One whose usage is unknown is charged an estimate.
func (r *run) account(request *Request, reply *Reply, err error) {
	tokens := reply.Usage.Input + reply.Usage.Output
	reply.Usage.Calls = 1
	if tokens == 0 && (err == nil || reply.Text != "" || reply.Reasoning != "") {
		reply.Usage.Unknown = 1
		rough := func(text string) int { return len(text) / 4 }
		tokens = rough(request.System) + historyTokens(request.Messages, rough) + rough(reply.Text)
	}
	r.meter.spend(r.stamp.Agent, reply.Usage, tokens)
}

func (r *run) emitModelEnd(call *ModelCall, err error) {
	call.Name, call.Reply.State = cmp.Or(call.Reply.Model, call.Name), nil
	private := r.event(ModelEnd)
	private.Model, private.Err = call, err
	public := private
	if call.Reply.Reasoning != "" {
		public.Model = new(*call)
		public.Model.Reply.Reasoning = ""
	}
	for _, o := range r.observers {
		if o.CaptureReasoning {
			o.notify(r.ctx, private)
		} else {
			o.notify(r.ctx, public)
		}
	}
	r.deliver(public)
}

func specTokens(specs []ToolSpec, estimate contexts.Estimator) int {
	tokens := 0
	for _, spec := range specs {
		tokens += estimate(spec.Name) + estimate(spec.Description) + estimate(string(spec.Parameters)) + 16
	}
	return tokens
}
