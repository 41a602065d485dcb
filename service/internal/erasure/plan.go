package erasure

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/service/traces"
)

// Remains says that an erasure is done, and that copies are left in things that it does not cover. It is a [journal.ErrConflict].
type Remains struct {
	Left []string `json:"left"`
}

func (r *Remains) Error() string {
	return "it is erased, but this is left: " + strings.Join(r.Left, "; ")
}
func (*Remains) Unwrap() error { return journal.ErrConflict }

// ErasePlan erases a plan, deleted or not, with the traces that can quote it.
func (e *Eraser) ErasePlan(ctx context.Context, id string) error {
	key, err := journal.ScopeOf(ctx).Find(plans.Stream, id)
	if err != nil {
		return e.Plans.Erase(ctx, id) // which has the words for that
	}
	owner, runs, err := e.origins(ctx, key)
	if err != nil {
		return err
	} else if owner == (journal.Scope{}) {
		return e.Plans.Erase(ctx, id)
	}
	if err := e.Recorder.Flush(ctx); err != nil {
		return err
	}
	patterns := append(e.echoes(owner), key)
	if owner.User != "" || owner.Conversation != "" {
		patterns, runs = append(patterns, owner.Owned(bus.TraceStream)), nil
	}
	for _, run := range runs {
		keys, err := traces.Keys(ctx, e.Bus, owner, run)
		if patterns = append(patterns, keys...); err != nil {
			return err
		}
	}
	ctx = context.WithoutCancel(ctx)
	if err := e.eraseAll(ctx, patterns); err != nil {
		return err
	}
	left, err := e.copies(ctx, owner, id)
	if err != nil || len(left) == 0 {
		return err
	}
	return &Remains{left}
}

// origins returns the owner of a plan, and the runs in which a planner wrote it.
func (e *Eraser) origins(ctx context.Context, key journal.Key) (owner journal.Scope, runs []string, _ error) {
	for record, err := range e.Bus.Read(ctx, key, 0) {
		var revision struct {
			Origin struct {
				Run string `json:"run"`
			} `json:"origin"`
		}
		if err != nil && !errors.Is(err, journal.ErrDamaged) {
			return owner, nil, err
		} else if owner = cmp.Or(owner, record.Scope); record.Decode(&revision) == nil && revision.Origin.Run != "" {
			runs = append(runs, revision.Origin.Run)
		}
	}
	return owner, slices.Compact(runs), nil
}

// copies names what else may hold the text of a plan: its conversation, and the executions that were started from it.
func (e *Eraser) copies(ctx context.Context, owner journal.Scope, id string) (left []string, _ error) {
	if owner.Conversation != "" {
		streams, err := e.streamsWith(ctx, owner.Owned(""))
		if err != nil {
			return nil, err
		} else if slices.ContainsFunc(streams, func(s string) bool { return s != plans.Stream && s != plans.SlotStream && s != bus.TraceStream }) {
			left = append(left, fmt.Sprintf("what conversation %q quotes of it, which goes when that is erased", owner.Conversation))
		}
	}
	for record, err := range e.Bus.Read(ctx, journal.ScopeOf(ctx).Reach(executor.Stream), 0) {
		if err != nil && !errors.Is(err, journal.ErrDamaged) {
			return nil, err
		} else if record.Kind == executor.KindCreated && bytes.Contains(record.Data, []byte(id)) {
			left = append(left, fmt.Sprintf("the copy in execution %s, which goes with its conversation or user", record.Key.ID()))
		}
	}
	return left, nil
}
