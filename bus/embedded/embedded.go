// Package embedded runs the bus on a NATS server inside the process, with every
// acknowledged write fsynced to a data directory.
//
// One process owns a directory, by file lock. Others of the same OS user reach
// it through a socket in that directory, and one of them takes over when it exits.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/journal"
)

// startTimeout is how long a server may take to load its directory.
const startTimeout = 2 * time.Minute

// Config describes the embedded store.
type Config struct {
	// Dir is the data directory, which is created if needed. It must be on a local disk.
	Dir string

	// MaxBytes limits the store while this process owns it. The default is
	// three quarters of the disk space that is free.
	MaxBytes int64

	// Listener, if set, opens the bus to NATS clients that give User and
	// Password, or Password alone as a token. It is closed with the bus.
	Listener       net.Listener
	User, Password string

	// Bus sets the namespace and the trace limits. Leave its URL empty.
	Bus bus.Config
}

// Open returns a bus on the data directory, as its owner or through the process that is.
func Open(ctx context.Context, config Config) (_ *bus.Bus, err error) {
	n := &node{config: config}
	n.open, n.cancel = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			n.Close()
		}
	}()
	if err := n.prepare(); err != nil {
		return nil, err
	}
	if err := n.awaitServer(ctx); err != nil {
		return nil, err
	}
	config.Bus.Transport = overwriter{n}
	if runtime.GOOS == "windows" {
		config.Bus.Transport = n // there the server cannot replace a file that we have open
	}
	b, err := bus.Connect(ctx, config.Bus)
	for tries := 0; errors.Is(err, journal.ErrUnavailable) && tries < 5 && n.awaitServer(ctx) == nil; tries++ {
		b, err = bus.Connect(ctx, config.Bus) // the owner left just as we arrived
	}
	if err == nil && config.Listener != nil {
		n.serve(config.Listener, n.admit)
	}
	return b, err
}

// node is this process's way to the server, wherever that runs.
type node struct {
	config Config
	open   context.Context
	cancel context.CancelFunc
	relays sync.WaitGroup

	mu     sync.Mutex
	lock   *flock.Flock
	server *server.Server // nil unless this process is the owner
}

func (n *node) path(names ...string) string {
	return filepath.Join(n.config.Dir, filepath.Join(names...))
}

func (n *node) prepare() (err error) {
	switch c := n.config; {
	case c.Dir == "":
		return fmt.Errorf("%w embedded config: Dir is empty", journal.ErrInvalid)
	case c.MaxBytes < 0:
		return fmt.Errorf("%w embedded config: MaxBytes is negative", journal.ErrInvalid)
	case c.Bus.URL != "":
		return fmt.Errorf("%w embedded config: Bus.URL is set; use bus.Connect for an external server", journal.ErrInvalid)
	case c.Listener != nil && c.Password == "":
		return fmt.Errorf("%w embedded config: listening for NATS clients needs a password", journal.ErrInvalid)
	}
	if n.config.Dir, err = filepath.Abs(n.config.Dir); err != nil {
		return err
	}
	// Only these two are made private, since Dir may be a folder that the user has other plans for.
	for _, private := range []string{n.path(socketDir), n.path(server.JetStreamStoreDir)} {
		if err := os.MkdirAll(private, 0o700); err != nil {
			return fmt.Errorf("create the data directory: %w", err)
		}
		if err := os.Chmod(private, 0o700); err != nil {
			return fmt.Errorf("the data directory must belong to this user: %w", err)
		}
	}
	n.lock = flock.New(n.path(socketDir, "lock"))
	return nil
}

var errOwnerSilent = errors.New("another process holds the data directory and does not answer")

func (n *node) awaitServer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		conn, err := n.InProcessConn()
		if err == nil {
			return conn.Close()
		}
		if !errors.Is(err, errOwnerSilent) {
			return err
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", journal.ErrUnavailable, err)
		}
	}
}

// InProcessConn connects to the owner, after becoming it if there is none.
// The NATS client calls it at each reconnect, which is how a takeover happens.
func (n *node) InProcessConn() (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.open.Err() != nil {
		return nil, net.ErrClosed
	}
	if n.server == nil {
		locked, err := n.lock.TryLock()
		if err != nil {
			return nil, fmt.Errorf("lock the data directory: %w", err)
		}
		if !locked {
			return n.dialOwner()
		}
		if err := n.becomeOwner(); err != nil {
			return nil, errors.Join(err, n.lock.Unlock())
		}
	}
	return n.server.InProcessConn()
}

func (n *node) becomeOwner() error {
	var srv *server.Server
	err := n.withFilesWhole(func() (err error) {
		srv, err = startServer(n.config)
		return err
	})
	if err != nil {
		return fmt.Errorf("open the store in %s: %w", n.config.Dir, err)
	}
	var guests net.Listener
	if err = os.WriteFile(n.path(socketDir, capacityFile), fmt.Append(nil, srv.JetStreamConfig().MaxStore), 0o600); err == nil {
		guests, err = n.listenForGuests()
	}
	if err != nil {
		stopServer(srv)
		return err
	}
	n.server = srv
	n.serve(guests, func(guest net.Conn) {
		if upstream, err := srv.InProcessConn(); err == nil {
			relay(guest, guest, upstream)
		}
	})
	return nil
}

// Capacity returns the size limit that the owner runs with.
func (n *node) Capacity() int64 {
	text, _ := os.ReadFile(n.path(socketDir, capacityFile))
	capacity, _ := strconv.ParseInt(string(text), 10, 64)
	return cmp.Or(capacity, n.config.MaxBytes)
}

// Close stops the server, if it runs here, and only then gives up the lock.
func (n *node) Close() error {
	n.cancel()
	if n.config.Listener != nil {
		n.config.Listener.Close()
	}
	n.mu.Lock()
	srv := n.server
	n.server = nil
	n.mu.Unlock()
	n.relays.Wait()
	if srv == nil {
		return nil
	}
	stopServer(srv)
	os.Remove(n.path(socketDir, socketName))
	return n.lock.Unlock()
}
