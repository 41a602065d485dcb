package traces

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

var errNoRun = fmt.Errorf("run %w: its trace may have expired or been erased", journal.ErrNotFound)

// The kinds of [Span].
const (
	AgentSpan = "agent"
	ModelSpan = "model"
	ToolSpan  = "tool"
)

// Trace is a run with everything that it led to.
type Trace struct {
	ID    string        `json:"id"`
	Title string        `json:"title"`
	Scope journal.Scope `json:"scope"`
	// Execution is the id of the execution that the run worked for, if any.
	Execution string `json:"execution,omitzero"`
	// Partial says that some of its model calls were dropped or have expired. The run's own Total still covers them.
	Partial bool `json:"partial,omitzero"`
	// Spans is the tree in reading order: the run itself, and after each span its children.
	Spans []*Span `json:"spans"`

	thread string // see [contentKey]
}

// Span is an agent's run, a model call or a tool call.
type Span struct {
	// ID counts the spans from 1 in order of start, so it holds while the trace grows.
	ID     int    `json:"id"`
	Parent int    `json:"parent,omitzero"`
	Depth  int    `json:"depth"`
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Agent  string `json:"agent"`

	Start     time.Time `json:"start"`
	FirstText time.Time `json:"firstText,omitzero"`
	End       time.Time `json:"end,omitzero"`
	Outcome   string    `json:"outcome"`
	Error     string    `json:"error,omitzero"`

	// Own covers a model call, or those that an agent made itself. Total adds all that is below it.
	Own   runtime.Usage `json:"own"`
	Total runtime.Usage `json:"total"`

	// These are set on a model call that has ended. Offered and Called name tools.
	Contexts []contexts.Entry `json:"contexts,omitempty"`
	Offered  []string         `json:"offered,omitempty"`
	Called   []string         `json:"called,omitempty"`

	// Content is nil until [Store.Fill].
	Content *Content `json:"content,omitzero"`

	stored   event
	children []*Span
}

// Content is the long part of a span.
type Content struct {
	// Omitted says that the recorder left text out, and Lost that some has expired or was dropped.
	Omitted bool `json:"omitted,omitzero"`
	Lost    bool `json:"lost,omitzero"`

	// Request is the body of a model call, byte for byte.
	Request   string `json:"request,omitzero"`
	System    string `json:"system,omitzero"`
	History   []Turn `json:"history,omitempty"`
	Arguments string `json:"arguments,omitzero"`
	Output    string `json:"output,omitzero"`
	Reasoning string `json:"reasoning,omitzero"`
	// Brief is what a planner's plan was checked against.
	Brief []planner.Constraint `json:"brief,omitempty"`
}

// Turn is a message that a model call was to get, and what became of it.
type Turn struct {
	Message runtime.Message  `json:"message"`
	Outcome contexts.Outcome `json:"outcome"`
	// Priority is by [runtime.Priorities], and Tokens by [contexts.Estimate].
	Priority int `json:"priority"`
	Tokens   int `json:"tokens"`
}

// Get returns a trace as far as it has come. One out of the caller's reach is [journal.ErrNotFound].
func (s *Store) Get(ctx context.Context, id string) (*Trace, error) {
	key, err := journal.ScopeOf(ctx).Find(bus.TraceStream, id)
	if err != nil {
		return nil, errNoRun
	}
	var seqs []uint64
	if err := s.index.Each(ctx, key, func(entry journal.Entry[run]) { seqs = []uint64{entry.First, entry.Last} }); err != nil {
		return nil, err
	}
	ends, err := s.log.Get(ctx, bus.TraceStream, slices.Compact(seqs)...)
	if err != nil || len(ends) == 0 {
		return nil, cmp.Or(err, errNoRun)
	}
	middle, err := journal.Collect(s.log.Read(ctx, key, 0))
	if err != nil {
		return nil, err
	}
	return assemble(id, slices.Concat(ends[:1], middle, ends[1:]))
}

// assemble pairs starts with ends. Either may have been dropped.
func assemble(id string, records []journal.Record) (*Trace, error) {
	type place struct{ kind, run, call string }
	trace, spans := &Trace{ID: id, Scope: records[0].Scope}, map[place]*Span{}
	var top *Span
	for _, record := range records {
		var e event
		if err := record.Decode(&e); err != nil {
			return nil, err
		}
		here, above := place{AgentSpan, e.Run, ""}, place{ToolSpan, e.ParentRun, e.ParentCall}
		if kind, _, _ := strings.Cut(record.Kind, ":"); kind == ModelSpan || kind == ToolSpan {
			here, above = place{kind, e.Run, e.Call}, here
		}
		if spans[here] == nil {
			span := &Span{ID: len(spans) + 1, Kind: here.kind, Agent: e.Agent, Start: cmp.Or(e.Started, e.At)}
			if parent := cmp.Or(spans[above], top); parent != nil {
				span.Parent, span.Depth, parent.children = parent.ID, parent.Depth+1, append(parent.children, span)
			} else {
				top, trace.Title, trace.Execution, trace.thread = span, e.Title, e.Execution, cmp.Or(e.Thread, e.Root)
			}
			spans[here] = span
		}
		spans[here].update(e)
	}
	if trace.flatten(top); top.stored.Usage.Calls > top.Total.Calls {
		trace.Partial, top.Total = true, top.stored.Usage
	}
	return trace, nil
}

func (s *Span) update(e event) {
	e.Arguments = cmp.Or(e.Arguments, s.stored.Arguments)
	s.stored, s.Name, s.Outcome = e, cmp.Or(e.Name, e.Agent), cmp.Or(e.Outcome, stillOpen(s.Start))
	s.Error, s.Contexts, s.Offered, s.Called = e.Error, e.Contexts, e.Offered, e.Called
	if e.Outcome != "" {
		s.End = e.At
	}
	if e.FirstText > 0 {
		s.FirstText = s.Start.Add(time.Duration(e.FirstText) * time.Microsecond)
	}
}

func (t *Trace) flatten(span *Span) {
	t.Spans = append(t.Spans, span)
	if span.Kind == ModelSpan {
		span.Own, span.Total = span.stored.Usage, span.stored.Usage
	}
	for _, child := range span.children {
		t.flatten(child)
		if span.Total = span.Total.Add(child.Total); child.Kind == ModelSpan {
			span.Own = span.Own.Add(child.Own)
		}
	}
}

// Fill sets the Content of some spans of a trace from [Store.Get].
func (s *Store) Fill(ctx context.Context, trace *Trace, spans ...*Span) error {
	chunks := map[string]string{}
	for record, err := range s.log.Read(ctx, contentKey(trace.Scope, trace.thread), 0) {
		if err == nil {
			err = record.Decode(&chunks)
		}
		if err != nil {
			return err
		}
	}
	for _, span := range spans {
		span.Content = new(Content)
		if err := span.Content.read(&span.stored, chunks); err != nil {
			return fmt.Errorf("read span %d: %w", span.ID, err)
		}
	}
	return nil
}

func (c *Content) read(e *event, chunks map[string]string) error {
	resolve := func(t text) string {
		value, whole := t.resolve(chunks)
		c.Lost = c.Lost || !whole
		return value
	}
	c.Omitted = e.Private
	c.Request, c.Arguments, c.Output, c.Reasoning = resolve(e.Request), resolve(e.Arguments), resolve(e.Output), resolve(e.Reasoning)
	// The "checks" of a typed plan are its owner's, and may be anything.
	if encoded := resolve(e.Brief); encoded != "" && json.Unmarshal([]byte(encoded), &c.Brief) != nil {
		c.Brief = nil
	}
	if encoded := resolve(e.Prompt); encoded != "" {
		var p prompt
		if err := json.Unmarshal([]byte(encoded), &p); err != nil {
			return err
		}
		c.System = p.System
		for _, m := range p.History {
			c.History = append(c.History, Turn{Message: m, Tokens: m.Tokens(contexts.Estimate)})
		}
	}
	for line := range strings.Lines(resolve(e.Sizes)) {
		var turn Turn
		if _, err := fmt.Sscan(line, &turn.Message.Role, &turn.Tokens); err != nil {
			return err
		}
		c.History = append(c.History, turn)
	}
	cuts, whole := e.Cuts.resolve(chunks)
	ranks := resolve(e.Ranks)
	if !whole || len(ranks) < len(c.History) {
		c.Lost, c.History = true, nil
	}
	outcomes := map[byte]contexts.Outcome{'k': contexts.Kept, 's': contexts.Shortened, 'd': contexts.Dropped}
	for i := range c.History {
		c.History[i].Priority = int(ranks[i] - '0')
		if c.History[i].Outcome = contexts.Kept; i < len(cuts) {
			c.History[i].Outcome = outcomes[cuts[i]]
		}
	}
	return nil
}
