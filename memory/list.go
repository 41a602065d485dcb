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
	// Delayed keeps only those whose customer waits for a model or a channel that is down. With Paused, it keeps both.
	Delayed bool
	// Trial keeps only those that began with a [Post.Trial].
	Trial  bool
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
	Delay     *Delay    `json:"delay,omitzero"`
}

// listed is what the index knows of a conversation.
type listed struct{ paused, delayed, trial bool }

func list(entry *journal.Entry[listed], record journal.Record) (keep bool, err error) {
	var data struct {
		HandOff *struct{} `json:"handOff"`
		Resumes bool      `json:"resumes"`
		Trial   bool      `json:"trial"`
	}
	state := &entry.Value
	if record.Kind == kindReplied || record.Kind == kindReceived && (state.paused || record.Position == 1) {
		err = record.Decode(&data)
	}
	state.paused = takesOver(record) || data.HandOff != nil || state.paused && record.Kind != kindResumed && !data.Resumes
	state.delayed = record.Kind == kindDelayed || record.Kind == kindUndelivered || state.delayed && !record.Parks()
	state.trial = state.trial || data.Trial
	return true, err
}

func (q Query) matches(state listed) bool {
	return (state.trial || !q.Trial) && (q.Paused && state.paused || q.Delayed && state.delayed || !q.Paused && !q.Delayed)
}

// List returns a page of the conversations in the caller's reach. The first call reads the whole stream to build an index.
func (c *Conversations) List(ctx context.Context, query Query) (Page, error) {
	page, err := journal.List(ctx, &c.index, journal.Query[listed]{
		Within: journal.ScopeOf(ctx).Reach(ConversationStream), Match: query.matches, Limit: query.Limit, Cursor: query.Cursor,
	}, func(entry journal.Entry[listed], head journal.Record) (Summary, error) {
		summary := Summary{ID: head.Scope.Conversation, User: head.Scope.User, UpdatedAt: head.Time}
		if !entry.Value.paused && !entry.Value.delayed {
			return summary, nil
		}
		err := c.read(journal.WithScope(ctx, head.Scope), func(v *view) error {
			summary.Paused, summary.Takeover, summary.Delay = v.takeover != nil, v.takeover, v.holdUp()
			if !query.matches(listed{summary.Paused, summary.Delay != nil, entry.Value.trial}) {
				return errNoConversation
			}
			return nil
		})
		return summary, err
	})
	return Page{page.Items, page.Next}, err
}
