package approval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/deputy/deputy/journal"
)

// Pending is what the index knows of one open request.
type Pending struct {
	// Name tells it from the others of its key. It holds no one's text.
	Name      string
	Kind      Kind
	ExpiresAt time.Time
}

// Source is a stream whose keys hold requests, such as plans or executions.
type Source struct {
	// Index has an entry for each key with open requests.
	Index *journal.Index[[]Pending]
	// Open reads the open requests of a key, given its newest record.
	Open func(ctx context.Context, newest journal.Record) ([]Request, error)
	// Decide stores a decision that passes [Request.Check]. An id that is not this source's is [journal.ErrNotFound].
	Decide func(ctx context.Context, id string, decision Decision) error
}

// NewIndex returns the index of a [Source]. Track returns what is open after a record, and must not change what was.
func NewIndex(log journal.Log, stream string, track func(open []Pending, record journal.Record) ([]Pending, error)) *journal.Index[[]Pending] {
	return &journal.Index[[]Pending]{Log: log, Pattern: journal.Key{Stream: stream},
		Apply: func(entry *journal.Entry[[]Pending], record journal.Record) (keep bool, err error) {
			entry.Value, err = track(entry.Value, record)
			return len(entry.Value) > 0, err
		},
	}
}

// Inbox is all that waits for a person. Each call works on behalf of the [journal.Scope] in its context.
type Inbox []*Source

// Query selects a page of requests.
type Query struct {
	// Kind, unless empty, keeps only the requests of that kind.
	Kind   Kind
	Limit  int    // the default is 50, and the most is 200
	Cursor string // the Next of the page before
}

// Page is some requests: source by source, the newest first.
type Page struct {
	Requests []Request `json:"approvals"`
	Next     string    `json:"next"` // empty on the last page
}

// position is a cursor: the source, the first key to read in it, and how many of that key's requests to skip.
type position struct {
	source int
	before uint64
	skip   int
}

const positionFormat = "%d-%d-%d"

// placed is a request with the cursor that leads to it.
type placed struct {
	Request
	position
}

// List returns a page of the open requests in the caller's reach.
func (in Inbox) List(ctx context.Context, query Query) (Page, error) {
	page, limit := Page{Requests: []Request{}}, min(cmp.Or(query.Limit, 50), journal.MaxPageSize)
	var at position
	if _, err := fmt.Sscanf(cmp.Or(query.Cursor, "0-0-0"), positionFormat, &at.source, &at.before, &at.skip); err != nil || min(at.source, at.skip, limit) < 0 {
		return page, fmt.Errorf("%w query: give a positive limit, and as the cursor the next value of the page before", journal.ErrInvalid)
	}
	if scope := journal.ScopeOf(ctx); !scope.Operator && scope.User == "" && scope.Conversation == "" {
		return page, nil // what callers with no name have asked is not each other's business
	}
	for at.source < len(in) {
		keys, err := in[at.source].list(ctx, at, query.Kind, limit+1-len(page.Requests))
		if err != nil {
			return page, err
		}
		for _, found := range slices.Concat(keys.Items...) {
			if len(page.Requests) == limit {
				page.Next = fmt.Sprintf(positionFormat, found.source, found.before, found.skip)
				return page, nil
			}
			page.Requests, at.before, at.skip = append(page.Requests, found.Request), found.before-1, 0
		}
		if keys.Next == "" {
			at = position{source: at.source + 1}
		}
	}
	return page, nil
}

func (s *Source) list(ctx context.Context, at position, kind Kind, limit int) (journal.Page[[]placed], error) {
	query := journal.Query[[]Pending]{Within: journal.ScopeOf(ctx).Reach(s.Index.Pattern.Stream), Limit: limit, Match: Holds(kind)}
	if at.before != 0 {
		query.Cursor = fmt.Sprint(at.before)
	}
	return journal.List(ctx, s.Index, query, func(entry journal.Entry[[]Pending], newest journal.Record) (found []placed, _ error) {
		requests, err := s.Open(ctx, newest)
		for i, request := range requests {
			here := position{at.source, entry.First + 1, i}
			if cmp.Or(kind, request.Kind) == request.Kind && !request.Expired() && (here.before != at.before || i >= at.skip) {
				found = append(found, placed{request, here})
			}
		}
		if err == nil && len(found) == 0 {
			err = journal.ErrNotFound
		}
		return found, err
	})
}

// Holds returns a test for the keys that have an open request of a kind or, if that is empty, of any.
func Holds(kind Kind) func([]Pending) bool {
	return func(open []Pending) bool {
		return slices.ContainsFunc(open, func(p Pending) bool { return cmp.Or(kind, p.Kind) == p.Kind })
	}
}

// Approve approves one request, at the version that was shown. One that is no longer open is [journal.ErrConflict].
func (in Inbox) Approve(ctx context.Context, id string, version int, reason string) error {
	return in.decide(ctx, id, Decision{version, true, reason})
}

// Reject is the opposite of [Inbox.Approve], on the same terms.
func (in Inbox) Reject(ctx context.Context, id string, version int, reason string) error {
	return in.decide(ctx, id, Decision{version, false, reason})
}

func (in Inbox) decide(ctx context.Context, id string, decision Decision) error {
	for _, source := range in {
		if err := source.Decide(ctx, id, decision); !errors.Is(err, journal.ErrNotFound) {
			return err
		}
	}
	return fmt.Errorf("request %w", journal.ErrNotFound)
}

// Waiting returns the keys that have an open request. It covers all tenants, for whoever runs the server: never pass it on to a caller.
func (in Inbox) Waiting(ctx context.Context) (keys []journal.Key, err error) {
	for _, source := range in {
		err = cmp.Or(err, source.Index.Each(ctx, journal.Key{}, func(entry journal.Entry[[]Pending]) { keys = append(keys, entry.Key) }))
	}
	return keys, err
}
