// Package jsonreply finds the JSON object in a model's reply while it arrives,
// and streams one of its string fields.
//
// It mends prose or a fence around the object, raw line breaks and stray backslashes in strings, and trailing commas.
// It never closes what the model left open.
package jsonreply

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Why a reply held no object. The errors never quote the reply, which may hold reasoning.
var (
	errNoObject   = errors.New("the reply holds no JSON object")
	ErrUnfinished = errors.New("the JSON object was cut off")
	errMalformed  = errors.New("the JSON object is malformed")
)

const (
	maxDepth      = 64
	reportedDepth = 3
	// maxSketch is the length of the longest {"key": ...} that is taken for prose about the object.
	maxSketch = 200

	markdownEscapes = "_*.-+#!|()[]{}<>`~$&%"
)

// opening is where a member, and its value, start in the object.
type opening struct{ member, value int }

type state uint8

const (
	seeking state = iota
	opened        // after a brace that may start the object
	between
	inString
	inEscape
	inUnicode
	afterPathN // a \n in a word with a stray backslash: see inPath
	finished
	broken
)

// Reader reads one reply. Its zero value streams nothing.
type Reader struct {
	// Field names the top-level member to stream. Objects without it are passed over.
	Field string
	// Finished, if set, is given each valid value down to the third level, innermost
	// first, with the names that lead to it. An item of a list has the name "".
	Finished func(path []string, value jsontext.Value)

	opens   [reportedDepth]opening // of the member that is being read at each level
	object  []byte                 // the mended object so far
	passed  bool                   // an object without Field was seen
	state   state
	depth   int
	last    byte // the latest byte outside strings that is not white space
	start   int  // where the current string's content starts
	digits  int  // of a \u escape
	isKey   bool
	inPath  bool // this word has had a stray backslash, so in C:\data\new the \n may be no line break
	atField bool // the current top-level member is Field
	found   bool
	sent    int // object[sent:ready] is text of Field that has yet to be returned
	ready   int
}

// Write takes the next chunk and returns the new text of Field, if that is a string.
func (r *Reader) Write(chunk string) string {
	if r.streaming() && r.state == inString && r.sent == len(r.object) && !r.inPath && plain(chunk) {
		r.object = append(r.object, chunk...)
		r.sent, r.ready = len(r.object), len(r.object)
		return chunk
	}
	for i := range len(chunk) {
		r.read(chunk[i])
	}
	text := r.object[r.sent:r.ready]
	for i := len(text) - 1; r.streaming() && i >= max(0, len(text)-utf8.UTFMax); i-- {
		if utf8.RuneStart(text[i]) && !utf8.FullRune(text[i:]) {
			text = text[:i]
			break
		}
	}
	r.sent += len(text)
	if len(text) == 0 {
		return ""
	}
	// The only error left is a broken character, which comes out as U+FFFD.
	unquoted, _ := jsontext.AppendUnquote(nil, `"`+string(text)+`"`)
	return string(unquoted)
}

// Object returns the whole object once the reply has ended.
func (r *Reader) Object() (jsontext.Value, error) {
	switch {
	case r.state <= opened && r.passed:
		return nil, fmt.Errorf("the JSON object has no %q", r.Field)
	case r.state <= opened:
		return nil, errNoObject
	case r.state < finished:
		return nil, ErrUnfinished
	case r.state == broken || !jsontext.Value(r.object).IsValid(jsontext.AllowInvalidUTF8(true)):
		return nil, errMalformed
	}
	return r.object, nil
}

func (r *Reader) streaming() bool { return r.atField && !r.isKey && r.depth == 1 && r.state > between }

func plain(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' || r == utf8.RuneError })
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

func (r *Reader) read(c byte) {
	switch r.state {
	case seeking, opened:
		r.seek(c)
	case between:
		r.structure(c)
	case inString:
		r.character(c)
	case inEscape:
		r.escape(c)
	case inUnicode:
		r.unicode(c)
	case afterPathN:
		if r.inPath = 'a' <= c && c <= 'z'; r.inPath {
			r.object = append(r.object, '\\')
		}
		r.object, r.state = append(r.object, 'n'), inString
		r.advance()
		r.character(c)
	}
}

func (r *Reader) seek(c byte) {
	switch {
	case c == '{':
		r.state = opened
	case r.state == opened && (c == '"' || c == '}'):
		r.object, r.state, r.depth, r.last = append(r.object[:0], '{'), between, 1, '{'
		r.opens[0] = opening{1, 1}
		r.structure(c)
	case !isSpace(c):
		r.state = seeking
	}
}

func (r *Reader) structure(c byte) {
	if isSpace(c) {
		return
	}
	if r.last == '"' && r.isKey && c != ':' && r.sent == 0 { // prose that lists the keys in braces
		r.state, r.found, r.atField = seeking, false, false
		return
	}
	if r.last == '"' && !strings.ContainsRune(":,]}", rune(c)) {
		r.state = broken
		return
	}
	if c == ',' || c == '}' || c == ']' {
		r.report()
	}
	switch c {
	case '"':
		r.state, r.start = inString, len(r.object)+1
		if r.isKey = r.depth == 1 && r.last != ':'; r.streaming() {
			r.sent, r.ready = r.start, r.start
		}
	case '{', '[':
		if r.depth++; r.depth > maxDepth {
			r.state = broken
			return
		}
	case '}', ']':
		if r.last == ',' {
			r.object = r.object[:len(r.object)-1]
		}
		r.depth--
	}
	r.object, r.last = append(r.object, c), c
	if at := len(r.object); r.depth > 0 && r.depth <= reportedDepth {
		switch c {
		case '{', '[', ',':
			r.opens[r.depth-1] = opening{at, at}
		case ':':
			r.opens[r.depth-1].value = at
		}
	}
	if r.depth == 0 {
		r.state, r.atField = finished, false
		if r.Field != "" && !r.found {
			r.state, r.passed = seeking, true
		} else if r.sent == 0 && len(r.object) <= maxSketch && !jsontext.Value(r.object).IsValid(jsontext.AllowInvalidUTF8(true)) {
			r.state, r.found = seeking, false
		}
	}
}

func (r *Reader) report() {
	if r.Finished == nil || r.depth > reportedDepth {
		return
	}
	path := make([]string, r.depth)
	for i, open := range r.opens[:r.depth] {
		if open.value > open.member {
			path[i] = unquote(r.object[open.member : open.value-1])
		}
	}
	if value := jsontext.Value(r.object[r.opens[r.depth-1].value:]); value.IsValid(jsontext.AllowInvalidUTF8(true)) {
		r.Finished(path, value)
	}
}

func (r *Reader) character(c byte) {
	r.inPath = r.inPath && !isSpace(c) && c != '"'
	switch {
	case c == '"':
		r.advance()
		if r.isKey {
			r.atField = !r.found && r.Field != "" && string(r.object[r.start:]) == r.Field
			r.found = r.found || r.atField
		} else {
			r.atField = false
		}
		r.object, r.state = append(r.object, c), between
		return
	case c == '\\':
		r.object, r.state = append(r.object, c), inEscape
		return
	case c < ' ':
		r.object = fmt.Appendf(r.object, `\u%04x`, c)
	default:
		r.object = append(r.object, c)
	}
	r.advance()
}

func (r *Reader) escape(c byte) {
	r.state = inString
	switch {
	case c == 'u':
		r.object, r.state, r.digits = append(r.object, c), inUnicode, 0
	case r.inPath && c == 'n':
		r.state = afterPathN
	case r.inPath && strings.IndexByte("bfrt", c) >= 0:
		r.object = append(r.object, '\\')
		r.character(c)
	case strings.IndexByte(`"\/bfnrt`, c) >= 0:
		r.object = append(r.object, c)
		r.advance()
	case c == '\'':
		r.object[len(r.object)-1] = c
		r.advance()
	default:
		// Before punctuation it is Markdown's escape, as in user\_roles, unless a drive precedes it.
		r.inPath = r.inPath || !strings.ContainsRune(markdownEscapes, rune(c)) || r.object[len(r.object)-2] == ':'
		r.object = append(r.object, '\\')
		r.character(c)
	}
}

func (r *Reader) unicode(c byte) {
	if strings.IndexByte("0123456789abcdefABCDEF", c) < 0 {
		// Not an escape after all, as in C:\users.
		at := len(r.object) - r.digits - 1
		r.object, r.state = append(r.object[:at], `\`+string(r.object[at:])...), inString
		r.inPath = true
		r.character(c)
		return
	}
	r.object = append(r.object, c)
	if r.digits++; r.digits < 4 {
		return
	}
	r.state = inString
	// The first half of a surrogate pair waits for the second.
	if high := string(bytes.ToLower(r.object[len(r.object)-4:][:2])); high < "d8" || high > "db" {
		r.advance()
	}
}

func (r *Reader) advance() {
	if r.streaming() {
		r.ready = len(r.object)
	}
}
