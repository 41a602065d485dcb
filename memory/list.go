package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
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

// index holds only hashes and sequences, so it keeps no text of an erased conversation.
type index struct {
	mu      sync.Mutex
	seq     uint64
	entries []*listed // in order of creation
	byKey   map[journal.Key]*listed
}

type listed struct {
	key            journal.Key
	created        uint64
	paused, erased bool
}

func (x *index) add(record journal.Record) error {
	entry := x.byKey[record.Key]
	if entry == nil || record.Position == 1 {
		if entry != nil {
			entry.erased = true // and begun again
		}
		entry = &listed{key: record.Key, created: record.Seq}
		x.entries, x.byKey[record.Key] = append(x.entries, entry), entry
	}
	if record.Kind == kindReplied {
		return decode(record, func(_ journal.Record, r replied) { entry.paused = r.HandOff != nil })
	}
	entry.paused = takesOver(record) || entry.paused && record.Kind != kindResumed
	return nil
}

// find returns the entries that keep accepts, the newest first.
func (x *index) find(ctx context.Context, log journal.Log, keep func(*listed) bool) (found []listed, _ error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for record, err := range log.Read(ctx, journal.Key{Stream: ConversationStream}, x.seq) {
		if err == nil {
			err = x.add(record)
		}
		if err != nil {
			return nil, err
		}
		x.seq = record.Seq
	}
	x.entries = slices.DeleteFunc(x.entries, func(entry *listed) bool { return entry.erased })
	for _, entry := range slices.Backward(x.entries) {
		if keep(entry) {
			found = append(found, *entry)
		}
	}
	return found, nil
}

// drop keeps an erased conversation from being looked up for every later page.
func (x *index) drop(erased listed) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if entry := x.byKey[erased.key]; entry != nil && entry.created == erased.created {
		entry.erased = true
		delete(x.byKey, erased.key)
	}
}

// List returns a page of the conversations in the caller's reach. The first call reads the whole stream to build an index.
func (c *Conversations) List(ctx context.Context, query Query) (Page, error) {
	page, limit := Page{Conversations: []Summary{}}, min(cmp.Or(query.Limit, 50), 200)
	before, err := strconv.ParseUint(cmp.Or(query.Cursor, strconv.Itoa(math.MaxInt)), 10, 64)
	if err != nil || limit < 0 {
		return page, fmt.Errorf("%w query: give a positive limit, and as the cursor the next value of the page before", journal.ErrInvalid)
	}
	reach := journal.ScopeOf(ctx).Reach(ConversationStream)
	found, err := c.index.find(ctx, c.config.Queue, func(entry *listed) bool {
		return entry.created < before && reach.Matches(entry.key) && (entry.paused || !query.Paused)
	})
	for i, entry := range found {
		if len(page.Conversations) == limit {
			page.Next = strconv.FormatUint(found[i-1].created, 10)
			break
		}
		if summary, err := c.summarise(ctx, entry); err == nil {
			page.Conversations = append(page.Conversations, summary)
		} else if errors.Is(err, journal.ErrNotFound) {
			c.index.drop(entry)
		} else {
			return page, err
		}
	}
	return page, err
}

func (c *Conversations) summarise(ctx context.Context, entry listed) (Summary, error) {
	head, err := c.config.Queue.Head(ctx, entry.key)
	summary := Summary{ID: head.Scope.Conversation, User: head.Scope.User, UpdatedAt: head.Time}
	if err != nil || head.Seq == 0 {
		return summary, cmp.Or(err, errNoConversation)
	} else if entry.paused {
		err = c.read(journal.WithScope(ctx, head.Scope), func(v *view) error {
			summary.Paused, summary.Takeover = v.takeover != nil, v.takeover
			return nil
		})
	}
	return summary, err
}
