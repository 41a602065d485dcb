package plans

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/deputy/deputy/journal"
)

// MaxPageSize limits [Query.Limit].
const MaxPageSize = journal.MaxPageSize

// recentRecords lets a command, or a server that has just started, list the newest plans without reading them all.
const recentRecords = 512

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
	if s.index.Load() == nil {
		last, err := s.log.Last(ctx, Stream)
		if err != nil {
			return Page{}, err
		}
		s.index.CompareAndSwap(nil, newIndex(s.log, last-min(last, recentRecords)))
	}
	index := s.index.Load()
	page, err := list(ctx, index, query)
	if err != nil || page.Next != "" || index.After == 0 {
		return page, err
	}
	s.index.CompareAndSwap(index, newIndex(s.log, 0))
	return list(ctx, s.index.Load(), query)
}

func list(ctx context.Context, index *journal.Index[listed], query Query) (Page, error) {
	var wanted []uint64
	for key, value := range query.Metadata {
		wanted = append(wanted, hashPair(key, value))
	}
	forModel := ByModel(ctx)
	page, err := journal.List(ctx, index, journal.Query[listed]{
		Within: journal.ScopeOf(ctx).Reach(Stream), Limit: query.Limit, Cursor: query.Cursor,
		Match: func(plan listed) bool {
			lacks := func(pair uint64) bool { return !slices.Contains(plan.metadata, pair) }
			return (!forModel || !plan.unlisted) && !slices.ContainsFunc(wanted, lacks)
		},
	}, func(_ journal.Entry[listed], newest journal.Record) (Plan, error) {
		r, err := decode(newest)
		return r.Plan, err
	})
	if err != nil {
		return Page{}, err
	}
	return Page{page.Items, page.Next, page.Seq}, nil
}

// listed is what the index holds of a plan.
type listed struct {
	metadata []uint64 // by [hashPair]
	unlisted bool
}

var pairSeed = maphash.MakeSeed()

func hashPair(key, value string) uint64 { return maphash.Comparable(pairSeed, [2]string{key, value}) }

// newIndex returns an index of the plans that were created after a sequence.
func newIndex(log journal.Log, after uint64) *journal.Index[listed] {
	return &journal.Index[listed]{Log: log, Pattern: journal.Key{Stream: Stream}, After: after, Apply: func(entry *journal.Entry[listed], record journal.Record) (bool, error) {
		if record.Kind == Deleted || entry.First == record.Seq && record.Kind != Created && after > 0 {
			return false, nil
		}
		var plan struct {
			Metadata Metadata `json:"metadata"`
			Unlisted bool     `json:"unlisted"`
		}
		err := record.Decode(&plan)
		entry.Value = listed{unlisted: plan.Unlisted}
		for key := range plan.Metadata {
			entry.Value.metadata = append(entry.Value.metadata, hashPair(key, plan.Metadata.Text(key)))
		}
		return true, err
	}}
}
