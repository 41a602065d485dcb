package journal_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
)

func put(t *testing.T, log journal.Log, scope journal.Scope, name string, kinds ...string) {
	t.Helper()
	for _, kind := range kinds {
		_, err := journal.Update(journal.WithScope(t.Context(), scope), log, scope.Key("things", name), func(journal.Record) (journal.Record, error) {
			return journal.NewRecord(kind, name)
		})
		want.NoError(t, err)
	}
}

var ann, bob = journal.Scope{User: "ann"}, journal.Scope{User: "bob"}

// spelling is a fold whose state is the kinds of its records, joined.
func spelling(log journal.Log, restart bool) *journal.Fold[string] {
	return &journal.Fold[string]{Log: log, Key: ann.Key("things", "word"), Restart: restart, Apply: func(word *string, record journal.Record) error {
		*word += record.Kind
		return nil
	}}
}

func TestFoldsLoseNoUpdate(t *testing.T) {
	log := new(journal.Memory)
	var writers sync.WaitGroup
	for range 10 {
		writers.Go(func() {
			_, err := spelling(log, false).Update(t.Context(), func(word *string) (journal.Record, error) {
				return journal.Record{Kind: strconv.Itoa(len(*word))}, nil
			})
			want.NoError(t, err)
		})
	}
	writers.Wait()
	fold := spelling(log, false)
	want.NoError(t, fold.CatchUp(t.Context()))
	want.Equal(t, "state", fold.State, "0123456789")
}

func TestFoldDoesNotRefuseOnAStaleState(t *testing.T) {
	log, tooEarly := new(journal.Memory), errors.New("too early")
	finish := func(word *string) (journal.Record, error) {
		if *word == "" {
			return journal.Record{}, tooEarly
		}
		return journal.Record{Kind: "!"}, nil
	}
	fold := spelling(log, false)
	_, err := fold.Update(t.Context(), finish)
	want.Error(t, err, tooEarly)
	put(t, log, ann, "word", "a")
	_, err = fold.Update(t.Context(), finish)
	want.NoError(t, err)
	want.Equal(t, "state", fold.State, "a!")
}

func TestFoldNoticesErasure(t *testing.T) {
	for _, again := range [][]string{{}, {"x"}, {"x", "y"}, {"x", "y", "z"}} {
		log := new(journal.Memory)
		put(t, log, ann, "word", "a", "b")
		strict, restarting := spelling(log, false), spelling(log, true)
		want.NoError(t, errors.Join(strict.CatchUp(t.Context()), restarting.CatchUp(t.Context()), log.Erase(t.Context(), strict.Key)))
		put(t, log, ann, "word", again...)

		want.Error(t, strict.CatchUp(t.Context()), journal.ErrErased)
		_, err := strict.Update(t.Context(), func(*string) (journal.Record, error) { return journal.Record{Kind: "c"}, nil })
		want.Error(t, err, journal.ErrNotFound)
		want.NoError(t, restarting.CatchUp(t.Context()))
		want.Equal(t, "state", restarting.State, "xyz"[:len(again)])
	}
}

func TestFollowingEndsAtAnErasure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := new(journal.Memory)
		put(t, log, ann, "word", "a")
		fold := spelling(log, false)
		var end error
		for record, err := range fold.Follow(t.Context()) {
			switch end = err; record.Kind {
			case "a":
				put(t, log, ann, "word", "b")
			case "b":
				want.NoError(t, log.Erase(context.Background(), fold.Key))
			}
		}
		want.Error(t, end, journal.ErrErased)
		want.Equal(t, "state", fold.State, "ab")
	})
}
