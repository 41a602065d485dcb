package wire

import (
	"bytes"
	"errors"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

var errMalformed = errors.New("the reply holds malformed JSON")

// Cursor reads JSON text in one pass. Most of a chunk is fields that nobody
// needs, which it skips several times faster than a validating decoder can.
//
// A value of another type than was asked for, such as null, reads as empty.
type Cursor struct {
	data     []byte
	at       int
	broken   bool
	unquoted []byte
}

// Read returns a cursor at the start of data.
func Read(data []byte) *Cursor { return &Cursor{data: data} }

// Reset moves the cursor to the start of data.
func (c *Cursor) Reset(data []byte) { c.data, c.at, c.broken = data, 0, false }

// Err reports whether what has been read was anything but one whole value.
func (c *Cursor) Err() error {
	if c.Peek() != 0 || c.broken {
		return errMalformed
	}
	return nil
}

// Peek returns the first byte of the next value, or 0 at the end.
func (c *Cursor) Peek() byte {
	for ; c.at < len(c.data); c.at++ {
		if b := c.data[c.at]; b > ' ' {
			return b
		}
	}
	return 0
}

// Fields ranges over an object's names. Values that the loop does not read are skipped.
func (c *Cursor) Fields(yield func(name []byte) bool) {
	for more := c.open('{', '}'); more; more = c.next('}') {
		if c.Peek() != '"' {
			c.fail()
			return
		}
		name := c.quoted()
		if !c.take(':') {
			c.fail()
			return
		}
		c.Peek()
		start := c.at
		if !yield(name[1 : len(name)-1]) {
			return
		}
		if c.at == start {
			c.Raw()
		}
	}
}

// Items ranges over an array's positions. Values that the loop does not read are skipped.
func (c *Cursor) Items(yield func(position int) bool) {
	for i, more := 0, c.open('[', ']'); more; i, more = i+1, c.next(']') {
		c.Peek()
		start := c.at
		if !yield(i) {
			return
		}
		if c.at == start {
			c.Raw()
		}
	}
}

// Text reads a string. The result is valid until the next call.
func (c *Cursor) Text() []byte { return c.Unquote(c.Raw()) }

// Unquote is [Cursor.Text] for a value that [Cursor.Raw] returned earlier.
func (c *Cursor) Unquote(raw []byte) []byte {
	if len(raw) < 2 || raw[0] != '"' {
		return nil
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	var err error
	c.unquoted, err = jsontext.AppendUnquote(c.unquoted[:0], raw)
	if err != nil && !jsontext.Value(raw).IsValid(jsontext.AllowInvalidUTF8(true)) {
		c.fail()
	}
	return c.unquoted
}

// String reads a string.
func (c *Cursor) String() string { return string(c.Text()) }

// Int reads a number.
func (c *Cursor) Int() int {
	raw := c.Raw()
	if len(raw) == 0 || raw[0] < '0' || raw[0] > '9' {
		return 0
	}
	n, _ := strconv.ParseFloat(string(raw), 64)
	return int(min(n, 1<<31-1))
}

// Raw reads any value, and returns it as it was written.
func (c *Cursor) Raw() []byte {
	first := c.Peek()
	start := c.at
	switch first {
	case '"':
		return c.quoted()
	case '{', '[':
		c.skipNested()
	default:
		for c.at < len(c.data) && c.data[c.at] > ' ' && c.data[c.at] != ',' && c.data[c.at] != '}' && c.data[c.at] != ']' {
			c.at++
		}
		if c.at == start {
			c.fail()
		}
	}
	return c.data[start:c.at]
}

func (c *Cursor) skipNested() {
	for depth := 0; c.at < len(c.data); {
		switch c.data[c.at] {
		case '"':
			c.quoted()
			continue
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		if c.at++; depth == 0 {
			return
		}
	}
	c.fail()
}

func (c *Cursor) quoted() []byte {
	data, start := c.data, c.at
	for i := start + 1; i < len(data); i++ {
		switch data[i] {
		case '\\':
			i++
		case '"':
			c.at = i + 1
			return data[start:c.at]
		}
	}
	c.fail()
	return nil
}

func (c *Cursor) open(opening, closing byte) bool {
	if !c.take(opening) {
		c.Raw()
		return false
	}
	return !c.take(closing)
}

func (c *Cursor) next(closing byte) bool {
	if c.take(',') {
		return true
	}
	if !c.take(closing) {
		c.fail()
	}
	return false
}

func (c *Cursor) take(b byte) bool {
	if c.Peek() != b {
		return false
	}
	c.at++
	return true
}

func (c *Cursor) fail() { c.at, c.broken = len(c.data), true }
