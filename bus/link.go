package bus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/url"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/deputy/deputy/journal"
)

const (
	// reconnectGrace is how long after a disconnect calls wait for the server,
	// which covers a takeover. Later in an outage they fail at once.
	reconnectGrace = 2 * time.Second
	attemptTimeout = 3 * time.Second
	// callTimeout outlasts the election of a stream's leader.
	callTimeout = 12 * time.Second
)

var (
	errDisconnected = fmt.Errorf("%w: no connection to NATS", journal.ErrUnavailable)
	errClosed       = fmt.Errorf("%w: the bus is closed", journal.ErrUnavailable)
	errSilent       = fmt.Errorf("%w: NATS does not answer", journal.ErrUnavailable)
	errTryAgain     = errors.New("NATS has not settled the request")
)

// link tracks the connection, so that no call waits for a reply that cannot come.
type link struct {
	open  context.Context // ends when the bus closes
	close context.CancelFunc

	mu      sync.Mutex
	up      context.Context // ends at the next disconnect
	cut     context.CancelFunc
	dropped time.Time

	silent sync.Map // the names of the streams that do not answer: see [retryOn]
}

func newLink() *link {
	l := &link{}
	l.open, l.close = context.WithCancel(context.Background())
	l.up, l.cut = context.WithCancel(l.open)
	return l
}

func (l *link) restore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut()
	l.up, l.cut = context.WithCancel(l.open)
}

func (l *link) drop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.up.Err() == nil {
		l.dropped = time.Now()
	}
	l.cut()
}

func (l *link) state() (up context.Context, dropped time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.up, l.dropped
}

func (l *link) connected() bool {
	up, _ := l.state()
	return up.Err() == nil
}

// degraded reports whether a durable stream has been given up on. That is no election, so no call waits for one.
func (l *link) degraded() bool {
	for stream := range l.silent.Range {
		if stream != TraceStream {
			return true
		}
	}
	return false
}

// retryOn is [retry] for a call to a stream. Once one has given up, as on a cluster
// without a quorum, the others fail at once until the stream answers again.
func retryOn[T any](ctx context.Context, b *Bus, stream string, call func(context.Context) (T, error)) (result T, err error) {
	if _, silent := b.link.silent.Load(stream); silent {
		return result, errSilent
	}
	if result, err = retry(ctx, b.link, call); errors.Is(err, errSilent) {
		if _, known := b.link.silent.LoadOrStore(stream, true); !known {
			go b.awaitAnswer(stream)
		}
	}
	return result, err
}

func (b *Bus) awaitAnswer(stream string) {
	defer b.link.silent.Delete(stream)
	for ticks := time.Tick(250 * time.Millisecond); b.link.open.Err() == nil; <-ticks {
		ctx, cancel := context.WithTimeout(b.link.open, time.Second)
		_, err := b.askLeader(ctx, stream, apiRequest{Seq: math.MaxInt64})
		if cancel(); !passing(err) {
			return
		}
	}
}

// retry repeats call while it fails for a passing reason. It gives up with [journal.ErrUnavailable].
func retry[T any](ctx context.Context, l *link, call func(context.Context) (T, error)) (T, error) {
	var none T
	deadline := time.Now().Add(callTimeout)
	for wait := time.Millisecond; ; wait = min(2*wait, 50*time.Millisecond) {
		up, dropped := l.state()
		switch {
		case ctx.Err() != nil:
			return none, ctx.Err()
		case l.open.Err() != nil:
			return none, errClosed
		case up.Err() == nil:
			result, err := attempt(ctx, up, call)
			if err == nil || !passing(err) {
				return result, err
			}
			if time.Now().After(deadline) || l.degraded() {
				return none, fmt.Errorf("%w: %s", errSilent, err.Error())
			}
		case time.Since(dropped) > reconnectGrace:
			return none, errDisconnected
		}
		select {
		case <-time.After(wait + rand.N(wait)):
		case <-ctx.Done():
		}
	}
}

func attempt[T any](ctx, up context.Context, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	defer context.AfterFunc(up, cancel)()
	return call(ctx)
}

// JetStream's error codes that the client library has no names for.
const (
	codeAccountFull       jetstream.ErrorCode = 10002
	codeClusterNotReady   jetstream.ErrorCode = 10008
	codeServerFull        jetstream.ErrorCode = 10023
	codeSequenceNotFound  jetstream.ErrorCode = 10043
	codeStorageReserved   jetstream.ErrorCode = 10047
	codeDeleteFailed      jetstream.ErrorCode = 10057
	codeStoreFailed       jetstream.ErrorCode = 10077
	codeStreamOffline     jetstream.ErrorCode = 10118
	codeSequenceContended jetstream.ErrorCode = 10164
)

func codeOf(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}

func passing(err error) bool {
	if code := codeOf(err); code != 0 {
		return code == codeClusterNotReady || code == codeStreamOffline
	}
	for _, cause := range []error{
		errTryAgain, context.Canceled, context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders,
		nats.ErrReconnectBufExceeded, nats.ErrConnectionClosed, nats.ErrDisconnected, nats.ErrConnectionReconnecting,
		jetstream.ErrNoStreamResponse,
	} {
		if errors.Is(err, cause) {
			return true
		}
	}
	_, broken := errors.AsType[*net.OpError](err)
	return broken || errors.Is(err, io.ErrClosedPipe)
}

// withoutURL keeps a malformed URL, which may hold a password, out of an error.
func withoutURL(err error) error {
	if _, malformed := errors.AsType[*url.Error](err); malformed {
		return errors.New("the URL is malformed; it should look like nats://host:4222")
	}
	return err
}
