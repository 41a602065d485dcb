// Package admission keeps a process's limits on turns, and knows those that are running.
package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// Why a turn is not admitted. Both come inside an [OverloadError].
var (
	ErrRateLimited = errors.New("too many requests")
	ErrBusy        = errors.New("too many turns are running")
)

// OverloadError refuses a turn that may be tried again later.
type OverloadError struct {
	error
	RetryAfter time.Duration
}

func (e *OverloadError) Unwrap() error { return e.error }

// Limits are those of the config file. Zero stands for the default.
type Limits struct{ RequestsPerMinute, KeyRequestsPerMinute, ActiveTurns int }

// Controller is safe for concurrent use.
type Controller struct {
	maxActive int

	mu             sync.Mutex
	users, clients rates
	active         map[*slot]struct{}
}

// slot is held by a running turn.
type slot struct {
	scope    journal.Scope
	cancel   context.CancelFunc
	released chan struct{}
}

// Turn runs when it is ranged over.
type Turn = iter.Seq2[runtime.Event, error]

// New returns a controller with no turns running.
func New(limits Limits) (*Controller, error) {
	if min(limits.RequestsPerMinute, limits.KeyRequestsPerMinute, limits.ActiveTurns) < 0 {
		return nil, errors.New("limits: requests_per_minute, key_requests_per_minute and active_turns must be positive")
	}
	perUser := cmp.Or(limits.RequestsPerMinute, 1200)
	return &Controller{
		maxActive: cmp.Or(limits.ActiveTurns, 4096),
		users:     newRates("requests_per_minute", perUser),
		clients:   newRates("key_requests_per_minute", cmp.Or(limits.KeyRequestsPerMinute, max(60_000, perUser))),
		active:    map[*slot]struct{}{},
	}, nil
}

type clientKey struct{}

// WithClient names the key or address that a request came with. Work without one is the program's own.
func WithClient(ctx context.Context, client string) context.Context {
	return context.WithValue(ctx, clientKey{}, client)
}

// MaxActive is how many turns may run at once.
func (c *Controller) MaxActive() int { return c.maxActive }

// allow counts a request against its user and its client, or against neither.
// A client's requests that name no user count as one user's.
func (c *Controller) allow(ctx context.Context) error {
	if len(c.active) >= c.maxActive {
		return &OverloadError{fmt.Errorf("%w: the limit is %d (limits.active_turns)", ErrBusy, c.maxActive), time.Second}
	}
	scope := journal.ScopeOf(ctx)
	client, _ := ctx.Value(clientKey{}).(string)
	var user, who string
	if scope.User != "" {
		user, who = journal.Hash(scope.Tenant, scope.User), "from this user"
	} else if client != "" {
		user, who = journal.Hash(scope.Tenant, "", client), "with no user id"
	}
	if err := cmp.Or(c.users.check(user, who), c.clients.check(client, "from this key or address")); err != nil {
		return err
	}
	c.users.spend(user)
	c.clients.spend(client)
	return nil
}

// Check admits work that will run later, perhaps elsewhere.
func (c *Controller) Check(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.allow(ctx)
}

// Admit returns a turn that holds a slot until it has run, or ctx ends.
func (c *Controller) Admit(ctx context.Context, start func(context.Context) Turn) (Turn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.allow(ctx); err != nil {
		return nil, err
	}
	running, release := c.acquire(ctx)
	unwatch := context.AfterFunc(ctx, release)
	return func(yield func(runtime.Event, error) bool) {
		unwatch()
		defer release()
		start(running)(yield)
	}, nil
}

// Acquire gives a slot to the turn of a message that was admitted earlier.
func (c *Controller) Acquire(ctx context.Context) (_ context.Context, release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.acquire(ctx)
}

func (c *Controller) acquire(ctx context.Context) (_ context.Context, release func()) {
	s := &slot{scope: journal.ScopeOf(ctx), released: make(chan struct{})}
	ctx, s.cancel = context.WithCancel(ctx)
	c.active[s] = struct{}{}
	return ctx, sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.active, s)
		s.cancel()
		close(s.released)
	})
}

// Evict cancels the turns that pattern covers, and waits for them until ctx ends.
func (c *Controller) Evict(ctx context.Context, pattern journal.Key) {
	var evicted []*slot
	c.mu.Lock()
	for s := range c.active {
		if pattern.Matches(s.scope.Key(pattern.Stream, "")) {
			s.cancel()
			evicted = append(evicted, s)
		}
	}
	c.mu.Unlock()
	for _, s := range evicted {
		select {
		case <-s.released:
		case <-ctx.Done():
		}
	}
}
