package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// MaxPageSize limits [Query.Limit].
const MaxPageSize = 200

// Query selects a page of an [Index].
type Query[V any] struct {
	// Within is the pattern of what the caller may see, usually from [Scope.Reach].
	Within Key
	// Match, if set, keeps only the values that it accepts. It must not call the index.
	Match  func(V) bool
	Limit  int    // the default is 50, and larger than MaxPageSize means MaxPageSize
	Cursor string // the Next of the page before
}

// Page is some items, the most recently created first.
type Page[T any] struct {
	Items []T    // never nil
	Next  string // empty on the last page; every other page is full
	// Seq is where a [Log.Follow] of the stream takes up from this page with nothing missed.
	Seq uint64
}

// List returns a page of what load makes of the matching entries, each given with its newest record.
// If load fails with [ErrNotFound], the entry is left out and the next takes its place. So it is after
// any other failure but an outage, with a line in the log: one bad record never breaks a list.
func List[V, T any](ctx context.Context, index *Index[V], query Query[V], load func(entry Entry[V], newest Record) (T, error)) (Page[T], error) {
	page, limit := Page[T]{Items: []T{}}, min(cmp.Or(query.Limit, 50), MaxPageSize)
	before, err := strconv.ParseUint(cmp.Or(query.Cursor, strconv.Itoa(math.MaxInt)), 10, 64)
	if err != nil {
		return page, fmt.Errorf("%w cursor: pass the next value of the page before", ErrInvalid)
	} else if limit < 0 {
		return page, fmt.Errorf("%w limit: it is negative", ErrInvalid)
	}
	// One entry more than the page holds shows whether another page follows.
	var found []Entry[V]
	find := func() { found = index.find(query, before, limit+1-len(page.Items)) }
	if err := index.current(ctx, false, func() { page.Seq = index.seq; find() }); err != nil {
		return page, err
	}
	for last := uint64(0); len(found) > 0; {
		newest, err := index.newest(ctx, found)
		if err != nil {
			return page, err
		}
		for _, entry := range found {
			if before = entry.First; newest[entry.Last].Seq == 0 {
				continue
			}
			switch item, err := load(entry, newest[entry.Last]); {
			case err == nil && len(page.Items) == limit:
				page.Next = strconv.FormatUint(last, 10)
				return page, nil
			case err == nil:
				page.Items, last = append(page.Items, item), entry.First
			case errors.Is(err, ErrUnavailable) || ctx.Err() != nil:
				return page, err
			case !errors.Is(err, ErrNotFound):
				index.skip(ctx, entry.Last, err)
			}
		}
		if err := index.locked(ctx, func() error { index.forgetMissing(found, newest); find(); return nil }); err != nil {
			return page, err
		}
	}
	return page, nil
}

// find returns up to limit matching entries that were made before a sequence, the newest first.
func (x *Index[V]) find(query Query[V], before uint64, limit int) (found []Entry[V]) {
	entries := x.byOwner[query.Within.owner()]
	for _, entry := range slices.Backward(entries[:countBefore(entries, before)]) {
		if query.Within.Matches(entry.Key) && (query.Match == nil || query.Match(entry.Value)) {
			if found = append(found, *entry); len(found) == limit {
				break
			}
		}
	}
	return found
}
