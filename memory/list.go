package memory

import (
	"context"
	"time"

	"github.com/deputy/deputy/journal"
)

// Query selects a page of conversations.
type Query struct {
	// Paused keeps only those that staff have, or should take.
	Paused bool
	Limit  int    // the default is 50, and the most is 200
	Cursor string // the Next of the page before
}

// Page is some conversations, the most recently begun first.
type Page struct {
	Conversations []Summary `json:"conversations"`
	Next          string    `json:"next"` // empty on the last page
}

// Summary describes a conversation.
type Summary struct {
	ID        string    `json:"id"`
	User      string    `json:"user,omitzero"`
	UpdatedAt time.Time `json:"updatedAt"`
	Paused    bool      `json:"paused"`
	Takeover  *Takeover `json:"takeover,omitzero"`
}

// listed is what the index knows of a conversation.
type listed struct{ paused bool }

func list(entry *journal.Entry[listed], record journal.Record) (keep bool, err error) {
	switch state := &entry.Value; {
	case record.Kind == kindReplied:
		err = decode(record, func(_ journal.Record, r replied) { state.paused = r.HandOff != nil })
	default:
		state.paused = takesOver(record) || state.paused && record.Kind != kindResumed
	}
	return true, err
}

// List returns a page of the conversations in the caller's reach. The first call reads the whole stream to build an index.
func (c *Conversations) List(ctx context.Context, query Query) (Page, error) {
	page, err := journal.List(ctx, &c.index, journal.Query[listed]{
		Within: journal.ScopeOf(ctx).Reach(ConversationStream), Limit: query.Limit, Cursor: query.Cursor,
		Match: func(state listed) bool { return state.paused || !query.Paused },
	}, func(entry journal.Entry[listed], head journal.Record) (summary Summary, err error) {
		if summary = (Summary{ID: head.Scope.Conversation, User: head.Scope.User, UpdatedAt: head.Time}); entry.Value.paused {
			err = c.read(journal.WithScope(ctx, head.Scope), func(v *view) error {
				summary.Paused, summary.Takeover = v.takeover != nil, v.takeover
				return nil
			})
		}
		return summary, err
	})
	return Page{page.Items, page.Next}, err
}
