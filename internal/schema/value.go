package schema

import (
	"bytes"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
)

// maxDigits bounds a number's length and exponent, and so the cost of exact arithmetic.
const maxDigits = 1000

// value is decoded JSON that keeps the order of keys and the digits of numbers. A nil value is an absent one.
type value struct {
	kind   jsontext.Kind
	text   string // of a scalar
	items  []*value
	names  []string
	fields map[string]*value
}

func decode(text jsontext.Value) (*value, error) {
	return read(jsontext.NewDecoder(bytes.NewBuffer(text)))
}

func read(decoder *jsontext.Decoder) (*value, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	v := &value{kind: token.Kind()}
	switch v.kind {
	case '[':
	case '{':
		v.fields = map[string]*value{}
	default:
		v.text = token.String()
		return v, nil
	}
	for next := decoder.PeekKind(); next != '}' && next != ']'; next = decoder.PeekKind() {
		var name string
		if v.kind == '{' {
			if token, err = decoder.ReadToken(); err != nil {
				return nil, err
			}
			name = token.String()
		}
		child, err := read(decoder)
		if err != nil {
			return nil, err
		}
		if v.kind == '{' {
			v.names, v.fields[name] = append(v.names, name), child
		} else {
			v.items = append(v.items, child)
		}
	}
	_, err = decoder.ReadToken()
	return v, err
}

func (v *value) is(kind jsontext.Kind) bool { return v != nil && v.kind == kind }

func (v *value) get(name string) *value {
	if v == nil {
		return nil
	}
	return v.fields[name]
}

// list returns the items of an array, and any other value as a list of one.
func (v *value) list() []*value {
	switch {
	case v == nil:
		return nil
	case v.kind == '[':
		return v.items
	}
	return []*value{v}
}

// lists reports whether v is that text, or an array that holds it.
func (v *value) lists(text string) bool {
	return slices.ContainsFunc(v.list(), func(item *value) bool { return item.text == text })
}

// number is nil for anything but a number within maxDigits.
func (v *value) number() *big.Rat {
	if !v.is('0') || len(v.text) > maxDigits {
		return nil
	}
	if i := strings.IndexAny(v.text, "eE"); i >= 0 {
		if exponent, _ := strconv.Atoi(v.text[i+1:]); exponent > maxDigits || exponent < -maxDigits {
			return nil
		}
	}
	number, _ := new(big.Rat).SetString(v.text)
	return number
}

// String may stop early, since it is for messages.
func (v *value) String() string { return string(v.append(nil, false, 1200)) }

func (v *value) json() jsontext.Value { return v.append(nil, false, math.MaxInt) }

// key is the same for equal values: 1.0 equals 1, and the order of keys is of no account.
func (v *value) key() string { return string(v.append(nil, true, math.MaxInt)) }

func (v *value) append(out []byte, canonical bool, limit int) []byte {
	switch v.kind {
	case '"':
		return append(out, jsonreply.Quote(v.text[:min(len(v.text), limit)])...)
	case '[':
		out = append(out, '[')
		for i := 0; i < len(v.items) && len(out) < limit; i++ {
			out = append(v.items[i].append(out, canonical, limit), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case '{':
		names := v.names
		if canonical {
			names = slices.Sorted(maps.Keys(v.fields))
		}
		out = append(out, '{')
		for i := 0; i < len(names) && len(out) < limit; i++ {
			out = append(append(out, jsonreply.Quote(names[i])...), ':')
			out = append(v.fields[names[i]].append(out, canonical, limit), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	}
	if canonical && isNumber(v) {
		return append(out, v.number().RatString()...)
	}
	return append(out, v.text...)
}

// with returns a copy of an object in which a member is replaced, added or, if nil, removed.
func (v *value) with(name string, member *value) *value {
	edited := &value{kind: '{', names: slices.Clone(v.names), fields: maps.Clone(v.fields)}
	if member == nil {
		delete(edited.fields, name)
		edited.names = slices.DeleteFunc(edited.names, func(other string) bool { return other == name })
	} else if edited.fields[name] = member; v.fields[name] == nil {
		edited.names = append(edited.names, name)
	}
	return edited
}
