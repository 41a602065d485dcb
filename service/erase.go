package service

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/deputy/deputy/service/internal/erasure"
)

// Remains is the error of an erasure that is done, but has left copies in things that it does not cover. Left names them.
type Remains = erasure.Remains

// Erase destroys all that is stored of the context's conversation or, if it names only a user, of that user: messages,
// plans, memory, executions, recorded calls and traces, also from before they signed in. Their running turns and
// executions are stopped first. If nothing was stored, it is [journal.ErrNotFound]; see also [Remains].
func (s *Service) Erase(ctx context.Context) error { return s.eraser.Erase(ctx) }

// Erase is [plans.Store.Erase] that also takes the traces that can quote the plan. See [Remains] for other copies.
func (p Plans) Erase(ctx context.Context, id string) error { return p.eraser.ErasePlan(ctx, id) }

// Expire erases, in every tenant, each conversation in which nothing has happened since cutoff, and each thing outside a
// conversation that has not changed since then. It spares what waits for a person, and an active user's notes and named plans.
func (s *Service) Expire(ctx context.Context, cutoff time.Time) error {
	return s.eraser.Expire(ctx, cutoff)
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
