// Package bus keeps the journal on NATS JetStream.
//
// Each record is stored as a CloudEvent, and once stored is also published under
// "<namespace>.events.>". [Connect] reaches an external server; package embedded
// runs one in the process.
package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/deputy/deputy/journal"
)

// Config says which NATS to use, and how.
type Config struct {
	// URL names the server, or several separated by commas. It may hold a user
	// and password, or a token.
	URL string

	// Namespace prefixes streams and subjects. The default is "deputy".
	Namespace string

	CredentialsFile   string // a NATS .creds file
	CAFile            string // the authority that signed the server's certificate
	CertFile, KeyFile string // a client certificate

	// Replicas is the number of copies of a new stream: by default 3 on a cluster, else 1.
	Replicas int

	// TraceBytes and TraceAge cap the trace stream: by default 256 MiB and 7 days.
	// It never gets more than a quarter of the store's size limit.
	TraceBytes int64
	TraceAge   time.Duration
	// KeepTraceCaps leaves the caps of an existing trace stream alone until [Bus.CapTraces], as does setting neither.
	KeepTraceCaps bool

	// Transport takes the place of URL, and is closed with the bus. Package embedded sets it.
	Transport Transport
}

// Transport opens connections to a server that has no URL, and is in no cluster.
type Transport interface {
	nats.InProcessConnProvider
	io.Closer

	// Capacity returns the size limit of the server's store in bytes, or 0 if unknown.
	Capacity() int64
}

// Bus is a [journal.Queue] on JetStream. It is safe for concurrent use, and
// reconnects for as long as it is open.
type Bus struct {
	config    Config
	conn      *nats.Conn
	js        jetstream.JetStream
	link      *link
	tracer    *tracer
	erasures  *erasures
	limits    jetstream.AccountLimits
	full      atomic.Bool
	watchers  sync.WaitGroup
	ensured   sync.Map // stream name → struct{}
	gates     sync.Map // gateID → *gate
	consumers sync.Map // queueID → jetstream.Consumer
	followers atomic.Int64
	closeOnce sync.Once
}

var (
	_ journal.Queue      = (*Bus)(nil)
	_ journal.ErasureLog = (*Bus)(nil)
)

var namespacePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Connect opens a bus on a NATS server of version 2.15 or later, with JetStream enabled.
func Connect(ctx context.Context, config Config) (*Bus, error) {
	config.Namespace = cmp.Or(config.Namespace, "deputy")
	if err := config.check(); err != nil {
		return nil, err
	}
	b := &Bus{config: config, link: newLink()}
	b.erasures = newErasures(b)
	var err error
	if b.conn, err = nats.Connect(config.URL, b.options()...); err != nil {
		return nil, fmt.Errorf("%w: connect to NATS: %w", journal.ErrUnavailable, withoutURL(err))
	}
	if err := b.start(ctx); err != nil {
		b.conn.Close()
		return nil, err
	}
	return b, nil
}

func (c Config) check() error {
	switch {
	case !namespacePattern.MatchString(c.Namespace):
		return fmt.Errorf("%w NATS namespace %.80q: use 1 to 64 letters, digits, _ and -", journal.ErrInvalid, c.Namespace)
	case c.URL == "" && c.Transport == nil:
		return fmt.Errorf("%w NATS config: URL is empty", journal.ErrInvalid)
	case c.TraceBytes < 0 || c.TraceAge < 0:
		return fmt.Errorf("%w NATS config: TraceBytes and TraceAge cannot be negative", journal.ErrInvalid)
	}
	return nil
}

func (b *Bus) options() []nats.Option {
	options := []nats.Option{
		nats.Name("deputy"),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.CustomReconnectDelay(func(attempts int) time.Duration { return time.Duration(min(attempts, 20)) * 25 * time.Millisecond }),
		nats.ReconnectBufSize(-1), // a write that was reported as failed must not go out later
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { slog.Debug("NATS connection", "error", err) }),
		nats.DisconnectErrHandler(func(*nats.Conn, error) { b.link.drop() }),
		nats.ReconnectHandler(func(*nats.Conn) {
			b.link.restore()
			b.erasures.signal() // the process that was lost may have left one unfinished
		}),
	}
	c := b.config
	if c.Transport != nil {
		options = append(options, nats.InProcessServer(c.Transport), nats.PingInterval(5*time.Second))
	} else {
		// A server that is frozen or cut off closes no socket. This finds it out within four seconds.
		options = append(options, nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3), nats.FlusherTimeout(attemptTimeout))
	}
	if c.CredentialsFile != "" {
		options = append(options, nats.UserCredentials(c.CredentialsFile))
	}
	if c.CAFile != "" {
		options = append(options, nats.RootCAs(c.CAFile))
	}
	if c.CertFile != "" || c.KeyFile != "" {
		options = append(options, nats.ClientCert(c.CertFile, c.KeyFile))
	}
	return options
}

func (b *Bus) start(ctx context.Context) (err error) {
	version := b.conn.ConnectedServerVersion()
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil || major < 2 || major == 2 && minor < 15 {
		return fmt.Errorf("the NATS server is version %s, and Deputy needs 2.15 or later: upgrade it, or use the embedded one", version)
	}
	if b.js, err = jetstream.New(b.conn, jetstream.WithPublishAsyncTimeout(attemptTimeout)); err != nil {
		return err
	}
	account, err := retry(ctx, b.link, b.js.AccountInfo)
	if errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
		return fmt.Errorf("start the NATS server with --jetstream: %w", err)
	} else if err != nil {
		return err
	}
	if b.conn.ConnectedClusterName() != "" {
		b.config.Replicas = cmp.Or(b.config.Replicas, 3)
	}
	b.limits = b.tierOf(account).Limits
	if err := b.erasures.start(ctx); err != nil {
		return err
	}
	b.watchUsage(account)
	b.tracer = startTracer(b)
	return nil
}

// Conn returns the connection, for subscribing to events. Do not close it.
func (b *Bus) Conn() *nats.Conn { return b.conn }

// Connected reports whether the server can be reached now, and no durable stream has stopped answering.
func (b *Bus) Connected() bool { return b.link.connected() && !b.link.degraded() }

// Close sends the traces that are waiting, for a short while, and disconnects.
func (b *Bus) Close() (err error) {
	b.closeOnce.Do(func() {
		b.tracer.stop()
		b.link.close()
		b.watchers.Wait()
		b.conn.Close()
		if b.config.Transport != nil {
			err = b.config.Transport.Close()
		}
	})
	return err
}
