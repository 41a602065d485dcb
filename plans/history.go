package plans

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/deputy/deputy/journal"
)

// Revisions returns every revision of a plan, oldest first.
func (s *Store) Revisions(ctx context.Context, id string) ([]Plan, error) {
	key, err := locate(ctx, id)
	if err != nil {
		return nil, err
	}
	var all []Plan
	for record, err := range s.log.Read(ctx, key, 0) {
		var r revision
		if err == nil {
			err = record.Decode(&r)
		}
		if err != nil {
			return nil, err
		} else if n := len(all); n > 0 && all[n-1].Version == r.Version {
			r.Content = all[n-1].Content // so that memory grows with the versions, not with every change of metadata
		}
		if r.derive(); record.Kind == Deleted {
			all = nil
		} else if record.Kind != unchanged {
			all = append(all, r.Plan)
		}
	}
	if len(all) == 0 {
		return nil, errNoPlan
	}
	return all, nil
}

// Restore brings back the title and content of an earlier version, as a new one.
func (s *Store) Restore(ctx context.Context, id string, version int) (Plan, error) {
	old, err := s.At(ctx, id, version)
	if err != nil {
		return Plan{}, err
	}
	return s.edit(ctx, id, func(r *revision) error {
		if !r.CreatedAt.Equal(old.CreatedAt) {
			return errNoPlan // deleted meanwhile, and its name used again
		}
		replaced := r.Steps
		err := r.apply(ctx, Patch{Title: &old.Title, Content: &old.Content})
		r.revive(old.Steps, replaced)
		return err
	})
}

// Diff is the difference between two versions of a plan.
type Diff struct {
	From    int    `json:"from"`
	To      int    `json:"to"`
	Unified string `json:"unified"` // of the title and content; empty if they are the same
}

// Diff compares two versions. A zero to is the newest version. A zero from is
// the last approved version before that or, if there is none, the one just before.
func (s *Store) Diff(ctx context.Context, id string, from, to int) (Diff, error) {
	versions, err := s.Versions(ctx, id)
	if err != nil {
		return Diff{}, err
	}
	return compare(versions, from, to, func(version int) (Plan, error) { return s.At(ctx, id, version) })
}

// Compare is [Store.Diff] for the revisions of a plan, oldest first.
func Compare(revisions []Plan, from, to int) (Diff, error) {
	versions := make([]Version, len(revisions))
	for i, p := range revisions {
		versions[i] = Version{Number: p.Version, Approval: p.Metadata.Text(ApprovalKey)}
	}
	return compare(versions, from, to, func(version int) (Plan, error) {
		if i := slices.IndexFunc(revisions, func(p Plan) bool { return p.Version == version }); i >= 0 {
			return revisions[i], nil
		}
		return Plan{}, errNoVersion(version)
	})
}

func compare(versions []Version, from, to int, at func(version int) (Plan, error)) (Diff, error) {
	if to == 0 && len(versions) > 0 {
		to = versions[len(versions)-1].Number
	}
	var baseline Version
	for _, v := range versions {
		if v.Number < to && (v.Approval == Approved || baseline.Approval != Approved) {
			baseline = v
		}
	}
	var older Plan
	newer, err := at(to)
	if from = cmp.Or(from, baseline.Number); err == nil && from != 0 {
		older, err = at(from)
	}
	if err != nil {
		return Diff{}, err
	}
	return Diff{from, to, udiff.Unified(fmt.Sprint("v", from), fmt.Sprint("v", to), older.document(), newer.document())}, nil
}

func (p Plan) document() string {
	if p.Version == 0 {
		return ""
	}
	return "# " + p.Title + "\n\n" + strings.TrimSuffix(p.Content, "\n") + "\n"
}

// Change is one stored change to a plan.
type Change struct {
	Kind   string // Created, Updated or Deleted
	Plan   Plan   // without name, title, content and metadata if deleted
	Tenant string
	Seq    uint64 // the cursor of [Store.Changes]
}

func changes(records iter.Seq2[journal.Record, error]) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		for record, err := range records {
			if record.Kind == unchanged || errors.Is(err, journal.ErrDamaged) {
				continue
			}
			var r revision
			if err == nil {
				r, err = decode(record)
			}
			if !yield(Change{r.kind, r.Plan, record.Scope.Tenant, record.Seq}, err) || err != nil {
				return
			}
		}
	}
}

// Watch yields a plan as it is now and then each change, until it is deleted, erased or
// ctx ends. To resume instead, pass the last Plan.Revision that was seen.
func (s *Store) Watch(ctx context.Context, id string, afterRevision int) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		missed, cursor, err := s.since(ctx, id, afterRevision)
		if err != nil {
			yield(Change{}, err)
			return
		}
		for _, change := range missed {
			if !yield(change, nil) || change.Kind == Deleted {
				return
			}
		}
		key, _ := locate(ctx, id) // since has checked it
		fold := journal.Fold[struct{}]{Log: s.log, Key: key, Head: cursor}
		for change, err := range changes(fold.Follow(ctx)) {
			if !yield(change, err) || change.Kind == Deleted {
				return
			}
		}
	}
}

// since returns what a watcher has yet to see, and where to follow from.
func (s *Store) since(ctx context.Context, id string, seen int) (missed []Change, cursor journal.Record, err error) {
	key, err := locate(ctx, id)
	if err != nil {
		return nil, cursor, err
	}
	head, cursor, err := s.head(ctx, key)
	switch {
	case err != nil:
		return nil, cursor, err
	case !head.exists() && (seen <= 0 || seen >= head.Revision):
		return nil, cursor, errNoPlan
	case seen == head.Revision:
		return nil, cursor, nil
	case seen <= 0 || seen > head.Revision || !head.exists():
		if head.kind == unchanged {
			head.kind = Updated
		}
		return []Change{{head.kind, head.Plan, journal.ScopeOf(ctx).Tenant, cursor.Seq}}, cursor, nil
	}
	for change, err := range changes(s.log.Read(ctx, key, 0)) {
		if err != nil || change.Seq > cursor.Seq {
			return missed, cursor, err
		}
		if change.Kind == Created {
			missed = nil // what came before belongs to a deleted plan
		}
		if change.Plan.Revision > seen {
			missed = append(missed, change)
		}
	}
	return missed, cursor, nil
}

// Changes yields the changes to all plans in the caller's reach whose Seq is
// above after, and then new ones, until ctx ends. [Page.Seq] is a place to start.
func (s *Store) Changes(ctx context.Context, after uint64) iter.Seq2[Change, error] {
	return changes(s.log.Follow(ctx, journal.ScopeOf(ctx).Reach(Stream), after))
}

// AllChanges is [Store.Changes] across all tenants, for whoever runs the
// server: never pass it on to a caller. It starts at the time that it is called.
func (s *Store) AllChanges(ctx context.Context) (iter.Seq2[Change, error], error) {
	seq, err := s.log.Last(ctx, Stream)
	if err != nil {
		return nil, err
	}
	return changes(s.log.Follow(ctx, journal.Key{Stream: Stream}, seq)), nil
}
