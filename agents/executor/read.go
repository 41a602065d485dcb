package executor

import (
	"context"
	"iter"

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
func (e *Executor) load(ctx context.Context, id string, each func(*state)) (*journal.Fold[state], error) {
	key, err := locate(ctx, id)
	fold := &journal.Fold[state]{Log: e.config.Queue, Key: key, Apply: (*state).apply}
	if err != nil {
		return fold, err
	}
	for record, err := range fold.Read(ctx) {
		if err != nil {
			return fold, err
		} else if each != nil && !record.Bookkeeping() {
			each(&fold.State)
		}
	}
	if fold.Head.Seq == 0 {
		return fold, errNoExecution
	}
	return fold, nil
}

// follow applies new records for as long as each returns true.
func follow(ctx context.Context, fold *journal.Fold[state], each func() bool) error {
	for record, err := range fold.Follow(ctx) {
		if err != nil || !record.Bookkeeping() && !each() {
			return err
		}
	}
	return nil
}

// Get returns an execution as it stands. One out of the caller's reach is [journal.ErrNotFound].
func (e *Executor) Get(ctx context.Context, id string) (Execution, error) {
	fold, err := e.load(ctx, id, nil)
	if err != nil {
		return Execution{}, err
	}
	return fold.State.snapshot(fold.State.Steps), nil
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
		fold, err := e.load(ctx, id, func(s *state) {
			if kind = s.head.Kind; afterRevision > 0 && s.Revision > afterRevision && listening {
				listening = yield(s.change(kind), nil)
			}
		})
		s := &fold.State
		if err == nil && (afterRevision <= 0 || afterRevision > s.Revision) {
			listening = yield(Change{Execution: s.snapshot(s.Steps), Kind: kind}, nil)
		}
		if err == nil && listening && !s.Finished() {
			err = follow(ctx, fold, func() bool { return yield(s.change(s.head.Kind), nil) && !s.Finished() })
		}
		if err != nil && listening {
			yield(Change{}, err)
		}
	}
}
