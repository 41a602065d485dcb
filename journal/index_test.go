package journal_test

import (
	"errors"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
)

// onEachLog also runs a test on a log that does not tell what was erased.
func onEachLog(t *testing.T, test func(*testing.T, journal.Log)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, new(journal.Memory)) })
	synctest.Test(t, func(t *testing.T) { test(t, struct{ journal.Log }{new(journal.Memory)}) })
}

func openThings(log journal.Log) *journal.Index[*[64]byte] {
	return &journal.Index[*[64]byte]{Log: log, Pattern: journal.Key{Stream: "things"}, Apply: func(entry *journal.Entry[*[64]byte], record journal.Record) (bool, error) {
		if entry.Value = new([64]byte); record.Kind == "bad" {
			return false, errors.New("a bad record")
		}
		return record.Kind != "closed", nil
	}}
}

// pages lists the names by twos, as "a b|c".
func pages[V any](t *testing.T, index *journal.Index[V], scope journal.Scope) string {
	t.Helper()
	var all []string
	for query := (journal.Query[V]{Within: scope.Reach("things"), Limit: 2}); ; {
		page, err := journal.List(t.Context(), index, query, func(_ journal.Entry[V], newest journal.Record) (name string, err error) {
			if newest.Kind == "unreadable" {
				return "", errors.New("it cannot be shown")
			}
			err = newest.Decode(&name)
			return name, err
		})
		want.NoError(t, err)
		if all, query.Cursor = append(all, strings.Join(page.Items, " ")), page.Next; page.Next == "" {
			return strings.Join(all, "|")
		}
	}
}

func TestPagesAreFullAfterAnErasure(t *testing.T) {
	onEachLog(t, func(t *testing.T, log journal.Log) {
		index, operator := openThings(log), journal.Scope{Operator: true}
		for name := range strings.FieldsSeq("b0 a1 a2 b1 a3 a4 b2 b3 b4") {
			put(t, log, map[byte]journal.Scope{'a': ann, 'b': bob}[name[0]], name, "opened")
		}
		put(t, log, journal.Scope{Tenant: "other", User: "ann"}, "c1", "opened")
		want.Equal(t, "pages", pages(t, index, operator), "b4 b3|b2 a4|a3 b1|a2 a1|b0")
		want.Equal(t, "pages", pages(t, index, ann), "a4 a3|a2 a1")

		want.NoError(t, log.Erase(t.Context(), bob.Owned("")))
		want.Equal(t, "pages", pages(t, index, operator), "a4 a3|a2 a1")

		want.NoError(t, log.Erase(t.Context(), ann.Key("things", "a1")))
		put(t, log, ann, "a1", "opened")
		put(t, log, ann, "a3", "closed")
		want.Equal(t, "pages", pages(t, index, operator), "a1 a4|a2")
	})
}

func TestOneBadRecordBreaksNoList(t *testing.T) {
	log := new(journal.Memory)
	for kind := range strings.FieldsSeq("opened bad changed unreadable renamed") {
		put(t, log, ann, kind, kind)
	}
	want.Equal(t, "pages", pages(t, openThings(log), ann), "renamed changed|opened")
}

func TestIndexFreesWhatIsErased(t *testing.T) {
	onEachLog(t, func(t *testing.T, log journal.Log) {
		index := openThings(log)
		put(t, log, ann, "a", "opened")
		put(t, log, bob, "b", "opened")
		var values []weak.Pointer[[64]byte]
		want.NoError(t, index.Each(t.Context(), journal.Key{}, func(e journal.Entry[*[64]byte]) { values = append(values, weak.Make(e.Value)) }))
		want.NoError(t, log.Erase(t.Context(), ann.Owned("")))
		time.Sleep(time.Minute)
		want.NoError(t, index.Refresh(t.Context()))
		runtime.GC()
		want.Equal(t, "freed", values[0].Value() == nil, true)
		want.Equal(t, "freed", values[1].Value() == nil, false)
		runtime.KeepAlive(index)
	})
}
