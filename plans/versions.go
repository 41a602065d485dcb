package plans

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/deputy/deputy/journal"
)

// cachedHistories is how many plans' lists of versions a store keeps, so that it reads only their new records.
const cachedHistories = 256

// Version describes one version of a plan, without its text.
type Version struct {
	Number int
	// Author and Time are those of its text.
	Author string
	Time   time.Time
	// Approval is [Pending], [Approved], [Rejected] or empty, as it stood last.
	Approval string
	// Run is the [Origin.Run] in which a planner last wrote the plan, at or before this version.
	Run string

	seq uint64 // of its last revision
}

type history struct {
	mu sync.Mutex
	journal.Fold[[]Version]
}

func addVersion(versions *[]Version, record journal.Record) error {
	var r struct {
		Version   int       `json:"version"`
		Author    string    `json:"author"`
		UpdatedAt time.Time `json:"updatedAt"`
		Metadata  Metadata  `json:"metadata"`
		Origin    struct {
			Run string `json:"run"`
		} `json:"origin"`
	}
	if err := record.Decode(&r); err != nil || record.Kind == Deleted {
		*versions = nil
		return err
	}
	if n := len(*versions); n == 0 || (*versions)[n-1].Number != r.Version {
		*versions = append(*versions, Version{Number: r.Version, Author: r.Author, Time: r.UpdatedAt})
	}
	newest := &(*versions)[len(*versions)-1]
	newest.Approval, newest.Run, newest.seq = r.Metadata.Text(ApprovalKey), r.Origin.Run, record.Seq
	return nil
}

// Versions lists the versions of a plan, oldest first.
func (s *Store) Versions(ctx context.Context, id string) ([]Version, error) {
	key, err := locate(ctx, id)
	if err != nil {
		return nil, err
	}
	fresh := &history{Fold: journal.Fold[[]Version]{Log: s.log, Key: key, Apply: addVersion, Restart: true}}
	known, _, _ := s.histories.PeekOrAdd(key, fresh)
	h := cmp.Or(known, fresh)
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.CatchUp(ctx); err != nil || len(h.State) == 0 {
		s.histories.Remove(key)
		return nil, cmp.Or(err, errNoPlan)
	}
	return slices.Clone(h.State), nil
}

// At returns the last revision of a version.
func (s *Store) At(ctx context.Context, id string, version int) (Plan, error) {
	versions, err := s.Versions(ctx, id)
	if err != nil {
		return Plan{}, err
	}
	at, found := slices.BinarySearchFunc(versions, version, func(v Version, number int) int { return v.Number - number })
	if !found {
		return Plan{}, errNoVersion(version)
	}
	records, err := s.log.Get(ctx, Stream, versions[at].seq)
	if len(records) == 0 {
		return Plan{}, cmp.Or(err, errNoPlan)
	}
	r, err := decode(records[0])
	return r.Plan, err
}

func errNoVersion(version int) error {
	return fmt.Errorf("version %d of the plan was %w", version, ErrNotFound)
}
