// Package journaltest is the conformance suite that every implementation of
// [journal.Queue] passes.
package journaltest

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/journal"
)

// Run tests an implementation. Open returns an empty one.
func Run(t *testing.T, open func(*testing.T) journal.Queue) {
	for _, test := range slices.Concat(logTests, workerTests) {
		t.Run(test.name, func(t *testing.T) { test.run(suite{t, open(t)}) })
	}
}

type test struct {
	name string
	run  func(suite)
}

var logTests = []test{
	{"a record comes back as it was stored", suite.roundTrip},
	{"an append on a stale head is a conflict", suite.staleHead},
	{"concurrent updates lose nothing", suite.concurrentUpdates},
	{"patterns select by owner", suite.patterns},
	{"odd text stays within its scope", suite.oddText},
	{"long and large histories are read whole", suite.longHistory},
	{"follow resumes and then waits", suite.follow},
	{"erasure takes only what it names", suite.erasure},
	{"the last sequence outlasts its record", suite.last},
	{"bad input is refused", suite.badInput},
}

const stream = "things"

var ann = journal.Scope{Tenant: "acme", User: "ann", Conversation: "first"}

type suite struct {
	*testing.T
	log journal.Queue
}

func (s suite) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s suite) fails(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("got error %v, want %v", err, want)
	}
}

func (s suite) put(scope journal.Scope, key journal.Key, record journal.Record) journal.Record {
	s.Helper()
	stored, err := journal.Update(journal.WithScope(s.Context(), scope), s.log, key,
		func(journal.Record) (journal.Record, error) { return record, nil })
	s.ok(err)
	return stored
}

func (s suite) add(scope journal.Scope, name, kind string) journal.Record {
	s.Helper()
	return s.put(scope, scope.Key(stream, name), journal.Record{Kind: kind})
}

func (s suite) holds(pattern journal.Key, after uint64, kinds ...string) {
	s.Helper()
	records, err := journal.Collect(s.log.Read(s.Context(), pattern, after))
	s.ok(err)
	if got := kindsOf(records); !slices.Equal(got, kinds) {
		s.Fatalf("got records %q, want %q", got, kinds)
	}
}

func kindsOf(records []journal.Record) (kinds []string) {
	for _, record := range records {
		kinds = append(kinds, record.Kind)
	}
	return kinds
}

func (s suite) last() {
	is := func(want uint64) {
		s.Helper()
		if got, err := s.log.Last(s.Context(), stream); err != nil || got != want {
			s.Fatalf("last sequence: %d, %v; want %d", got, err, want)
		}
	}
	is(0)
	s.add(ann, "a", "first")
	newest := s.add(ann, "b", "second")
	is(newest.Seq)
	s.ok(s.log.Erase(s.Context(), newest.Key))
	is(newest.Seq)
}

func (s suite) roundTrip() {
	key := ann.Key(stream, "a")
	head, err := s.log.Head(s.Context(), key)
	if err != nil || head.Seq != 0 {
		s.Fatalf("head of a new key: %+v, %v", head, err)
	}
	s.holds(key, 0)
	operator := ann
	operator.Operator = true
	s.put(operator, key, journal.Record{Kind: "first"})
	const data = `{"n":9007199254740993,"text":"é<\n"}`
	stored := s.put(journal.Scope{Tenant: "acme", User: "boss"}, key, journal.Record{Kind: "second", Data: jsontext.Value(data), Wake: true})
	head, err = s.log.Head(s.Context(), key)
	s.ok(err)
	if head.Key != key || head.Scope != ann || head.Position != 2 || !head.Wake || string(head.Data) != data ||
		head.ID != stored.ID || head.Seq != stored.Seq || !head.Time.Equal(stored.Time) {
		s.Fatalf("stored %+v, read %+v", stored, head)
	}
}

func (s suite) staleHead() {
	ctx := journal.WithScope(s.Context(), ann)
	first := s.add(ann, "a", "first")
	s.add(ann, "b", "elsewhere")
	_, err := s.log.Append(ctx, first, journal.Record{Kind: "second", Wake: true})
	s.ok(err)
	for _, head := range []journal.Record{{}, first} {
		_, err = s.log.Append(ctx, head, journal.Record{Key: first.Key, Kind: "late"})
		s.fails(err, journal.ErrConflict)
	}
	s.holds(first.Key, 0, "first", "second")
}

func (s suite) concurrentUpdates() {
	const writers, each = 8, 10
	ctx, key := journal.WithScope(s.Context(), ann), ann.Key(stream, "counter")
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for range each {
				_, err := journal.Update(ctx, s.log, key, func(head journal.Record) (journal.Record, error) {
					n, _ := strconv.Atoi(head.Kind)
					return journal.Record{Kind: strconv.Itoa(n + 1), Wake: w%2 == 0}, nil
				})
				if err != nil {
					s.Error(err)
				}
			}
		})
	}
	wg.Wait()
	var want []string
	for n := range writers * each {
		want = append(want, strconv.Itoa(n+1))
	}
	s.holds(key, 0, want...)
}

func (s suite) patterns() {
	first := s.add(ann, "a", "ann-first")
	s.add(journal.Scope{Tenant: "acme", User: "ann", Conversation: "second"}, "a", "ann-second")
	s.add(journal.Scope{Tenant: "acme", User: "bob", Conversation: "first"}, "a", "bob")
	s.add(journal.Scope{Tenant: "acme", Conversation: "first"}, "a", "guest")
	last := s.add(journal.Scope{Tenant: "other", User: "ann", Conversation: "first"}, "a", "other")

	s.holds(ann.Owned(stream), 0, "ann-first")
	s.holds(ann.Reach(stream), 0, "ann-first", "ann-second")
	s.holds(ann.Reach(stream), first.Seq, "ann-second")
	s.holds(journal.Scope{Tenant: "acme", Conversation: "first"}.Reach(stream), 0, "guest")
	s.holds(journal.Scope{Tenant: "acme"}.Reach(stream), 0)
	s.holds(journal.Scope{Tenant: "acme", Operator: true}.Reach(stream), 0, "ann-first", "ann-second", "bob", "guest")
	s.holds(journal.Key{Stream: stream}, 0, "ann-first", "ann-second", "bob", "guest", "other")

	records, err := s.log.Get(s.Context(), stream, last.Seq, last.Seq+7, 0, first.Seq)
	if got := kindsOf(records); err != nil || !slices.Equal(got, []string{"other", "ann-first"}) {
		s.Fatalf("Get: %q, %v", got, err)
	}
}

func (s suite) oddText() {
	odd := []string{"*", ">", ".", "a.b", "a", "shop.eu 7*", " ", "\x00", "a\r\nPUB x 0", strings.Repeat("x", 5000)}
	for i, text := range odd {
		s.add(journal.Scope{Tenant: text, User: text, Conversation: text}, text, strconv.Itoa(i))
	}
	for i, text := range odd {
		s.holds(journal.Scope{Tenant: text, Operator: true}.Reach(stream), 0, strconv.Itoa(i))
	}
}

func (s suite) longHistory() {
	large := jsontext.Value(strconv.Quote(strings.Repeat("x", 900<<10)))
	var want []string
	for i := range 40 {
		record := journal.Record{Kind: strconv.Itoa(i)}
		if i%8 == 0 {
			record.Data = large
		}
		want = append(want, s.put(ann, ann.Key(stream, "a"), record).Kind)
	}
	s.holds(ann.Key(stream, "a"), 0, want...)
}

func (s suite) follow() {
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	seen := s.add(ann, "a", "seen")
	s.add(ann, "a", "missed")
	next, stop := iter.Pull2(s.log.Follow(ctx, seen.Key, seen.Seq))
	defer stop()
	for _, want := range []string{"missed", "live"} {
		if record, err, _ := next(); err != nil || record.Kind != want {
			s.Fatalf("got %q, %v; want %q", record.Kind, err, want)
		}
		if want == "missed" {
			s.add(ann, "b", "elsewhere")
			s.add(ann, "a", "live")
		}
	}
	cancel()
	_, err, _ := next()
	s.fails(err, context.Canceled)
}

func (s suite) erasure() {
	second := journal.Scope{Tenant: "acme", User: "ann", Conversation: "second"}
	s.add(ann, "a", "one")
	head := s.add(ann, "a", "two")
	s.add(ann, "b", "sibling")
	s.put(ann, ann.Key("others", "a"), journal.Record{Kind: "other-stream"})
	s.add(second, "a", "second")
	s.add(journal.Scope{Tenant: "acme", User: "bob"}, "a", "bob")
	all := journal.Key{Stream: stream}

	s.ok(s.log.Erase(s.Context(), head.Key))
	s.holds(all, 0, "sibling", "second", "bob")
	_, err := s.log.Append(s.Context(), head, journal.Record{Kind: "late"})
	s.fails(err, journal.ErrConflict)
	if again := s.add(ann, "a", "again"); again.Position != 1 {
		s.Fatalf("an erased key starts again at position %d", again.Position)
	}

	s.holds(ann.Key("others", "a"), 0, "other-stream")
	s.ok(s.log.Erase(s.Context(), ann.Owned("")))
	s.holds(all, 0, "second", "bob")
	s.holds(ann.Key("others", "a"), 0)

	s.ok(s.log.Erase(s.Context(), journal.Scope{Tenant: "acme", User: "ann"}.Owned("")))
	s.holds(all, 0, "bob")
}

func (s suite) badInput() {
	ctx, key := journal.WithScope(s.Context(), ann), ann.Key(stream, "a")
	wild := key
	wild.Tenant = "*"
	for _, record := range []journal.Record{
		{Kind: "no key"},
		{Key: key},
		{Key: wild, Kind: "raw text in the key"},
		{Key: ann.Key("a.b", "a"), Kind: "bad stream"},
		{Key: ann.Reach(stream), Kind: "pattern"},
		{Key: journal.Scope{Tenant: "other"}.Key(stream, "a"), Kind: "another tenant"},
		{Key: key, Kind: "bad JSON", Data: jsontext.Value("{")},
	} {
		_, err := s.log.Append(ctx, journal.Record{}, record)
		s.fails(err, journal.ErrInvalid)
	}
	huge := jsontext.Value(strconv.Quote(strings.Repeat("x", journal.MaxRecordBytes)))
	_, err := s.log.Append(ctx, journal.Record{}, journal.Record{Key: key, Kind: "huge", Data: huge})
	s.fails(err, journal.ErrTooLarge)
	_, err = journal.Collect(s.log.Read(ctx, wild, 0))
	s.fails(err, journal.ErrInvalid)
	s.fails(s.log.Erase(ctx, journal.Key{Stream: stream}), journal.ErrInvalid)
	s.holds(journal.Key{Stream: stream}, 0)
}
