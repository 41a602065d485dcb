package service

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/journal"
)

// haltPatience is how long an erasure waits for running work to stop.
const haltPatience = 5 * time.Second

// Erase destroys all that is stored of the context's conversation or, if it names only a user,
// of that user: messages, plans, memory, executions, recorded calls and traces. Their running
// turns and executions are stopped first. If nothing was stored, it is [journal.ErrNotFound].
func (s *Service) Erase(ctx context.Context) (err error) {
	scope := journal.ScopeOf(ctx)
	if scope.User == "" && scope.Conversation == "" {
		return fmt.Errorf("%w erasure: name a user or a conversation", journal.ErrInvalid)
	} else if scope.Conversation != "" {
		if ctx, err = s.locate(ctx); err != nil {
			return err
		}
	}
	pattern := journal.ScopeOf(ctx).Owned("")
	found, err := s.holds(ctx, pattern)
	if err != nil {
		return err
	}
	// An erasure that has begun should not end halfway because its caller has gone.
	ctx = context.WithoutCancel(ctx)
	if err := s.erase(ctx, pattern); err != nil {
		return err
	} else if !found {
		return fmt.Errorf("data %w, so nothing was erased: check the id, and name the user if the conversation has one", journal.ErrNotFound)
	}
	return s.eraseEchoes(ctx, journal.ScopeOf(ctx))
}

// eraseEchoes erases the traces of the user's other conversations, into whose prompts memory has copied this one.
func (s *Service) eraseEchoes(ctx context.Context, owner journal.Scope) error {
	if s.notes == nil || owner.User == "" || owner.Conversation == "" {
		return nil
	}
	owner.Conversation = ""
	return s.bus.Erase(ctx, owner.Owned(bus.TraceStream))
}

func (s *Service) holds(ctx context.Context, pattern journal.Key) (bool, error) {
	if err := s.recorder.Flush(ctx); err != nil {
		return false, err
	}
	streams, err := s.bus.Streams(ctx)
	for _, pattern.Stream = range streams {
		for _, err := range s.bus.Read(ctx, pattern, 0) {
			return err == nil, err
		}
	}
	return false, err
}

func (s *Service) erase(ctx context.Context, pattern journal.Key) error {
	return s.conversations.Halt(ctx, pattern, func() error {
		waiting, cancel := context.WithTimeout(ctx, haltPatience)
		defer cancel()
		s.admission.evict(waiting, pattern)
		if err := s.haltExecutions(ctx, pattern); err != nil {
			return err
		}
		// The second pass takes what the stopped work wrote on its way out, into a stream that the first had done.
		for range 2 {
			if err := errors.Join(s.recorder.Flush(ctx), s.bus.Erase(ctx, pattern)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Service) haltExecutions(ctx context.Context, pattern journal.Key) error {
	pattern.Stream = executor.Stream
	heads, finished := map[journal.Key]journal.Record{}, map[journal.Key]bool{}
	for record, err := range s.bus.Read(ctx, pattern, 0) {
		if err != nil {
			return err
		}
		heads[record.Key], finished[record.Key] = record, finished[record.Key] || record.Kind == executor.KindFinished
	}
	waiting, cancel := context.WithTimeout(ctx, haltPatience)
	defer cancel()
	for key, head := range heads {
		// One that is parked runs nowhere. A partly erased one cannot be read, and its worker is fenced.
		if head.Parks() {
			continue
		} else if !finished[key] {
			_, _ = s.executor.Cancel(journal.WithScope(ctx, head.Scope), key.ID())
		}
		for record, err := range s.bus.Follow(waiting, key, head.Seq) {
			if err != nil || record.Parks() {
				break
			}
		}
	}
	return nil
}

// Age is a length of time that a config file gives in days, as "30d", or as a [time.Duration].
type Age time.Duration

// UnmarshalText refuses an age under a second, which is likelier a slip than a wish.
func (a *Age) UnmarshalText(text []byte) error {
	age, err := time.ParseDuration(string(text))
	if count, inDays := strings.CutSuffix(string(text), "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16)
		age = time.Duration(days) * 24 * time.Hour
	}
	if *a = Age(age); err != nil || age < time.Second {
		return fmt.Errorf("%q is not an age such as 30d or 12h", text)
	}
	return nil
}

func (s *Service) retain(ctx context.Context) error {
	for {
		if err := s.Expire(ctx, time.Now().Add(-s.retention)); err != nil && ctx.Err() == nil {
			s.logger.WarnContext(ctx, "could not erase what is past its retention", "error", err)
		}
		select {
		case <-time.After(min(s.retention/10, time.Hour)):
		case <-ctx.Done():
			return nil
		}
	}
}

// Expire erases, in every tenant, each conversation in which nothing has happened
// since cutoff, and each thing outside a conversation that has not changed since then.
func (s *Service) Expire(ctx context.Context, cutoff time.Time) error {
	streams, err := s.bus.Streams(ctx)
	if err != nil {
		return err
	}
	fresh, owners, cursors := map[journal.Key]bool{}, map[journal.Key]journal.Scope{}, map[string]uint64{}
	catchUp := func() error {
		for _, stream := range streams {
			for record, err := range s.bus.Read(ctx, journal.Key{Stream: stream}, cursors[stream]) {
				if err != nil {
					return err
				}
				unit := record.Key
				if whole := record.Scope.Owned(""); record.Scope.Conversation != "" && whole.Matches(unit) {
					unit, owners[whole] = whole, record.Scope
				}
				fresh[unit], cursors[stream] = fresh[unit] || record.Time.After(cutoff), record.Seq
			}
		}
		return nil
	}
	if err := catchUp(); err != nil {
		return err
	}
	for unit := range fresh {
		if fresh[unit] {
			continue
		}
		switch err = catchUp(); { // the customer may have come back meanwhile
		case err != nil || fresh[unit]:
		case unit.Stream == "":
			err = errors.Join(s.erase(ctx, unit), s.eraseEchoes(ctx, owners[unit]))
		default:
			err = s.bus.Erase(ctx, unit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
