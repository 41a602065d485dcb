package memory

import (
	"context"
	"errors"
	"slices"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// recentStream is the journal stream of the last turns of each conversation.
const recentStream = "recent"

const (
	recentConversations = 3
	recentMessages      = 6
	recentLength        = 400
)

// Line is a message of a recent turn, shortened.
type Line struct {
	Role runtime.Role `json:"role"`
	Text string       `json:"text"`
}

// recency is the key that lists a user's newest conversations. It holds only the ids of their keys, which are hashes.
func recency(scope journal.Scope) journal.Key {
	scope.Conversation = ""
	return scope.Key(recentStream, "order")
}

func decodeHead[T any](head journal.Record) (data T, err error) {
	if head.Seq != 0 {
		err = head.Decode(&data)
	}
	return data, err
}

// Record keeps the end of the context's conversation, given with its newest
// reply, for the user's other conversations. Without both ids it does nothing.
func (n *Notes) Record(ctx context.Context, history []runtime.Message) error {
	scope := journal.ScopeOf(ctx)
	if scope.User == "" || scope.Conversation == "" {
		return nil
	}
	var lines []Line
	for _, m := range slices.Backward(history) {
		if len(lines) == recentMessages {
			break
		} else if m.Text != "" && (m.Role == runtime.RoleUser || m.Role == runtime.RoleAssistant) {
			lines = slices.Insert(lines, 0, Line{m.Role, oneLine(m.Text, recentLength)})
		}
	}
	key := scope.Key(recentStream, "turns")
	if _, err := journal.Update(ctx, n.log, key, func(journal.Record) (journal.Record, error) { return journal.NewRecord("memory:turns", lines) }); err != nil {
		return err
	}
	owner := journal.WithScope(ctx, journal.Scope{Tenant: scope.Tenant, User: scope.User})
	_, err := journal.Update(owner, n.log, recency(scope), func(head journal.Record) (journal.Record, error) {
		ids, err := decodeHead[[]string](head)
		if err != nil {
			return head, err
		} else if slices.Index(ids, key.ID()) == 0 {
			return head, errNothingDone
		}
		ids = slices.Insert(slices.DeleteFunc(ids, func(id string) bool { return id == key.ID() }), 0, key.ID())
		return journal.NewRecord("memory:order", ids[:min(len(ids), recentConversations+1)])
	})
	if errors.Is(err, errNothingDone) {
		return nil
	}
	return err
}

// Recent returns the last turns of the user's other conversations, the newest conversation first.
func (n *Notes) Recent(ctx context.Context) (conversations [][]Line, _ error) {
	scope := journal.ScopeOf(ctx)
	if scope.User == "" || scope.Conversation == "" {
		return nil, nil
	}
	head, err := n.log.Head(ctx, recency(scope))
	if err != nil {
		return nil, err
	}
	ids, err := decodeHead[[]string](head)
	if err != nil {
		return nil, err
	}
	own := scope.Key(recentStream, "turns").ID()
	for _, id := range ids {
		if id == own || len(conversations) == recentConversations {
			continue
		}
		key, err := scope.Find(recentStream, id)
		if err == nil {
			head, err = n.log.Head(ctx, key)
		}
		if err == nil && head.Seq != 0 { // else it was erased
			err = decode(head, func(_ journal.Record, lines []Line) { conversations = append(conversations, lines) })
		}
		if err != nil {
			return nil, err
		}
	}
	return conversations, nil
}
