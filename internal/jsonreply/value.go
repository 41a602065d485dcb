package jsonreply

import (
	"bytes"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// Member is one entry of an object, or of an array if it has no name.
type Member struct {
	Name  string
	Value jsontext.Value
}

// Members returns the entries of a valid object or array in their order, and nothing for other values.
func Members(value jsontext.Value) (members []Member) {
	if kind := value.Kind(); kind == '{' || kind == '[' {
		scan(value.Clone(), func(name []byte, value jsontext.Value) bool {
			members = append(members, Member{string(name), value})
			return true
		})
	}
	return members
}

type scanner struct {
	source  bytes.Buffer
	decoder jsontext.Decoder
	name    []byte
}

// scanners are pooled because a new decoder allocates several times for each name that it reads.
var scanners = sync.Pool{New: func() any { return new(scanner) }}

// scan yields the entries of an object or an array. Each value is a part of whole, and each name lasts until the next.
func scan(whole jsontext.Value, yield func(name []byte, value jsontext.Value) bool) {
	s := scanners.Get().(*scanner)
	defer scanners.Put(s)
	s.source, s.name = *bytes.NewBuffer(whole), s.name[:0]
	d := &s.decoder
	d.Reset(&s.source, jsontext.AllowInvalidUTF8(true))
	_, err := d.ReadToken()
	for isObject := whole.Kind() == '{'; err == nil && d.PeekKind() != '}' && d.PeekKind() != ']'; {
		var value jsontext.Value
		if isObject {
			value, _ = d.ReadValue() // a failure repeats below
			s.name, _ = jsontext.AppendUnquote(s.name[:0], value)
		}
		value, err = d.ReadValue()
		if end := int(d.InputOffset()); err == nil && !yield(s.name, whole[end-len(value):end:end]) {
			return
		}
	}
}

// Join is the reverse of [Members]. The kind is '{' or '['.
func Join(kind jsontext.Kind, members []Member) jsontext.Value {
	out := jsontext.Value{byte(kind)}
	for i, m := range members {
		if i > 0 {
			out = append(out, ',')
		}
		if kind == '{' {
			out = append(append(out, Quote(m.Name)...), ':')
		}
		out = append(out, m.Value...)
	}
	if kind == '{' {
		return append(out, '}')
	}
	return append(out, ']')
}

// Get returns the named member of an object, or nil.
func Get(object jsontext.Value, name string) (found jsontext.Value) {
	if object.Kind() == '{' {
		scan(object, func(member []byte, value jsontext.Value) bool {
			if string(member) == name {
				found = value.Clone()
			}
			return found == nil
		})
	}
	return found
}

// Quote returns text as a JSON string. Invalid UTF-8 becomes U+FFFD.
func Quote(text string) jsontext.Value {
	quoted, _ := jsontext.AppendQuote(nil, text)
	return quoted
}

func unquote(value jsontext.Value) string {
	text, _ := jsontext.AppendUnquote(nil, value)
	return string(text)
}

// Text renders a value for people, in its original order: a string as it is, and lists and objects as Markdown lists.
func Text(value jsontext.Value) string {
	switch value.Kind() {
	case '"':
		return unquote(value)
	case '{', '[':
		var lines []string
		for _, m := range Members(value) {
			lines = append(lines, item(m))
		}
		return strings.Join(lines, "\n")
	case 'n':
		return ""
	}
	return string(value)
}

func item(m Member) string {
	text := strings.ReplaceAll(Text(m.Value), "\n", "\n  ")
	nested := m.Value.Kind() == '{' || m.Value.Kind() == '['
	switch {
	case m.Name == "" && nested:
		return "- " + strings.TrimPrefix(text, "- ")
	case m.Name == "":
		return "- " + text
	case nested:
		return "- " + m.Name + ":\n  " + text
	}
	return "- " + m.Name + ": " + text
}

// Signature writes a function with the properties of its schema, as in "refund(order, amount)".
func Signature(name string, schema jsontext.Value) string {
	var parameters []string
	for _, m := range Members(Get(schema, "properties")) {
		parameters = append(parameters, m.Name)
	}
	return name + "(" + strings.Join(parameters, ", ") + ")"
}
