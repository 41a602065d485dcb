package traces

import (
	"context"
	"hash/maphash"
	"slices"
	"strconv"
	"time"
	"unique"

	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// Store reads traces, from every process, on behalf of the [journal.Scope] in a call's context.
type Store struct {
	log   journal.Log
	index *journal.Index[run] // by the key of each root run
}

// run is what the index holds of one: hashes and figures, but no text and no id.
type run struct {
	Figures
	user, conversation, execution uint64
}

// Figures are the measurements of one run and its sub-agents.
type Figures struct {
	Agent, Outcome      string
	Started             time.Time
	Duration, FirstText time.Duration
	Usage               runtime.Usage
	Calls               []Call
	// InExecution is set on the runs of an executor's agents, which no user waits for.
	InExecution bool
}

// Summary is one run in a list.
type Summary struct {
	Figures
	ID, User, Conversation string
	// Title is the start of the message that the run answered.
	Title string
}

// Query selects runs. A field that is empty matches all, and the others match exactly.
type Query struct {
	Conversation, User, Agent, Outcome, Execution string
	// Before is the next value of the page before.
	Before uint64
}

// NewStore returns a store that reads the traces on log.
func NewStore(log journal.Log) *Store {
	return &Store{log, &journal.Index[run]{
		Log: log, Pattern: journal.Key{Stream: bus.TraceStream, Name: summaries},
		KeyOf: func(record journal.Record) (journal.Key, error) {
			var data struct {
				Root string `json:"root"`
			}
			err := record.Decode(&data)
			return record.Scope.Key(bus.TraceStream, data.Root), err
		},
		Apply: func(entry *journal.Entry[run], record journal.Record) (bool, error) {
			var data event
			err := record.Decode(&data)
			entry.Value = run{data.figures(), hash(record.Scope.User), hash(record.Scope.Conversation), hash(data.Execution)}
			return true, err
		},
	}}
}

// Refresh brings the index up to date. Every read does so too; calling it in the background keeps those quick.
func (s *Store) Refresh(ctx context.Context) error { return s.index.Refresh(ctx) }

var idSeed = maphash.MakeSeed()

func hash(id string) uint64 { return maphash.String(idSeed, id) }

func (e *event) figures() Figures {
	shared := func(name string) string { return unique.Make(name).Value() }
	f := Figures{Agent: shared(e.Agent), Outcome: shared(e.Outcome), Started: e.At, Usage: e.Usage, Calls: e.Calls, InExecution: e.Execution != ""}
	if !e.Started.IsZero() {
		f.Started, f.Duration, f.FirstText = e.Started, e.At.Sub(e.Started), time.Duration(e.FirstText)*time.Microsecond
	}
	return f
}

func (f Figures) settled() Figures {
	if f.Outcome == "" {
		f.Outcome = stillOpen(f.Started)
	}
	return f
}

// Measure returns the figures of the runs in the caller's reach that started after a time.
func (s *Store) Measure(ctx context.Context, since time.Time) (figures []Figures, err error) {
	err = s.index.Each(ctx, journal.ScopeOf(ctx).Reach(bus.TraceStream), func(entry journal.Entry[run]) {
		if entry.Value.Started.After(since) {
			figures = append(figures, entry.Value.settled())
		}
	})
	return figures, err
}

// List returns a page of the runs in the caller's reach, newest first. Next is 0 on the last page.
func (s *Store) List(ctx context.Context, query Query) (runs []Summary, next uint64, err error) {
	selection := journal.Query[run]{Within: journal.ScopeOf(ctx).Reach(bus.TraceStream), Match: query.matches}
	if query.Before != 0 {
		selection.Cursor = strconv.FormatUint(query.Before, 10)
	}
	page, err := journal.List(ctx, s.index, selection, func(entry journal.Entry[run], newest journal.Record) (Summary, error) {
		var data event
		err := newest.Decode(&data)
		return Summary{entry.Value.settled(), entry.Key.ID(), newest.Scope.User, newest.Scope.Conversation, data.Title}, err
	})
	next, _ = strconv.ParseUint(page.Next, 10, 64) // 0 if there is none
	return page.Items, next, err
}

func (q Query) matches(r run) bool {
	is := func(wanted string, id uint64) bool { return wanted == "" || hash(wanted) == id }
	return is(q.User, r.user) && is(q.Conversation, r.conversation) && is(q.Execution, r.execution) &&
		(q.Outcome == "" || r.settled().Outcome == q.Outcome) &&
		(q.Agent == "" || r.Agent == q.Agent || slices.ContainsFunc(r.Calls, func(c Call) bool { return c.Agent == q.Agent }))
}
