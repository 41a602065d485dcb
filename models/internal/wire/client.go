package wire

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/modelerr"
)

const (
	firstBackoff = 300 * time.Millisecond
	// maxBackoff is the longest that a call waits between attempts. Asked for more, it fails with RetryAfter set.
	maxBackoff   = 30 * time.Second
	maxStepDowns = 10
)

// Endpoint is where and how a model is reached.
type Endpoint struct {
	Name   string
	Header http.Header
	// Key is kept out of errors. KeyAdvice and DownAdvice say what to do if it is refused, or if nothing answers.
	Key, KeyAdvice, DownAdvice string
	// Credential, if set, gives each request a key for its KeyHeader.
	Credential func(context.Context) (string, error)
	KeyHeader  string

	HTTP    *http.Client
	Retries int
	// IdleTimeout bounds the time without progress and SilenceTimeout, if set, the time without even a keep-alive.
	IdleTimeout, SilenceTimeout time.Duration

	Thinking runtime.Thinking
	Window   int
	Guided   bool
	// OpensThought, if set, is asked once, after the first reply. That one is held back anyway, and shows that the model is loaded.
	OpensThought func(context.Context, *Client) bool
}

// Client is a [runtime.Model] that speaks one format to one endpoint, and remembers what that has refused.
type Client struct {
	Endpoint
	dialect atomic.Pointer[Dialect]
	window  atomic.Int64
	asked   sync.Once
	opens   atomic.Bool
}

// NewClient returns a client. It does no I/O.
func NewClient(endpoint Endpoint, dialect Dialect) *Client {
	c := &Client{Endpoint: endpoint}
	c.HTTP = confined(endpoint.HTTP)
	dialect.refusals, _ = lru.New[key, refusal](maxRefusals) // fails only for a size under 1
	c.dialect.Store(&dialect)
	c.window.Store(int64(endpoint.Window))
	return c
}

// Info implements [runtime.Model].
func (c *Client) Info(context.Context) runtime.ModelInfo {
	d, thinking := c.dialect.Load(), c.Thinking
	if c.opens.Load() {
		thinking = runtime.ThinkingSometimesUnopened
	}
	return runtime.ModelInfo{
		Name: c.Name, ContextWindow: int(c.window.Load()), Thinking: thinking,
		ThinksNatively: d.ThinksNatively, FormatWithTools: d.FormatWithTools, Guided: c.Guided,
	}
}

// Generate implements [runtime.Model].
func (c *Client) Generate(ctx context.Context, request *runtime.Request, stream func(string)) (reply runtime.Reply, _ error) {
	known := c.dialect.Load()
	first := known.recall(ctx, request)
	dialect := first
	waits := backoff.ExponentialBackOff{InitialInterval: firstBackoff, RandomizationFactor: 1.0 / 3, Multiplier: 2, MaxInterval: maxBackoff * 3 / 4}
	for retries, stepDowns := 0, 0; ; {
		fault := c.attempt(ctx, request, dialect, stream, &reply)
		if fault == nil {
			if dialect != first {
				c.remember(ctx, request, known, dialect)
			}
			if c.OpensThought != nil {
				c.asked.Do(func() { c.opens.Store(c.OpensThought(context.WithoutCancel(ctx), c)) })
			}
			return reply, nil
		}
		if err := ctx.Err(); err != nil {
			return reply, err
		}
		fault.classify()
		if reply.Text != "" { // another attempt would say it again
			return reply, c.explain(fault, request, &reply)
		}
		if next := c.amend(ctx, dialect, request, fault); next != nil && stepDowns < maxStepDowns {
			dialect, stepDowns = next, stepDowns+1
			continue
		}
		if !fault.retryable() || retries >= c.Retries {
			return reply, c.explain(fault, request, &reply)
		}
		wait := waits.NextBackOff()
		if fault.retryAfter > 0 {
			wait = fault.retryAfter + rand.N(fault.retryAfter/4+1)
		}
		if !pause(ctx, wait) {
			return reply, cmp.Or(ctx.Err(), c.explain(fault, request, &reply))
		}
		retries++
	}
}

// amend returns the dialect in which to try again at once, or nil.
func (c *Client) amend(ctx context.Context, d *Dialect, request *runtime.Request, fault *Fault) *Dialect {
	switch {
	case fault.badSample():
		return nil
	case errors.Is(fault.Kind, runtime.ErrAuth) && !d.renewed && c.renewed(ctx, fault.key):
		next := *d
		next.renewed = true
		return &next
	}
	if next := d.stepDown(request, fault); next != nil {
		return next
	}
	return d.omit(request, fault)
}

// pause reports whether the whole wait passed. It does not start one that would outlast the context.
func pause(ctx context.Context, wait time.Duration) bool {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < wait {
		return false
	}
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}

// explain turns a fault into an error that is safe to show, and learns the window if it names one.
func (c *Client) explain(fault *Fault, request *runtime.Request, reply *runtime.Reply) error {
	private := []string{reply.Reasoning, reply.Text}
	for _, m := range request.Messages {
		if m.State != nil {
			_, reasoning := splitState(m.State)
			private = append(private, string(reasoning))
		}
	}
	if errors.Is(fault.Kind, runtime.ErrAuth) {
		fault.advice = c.KeyAdvice
	}
	message := modelerr.Scrub(fault.Message, fault.key, private...)
	if message != "" && fault.advice != "" {
		message = strings.TrimSuffix(message, ".") + "; "
	}
	if fault.window > 0 && (c.Window == 0 || fault.window < c.Window) {
		c.window.Store(int64(fault.window))
	}
	return &runtime.ModelError{
		Kind: fault.Kind, Model: c.Name, Message: message + fault.advice, Cause: fault.cause,
		Status: fault.status, RetryAfter: fault.retryAfter, Window: fault.window,
	}
}
