package jsonreply

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Member is one entry of an object, or of an array if it has no name.
type Member struct {
	Name  string
	Value jsontext.Value
}

// Members returns the entries of a valid object or array in their order, and nothing for other values.
func Members(value jsontext.Value) []Member {
	kind := value.Kind()
	if kind != '{' && kind != '[' {
		return nil
	}
	var members []Member
	decoder := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowInvalidUTF8(true))
	_, err := decoder.ReadToken()
	for err == nil {
		var m Member
		if kind == '{' {
			m.Value, _ = decoder.ReadValue() // a failure repeats below
			m.Name = unquote(m.Value)
		}
		if m.Value, err = decoder.ReadValue(); err == nil {
			members = append(members, Member{m.Name, m.Value.Clone()})
		}
	}
	return members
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
func Get(object jsontext.Value, name string) jsontext.Value {
	for _, m := range Members(object) {
		if m.Name == name {
			return m.Value
		}
	}
	return nil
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
