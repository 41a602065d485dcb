package traces

import (
	"context"
	"hash/maphash"
	"slices"
	"time"
	"unique"

	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

const (
	pageSize   = 50
	pruneEvery = time.Minute
)

// Store reads traces, from every process, on behalf of the [journal.Scope] in a call's context.
//
// Its index holds hashes, sequences and figures, but no text and no id, so an erasure leaves nothing in it.
type Store struct {
	log  journal.Log
	seed maphash.Seed

	turn    chan struct{} // a lock that can be waited for with a context
	seq     uint64
	pruned  time.Time
	entries []*entry          // in order of start
	byName  map[string]*entry // by the run's Key.Name
}

type entry struct {
	Figures
	key                           journal.Key
	user, conversation, execution uint64
	first, last                   uint64 // the sequences of its summaries; last is 0 once they are gone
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
	return &Store{log: log, seed: maphash.MakeSeed(), turn: make(chan struct{}, 1), byName: map[string]*entry{}}
}

// Refresh brings the index up to date. Every read does so too; calling it in the background keeps those quick.
func (s *Store) Refresh(ctx context.Context) error {
	return s.current(ctx, func() error { return nil })
}

// current calls read with the index up to date and to itself.
func (s *Store) current(ctx context.Context, read func() error) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := s.prune(ctx); err != nil {
		return err
	}
	for record, err := range s.log.Read(ctx, summaryKey(journal.Key{Stream: bus.TraceStream}), s.seq) {
		if err == nil {
			err = s.add(record)
		}
		if err != nil {
			return err
		}
		s.seq = record.Seq
	}
	return read()
}

// prune forgets the runs that the caps have pushed out.
func (s *Store) prune(ctx context.Context) error {
	if len(s.entries) == 0 || time.Since(s.pruned) < pruneEvery {
		return nil
	}
	oldest := s.seq + 1
	for record, err := range s.log.Read(ctx, journal.Key{Stream: bus.TraceStream}, 0) {
		if err != nil {
			return err
		}
		oldest = record.Seq
		break
	}
	s.pruned = time.Now()
	s.entries = slices.DeleteFunc(s.entries, func(e *entry) bool {
		if e.last < oldest {
			delete(s.byName, e.key.Name)
		}
		return e.last < oldest
	})
	return nil
}

func (s *Store) add(record journal.Record) error {
	var data event
	if err := record.Decode(&data); err != nil {
		return err
	}
	key := record.Scope.Key(bus.TraceStream, data.Root)
	e := s.byName[key.Name]
	if e == nil {
		e = &entry{key: key, first: record.Seq, user: s.hash(record.Scope.User), conversation: s.hash(record.Scope.Conversation)}
		e.execution = s.hash(data.Execution)
		s.byName[key.Name], s.entries = e, append(s.entries, e)
	}
	e.last, e.Figures = record.Seq, data.figures()
	return nil
}

func (s *Store) hash(id string) uint64 { return maphash.String(s.seed, id) }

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
	reach := journal.ScopeOf(ctx).Reach(bus.TraceStream)
	err = s.current(ctx, func() error {
		for _, e := range s.entries {
			if e.last != 0 && e.Started.After(since) && reach.Matches(e.key) {
				figures = append(figures, e.settled())
			}
		}
		return nil
	})
	return figures, err
}

// List returns a page of the runs in the caller's reach, newest first. Next is 0 on the last page.
func (s *Store) List(ctx context.Context, query Query) (runs []Summary, next uint64, err error) {
	reach := journal.ScopeOf(ctx).Reach(bus.TraceStream)
	err = s.current(ctx, func() error {
		for next = query.Before; ; query.Before = next {
			var found []*entry
			found, next = s.find(reach, query, pageSize-len(runs))
			loaded, err := s.load(ctx, found)
			if runs = append(runs, loaded...); err != nil || next == 0 || len(runs) == pageSize {
				return err
			}
		}
	})
	return runs, next, err
}

func (s *Store) find(reach journal.Key, query Query, limit int) (found []*entry, next uint64) {
	user, conversation, execution := s.hash(query.User), s.hash(query.Conversation), s.hash(query.Execution)
	ranAgent := func(c Call) bool { return c.Agent == query.Agent }
	for _, e := range slices.Backward(s.entries) {
		switch {
		case e.last == 0, query.Before != 0 && e.first >= query.Before, !reach.Matches(e.key):
		case query.User != "" && e.user != user, query.Conversation != "" && e.conversation != conversation:
		case query.Execution != "" && e.execution != execution:
		case query.Agent != "" && e.Agent != query.Agent && !slices.ContainsFunc(e.Calls, ranAgent):
		case query.Outcome != "" && e.settled().Outcome != query.Outcome:
		case len(found) == limit:
			return found, found[limit-1].first
		default:
			found = append(found, e)
		}
	}
	return found, 0
}

// load reads the entries' text. An erasure leaves no record, so this is where the index learns of it.
func (s *Store) load(ctx context.Context, entries []*entry) (runs []Summary, err error) {
	seqs := make([]uint64, len(entries))
	for i, e := range entries {
		seqs[i] = e.last
	}
	records, err := s.log.Get(ctx, bus.TraceStream, seqs...)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if len(records) == 0 || records[0].Seq != e.last {
			e.last, e.Figures = 0, Figures{}
			continue
		}
		var data event
		if err := records[0].Decode(&data); err != nil {
			return nil, err
		}
		scope := records[0].Scope
		runs, records = append(runs, Summary{e.settled(), e.key.ID(), scope.User, scope.Conversation, data.Title}), records[1:]
	}
	return runs, nil
}
