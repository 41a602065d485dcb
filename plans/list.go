package plans

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/deputy/deputy/journal"
)

// MaxPageSize limits [Query.Limit].
const MaxPageSize = 200

// Query selects a page of plans.
type Query struct {
	// Metadata keeps the plans that have all these values, as [Metadata.Text] gives them.
	Metadata map[string]string
	Limit    int    // the default is 50, and larger than MaxPageSize means MaxPageSize
	Cursor   string // the Next of the page before
}

// Page is some plans, the most recently created first.
type Page struct {
	Plans []Plan `json:"plans"`
	Next  string `json:"next"` // empty on the last page

	// Seq is where [Store.Changes] takes up from this page with nothing missed.
	Seq uint64 `json:"-"`
}

// List returns a page of the plans in the caller's reach. It sees every write
// that was acknowledged before it, from any process. The first page that the
// newest records cannot fill reads the whole stream, to build an index.
func (s *Store) List(ctx context.Context, query Query) (Page, error) {
	if query.Limit < 0 {
		return Page{}, fmt.Errorf("%w limit: it is negative", ErrInvalid)
	}
	limit := min(cmp.Or(query.Limit, 50), MaxPageSize)
	before := uint64(math.MaxUint64)
	var err error
	if query.Cursor != "" {
		if before, err = strconv.ParseUint(query.Cursor, 10, 64); err != nil {
			return Page{}, fmt.Errorf("%w cursor: pass the next value of the page before", ErrInvalid)
		}
	}
	if recent := s.recent.Load(); recent != nil {
		page, err := recent.list(ctx, s.log, query.Metadata, before, limit)
		if err != nil || page.Next != "" || recent.skipped.Load() == 0 {
			return page, err
		}
		s.recent.Store(nil)
	}
	return s.whole.list(ctx, s.log, query.Metadata, before, limit)
}

func (x *index) list(ctx context.Context, log journal.Log, metadata map[string]string, before uint64, limit int) (page Page, err error) {
	page.Plans = []Plan{}
	if page.Seq, err = x.catchUp(ctx, log); err != nil {
		return Page{}, err
	}
	reach := journal.ScopeOf(ctx).Reach(Stream)
	for more := true; more && len(page.Plans) < limit; {
		var found []match
		found, more = x.find(reach, ByModel(ctx), metadata, before, limit-len(page.Plans))
		records, err := x.load(ctx, log, found)
		if err != nil {
			return Page{}, err
		}
		for _, record := range records {
			r, err := decode(record)
			if err != nil {
				return Page{}, err
			}
			if reach.Matches(record.Key) {
				page.Plans = append(page.Plans, r.Plan)
			}
		}
		if page.Next = ""; more {
			before = found[len(found)-1].entry.created
			page.Next = strconv.FormatUint(before, 10)
		}
	}
	return page, nil
}

// index finds plans by owner and metadata. It holds only hashes and sequences,
// so it is small and keeps no text of an erased plan.
type index struct {
	reading chan struct{} // held while catching up, by a wait that can be cancelled
	seq     uint64
	seed    maphash.Seed
	// A window keeps the index to the plans created in that many of the newest records, or later.
	window  uint64
	skipped atomic.Uint64 // the records before it

	mu      sync.RWMutex
	byName  map[string]*entry        // by the key's Name, which covers its owner too
	byReach map[journal.Key][]*entry // in order of creation
}

type entry struct {
	created  uint64
	head     uint64 // 0 once deleted or erased
	metadata []uint64
	unlisted bool
}

// recentRecords lets a command, or a server that has just started, list the newest plans without reading them all.
const recentRecords = 512

func newIndex(window uint64) *index {
	return &index{
		window: window, reading: make(chan struct{}, 1), seed: maphash.MakeSeed(),
		byName: map[string]*entry{}, byReach: map[journal.Key][]*entry{},
	}
}

func (x *index) catchUp(ctx context.Context, log journal.Log) (seq uint64, err error) {
	select {
	case x.reading <- struct{}{}:
		defer func() { <-x.reading }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if x.seq == 0 && x.window > 0 {
		last, err := log.Last(ctx, Stream)
		if err != nil {
			return 0, err
		}
		x.seq = last - min(last, x.window)
		x.skipped.Store(x.seq)
	}
	for record, err := range log.Read(ctx, journal.Key{Stream: Stream}, x.seq) {
		if err == nil {
			err = x.add(record)
		}
		if err != nil {
			return 0, err
		}
		x.seq = record.Seq
	}
	return x.seq, nil
}

func (x *index) add(record journal.Record) error {
	var plan struct {
		Metadata Metadata `json:"metadata"`
		Unlisted bool     `json:"unlisted"`
	}
	if err := record.Decode(&plan); err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	e := x.byName[record.Key.Name]
	if e != nil {
		e.head, e.metadata = 0, nil
	} else if record.Kind != Created && x.skipped.Load() > 0 {
		return nil
	}
	if record.Kind == Deleted {
		delete(x.byName, record.Key.Name)
		return nil
	}
	if e == nil || record.Kind == Created {
		e = &entry{created: record.Seq, unlisted: plan.Unlisted}
		x.byName[record.Key.Name] = e
		tenant := journal.Key{Stream: Stream, Tenant: record.Key.Tenant}
		for _, reach := range [...]journal.Key{tenant, record.Scope.Reach(Stream)} {
			x.byReach[reach] = append(x.byReach[reach], e)
		}
	}
	e.head = record.Seq
	for key := range plan.Metadata {
		e.metadata = append(e.metadata, x.hash(key, plan.Metadata.Text(key)))
	}
	return nil
}

func (x *index) hash(key, value string) uint64 {
	return maphash.Comparable(x.seed, [2]string{key, value})
}

// match is an entry with the head that it had when it was found.
type match struct {
	entry *entry
	head  uint64
}

// find returns up to limit matching plans created before a sequence, and whether there are more.
func (x *index) find(reach journal.Key, forModel bool, metadata map[string]string, before uint64, limit int) (found []match, more bool) {
	var wanted []uint64
	for key, value := range metadata {
		wanted = append(wanted, x.hash(key, value))
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	entries := x.byReach[reach]
	end, _ := slices.BinarySearchFunc(entries, before, func(e *entry, seq uint64) int { return cmp.Compare(e.created, seq) })
	for _, e := range slices.Backward(entries[:end]) {
		if e.head == 0 || forModel && e.unlisted || slices.ContainsFunc(wanted, func(pair uint64) bool { return !slices.Contains(e.metadata, pair) }) {
			continue
		}
		if len(found) == limit {
			return found, true
		}
		found = append(found, match{e, e.head})
	}
	return found, false
}

// load reads the matches' records. Erasure leaves no record, so this is where the index learns of it.
func (x *index) load(ctx context.Context, log journal.Log, found []match) ([]journal.Record, error) {
	heads := make([]uint64, len(found))
	for i, m := range found {
		heads[i] = m.head
	}
	records, err := log.Get(ctx, Stream, heads...)
	if err != nil || len(records) == len(found) {
		return records, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, m := range found {
		if m.entry.head == m.head && !slices.ContainsFunc(records, func(r journal.Record) bool { return r.Seq == m.head }) {
			m.entry.head, m.entry.metadata = 0, nil
		}
	}
	return records, nil
}
