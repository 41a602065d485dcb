package embedded

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	socketDir    = "run"
	socketName   = "socket"
	capacityFile = "capacity"
	// maxSocketPath is the shortest limit among the systems that Go supports.
	maxSocketPath = 103
	signInTimeout = 5 * time.Second
)

// withSocketPath calls use with a path to the socket that is short enough to
// bind or dial, by way of a private temporary link if need be.
func (n *node) withSocketPath(use func(path string) error) error {
	if path := n.path(socketDir, socketName); len(path) <= maxSocketPath {
		return use(path)
	}
	temp, err := os.MkdirTemp("", "deputy")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	if err := os.Symlink(n.path(socketDir), filepath.Join(temp, socketDir)); err != nil {
		return err
	}
	return use(filepath.Join(temp, socketDir, socketName))
}

func (n *node) listenForGuests() (listener *net.UnixListener, err error) {
	os.Remove(n.path(socketDir, socketName)) // a killed owner leaves it behind
	err = n.withSocketPath(func(path string) error {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open the data directory's socket: %w", err)
	}
	listener.SetUnlinkOnClose(false)
	return listener, nil
}

func (n *node) dialOwner() (conn net.Conn, err error) {
	err = n.withSocketPath(func(path string) error {
		conn, err = net.DialTimeout("unix", path, time.Second)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errOwnerSilent, err)
	}
	return conn, nil
}

// serve handles the listener's connections until the node closes.
func (n *node) serve(listener net.Listener, handle func(net.Conn)) {
	context.AfterFunc(n.open, func() { listener.Close() })
	n.relays.Go(func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) || err != nil && n.open.Err() != nil {
				return
			} else if err != nil {
				time.Sleep(50 * time.Millisecond) // out of file descriptors, most likely
				continue
			}
			n.relays.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(n.open, func() { conn.Close() })()
				handle(conn)
			})
		}
	})
}

// relay copies both ways until either side ends. The client's bytes are read from input.
func relay(client net.Conn, input io.Reader, upstream net.Conn) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.Copy(client, upstream)
		client.Close()
		upstream.Close()
	}()
	_, _ = io.Copy(upstream, input)
	upstream.Close()
	<-done
}

// admit relays a network client once it has signed in. The check is made here
// and not by the server, which may run in a process that was given no password.
func (n *node) admit(client net.Conn) {
	upstream, err := n.InProcessConn()
	if err != nil {
		return
	}
	defer upstream.Close()
	deadline := time.Now().Add(signInTimeout)
	_, _ = client.SetDeadline(deadline), upstream.SetDeadline(deadline)

	// The server says nothing more until it gets CONNECT, so this reader holds back no bytes.
	info, err := bufio.NewReader(upstream).ReadSlice('\n')
	if err != nil {
		return
	}
	if _, err := client.Write(bytes.Replace(info, []byte("{"), []byte(`{"auth_required":true,`), 1)); err != nil {
		return
	}
	input := bufio.NewReader(client)
	connect, err := input.ReadSlice('\n')
	if err != nil || !n.accepts(connect) {
		_, _ = io.WriteString(client, "-ERR 'Authorization Violation'\r\n")
		return
	}
	if _, err := upstream.Write(connect); err != nil {
		return
	}
	_, _ = client.SetDeadline(time.Time{}), upstream.SetDeadline(time.Time{})
	relay(client, input, upstream)
}

func (n *node) accepts(connect []byte) bool {
	var given struct {
		User     string `json:"user"`
		Password string `json:"pass"`
		Token    string `json:"auth_token"`
	}
	options, ok := bytes.CutPrefix(connect, []byte("CONNECT "))
	if !ok || json.Unmarshal(options, &given) != nil {
		return false
	}
	if n.config.User == "" {
		return sameSecret(given.Token, n.config.Password) == 1
	}
	return sameSecret(given.User, n.config.User)&sameSecret(given.Password, n.config.Password) == 1
}

func sameSecret(a, b string) int {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:])
}
