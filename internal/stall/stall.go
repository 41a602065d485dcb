// Package stall disconnects HTTP clients that stop sending or reading.
package stall

import (
	"io"
	"net/http"
	"slices"
	"time"
)

const (
	timeout = time.Minute
	// A long response gets the timeout anew for each chunk, so that a slow reader is not taken for a stalled one.
	chunkBytes = 32 << 10
)

// Limit gives a client a minute to send its body, and a minute to take each write. A quiet stream is never cut.
// Where the ResponseWriter has no deadlines, those of the host's server apply.
func Limit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, limited := w.(*writer); limited {
			next.ServeHTTP(w, r)
			return
		}
		control := http.NewResponseController(w)
		if r.ContentLength != 0 {
			// It stays set if the body is left unread, since net/http then reads the rest itself.
			_ = control.SetReadDeadline(time.Now().Add(timeout))
			request := *r
			request.Body, r = body{r.Body, control}, &request
		}
		limited := &writer{w, control}
		defer limited.arm() // for what net/http sends after the handler
		next.ServeHTTP(limited, r)
	})
}

type body struct {
	io.ReadCloser
	control *http.ResponseController
}

func (b body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF { // from here on, a deadline would cancel the request
		_ = b.control.SetReadDeadline(time.Time{})
	}
	return n, err
}

// writer has a deadline only during a write, because HTTP/2 enforces one on an idle stream too.
type writer struct {
	http.ResponseWriter
	control *http.ResponseController
}

func (w *writer) arm()    { _ = w.control.SetWriteDeadline(time.Now().Add(timeout)) }
func (w *writer) disarm() { _ = w.control.SetWriteDeadline(time.Time{}) }

func (w *writer) Write(p []byte) (written int, err error) {
	defer w.disarm()
	for chunk := range slices.Chunk(p, chunkBytes) {
		w.arm()
		n, err := w.ResponseWriter.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (w *writer) FlushError() error {
	w.arm()
	defer w.disarm()
	return w.control.Flush()
}

func (w *writer) Flush() { _ = w.FlushError() }

func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
