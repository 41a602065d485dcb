package traces

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

const (
	maxTitleBytes  = 200
	maxErrorBytes  = 4 << 10
	maxOutputBytes = 8 << 20
	// The recorder waits for the bus after this much, so that what is unsent stays small.
	unsentBytes = 4 << 20
	recordBytes = 2 << 10
	busTimeout  = 2 * time.Second
)

// Config says what traces hold. [bus.Config] caps their size and age.
type Config struct {
	// OmitContent keeps out all that users, models and tools wrote. Timing, usage and what was dropped remain.
	OmitContent bool
	// CaptureReasoning adds the models' private reasoning, for debugging.
	CaptureReasoning bool
}

// Recorder publishes the events of runs. It never slows one: what it cannot send is dropped and counted.
type Recorder struct {
	bus      *bus.Bus
	config   Config
	observer *runtime.Observer

	erased journal.ErasureHistory

	// Only the observer's goroutine uses the rest.
	trees    map[string]*tree
	caches   chunkCaches
	dropped  int64
	swept    time.Time
	unsent   int
	scratch  []byte
	erasures uint64 // the cursor in erased
}

// tree is a root run that has not ended.
type tree struct {
	scope        journal.Scope
	key, content journal.Key
	summary      event
	opening      runtime.Kind // of the start, which waits for the next event to give it a title

	dropped    int64 // the recorder's count at the start
	erased     bool  // while it ran, so the rest of it is not stored
	cache      *chunkCache
	cacheHolds chan bool // answers whether the chunks of earlier turns are still stored
	batch      map[string]string
	batchBytes int
}

// NewRecorder returns a recorder that publishes on b.
func NewRecorder(b *bus.Bus, config Config) *Recorder {
	r := &Recorder{bus: b, config: config, trees: map[string]*tree{}}
	r.observer = &runtime.Observer{Observe: r.observe, CaptureReasoning: config.CaptureReasoning && !config.OmitContent}
	_ = b.OnErasure(func(patterns []journal.Key) { r.erased.Add(patterns...) }) // fails only on a closed bus
	return r
}

// Observer feeds the recorder. Give it to the root agent: sub-agents inherit it.
func (r *Recorder) Observer() *runtime.Observer { return r.observer }

// Dropped counts the events that were not stored.
func (r *Recorder) Dropped() int64 { return r.observer.Dropped() + int64(r.bus.DroppedTraces()) }

// Flush waits until every earlier event is stored or dropped. Call it before an erasure, and before closing the bus.
func (r *Recorder) Flush(ctx context.Context) error {
	observed := make(chan struct{})
	go func() {
		defer close(observed)
		r.observer.Flush()
	}()
	select {
	case <-observed:
		return r.bus.FlushTraces(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *Recorder) observe(ctx context.Context, e runtime.Event) {
	if dropped := r.Dropped(); dropped != r.dropped {
		r.dropped = dropped
		r.afterDrop()
	}
	r.noteErasures()
	t := r.trees[e.Root]
	if t == nil {
		t = r.begin(journal.ScopeOf(ctx), e)
		t.summary.Execution = executor.OriginOf(ctx).Execution
	}
	if e.Kind == t.opening && e.Run == t.summary.Run {
		return
	}
	if t.opening != "" {
		r.open(t, e.Model)
	}
	data, key := r.describe(t, e), t.key
	if e.Result != nil && e.Run == t.summary.Run {
		data.Title, data.Execution, data.Started, data.Calls = t.summary.Title, t.summary.Execution, t.summary.At, t.summary.Calls
		key, data.Thread = summaryKey(t.scope, key), t.summary.Thread
		if delete(r.trees, e.Root); !t.erased && t.dropped == r.dropped {
			r.caches.keep(t.content, t.cache)
		}
	}
	r.sendBatch(t)
	r.send(t, key, string(e.Kind), data, recordBytes)
}

// noteErasures stops the tracing of the runs that any process has erased while they ran, and forgets their chunks.
func (r *Recorder) noteErasures() {
	var patterns []journal.Key
	if patterns, r.erasures = r.erased.Since(r.erasures); len(patterns) == 0 {
		return
	}
	erased := journal.Patterns{}.Add(patterns...)
	for _, t := range r.trees {
		t.erased = t.erased || erased.Matches(t.key)
	}
	for _, caches := range []map[journal.Key]*chunkCache{r.caches.recent, r.caches.older} {
		maps.DeleteFunc(caches, func(content journal.Key, _ *chunkCache) bool { return erased.Matches(content) })
	}
}

// afterDrop allows for what may have been lost: chunks, or the end of a tree.
func (r *Recorder) afterDrop() {
	if r.caches = (chunkCaches{}); time.Since(r.swept) > unfinishedAfter {
		r.swept = time.Now()
		maps.DeleteFunc(r.trees, func(_ string, t *tree) bool { return stillOpen(t.summary.At) == Unfinished })
	}
}

func (r *Recorder) begin(scope journal.Scope, e runtime.Event) *tree {
	t := &tree{
		scope: scope, key: scope.Key(bus.TraceStream, e.Root), summary: stamp(e),
		opening: runtime.RunStart, dropped: r.dropped,
	}
	if e.ParentRun != "" {
		t.opening = runtime.DelegateStart
	}
	r.trees[e.Root] = t
	return t
}

// exists reports whether a run has been neither erased, by any process, nor pushed out by the caps.
func (r *Recorder) exists(run journal.Key) bool {
	ctx, cancel := context.WithTimeout(context.Background(), busTimeout)
	defer cancel()
	stored := func() bool {
		head, _ := r.bus.Head(ctx, run) // a failure reads as gone
		return head.Seq != 0
	}
	return r.bus.Connected() && (stored() || r.bus.FlushTraces(ctx) == nil && stored())
}

func (r *Recorder) open(t *tree, first *runtime.ModelCall) {
	if first != nil && !r.config.OmitContent {
		for _, m := range slices.Backward(first.History) {
			if m.Role == runtime.RoleUser {
				t.summary.Title = shorten(strings.TrimPrefix(m.Text, "Your task: "), maxTitleBytes)
				break
			}
		}
	}
	if t.summary.Thread = t.summary.Root; first != nil && t.scope.Conversation == "" {
		t.summary.Thread = threadOf(first.History)
	}
	t.content = contentKey(t.scope, t.summary.Thread)
	if t.cache = r.caches.take(t.content); t.cache == nil {
		t.cache = newChunkCache(t.key)
	} else {
		holds, anchor := make(chan bool, 1), t.cache.anchor
		go func() { holds <- r.exists(anchor) }()
		t.cacheHolds = holds
	}
	r.send(t, summaryKey(t.scope, t.key), string(t.opening), new(t.summary), recordBytes)
	t.opening = ""
}

func stamp(e runtime.Event) event {
	return event{Agent: e.Agent, Run: e.Run, Root: e.Root, ParentRun: e.ParentRun, ParentCall: e.ParentCall, At: e.Time.UTC()}
}

func (r *Recorder) describe(t *tree, e runtime.Event) *event {
	data := new(stamp(e))
	if data.Private = r.config.OmitContent; e.Err != nil && data.Private {
		data.Error = Cause(e.Err)
	} else if e.Err != nil {
		data.Error = shorten(e.Err.Error(), maxErrorBytes)
	}
	switch {
	case e.Result != nil:
		data.Outcome, data.Usage, data.FirstText = string(e.Result.Stop), e.Result.Usage, e.Result.FirstText.Microseconds()
		data.Output = r.content(t, e.Result.Text)
		if checks := jsonreply.Get(e.Result.Output, "checks"); e.Agent == planner.Name && len(checks) > len("[]") {
			data.Brief = r.content(t, string(checks))
		}
	case e.Tool != nil:
		if data.Call, data.Name = e.Tool.Call.ID, shorten(e.Tool.Call.Name, maxTitleBytes); data.Private {
			data.Name = ToolName(e.Tool)
		}
		if e.Kind == runtime.ToolStart {
			data.Arguments = r.content(t, e.Tool.Call.Arguments)
		} else {
			data.Outcome, data.Output = Outcome(e.Err), r.content(t, e.Tool.Result)
		}
	case e.Model != nil:
		if data.Call, data.Name = strconv.Itoa(e.Model.Number), e.Model.Name; e.Kind == runtime.ModelEnd {
			data.Outcome = Outcome(e.Err)
			r.describeCall(t, data, e.Model)
			t.summary.Calls = append(t.summary.Calls, Call{e.Agent, data.Name, e.Model.Duration.Microseconds(), data.Outcome == "error", data.Usage})
		}
	}
	return data
}

func (r *Recorder) describeCall(t *tree, data *event, call *runtime.ModelCall) {
	data.Usage, data.FirstText, data.Contexts = call.Reply.Usage, call.FirstText.Microseconds(), slices.Clone(call.Contexts)
	for _, tool := range call.Request.Tools {
		data.Offered = append(data.Offered, tool.Name)
		if slices.ContainsFunc(call.Reply.Calls, func(c runtime.ToolCall) bool { return c.Name == tool.Name }) {
			data.Called = append(data.Called, tool.Name)
		}
	}
	r.scratch = r.scratch[:0]
	for _, outcome := range call.Cuts {
		r.scratch = append(r.scratch, outcome[0])
	}
	data.Cuts, r.scratch = r.put(t, r.scratch), r.scratch[:0]
	for _, priority := range runtime.Priorities(call.History) {
		r.scratch = strconv.AppendInt(r.scratch, int64(priority), 10)
	}
	data.Ranks = r.put(t, r.scratch)
	if data.Private {
		for i := range data.Contexts {
			data.Contexts[i].Error = ""
		}
		r.scratch = r.scratch[:0]
		for i := range call.History {
			r.scratch = fmt.Appendln(r.scratch, call.History[i].Role, call.History[i].Tokens(contexts.Estimate))
		}
		data.Sizes = r.put(t, r.scratch)
		return
	}
	data.Prompt, data.Request = r.putPrompt(t, call), r.putRequest(t, call)
	data.Output, data.Reasoning = r.content(t, call.Reply.Text), r.content(t, call.Reply.Reasoning)
}

func (r *Recorder) content(t *tree, written string) text {
	if r.config.OmitContent {
		return text{}
	}
	r.scratch = append(r.scratch[:0], shorten(written, maxOutputBytes)...)
	return r.put(t, r.scratch)
}

func (r *Recorder) put(t *tree, data []byte) text {
	if len(data) <= textGrain.inline {
		return text{Value: string(data)}
	}
	return t.checkedCache().put(nil, data, r.storer(t))
}

// checkedCache starts afresh if the chunks of earlier turns are gone.
func (t *tree) checkedCache() *chunkCache {
	if t.cacheHolds != nil && !<-t.cacheHolds {
		t.cache = newChunkCache(t.key)
	}
	t.cacheHolds = nil
	return t.cache
}

func (r *Recorder) storer(t *tree) storer {
	return func(id, chunk string) {
		if t.batch == nil {
			t.batch = map[string]string{}
		}
		t.batch[id] = chunk
		if t.batchBytes += len(chunk); t.batchBytes > batchBytes {
			r.sendBatch(t)
		}
	}
}

func (r *Recorder) sendBatch(t *tree) {
	if t.batch != nil {
		r.send(t, t.content, contentKind, t.batch, t.batchBytes)
		t.batch, t.batchBytes = nil, 0
	}
}

func (r *Recorder) send(t *tree, key journal.Key, kind string, data any, size int) {
	if t.erased {
		return
	}
	r.bus.TraceAt(key, t.scope, kind, data)
	if r.unsent += size; r.unsent > unsentBytes {
		ctx, cancel := context.WithTimeout(context.Background(), busTimeout)
		defer cancel()
		r.unsent, _ = 0, r.bus.FlushTraces(ctx) // a bus that cannot keep up drops, and counts
	}
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
