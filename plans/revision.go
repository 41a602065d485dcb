package plans

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/journal"
)

// The kinds of [Change], which are also the types of the events.
const (
	Created = "plan:created"
	Updated = "plan:updated"
	Deleted = "plan:deleted"

	// unchanged records a write that changed nothing. It is stored all the same,
	// because only a write proves that the plan that was read was the newest.
	unchanged = "plan:unchanged"
)

// revision is the data of a record: the whole plan or, after a deletion, only its counters.
type revision struct {
	Plan
	Progress progress `json:"progress,omitzero"`
	// Sources has the message of each constraint that a planner listed, by its digest, or -1.
	Sources map[string]int `json:"sources,omitempty"`

	// Origin and PlannedAt say when a planner last wrote it.
	Origin    fingerprint `json:"origin,omitzero"`
	PlannedAt time.Time   `json:"plannedAt,omitzero"`
	// Restart is the opening with which the user last began the conversation afresh.
	Restart fingerprint `json:"restart,omitzero"`

	// Unlisted marks a plan saved for a caller with no user and no conversation.
	// All such callers have one scope, so it is never listed for a model.
	Unlisted bool `json:"unlisted,omitzero"`

	kind string // "" if the key has no record
}

func decode(record journal.Record) (revision, error) {
	r := revision{kind: record.Kind}
	if record.Seq == 0 {
		return r, nil
	}
	err := record.Decode(&r)
	r.derive()
	return r, err
}

func (r revision) exists() bool { return r.kind != "" && r.kind != Deleted }

// write stores what edit makes of the newest revision of key. Edit may be called again after a race.
func (s *Store) write(ctx context.Context, key journal.Key, edit func(*revision) error) (Plan, error) {
	var next revision
	_, err := journal.Update(ctx, s.log, key, func(head journal.Record) (journal.Record, error) {
		previous, err := decode(head)
		if err != nil {
			return journal.Record{}, err
		}
		next = previous
		next.Metadata, next.Steps = Metadata{}, slices.Clone(previous.Steps)
		maps.Copy(next.Metadata, previous.Metadata)
		if err := edit(&next); err != nil {
			return journal.Record{}, err
		}
		next.succeed(ctx, previous, key)
		stored := next
		stored.Steps, stored.Constraints = nil, nil
		record, err := journal.NewRecord(next.kind, stored)
		if !previous.exists() {
			record.Scope = next.owner(ctx)
		}
		return record, err
	})
	if err != nil {
		return Plan{}, err
	}
	return next.Plan, nil
}

func (r revision) owner(ctx context.Context) journal.Scope {
	return journal.Scope{Tenant: journal.ScopeOf(ctx).Tenant, User: r.User, Conversation: r.Conversation}
}

// succeed stamps an edited revision as the one after previous.
func (r *revision) succeed(ctx context.Context, previous revision, key journal.Key) {
	now := time.Now().UTC()
	switch {
	case !previous.exists():
		r.kind, r.ID, r.CreatedAt = Created, key.ID(), now
	case r.kind == Deleted:
	case r.Version == previous.Version && maps.EqualFunc(r.Metadata, previous.Metadata, sameJSON) &&
		slices.Equal(r.Steps, previous.Steps) && r.Execution == previous.Execution:
		r.kind = unchanged
		return
	default:
		r.kind = Updated
	}
	r.Revision++
	r.Author, r.UpdatedAt = AuthorOf(ctx), now
	r.Approved = r.Metadata.Text(ApprovalKey) == Approved
}

// begin starts a plan in place of none, or of a deleted one whose counters it continues.
func (r *revision) begin(owner journal.Scope, name string) {
	r.Name, r.Title, r.User, r.Conversation = name, name, owner.User, owner.Conversation
}

func (r *revision) apply(ctx context.Context, patch Patch) error {
	if patch.IfVersion != 0 && patch.IfVersion != r.Version {
		return stale(r.Plan, patch.IfVersion)
	}
	if patch.IfRevision != 0 && patch.IfRevision != r.Revision {
		return &ConflictError{fmt.Sprintf("the plan is at revision %d, not %d: read it again", r.Revision, patch.IfRevision), r.Plan}
	}
	before := r.Plan
	before.Metadata = maps.Clone(r.Metadata)
	if patch.Title != nil {
		r.Title = *patch.Title
	}
	if patch.Content != nil {
		r.Content = *patch.Content
	}
	if !r.exists() || r.Title != before.Title || r.Content != before.Content {
		r.Version++
		r.lapse()
		r.followEdit(before)
	}
	for key, value := range patch.Metadata {
		if err := r.set(ctx, before, key, value); err != nil {
			return err
		}
	}
	return r.check()
}

func (r *revision) set(ctx context.Context, before Plan, key string, value jsontext.Value) error {
	if value = value.Clone(); len(value) > 0 {
		if err := value.Compact(); err != nil {
			return fmt.Errorf("%w plan: metadata %.80q is not JSON: %w", ErrInvalid, key, err)
		}
	}
	if value.Kind() == 'n' {
		value = nil
	}
	if isApprovalKey(key) {
		if sameJSON(value, before.Metadata[key]) {
			return nil // metadata sent back as it was read
		}
		if err := r.allowApprovalWrite(ctx, before, key, value); err != nil {
			return err
		}
	}
	if len(value) == 0 {
		delete(r.Metadata, key)
	} else {
		r.Metadata[key] = value
	}
	return nil
}

func sameJSON(a, b jsontext.Value) bool { return bytes.Equal(a, b) }

const maxMetadataDepth = 64

func depth(value []byte) (deepest int) {
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(value)); ; deepest = max(deepest, decoder.StackDepth()) {
		if _, err := decoder.ReadToken(); err != nil {
			return deepest
		}
	}
}

func (r *revision) check() error {
	if strings.TrimSpace(r.Title) == "" {
		return fmt.Errorf("%w plan: the title is empty", ErrInvalid)
	}
	metadata, err := json.Marshal(r.Metadata)
	if err != nil {
		return fmt.Errorf("%w plan: metadata: %w", ErrInvalid, err)
	}
	if depth(metadata) > maxMetadataDepth {
		return fmt.Errorf("plan metadata is %w: it is nested more than %d levels deep", ErrTooLarge, maxMetadataDepth)
	}
	for _, part := range []struct {
		name, text string
		limit      int
	}{
		{"name", r.Name, MaxNameBytes}, {"title", r.Title, MaxTitleBytes},
		{"content", r.Content, MaxContentBytes}, {"metadata", string(metadata), MaxMetadataBytes},
	} {
		if len(part.text) > part.limit {
			return fmt.Errorf("plan %s is %w: %d bytes, and the limit is %d KiB", part.name, ErrTooLarge, len(part.text), part.limit>>10)
		}
		if !utf8.ValidString(part.text) {
			return fmt.Errorf("%w plan: the %s is not UTF-8 text", ErrInvalid, part.name)
		}
	}
	return nil
}
