package sse

import (
	"bytes"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"
)

var errClosed = errors.New("the event stream is closed")

// Writer sends events to one HTTP client. It is safe for concurrent use.
type Writer struct {
	mu        sync.Mutex
	response  http.ResponseWriter
	control   *http.ResponseController
	keepAlive *time.Timer
	frame     []byte
	err       error
}

// NewWriter sets the headers of an event stream, which go out with the first
// write, and sends a comment at every interval so that proxies keep the
// connection open. Close the writer before the handler returns.
func NewWriter(response http.ResponseWriter, interval time.Duration) *Writer {
	header := response.Header()
	header.Set("Content-Type", "text/event-stream")
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Accel-Buffering", "no")
	w := &Writer{response: response, control: http.NewResponseController(response)}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.keepAlive = time.AfterFunc(interval, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.write([]byte(": keep-alive\n\n")) == nil {
			w.keepAlive.Reset(interval)
		}
	})
	return w
}

// Send writes and flushes one event. The name and id may be empty.
// After one failure, every call returns that error.
func (w *Writer) Send(name, id string, data []byte) error {
	if strings.ContainsAny(name, "\r\n") || strings.ContainsAny(id, "\r\n") {
		return errors.New("the name and id of an event cannot hold a line break")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.frame = w.frame[:0]
	if name != "" {
		w.frame = appendField(w.frame, "event: ", name)
	}
	if id != "" {
		w.frame = appendField(w.frame, "id: ", id)
	}
	for end := lineEnd(data); end >= 0; end = lineEnd(data) {
		w.frame = appendField(w.frame, "data: ", data[:end])
		if bytes.HasPrefix(data[end:], []byte("\r\n")) {
			end++
		}
		data = data[end+1:]
	}
	w.frame = append(appendField(w.frame, "data: ", data), '\n')
	return w.write(w.frame)
}

// Close stops the comments. Nothing is written after it returns.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.keepAlive.Stop()
	w.err = errClosed
}

func (w *Writer) write(frame []byte) error {
	if w.err == nil {
		_, w.err = w.response.Write(frame)
	}
	if w.err == nil {
		w.err = w.control.Flush()
	}
	return w.err
}

func appendField[T string | []byte](frame []byte, label string, value T) []byte {
	return append(append(append(frame, label...), value...), '\n')
}
