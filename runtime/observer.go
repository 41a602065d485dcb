package runtime

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
)

// maxBacklog is how many events may wait for one observer.
const maxBacklog = 16384

// Observer gets every event but [TextDelta], in order, on a goroutine of its
// own. It never blocks a run: if it falls far behind, events are dropped and counted.
type Observer struct {
	// Observe is given the context of the run, which may have ended by then.
	Observe func(context.Context, Event)
	// Enter, if set, is given the event that starts a run or a tool call, and returns the context for
	// that work, such as one with a span. Unlike Observe it is waited for, and called from many goroutines.
	Enter func(context.Context, Event) context.Context
	// CaptureReasoning leaves the model's reasoning in [ModelEnd] events, for debugging.
	CaptureReasoning bool

	mu      sync.Mutex
	backlog []observation
	idle    chan struct{} // open while the goroutine runs
	dropped atomic.Int64
}

type observation struct {
	ctx   context.Context
	event Event
}

// Dropped counts the events that the observer missed or panicked on.
func (o *Observer) Dropped() int64 { return o.dropped.Load() }

// Flush waits until the observer has caught up.
func (o *Observer) Flush() {
	o.mu.Lock()
	idle := o.idle
	o.mu.Unlock()
	if idle != nil {
		<-idle
	}
}

func (r *run) enter(ctx context.Context, start Event) context.Context {
	for _, o := range r.observers {
		if o.Enter != nil {
			ctx = o.Enter(ctx, start)
		}
	}
	return ctx
}

func (o *Observer) notify(ctx context.Context, event Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.backlog) == maxBacklog {
		o.dropped.Add(1)
		return
	}
	o.backlog = append(o.backlog, observation{ctx, event})
	if o.idle == nil {
		o.idle = make(chan struct{})
		go o.drain()
	}
}

func (o *Observer) drain() {
	for {
		o.mu.Lock()
		batch := o.backlog
		o.backlog = nil
		if len(batch) == 0 {
			close(o.idle)
			o.idle = nil
			o.mu.Unlock()
			return
		}
		o.mu.Unlock()
		for _, next := range batch {
			o.observe(next)
		}
	}
}

func (o *Observer) observe(next observation) {
	defer func() {
		if recover() != nil {
			o.dropped.Add(1)
		}
	}()
	o.Observe(next.ctx, next.event)
}

// Verbose returns an observer that logs each step of a run.
func Verbose(logger *slog.Logger) *Observer {
	return &Observer{Observe: func(ctx context.Context, e Event) {
		attrs := []slog.Attr{slog.String("agent", e.Agent), slog.String("run", e.Run)}
		switch {
		case e.Kind == ModelStart:
			attrs = append(attrs, slog.String("model", e.Model.Name), slog.Int("messages", len(e.Model.Request.Messages)))
		case e.Kind == ModelEnd:
			attrs = append(attrs, slog.Duration("took", e.Model.Duration), usageAttr(e.Model.Reply.Usage))
		case e.Kind == ToolStart:
			attrs = append(attrs, slog.String("tool", e.Tool.Call.Name), slog.String("arguments", e.Tool.Call.Arguments))
		case e.Kind == ToolEnd:
			attrs = append(attrs, slog.String("tool", e.Tool.Call.Name), slog.Duration("took", e.Tool.Duration))
		case e.Result != nil:
			attrs = append(attrs, slog.String("stop", string(e.Result.Stop)), usageAttr(e.Result.Usage))
		}
		level := slog.LevelInfo
		if e.Err != nil {
			level, attrs = slog.LevelWarn, append(attrs, slog.String("error", e.Err.Error()))
		}
		logger.LogAttrs(ctx, level, string(e.Kind), attrs...)
	}}
}

func usageAttr(u Usage) slog.Attr {
	if u.Unknown == u.Calls {
		return slog.String("tokens", "unknown")
	}
	return slog.Group("tokens", "in", u.Input, "out", u.Output)
}
