package plans

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/deputy/deputy/journal"
)

// Store keeps plans on a journal. It is safe for concurrent use, also by several processes.
type Store struct {
	log journal.Log
	// index covers only the newest records, until a list needs more.
	index     atomic.Pointer[journal.Index[listed]]
	histories *lru.Cache[journal.Key, *history]
}

// NewStore returns a store on log, which may be a bus or a [journal.Memory].
func NewStore(log journal.Log) *Store {
	histories, _ := lru.New[journal.Key, *history](cachedHistories) // the size is positive
	return &Store{log: log, histories: histories}
}

// Create stores a new plan. A name that is in use is a [ConflictError].
func (s *Store) Create(ctx context.Context, draft Draft) (Plan, error) {
	owner, name := journal.ScopeOf(ctx), strings.TrimSpace(draft.Name)
	key := freshKey(owner)
	patch := Patch{Title: &draft.Title, Content: &draft.Content, Metadata: draft.Metadata}
	if name != "" {
		owner, key = named(ctx, name)
		if draft.Title == "" {
			patch.Title = nil
		}
	}
	return s.write(ctx, key, func(r *revision) error {
		if r.exists() {
			return &ConflictError{fmt.Sprintf("a plan named %.80q exists already", r.Name), r.Plan}
		}
		if r.begin(owner, name); draft.Pending {
			r.Metadata[ApprovalKey] = Text(Pending)
		}
		return r.apply(ctx, patch)
	})
}

func freshKey(owner journal.Scope) journal.Key { return owner.Key(Stream, "id:"+rand.Text()) }

// named locates a name. It is the user's across conversations; with no user it stays in the conversation.
func named(ctx context.Context, name string) (owner journal.Scope, key journal.Key) {
	owner = journal.ScopeOf(ctx)
	if owner.User != "" {
		owner.Conversation = ""
	}
	folded := norm.NFKC.String(cases.Fold().String(norm.NFKC.String(strings.TrimSpace(name))))
	return owner, owner.Key(Stream, "name:"+folded)
}

func locate(ctx context.Context, id string) (journal.Key, error) {
	key, err := journal.ScopeOf(ctx).Find(Stream, id)
	if err != nil {
		return key, errNoPlan
	}
	return key, nil
}

// Get returns the newest revision of a plan.
func (s *Store) Get(ctx context.Context, id string) (Plan, error) {
	key, err := locate(ctx, id)
	if err != nil {
		return Plan{}, err
	}
	return s.get(ctx, key)
}

// GetByName is [Store.Get] for the caller's plan of that name. Names match
// regardless of letter case, surrounding spaces and Unicode form.
func (s *Store) GetByName(ctx context.Context, name string) (Plan, error) {
	_, key := named(ctx, name)
	return s.get(ctx, key)
}

func (s *Store) get(ctx context.Context, key journal.Key) (Plan, error) {
	head, _, err := s.head(ctx, key)
	if err == nil && !head.exists() {
		return Plan{}, errNoPlan
	}
	return head.Plan, err
}

func (s *Store) head(ctx context.Context, key journal.Key) (revision, journal.Record, error) {
	record, err := s.log.Head(ctx, key)
	if err != nil {
		return revision{}, journal.Record{}, err
	}
	head, err := decode(record)
	return head, record, err
}

// Update changes a plan. Concurrent changes to different parts of it all hold.
func (s *Store) Update(ctx context.Context, id string, patch Patch) (Plan, error) {
	return s.edit(ctx, id, func(r *revision) error { return r.apply(ctx, patch) })
}

// edit is write for a plan that must exist.
func (s *Store) edit(ctx context.Context, id string, edit func(*revision) error) (Plan, error) {
	key, err := locate(ctx, id)
	if err != nil {
		return Plan{}, err
	}
	return s.write(ctx, key, func(r *revision) error {
		if !r.exists() {
			return errNoPlan
		}
		return edit(r)
	})
}

// Upsert changes the caller's plan of that name or, if there is none, creates
// it, with the name as its title unless the patch has one.
func (s *Store) Upsert(ctx context.Context, name string, patch Patch) (plan Plan, created bool, err error) {
	if name = strings.TrimSpace(name); name == "" {
		return Plan{}, false, fmt.Errorf("%w plan: the name is empty", ErrInvalid)
	}
	owner, key := named(ctx, name)
	plan, err = s.write(ctx, key, func(r *revision) error {
		if created = !r.exists(); !created {
			return r.apply(ctx, patch)
		}
		if patch.IfVersion != 0 || patch.IfRevision != 0 {
			return &ConflictError{Reason: fmt.Sprintf("there is no plan named %.80q: give no version to create it", name)}
		}
		first := patch
		first.Metadata = Metadata{}
		maps.Copy(first.Metadata, patch.Defaults)
		maps.Copy(first.Metadata, patch.Metadata)
		r.begin(owner, name)
		return r.apply(ctx, first)
	})
	return plan, created && err == nil, err
}

// Delete removes a plan and its revisions from view; [Store.Erase] destroys them.
// Unless ifRevision is zero, a plan at another revision is a [ConflictError].
func (s *Store) Delete(ctx context.Context, id string, ifRevision int) error {
	_, err := s.edit(ctx, id, func(r *revision) error {
		if err := r.apply(ctx, Patch{IfRevision: ifRevision}); err != nil {
			return err
		}
		*r = revision{kind: Deleted, Plan: Plan{
			ID: r.ID, Version: r.Version, Revision: r.Revision, User: r.User, Conversation: r.Conversation,
		}}
		return nil
	})
	return err
}

// Erase destroys every record of a plan, deleted or not, and frees their space. It works
// on a full store too. No event reports it, and a name that is used again starts at version 1.
func (s *Store) Erase(ctx context.Context, id string) error {
	key, err := locate(ctx, id)
	if err != nil {
		return err
	}
	if head, err := s.log.Head(ctx, key); head.Seq == 0 {
		return cmp.Or(err, errNoPlan)
	}
	return s.log.Erase(ctx, key)
}
