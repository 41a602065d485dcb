package erasure

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/deputy/deputy/journal"
)

// owners returns the scopes that hold what a caller asks to erase, with the user's last, and whether
// some is out of the caller's reach. A guest who signs in midway leaves one conversation under two owners.
func (e *Eraser) owners(ctx context.Context, caller journal.Scope) (owners []journal.Scope, left bool, err error) {
	named := journal.Scope{Tenant: caller.Tenant, User: caller.User, Conversation: caller.Conversation}
	conversations := []string{caller.Conversation}
	if caller.User == "" {
		switch users, err := e.usersOf(ctx, caller); {
		case err != nil:
			return nil, false, err
		case !caller.Operator:
			left = len(users) > 0
		case len(users) > 1:
			return nil, false, fmt.Errorf("%w request: several users have a conversation with this id, so name the user", journal.ErrInvalid)
		case len(users) == 1:
			named.User = users[0]
		}
	}
	if held, err := e.holds(ctx, named.Owned("")); err != nil || !held {
		return nil, false, err
	} else if named.User == "" {
		return []journal.Scope{named}, left, nil
	}
	if caller.Conversation == "" {
		if conversations, err = e.conversationsOf(ctx, named); err != nil {
			return nil, false, err
		}
	}
	for _, id := range conversations {
		guest := journal.Scope{Tenant: caller.Tenant, Conversation: id}
		if held, err := e.holds(ctx, guest.Owned("")); err != nil {
			return nil, false, err
		} else if held {
			owners = append(owners, guest)
		}
	}
	return append(owners, named), false, nil
}

// conversationsOf returns the ids of a user's conversations, whoever keeps their history.
func (e *Eraser) conversationsOf(ctx context.Context, user journal.Scope) ([]string, error) {
	ids := map[string]bool{}
	streams, err := e.Bus.Streams(ctx)
	for _, stream := range streams {
		for record, err := range e.Bus.Read(ctx, user.Owned(stream), 0) {
			if err != nil && !errors.Is(err, journal.ErrDamaged) {
				return nil, err
			} else if record.Scope.Conversation != "" {
				ids[record.Scope.Conversation] = true
			}
		}
	}
	return slices.Collect(maps.Keys(ids)), err
}

// usersOf returns the users who have anything under the id of the scope's conversation.
// No subject has that id alone, so the first call reads the whole store to build an index.
func (e *Eraser) usersOf(ctx context.Context, scope journal.Scope) ([]string, error) {
	streams, err := e.Bus.Streams(ctx)
	if err != nil {
		return nil, err
	}
	users, id := map[string]bool{}, journal.Hash(scope.Conversation)
	scope.Operator = true
	for _, stream := range streams {
		index, _ := e.signedIn.LoadOrStore(stream, &journal.Index[string]{Log: e.Bus, Pattern: journal.Key{Stream: stream}, Apply: noteConversation})
		var seqs []uint64
		if err := index.(*journal.Index[string]).Each(ctx, scope.Reach(stream), func(entry journal.Entry[string]) {
			if entry.Value == id {
				seqs = append(seqs, entry.Last)
			}
		}); err != nil {
			return nil, err
		}
		records, err := e.Bus.Get(ctx, stream, seqs...)
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			users[record.Scope.User] = true
		}
	}
	return slices.Collect(maps.Keys(users)), nil
}

func noteConversation(entry *journal.Entry[string], record journal.Record) (keep bool, _ error) {
	entry.Value = journal.Hash(record.Scope.Conversation)
	return record.Scope.User != "" && record.Scope.Conversation != "", nil
}
