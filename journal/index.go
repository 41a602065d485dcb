package journal

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"
)

// sweepInterval is how often an index looks for records that went without notice.
const sweepInterval = time.Minute

// Entry is what an [Index] holds for one key.
type Entry[V any] struct {
	Key Key
	// First and Last are the sequences of the record that made the entry, and of its newest.
	First, Last uint64
	Value       V
}

// Index keeps a value for each key of a stream, in memory, and forgets the keys that any process erases.
// Each read first catches up, so it sees every write that was acknowledged before it; the first reads the whole stream.
// Set Log, Pattern and Apply. It is safe for concurrent use.
type Index[V any] struct {
	Log Log
	// Pattern selects the records. Key{Stream: name} is a whole stream.
	Pattern Key
	// Apply changes the entry's Value for a record, bookkeeping included, and reports whether to keep the entry.
	// The entry is new, with a zero Value, if its First is the record's Seq. A Value should hold
	// hashes and figures, never text. A record that Apply fails on is logged and skipped.
	Apply func(entry *Entry[V], record Record) (keep bool, err error)
	// KeyOf, if set, names the entry of a record that belongs to another key of the same scope.
	KeyOf func(record Record) (Key, error)
	// After leaves out the records up to this sequence.
	After uint64

	setup    sync.Once
	lock     chan struct{} // a mutex whose wait can be cancelled
	seq      uint64
	erasures uint64 // the cursor of [ErasureLog.Erasures]
	swept    time.Time
	byKey    map[Key]*Entry[V]
	byOwner  map[string][]*Entry[V] // by each of [Key.owners], in order of First
}

// Refresh brings the index up to date. Calling it in the background keeps reads quick.
func (x *Index[V]) Refresh(ctx context.Context) error {
	return x.current(ctx, false, func() {})
}

// Each calls visit with every entry that the pattern covers, oldest first. Visit must not call the index.
func (x *Index[V]) Each(ctx context.Context, within Key, visit func(Entry[V])) error {
	return x.current(ctx, true, func() {
		for _, entry := range x.byOwner[within.owner()] {
			if within.Matches(entry.Key) {
				visit(*entry)
			}
		}
	})
}

func (x *Index[V]) locked(ctx context.Context, use func() error) error {
	x.setup.Do(func() {
		x.lock, x.byKey, x.byOwner = make(chan struct{}, 1), map[Key]*Entry[V]{}, map[string][]*Entry[V]{}
		x.seq, x.erasures, x.swept = x.After, math.MaxUint64, time.Now()
	})
	select {
	case x.lock <- struct{}{}:
		defer func() { <-x.lock }()
		return use()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// current calls use with the index up to date and to itself. Unless exact is set, erased entries may be left.
func (x *Index[V]) current(ctx context.Context, exact bool, use func()) error {
	return x.locked(ctx, func() error {
		if err := x.forgetErased(ctx, exact); err != nil {
			return err
		}
		for record, err := range x.Log.Read(ctx, x.Pattern, x.seq) {
			if err == nil {
				err = x.add(record)
			} else if !errors.Is(err, ErrDamaged) {
				return err
			}
			if x.seq = max(x.seq, record.Seq); err != nil {
				x.skip(ctx, record.Seq, err)
			}
		}
		use()
		return nil
	})
}

func (x *Index[V]) skip(ctx context.Context, seq uint64, why error) {
	slog.WarnContext(ctx, "a list leaves out a record that cannot be read", "stream", x.Pattern.Stream, "seq", seq, "error", why)
}

func (x *Index[V]) add(record Record) (err error) {
	key := record.Key
	if x.KeyOf != nil {
		if key, err = x.KeyOf(record); err != nil {
			return err
		}
	} else if record.Position == 1 {
		x.remove(x.byKey[key]) // erased, and begun again
	}
	known, next := x.byKey[key], Entry[V]{Key: key, First: record.Seq}
	if known != nil {
		next = *known
	}
	next.Last = record.Seq
	switch keep, err := x.Apply(&next, record); {
	case err != nil:
		return err
	case !keep:
		x.remove(known)
	case known != nil:
		*known = next
	default:
		x.byKey[key] = &next
		for _, owner := range key.owners() {
			x.byOwner[owner] = append(x.byOwner[owner], &next)
		}
	}
	return nil
}

func (x *Index[V]) remove(entry *Entry[V]) {
	if entry == nil {
		return
	}
	delete(x.byKey, entry.Key)
	for _, owner := range entry.Key.owners() {
		entries := x.byOwner[owner]
		at := countBefore(entries, entry.First)
		if x.byOwner[owner] = slices.Delete(entries, at, at+1); len(entries) == 1 {
			delete(x.byOwner, owner)
		}
	}
}

func countBefore[V any](entries []*Entry[V], seq uint64) int {
	count, _ := slices.BinarySearchFunc(entries, seq, func(e *Entry[V], seq uint64) int { return cmp.Compare(e.First, seq) })
	return count
}

func (x *Index[V]) forgetErased(ctx context.Context, exact bool) (err error) {
	due := time.Since(x.swept) >= sweepInterval
	var patterns []Key
	cursor := x.erasures
	if log, tells := x.Log.(ErasureLog); tells {
		if patterns, cursor, err = log.Erasures(ctx, cursor); err != nil {
			return err
		}
	} else if due || exact {
		patterns = []Key{{}}
	}
	var suspects []Entry[V]
	for _, pattern := range patterns {
		for _, entry := range x.byOwner[pattern.owner()] {
			if pattern.Matches(entry.Key) {
				suspects = append(suspects, *entry)
			}
		}
	}
	for chunk := range slices.Chunk(suspects, MaxPageSize) {
		newest, err := x.newest(ctx, chunk)
		if err != nil {
			return err
		}
		x.forgetMissing(chunk, newest)
	}
	if x.erasures = cursor; !due {
		return nil
	}
	x.swept = time.Now()
	return x.forgetOldest(ctx)
}

// forgetOldest is for a capped stream, which drops its oldest records without notice.
func (x *Index[V]) forgetOldest(ctx context.Context) error {
	if len(x.byKey) == 0 {
		return nil
	}
	oldest := x.seq + 1
	for record, err := range x.Log.Read(ctx, x.Pattern, 0) {
		if err != nil && !errors.Is(err, ErrDamaged) {
			return err
		}
		oldest = record.Seq
		break
	}
	all := x.byOwner[""]
	for _, entry := range slices.Clone(all[:countBefore(all, oldest)]) {
		if entry.Last < oldest {
			x.remove(entry)
		}
	}
	return nil
}

// newest reads the entries' newest records, by sequence.
func (x *Index[V]) newest(ctx context.Context, entries []Entry[V]) (map[uint64]Record, error) {
	seqs := make([]uint64, len(entries))
	for i, entry := range entries {
		seqs[i] = entry.Last
	}
	records, err := x.Log.Get(ctx, x.Pattern.Stream, seqs...)
	bySeq := make(map[uint64]Record, len(records))
	for _, record := range records {
		bySeq[record.Seq] = record
	}
	return bySeq, err
}

func (x *Index[V]) forgetMissing(entries []Entry[V], newest map[uint64]Record) {
	for _, entry := range entries {
		if known := x.byKey[entry.Key]; newest[entry.Last].Seq == 0 && known != nil && known.Last == entry.Last {
			x.remove(known)
		}
	}
}
