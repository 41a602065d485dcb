package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"

	"github.com/deputy/deputy/journal"
)

// maxStepsPerChange is the size of plan above which a change to one step carries only that step.
const maxStepsPerChange = 50

func locate(ctx context.Context, id string) (journal.Key, error) {
	key, err := journal.ScopeOf(ctx).Find(Stream, id)
	if err != nil {
		return key, errNoExecution
	}
	return key, nil
}

// load reads an execution, calling each, if it is set, after every record.
func (e *Executor) load(ctx context.Context, id string, each func(*state)) (*state, error) {
	key, err := locate(ctx, id)
	if err != nil {
		return nil, err
	}
	s := new(state)
	return s, s.catchUp(ctx, e.config.Queue, key, func() {
		if each != nil {
			each(s)
		}
	})
}

// follow applies new records for as long as each returns true.
func (s *state) follow(ctx context.Context, log journal.Log, each func() bool) error {
	for record, err := range log.Follow(ctx, s.head.Key, s.head.Seq) {
		if err == nil {
			err = s.apply(record)
		}
		if err != nil || !record.Bookkeeping() && !each() {
			return err
		}
	}
	return nil
}

// Get returns an execution as it stands. One out of the caller's reach is [journal.ErrNotFound].
func (e *Executor) Get(ctx context.Context, id string) (Execution, error) {
	s, err := e.load(ctx, id, nil)
	if err != nil {
		return Execution{}, err
	}
	return s.snapshot(s.Steps), nil
}

// Change is an execution just after one of its records.
type Change struct {
	Execution
	Kind string `json:"kind"`
	// Step is the id of the step that changed, if it was just one.
	Step string `json:"step,omitzero"`
	// Partial means that Steps holds only that step, as it does in a plan of over 50.
	Partial bool `json:"partial,omitzero"`
}

func (s *state) change(kind string) Change {
	if s.touched == everyStep {
		return Change{Execution: s.snapshot(s.Steps), Kind: kind}
	} else if len(s.Steps) <= maxStepsPerChange {
		return Change{Execution: s.snapshot(s.Steps), Kind: kind, Step: s.Steps[s.touched].ID}
	}
	return Change{s.snapshot(s.Steps[s.touched : s.touched+1]), kind, s.Steps[s.touched].ID, true}
}

// Watch yields an execution as it is now and then each change, until it has
// finished or ctx ends. To resume instead, pass the last Revision that was seen.
func (e *Executor) Watch(ctx context.Context, id string, afterRevision int) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		listening, kind := true, ""
		s, err := e.load(ctx, id, func(s *state) {
			if kind = s.head.Kind; afterRevision > 0 && s.Revision > afterRevision && listening {
				listening = yield(s.change(kind), nil)
			}
		})
		if err == nil && (afterRevision <= 0 || afterRevision > s.Revision) {
			listening = yield(Change{Execution: s.snapshot(s.Steps), Kind: kind}, nil)
		}
		if err == nil && listening && !s.Finished() {
			err = s.follow(ctx, e.config.Queue, func() bool { return yield(s.change(s.head.Kind), nil) && !s.Finished() })
		}
		if err != nil && listening {
			yield(Change{}, err)
		}
	}
}

// Query selects a page of executions.
type Query struct {
	// Status and Conversation, unless empty, keep only the executions that have them.
	Status       Status
	Conversation string
	// AwaitsApproval keeps those with a step that does, whether or not others are running.
	AwaitsApproval bool
	Limit          int    // the default is 50, and the most is 200
	Cursor         string // the Next of the page before
}

// Page is some executions, the most recently created first.
type Page struct {
	Executions []Execution `json:"executions"`
	Next       string      `json:"next"` // empty on the last page
	// Seq is where a Follow of [Stream] takes up from this page with nothing missed.
	Seq uint64 `json:"-"`
}

// List returns a page of the executions in the caller's reach. The first call reads the whole stream to build an index.
func (e *Executor) List(ctx context.Context, query Query) (Page, error) {
	page, before := Page{Executions: []Execution{}}, uint64(math.MaxUint64)
	var err error
	if query.Cursor != "" {
		before, err = strconv.ParseUint(query.Cursor, 10, 64)
	}
	if err != nil || query.Limit < 0 || !slices.Contains([]Status{"", Running, Waiting, Completed, Failed, Cancelled}, query.Status) {
		return page, fmt.Errorf("%w query: give a known status, a positive limit, and as the cursor the next value of the page before", journal.ErrInvalid)
	}
	scope := journal.ScopeOf(ctx)
	if !scope.Operator && scope.User == "" && scope.Conversation == "" {
		return page, nil // what callers with no name have started is not each other's business
	}
	reach, limit := scope.Reach(Stream), min(cmp.Or(query.Limit, 50), 200)
	var found []entry
	err = e.index.read(ctx, e.config.Queue, func() {
		page.Seq = e.index.seq
		for _, entry := range slices.Backward(e.index.entries) {
			if entry.created < before && reach.Matches(entry.key) && cmp.Or(query.Status, entry.status) == entry.status &&
				(entry.asked || !query.AwaitsApproval) && (query.Conversation == "" || entry.conversation == journal.Hash(query.Conversation)) {
				if len(found) == limit {
					page.Next = strconv.FormatUint(found[limit-1].created, 10)
					return
				}
				found = append(found, *entry)
			}
		}
	})
	for _, entry := range found {
		if x, failure := e.Get(ctx, entry.key.ID()); failure != nil && !errors.Is(failure, journal.ErrNotFound) { // else it was erased
			return page, failure
		} else if failure == nil && (!query.AwaitsApproval || slices.ContainsFunc(x.Steps, Step.AwaitsApproval)) {
			page.Executions = append(page.Executions, x)
		}
	}
	return page, err
}

// Backlog counts the executions that wait, by what they wait for. It covers all
// tenants, for whoever runs the server: never pass it on to a caller.
func (e *Executor) Backlog(ctx context.Context) (map[Obstacle]int, error) {
	var seqs []uint64
	err := e.index.read(ctx, e.config.Queue, func() {
		for _, entry := range e.index.entries {
			if entry.status == Waiting {
				seqs = append(seqs, entry.last)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	records, err := e.config.Queue.Get(ctx, Stream, seqs...) // leaves out the erased
	backlog := map[Obstacle]int{}
	for _, record := range records {
		err = cmp.Or(err, decode(record, func(w waiting) { backlog[w.For]++ }))
	}
	return backlog, err
}

// index holds only hashes and sequences, so it keeps no text of an erased execution.
type index struct {
	reading chan struct{} // a lock whose wait can be cancelled
	seq     uint64
	entries []*entry // in order of creation
	byName  map[string]*entry
}

type entry struct {
	key           journal.Key
	conversation  string
	created, last uint64
	status        Status
	asked         bool // for an approval, and is unfinished
}

// read brings the index up to date and calls use while it holds still.
func (x *index) read(ctx context.Context, log journal.Log, use func()) error {
	select {
	case x.reading <- struct{}{}:
		defer func() { <-x.reading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for record, err := range log.Read(ctx, journal.Key{Stream: Stream}, x.seq) {
		if err == nil {
			err = x.add(record)
		}
		if err != nil {
			return err
		}
		x.seq = record.Seq
	}
	use()
	return nil
}

func (x *index) add(record journal.Record) error {
	e := x.byName[record.Key.Name]
	switch {
	case record.Kind == KindCreated:
		if x.byName == nil {
			x.byName = map[string]*entry{}
		} else if e != nil { // erased, and its key used again
			e.key, e.status = journal.Key{}, Cancelled
		}
		e = &entry{key: record.Key, conversation: journal.Hash(record.Scope.Conversation), created: record.Seq, status: Running}
		x.entries, x.byName[record.Key.Name] = append(x.entries, e), e
	case e == nil || record.Bookkeeping() || e.status != Running && e.status != Waiting:
	case record.Kind == KindFinished:
		return decode(record, func(f finished) { e.status, e.asked = f.Status, false })
	case record.Kind == KindWaiting:
		e.status, e.last = Waiting, record.Seq
	default:
		e.status, e.asked = Running, e.asked || record.Kind == KindApprovalRequested
	}
	return nil
}
