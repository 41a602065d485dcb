package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// Why a turn is not admitted. Both come inside an [OverloadError].
var (
	ErrRateLimited = errors.New("too many requests from this user")
	ErrBusy        = errors.New("too many turns are running")
)

// OverloadError refuses a turn that may be tried again later.
type OverloadError struct {
	error
	RetryAfter time.Duration
}

func (e *OverloadError) Unwrap() error { return e.error }

// admission keeps this process's limits, and knows its running turns.
type admission struct {
	perMinute, maxActive int

	mu      sync.Mutex
	users   map[string]*rate.Limiter
	sweepAt int
	active  map[*seat]struct{}
}

// seat is a running turn.
type seat struct {
	scope  journal.Scope
	cancel context.CancelFunc
	left   chan struct{}
}

func newAdmission(limits LimitsConfig) (*admission, error) {
	if limits.RequestsPerMinute < 0 || limits.ActiveTurns < 0 {
		return nil, errors.New("limits: requests_per_minute and active_turns must be positive")
	}
	return &admission{
		perMinute: cmp.Or(limits.RequestsPerMinute, 1200), maxActive: cmp.Or(limits.ActiveTurns, 4096),
		users: map[string]*rate.Limiter{}, active: map[*seat]struct{}{},
	}, nil
}

// allow counts a request against the limits. Callers with no user id are strangers to each other, and share no rate.
func (a *admission) allow(scope journal.Scope) error {
	if len(a.active) >= a.maxActive {
		return &OverloadError{fmt.Errorf("%w: the limit is %d (limits.active_turns)", ErrBusy, a.maxActive), time.Second}
	} else if scope.User == "" {
		return nil
	}
	if len(a.users) >= a.sweepAt {
		maps.DeleteFunc(a.users, func(_ string, l *rate.Limiter) bool { return l.Tokens() >= float64(a.perMinute) })
		a.sweepAt = 2*len(a.users) + 1024
	}
	user := journal.Hash(scope.Tenant, scope.User)
	if a.users[user] == nil {
		a.users[user] = rate.NewLimiter(rate.Limit(a.perMinute)/60, a.perMinute)
	}
	if !a.users[user].Allow() {
		refusal := fmt.Errorf("%w: the limit is %d a minute (limits.requests_per_minute)", ErrRateLimited, a.perMinute)
		return &OverloadError{refusal, max(time.Minute/time.Duration(a.perMinute), time.Second)}
	}
	return nil
}

// check admits a message whose turn will run later, perhaps elsewhere.
func (a *admission) check(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.allow(journal.ScopeOf(ctx))
}

// admit returns a turn that holds a seat until it has run, or ctx ends.
func (a *admission) admit(ctx context.Context, start func(context.Context) Turn) (Turn, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.allow(journal.ScopeOf(ctx)); err != nil {
		return nil, err
	}
	seated, leave := a.seat(ctx)
	unwatch := context.AfterFunc(ctx, leave)
	return func(yield func(runtime.Event, error) bool) {
		unwatch()
		defer leave()
		start(seated)(yield)
	}, nil
}

// enter seats the turn of a message that was admitted earlier.
func (a *admission) enter(ctx context.Context) (_ context.Context, leave func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.seat(ctx)
}

func (a *admission) seat(ctx context.Context) (_ context.Context, leave func()) {
	s := &seat{scope: journal.ScopeOf(ctx), left: make(chan struct{})}
	ctx, s.cancel = context.WithCancel(ctx)
	a.active[s] = struct{}{}
	return ctx, sync.OnceFunc(func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.active, s)
		s.cancel()
		close(s.left)
	})
}

// evict cancels the turns that pattern covers, and waits for them until ctx ends.
func (a *admission) evict(ctx context.Context, pattern journal.Key) {
	var evicted []*seat
	a.mu.Lock()
	for s := range a.active {
		if pattern.Matches(s.scope.Key(pattern.Stream, "")) {
			s.cancel()
			evicted = append(evicted, s)
		}
	}
	a.mu.Unlock()
	for _, s := range evicted {
		select {
		case <-s.left:
		case <-ctx.Done():
		}
	}
}
