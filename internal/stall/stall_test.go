package stall_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deputy/deputy/internal/stall"
	"github.com/deputy/deputy/internal/want"
)

// pipeListener accepts one connection, which has no buffers and obeys the test's clock.
type pipeListener struct {
	conns chan net.Conn
	close func()
}

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error   { l.close(); return nil }
func (l pipeListener) Addr() net.Addr { return new(net.TCPAddr) }

// post sends a body over each version of HTTP, and passes on the reply.
func post(t *testing.T, body func() io.Reader, handler http.HandlerFunc, check func(*testing.T, io.Reader)) {
	for _, version := range []int{1, 2} {
		t.Run(fmt.Sprint("HTTP/", version), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				protocols := new(http.Protocols)
				protocols.SetHTTP1(version == 1)
				protocols.SetUnencryptedHTTP2(version == 2)
				near, far := net.Pipe()
				conns := make(chan net.Conn, 1)
				conns <- far
				server := &http.Server{Handler: stall.Limit(stall.Limit(handler)), Protocols: protocols}
				go server.Serve(pipeListener{conns, sync.OnceFunc(func() { close(conns) })}) //nolint:errcheck // it ends with Close
				defer server.Close()
				defer near.Close()

				client := http.Client{Transport: &http.Transport{
					Protocols: protocols, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10},
					DialContext: func(context.Context, string, string) (net.Conn, error) { return near, nil },
				}}
				response, err := client.Post("http://localhost/", "text/plain", body())
				want.NoError(t, err)
				defer response.Body.Close()
				check(t, response.Body)
			})
		})
	}
}

func hello() io.Reader { return strings.NewReader("hello") }

func TestAQuietStreamLivesOn(t *testing.T) {
	post(t, hello, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		for range 3 {
			fmt.Fprint(w, r.Context().Err())
			w.(http.Flusher).Flush()
			time.Sleep(time.Hour)
		}
	}, func(t *testing.T, reply io.Reader) {
		text, err := io.ReadAll(reply)
		want.NoError(t, err)
		want.Equal(t, "the request's errors", string(text), "<nil><nil><nil>")
	})
}

func TestASlowReaderGetsALongResponse(t *testing.T) {
	const size = 1 << 20
	post(t, hello, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, size)) }, func(t *testing.T, reply io.Reader) {
		for range size / 1024 {
			time.Sleep(time.Second)
			_, err := io.ReadFull(reply, make([]byte, 1024))
			want.NoError(t, err)
		}
	})
}

func TestAReaderThatStopsIsCutOffAfterAMinute(t *testing.T) {
	var failedAfter time.Duration
	var done sync.Mutex
	post(t, hello, func(w http.ResponseWriter, _ *http.Request) {
		start := time.Now()
		if _, err := w.Write(make([]byte, 1<<20)); err != nil {
			done.Lock()
			defer done.Unlock()
			failedAfter = time.Since(start)
		}
	}, func(t *testing.T, _ io.Reader) {
		time.Sleep(time.Hour)
		done.Lock()
		defer done.Unlock()
		want.Equal(t, "the write failed after", failedAfter, time.Minute)
		failedAfter = 0
	})
}

// trickle is a body that never ends.
type trickle struct{}

func (trickle) Read(p []byte) (int, error) {
	time.Sleep(7 * time.Second)
	return copy(p, "a"), nil
}

func TestABodyMustArriveWithinAMinute(t *testing.T) {
	post(t, func() io.Reader { return io.LimitReader(trickle{}, 100) }, func(w http.ResponseWriter, r *http.Request) {
		start := time.Now()
		_, err := io.ReadAll(r.Body)
		fmt.Fprint(w, time.Since(start), " ", err)
	}, func(t *testing.T, reply io.Reader) {
		text, _ := io.ReadAll(reply)
		want.In(t, string(text), "1m0s", "timeout")
		time.Sleep(time.Minute) // for the body's last read
	})
}
