// Package erasure decides what to erase, on request or because it is past its retention. The bus does the erasing.
package erasure

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/approval"
	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/service/traces"
)

// stopTimeout is how long an erasure waits for running work to stop.
const stopTimeout = 5 * time.Second

// Eraser is safe for concurrent use.
type Eraser struct {
	Bus           *bus.Bus
	Recorder      *traces.Recorder
	Plans         *plans.Store
	Executor      *executor.Executor
	Conversations *memory.Conversations
	Approvals     approval.Inbox
	// Evict cancels this process's turns that a pattern covers, and waits for them until ctx ends.
	Evict func(ctx context.Context, pattern journal.Key)
	// Memory says that each user's prompts quote their other conversations.
	Memory bool

	signedIn sync.Map // stream → *journal.Index[string]: see [Eraser.usersOf]
}

// Watch has the erasures of other processes stop this one's turns too.
func (e *Eraser) Watch() error {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	return e.Bus.OnErasure(func(patterns []journal.Key) {
		for _, pattern := range patterns {
			if pattern.Stream == "" {
				e.Evict(now, pattern)
			}
		}
	})
}

// Erase erases the context's conversation or, if it names only a user, that user.
func (e *Eraser) Erase(ctx context.Context) error {
	caller := journal.ScopeOf(ctx)
	if caller.User == "" && caller.Conversation == "" {
		return fmt.Errorf("%w erasure: name a user or a conversation", journal.ErrInvalid)
	}
	if err := e.Recorder.Flush(ctx); err != nil {
		return err
	}
	owners, left, err := e.owners(ctx, caller)
	if err != nil {
		return err
	}
	// An erasure that has begun should not end halfway because its caller has gone.
	ctx = context.WithoutCancel(ctx)
	if len(owners) == 0 {
		// A turn that has stored nothing yet may be running, and traces that have aged out may be in a file.
		if err := e.erase(ctx, []journal.Scope{caller}, nil); err != nil {
			return err
		}
		return fmt.Errorf("data %w, so nothing was erased: check the id, and name the user if the conversation has one", journal.ErrNotFound)
	}
	if err := e.erase(ctx, owners, e.echoes(owners[len(owners)-1])); err != nil || !left {
		return err
	}
	return &Remains{Left: []string{"what a signed-in user wrote under this conversation's id: name that user to erase it"}}
}

// echoes returns the traces of the user's other conversations, into whose prompts memory has copied this one.
func (e *Eraser) echoes(owner journal.Scope) []journal.Key {
	if owner.Conversation = ""; !e.Memory || owner.User == "" {
		return nil
	}
	return []journal.Key{owner.Owned(bus.TraceStream)}
}

// erase stops the owners' work, and erases all that is theirs and what else is given.
func (e *Eraser) erase(ctx context.Context, owners []journal.Scope, also []journal.Key) error {
	var patterns []journal.Key
	for _, owner := range owners {
		patterns = append(patterns, owner.Owned(""))
		// On a full store nothing can be paused or cancelled. The erasure itself then fences the work.
		if err := e.stop(ctx, owner.Owned("")); err != nil && !errors.Is(err, journal.ErrFull) {
			return err
		}
	}
	if err := e.eraseAll(ctx, slices.Concat(patterns, also)); err != nil {
		return err
	}
	// Work that was slow to stop may have written again.
	var again []journal.Key
	for _, pattern := range patterns {
		if held, err := e.holds(ctx, pattern); err != nil {
			return err
		} else if held {
			again = append(again, pattern)
		}
	}
	return e.eraseAll(ctx, again)
}

func (e *Eraser) eraseAll(ctx context.Context, patterns []journal.Key) error {
	for batch := range slices.Chunk(patterns, bus.MaxErasurePatterns) {
		if err := errors.Join(e.Recorder.Flush(ctx), e.Bus.EraseAll(ctx, batch...)); err != nil {
			return err
		}
	}
	return nil
}

// stop ends the turns and executions that pattern covers.
func (e *Eraser) stop(ctx context.Context, pattern journal.Key) error {
	paused := e.Conversations.Halt(ctx, pattern)
	waiting, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	e.Evict(waiting, pattern)

	pattern.Stream = executor.Stream
	heads := map[journal.Key]journal.Record{}
	for record, err := range e.Bus.Read(ctx, pattern, 0) {
		if err == nil {
			heads[record.Key] = record
		} else if !errors.Is(err, journal.ErrDamaged) {
			return err
		}
	}
	for key, head := range heads {
		if head.Parks() { // it runs nowhere
			continue
		} else if _, err := e.Executor.Cancel(journal.WithScope(ctx, head.Scope), key.ID()); errors.Is(err, journal.ErrFull) {
			return err
		}
		for record, err := range e.Bus.Follow(waiting, key, head.Seq) {
			if err != nil || record.Parks() {
				break
			}
		}
	}
	if errors.Is(paused, journal.ErrUnavailable) {
		return paused
	}
	return nil // a conversation that cannot be read or paused can still be erased
}

// holds reports whether any record matches pattern, in any stream.
func (e *Eraser) holds(ctx context.Context, pattern journal.Key) (bool, error) {
	streams, err := e.streamsWith(ctx, pattern)
	return len(streams) > 0, err
}

func (e *Eraser) streamsWith(ctx context.Context, pattern journal.Key) (found []string, _ error) {
	streams, err := e.Bus.Streams(ctx)
	for _, pattern.Stream = range streams {
		for _, err := range e.Bus.Read(ctx, pattern, 0) {
			if err != nil && !errors.Is(err, journal.ErrDamaged) {
				return nil, err
			}
			found = append(found, pattern.Stream)
			break
		}
	}
	return found, err
}
