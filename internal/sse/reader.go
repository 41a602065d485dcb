// Package sse reads and writes server-sent events.
package sse

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"
)

// MaxEvent is the size of the largest event that a [Reader] accepts.
const MaxEvent = 32 << 20

// A buffer starts small, since most streams trickle, and grows while reads fill it.
const (
	smallBuffer = 1 << 10
	largeBuffer = 16 << 10
)

// ErrTooLarge means that an event exceeds [MaxEvent].
var ErrTooLarge = errors.New("a server-sent event is larger than 32 MiB")

var readers = sync.Pool{New: func() any { return &Reader{buffer: make([]byte, 0, smallBuffer)} }}

// Event is one event. Its slices are valid until the next call of its [Reader].
type Event struct {
	Name, Data []byte
}

// Reader splits a stream into events, skipping comments, ids and events without data.
type Reader struct {
	source     io.Reader
	err        error
	buffer     []byte
	start      int  // of the unread part of buffer
	afterCR    bool // a line feed that comes next belongs to the previous line
	name, data []byte
}

// NewReader returns a reader of source. Release it when done.
func NewReader(source io.Reader) *Reader {
	r := readers.Get().(*Reader)
	*r = Reader{source: source, buffer: r.buffer[:0], name: r.name, data: r.data}
	return r
}

// Release hands the reader's memory on to the next stream.
func (r *Reader) Release() {
	r.source, r.err = nil, nil
	if cap(r.buffer)+cap(r.data) <= 4*largeBuffer {
		readers.Put(r)
	}
}

// Next returns the next event, or [io.EOF]. Some servers leave out the last
// blank line, so a clean end of the stream also ends an event.
func (r *Reader) Next() (Event, error) {
	r.name, r.data = r.name[:0], r.data[:0]
	for {
		line, err := r.line()
		switch {
		case err != nil && (len(r.data) == 0 || !errors.Is(err, io.EOF)):
			return Event{}, err
		case len(line) == 0 && len(r.data) > 0:
			return Event{Name: r.name, Data: r.data[:len(r.data)-1]}, nil
		}
		field, value, _ := bytes.Cut(bytes.TrimPrefix(line, []byte("\uFEFF")), []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch {
		case len(line) == 0:
			r.name = r.name[:0]
		case string(field) == "event":
			r.name = append(r.name[:0], value...)
		case string(field) == "data" && len(r.data)+len(value) > MaxEvent:
			return Event{}, ErrTooLarge
		case string(field) == "data":
			r.data = append(append(r.data, value...), '\n')
		case string(field) == "error": // llama.cpp has sent failures in a field of its own
			r.name, r.data = append(r.name[:0], field...), append(append(r.data[:0], value...), '\n')
		}
	}
}

func (r *Reader) line() ([]byte, error) {
	for searched := 0; ; r.fill() {
		if r.afterCR && r.start < len(r.buffer) {
			if r.afterCR = false; r.buffer[r.start] == '\n' {
				r.start++
			}
		}
		rest := r.buffer[r.start:]
		if i := lineEnd(rest[searched:]); i >= 0 {
			end := searched + i
			r.start, r.afterCR = r.start+end+1, rest[end] == '\r'
			return rest[:end], nil
		}
		switch searched = len(rest); {
		case len(rest) > MaxEvent:
			return nil, ErrTooLarge
		case len(rest) > 0 && errors.Is(r.err, io.EOF):
			r.start = len(r.buffer)
			return rest, nil
		case r.err != nil:
			return nil, r.err
		}
	}
}

// lineEnd finds the first CR or LF. It searches by blocks, so that the absence of one of them costs little.
func lineEnd(text []byte) int {
	const size = 512
	for offset := 0; offset < len(text); offset += size {
		block := text[offset:min(offset+size, len(text))]
		end := bytes.IndexByte(block, '\n')
		if end >= 0 {
			block = block[:end]
		}
		if cr := bytes.IndexByte(block, '\r'); cr >= 0 {
			end = cr
		}
		if end >= 0 {
			return offset + end
		}
	}
	return -1
}

func (r *Reader) fill() {
	full := len(r.buffer) == cap(r.buffer)
	if r.start > 0 {
		r.buffer, r.start = append(r.buffer[:0], r.buffer[r.start:]...), 0
	}
	if full && cap(r.buffer) < largeBuffer {
		r.buffer = append(make([]byte, 0, 4*cap(r.buffer)), r.buffer...)
	} else if len(r.buffer) == cap(r.buffer) {
		r.buffer = slices.Grow(r.buffer, len(r.buffer))
	}
	var n int
	n, r.err = r.source.Read(r.buffer[len(r.buffer):cap(r.buffer)])
	r.buffer = r.buffer[:len(r.buffer)+n]
}
