package bus

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/deputy/deputy/journal"
)

// TraceStream holds what [Bus.Trace] publishes, for Read, Follow and Erase.
// It is capped by size and age, not fsynced, and left out of backups.
const TraceStream = "trace"

const (
	traceBacklog = 8192
	traceBatch   = 256

	defaultTraceBytes = 256 << 20
	defaultTraceAge   = 7 * 24 * time.Hour
)

// CapTraces gives an existing trace stream the caps of this bus's [Config], defaults included. Traces past them go at once.
func (b *Bus) CapTraces(ctx context.Context) error {
	want := b.streamConfig(TraceStream)
	return b.reconfigure(ctx, TraceStream, func(config *jetstream.StreamConfig) { config.MaxBytes, config.MaxAge = want.MaxBytes, want.MaxAge })
}

func (b *Bus) traceBytes() int64 {
	bytes := b.withinLimits(cmp.Or(b.config.TraceBytes, defaultTraceBytes))
	if capacity := b.capacity(); capacity > 0 {
		return min(bytes, capacity/4)
	}
	return bytes
}

// Trace publishes an event of a run, under the key scope.Key(TraceStream, run).
// It never blocks: an event that cannot be sent is dropped and counted. The data
// is encoded as JSON later, so the caller must not change it afterwards.
func (b *Bus) Trace(scope journal.Scope, run, kind string, data any) {
	b.TraceAt(scope.Key(TraceStream, run), scope, kind, data)
}

// TraceAt is [Bus.Trace] under any key of the scope in [TraceStream].
func (b *Bus) TraceAt(key journal.Key, scope journal.Scope, kind string, data any) {
	if b.tracer.running.Err() != nil {
		b.tracer.dropped.Add(1)
		return
	}
	select {
	case b.tracer.backlog <- trace{key: key, scope: scope, kind: kind, data: data, time: time.Now()}:
	default:
		b.tracer.dropped.Add(1)
	}
}

// DroppedTraces counts the events that [Bus.Trace] was given and did not store.
func (b *Bus) DroppedTraces() uint64 { return b.tracer.dropped.Load() }

// FlushTraces waits until every earlier trace is stored or dropped.
func (b *Bus) FlushTraces(ctx context.Context) error {
	flushed := make(chan struct{})
	for backlog := b.tracer.backlog; ; backlog = nil {
		select {
		case backlog <- trace{flushed: flushed}:
		case <-flushed:
			return nil
		case <-b.tracer.running.Done():
			return errClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

type trace struct {
	key     journal.Key
	scope   journal.Scope
	kind    string
	data    any
	time    time.Time
	flushed chan struct{} // set on a marker, in place of the rest
}

type tracer struct {
	bus     *Bus
	backlog chan trace
	dropped atomic.Uint64
	running context.Context
	cancel  context.CancelFunc
	stopped chan struct{}
}

func startTracer(b *Bus) *tracer {
	t := &tracer{bus: b, backlog: make(chan trace, traceBacklog), stopped: make(chan struct{})}
	t.running, t.cancel = context.WithCancel(context.Background())
	go t.run()
	return t
}

func (t *tracer) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = t.bus.FlushTraces(ctx) // traces are best effort
	t.cancel()
	<-t.stopped
}

func (t *tracer) run() {
	defer close(t.stopped)
	var sent []jetstream.PubAckFuture
	for {
		var next trace
		select {
		case next = <-t.backlog:
		case <-t.running.Done():
			return
		}
		if next.flushed == nil && !t.bus.erasures.covers(next.key) {
			if ack, err := t.send(next); err != nil {
				t.drop(err)
			} else {
				sent = append(sent, ack)
			}
		}
		if next.flushed != nil || len(t.backlog) == 0 || len(sent) == traceBatch {
			t.await(sent)
			sent = nil
		}
		if next.flushed != nil {
			close(next.flushed)
		}
	}
}

func (t *tracer) send(next trace) (jetstream.PubAckFuture, error) {
	if !t.bus.Connected() {
		return nil, errDisconnected
	}
	if err := t.bus.ensure(t.running, TraceStream); err != nil {
		return nil, err
	}
	data, err := json.Marshal(next.data, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, err
	}
	record, event, err := journal.Seal(t.running, journal.Record{}, journal.Record{
		Key: next.key, Kind: next.kind, Data: data, Scope: next.scope, Time: next.time.UTC(),
	})
	if err != nil {
		return nil, err
	}
	return t.bus.js.PublishAsync(t.bus.subject(journalArea, record.Key, logLane), event, jetstream.WithRetryAttempts(0))
}

func (t *tracer) await(sent []jetstream.PubAckFuture) {
	for _, ack := range sent {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			t.drop(err)
		case <-t.running.Done():
			t.dropped.Add(1)
		}
	}
}

func (t *tracer) drop(why error) {
	slog.Debug("a trace was dropped", "error", why)
	t.dropped.Add(1)
}
