package journal

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync"
)

// Memory is a [Queue] that lasts as long as the process. The zero value is ready to use.
type Memory struct {
	mu      sync.Mutex
	streams map[string]*memoryStream
	erased  ErasureHistory
}

type memoryStream struct {
	last    uint64
	all     []*memoryRecord
	byKey   map[Key][]*memoryRecord
	wakes   []*memoryWake
	changed chan struct{} // closed and replaced at each change
}

// memoryRecord holds the stored form, so that readers share no bytes with writers.
type memoryRecord struct {
	key   Key
	seq   uint64
	event []byte
}

// lock returns the named stream with m.mu held.
func (m *Memory) lock(name string) *memoryStream {
	m.mu.Lock()
	if m.streams == nil {
		m.streams = map[string]*memoryStream{}
	}
	if m.streams[name] == nil {
		m.streams[name] = &memoryStream{byKey: map[Key][]*memoryRecord{}, changed: make(chan struct{})}
	}
	return m.streams[name]
}

func (s *memoryStream) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *memoryStream) head(key Key) memoryRecord {
	if records := s.byKey[key]; len(records) > 0 {
		return *records[len(records)-1]
	}
	return memoryRecord{}
}

// Append implements [Log].
func (m *Memory) Append(ctx context.Context, head, next Record) (Record, error) {
	next, event, err := Seal(ctx, head, next)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return Record{}, err
	}
	s := m.lock(next.Key.Stream)
	defer m.mu.Unlock()
	if s.head(next.Key).seq != head.Seq {
		return Record{}, ErrConflict
	}
	s.last++
	next.Seq = s.last
	stored := &memoryRecord{next.Key, next.Seq, event}
	s.all = append(s.all, stored)
	s.byKey[next.Key] = append(s.byKey[next.Key], stored)
	if next.Wake {
		s.wakes = append(s.wakes, &memoryWake{memoryRecord: stored})
	}
	s.announce()
	return next, nil
}

// Head implements [Log].
func (m *Memory) Head(ctx context.Context, key Key) (Record, error) {
	if err := cmp.Or(key.Check(), ctx.Err()); err != nil {
		return Record{}, err
	}
	head := m.lock(key.Stream).head(key)
	m.mu.Unlock()
	if head.seq == 0 {
		return Record{}, nil
	}
	return ParseEvent(head.event, head.seq)
}

// Last implements [Log].
func (m *Memory) Last(ctx context.Context, stream string) (uint64, error) {
	if err := cmp.Or(Key{Stream: stream}.CheckPattern(), ctx.Err()); err != nil {
		return 0, err
	}
	s := m.lock(stream)
	defer m.mu.Unlock()
	return s.last, nil
}

// Get implements [Log].
func (m *Memory) Get(ctx context.Context, stream string, seqs ...uint64) ([]Record, error) {
	pattern := Key{Stream: stream}
	if err := cmp.Or(pattern.CheckPattern(), ctx.Err()); err != nil {
		return nil, err
	}
	all, _ := m.snapshot(pattern)
	var records []Record
	for _, seq := range seqs {
		if i, found := search(all, seq); found {
			record, err := ParseEvent(all[i].event, seq)
			if err != nil {
				return nil, err
			}
			records = append(records, record)
		}
	}
	return records, nil
}

// Read implements [Log].
func (m *Memory) Read(ctx context.Context, pattern Key, after uint64) iter.Seq2[Record, error] {
	return m.read(ctx, pattern, after, false)
}

// Follow implements [Log].
func (m *Memory) Follow(ctx context.Context, pattern Key, after uint64) iter.Seq2[Record, error] {
	return m.read(ctx, pattern, after, true)
}

func (m *Memory) read(ctx context.Context, pattern Key, after uint64, follow bool) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for cursor := after; ; {
			if err := cmp.Or(pattern.CheckPattern(), ctx.Err()); err != nil {
				yield(Record{}, err)
				return
			}
			records, changed := m.snapshot(pattern)
			start, _ := search(records, cursor+1)
			for _, stored := range records[start:] {
				cursor = stored.seq
				if pattern.Matches(stored.key) && !yield(ParseEvent(stored.event, stored.seq)) {
					return
				}
			}
			if !follow {
				return
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}
}

// snapshot returns records that include all that match. They are never changed in place.
func (m *Memory) snapshot(pattern Key) (records []*memoryRecord, changed <-chan struct{}) {
	s := m.lock(pattern.Stream)
	defer m.mu.Unlock()
	if pattern.Check() == nil {
		return s.byKey[pattern], s.changed
	}
	return s.all, s.changed
}

func search(records []*memoryRecord, seq uint64) (int, bool) {
	return slices.BinarySearchFunc(records, seq, func(r *memoryRecord, seq uint64) int { return cmp.Compare(r.seq, seq) })
}

// Erase implements [Log].
func (m *Memory) Erase(ctx context.Context, pattern Key) error {
	if err := cmp.Or(pattern.CheckErasure(), ctx.Err()); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.erased.Add(pattern)
	for _, s := range m.streams {
		var kept []*memoryRecord
		for _, stored := range s.all {
			if pattern.Matches(stored.key) {
				delete(s.byKey, stored.key)
			} else {
				kept = append(kept, stored)
			}
		}
		s.all = kept
		s.wakes = slices.DeleteFunc(s.wakes, func(w *memoryWake) bool { return pattern.Matches(w.key) })
	}
	return nil
}

// Erasures implements [ErasureLog].
func (m *Memory) Erasures(ctx context.Context, after uint64) (patterns []Key, cursor uint64, err error) {
	patterns, cursor = m.erased.Since(after)
	return patterns, cursor, ctx.Err()
}
