package devtools

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service/traces"
)

// said is what an approver should read of a conversation, beside one version of its plan.
type said struct {
	Constraints []citation
	// Since is what the user has written after that version, oldest first.
	Since []citation
}

// citation is a text with the page that shows where it comes from.
type citation struct {
	Text, Path string
	Message    int // from 1
	Quote      string
}

// said reads the context's conversation if it is stored, and else its traces. Run is the trace that wrote the plan.
func (d *dashboard) said(ctx context.Context, plan plans.Plan, written time.Time, run string) (s said, err error) {
	for _, constraint := range plan.Constraints {
		c := citation{Text: constraint.Text}
		if constraint.Message != nil && run != "" {
			c.Message, c.Path = *constraint.Message+1, "runs/"+run
		}
		s.Constraints = append(s.Constraints, c)
	}
	if plan.Conversation == "" {
		return s, nil
	}
	stored, err := d.svc.Conversation(ctx)
	if errors.Is(err, journal.ErrNotFound) {
		s.Since, err = d.tracedSince(ctx, plan, written)
		return s, err
	}
	for i, c := range s.Constraints {
		if c.Message > 0 && c.Message <= len(stored.Entries) {
			s.Constraints[i].Path, s.Constraints[i].Quote = messagePath(plan, c.Message-1), stored.Entries[c.Message-1].Text
		}
	}
	for i, entry := range stored.Entries {
		if entry.Role == runtime.RoleUser && entry.Time.After(written) {
			s.Since = append(s.Since, citation{Text: entry.Text, Path: messagePath(plan, i)})
		}
	}
	s.Since = s.Since[max(len(s.Since)-turnsPerPage, 0):]
	return s, err
}

func (d *dashboard) tracedSince(ctx context.Context, plan plans.Plan, written time.Time) (since []citation, _ error) {
	runs, _, err := d.traces.List(ctx, traces.Query{Conversation: plan.Conversation})
	for _, run := range slices.Backward(runs) {
		if !run.InExecution && run.User == plan.User && run.Started.After(written) {
			since = append(since, citation{Text: run.Title, Path: "runs/" + run.ID})
		}
	}
	return since, err
}
