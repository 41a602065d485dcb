package wire

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/modelerr"
)

const (
	firstBackoff = 400 * time.Millisecond
	// maxBackoff is the longest that a call waits between attempts. Asked for more, it fails with RetryAfter set.
	maxBackoff   = 30 * time.Second
	maxStepDowns = 6
)

// Endpoint is where and how a model is reached.
type Endpoint struct {
	Name   string
	Format Format
	URL    *url.URL
	Header http.Header
	// Key is kept out of errors. KeyAdvice and DownAdvice say what to do if it is refused, or if nothing answers.
	Key, KeyAdvice, DownAdvice string

	HTTP        *http.Client
	Retries     int
	IdleTimeout time.Duration
	Thinking    runtime.Thinking
	Window      int
	Guided      bool
}

// Client is a [runtime.Model] that speaks one format to one endpoint, and remembers what that has refused.
type Client struct {
	Endpoint
	dialect atomic.Pointer[Dialect]
	window  atomic.Int64
}

// NewClient returns a client. It does no I/O.
func NewClient(endpoint Endpoint, dialect Dialect) *Client {
	c := &Client{Endpoint: endpoint}
	c.HTTP = confined(endpoint.HTTP)
	c.dialect.Store(&dialect)
	c.window.Store(int64(endpoint.Window))
	return c
}

// Info implements [runtime.Model].
func (c *Client) Info(context.Context) runtime.ModelInfo {
	d := c.dialect.Load()
	return runtime.ModelInfo{
		Name: c.Name, ContextWindow: int(c.window.Load()), Thinking: c.Thinking,
		ThinksNatively: d.ThinksNatively, FormatWithTools: d.FormatWithTools, Guided: c.Guided,
	}
}

// Generate implements [runtime.Model].
func (c *Client) Generate(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	known := c.dialect.Load()
	dialect := known
	for retries, stepDowns := 0, 0; ; {
		reply, fault := c.attempt(ctx, request, dialect, stream)
		if fault == nil {
			c.remember(known, dialect)
			return reply, nil
		}
		if err := ctx.Err(); err != nil {
			return reply, err
		}
		fault.classify()
		if reply.Text != "" { // another attempt would say it again
			return reply, c.explain(fault, request, &reply)
		}
		if next := dialect.stepDown(request, fault); next != nil && stepDowns < maxStepDowns {
			dialect, stepDowns = next, stepDowns+1
			continue
		}
		if fault.final || !runtime.Retryable(fault.Kind) || retries >= c.Retries || fault.retryAfter > maxBackoff {
			return reply, c.explain(fault, request, &reply)
		}
		if !pause(ctx, backoff(retries, fault.retryAfter)) {
			return reply, cmp.Or(ctx.Err(), c.explain(fault, request, &reply))
		}
		retries++
	}
}

// remember keeps a step down only once it has worked, so that an error which was misread costs nothing later.
func (c *Client) remember(known, worked *Dialect) {
	if worked != known {
		kept := *worked
		kept.Origin = known.Origin
		c.dialect.CompareAndSwap(known, &kept)
	}
}

func backoff(retries int, asked time.Duration) time.Duration {
	if asked > 0 {
		return asked + rand.N(asked/4+1)
	}
	most := min(firstBackoff<<min(retries, 8), maxBackoff)
	return most/2 + rand.N(most/2)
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
	message := modelerr.Scrub(fault.Message, c.Key, private...)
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
