package wire

import (
	"slices"
	"strconv"
)

// Body is JSON text under construction. Its methods take the literal text that goes before their value.
type Body struct{ Bytes []byte }

// Raw adds literal text.
func (b *Body) Raw(text string) *Body {
	b.Bytes = append(b.Bytes, text...)
	return b
}

// String adds a string. Invalid UTF-8 becomes U+FFFD.
func (b *Body) String(before, text string) *Body {
	b.Bytes = appendQuote(append(b.Bytes, before...), text)
	return b
}

// Optional adds a string unless it is empty.
func (b *Body) Optional(before, text string) *Body {
	if text == "" {
		return b
	}
	return b.String(before, text)
}

// JSON adds a value that is already encoded.
func (b *Body) JSON(before string, value []byte) *Body {
	b.Bytes = append(append(b.Bytes, before...), value...)
	return b
}

// Int adds an integer.
func (b *Body) Int(before string, n int) *Body {
	b.Bytes = strconv.AppendInt(append(b.Bytes, before...), int64(n), 10)
	return b
}

// Float adds a number.
func (b *Body) Float(before string, x float64) *Body {
	b.Bytes = strconv.AppendFloat(append(b.Bytes, before...), x, 'g', -1, 64)
	return b
}

// Bool adds true or false.
func (b *Body) Bool(before string, value bool) *Body {
	b.Bytes = strconv.AppendBool(append(b.Bytes, before...), value)
	return b
}

// Next starts an item of the open array: it adds a comma unless the item is the first.
func (b *Body) Next() *Body {
	if n := len(b.Bytes); n > 0 && b.Bytes[n-1] != '[' {
		b.Bytes = append(b.Bytes, ',')
	}
	return b
}

// Strict reports whether providers can enforce a schema exactly: every object
// is closed and requires all its properties, and no keyword is beyond them.
func Strict(schema []byte) bool {
	c := Cursor{data: schema}
	return strict(&c, 0) && c.Err() == nil
}

func strict(c *Cursor, depth int) bool {
	const maxDepth = 10
	var object, closed, typed bool
	var optional int
	ok := depth <= maxDepth
	for keyword := range c.Fields {
		switch string(keyword) {
		case "type":
			typed, object = true, slices.Contains(c.strings(), "object")
		case "$ref", "enum", "const":
			typed = true
		case "additionalProperties":
			closed = string(c.Raw()) == "false"
		case "required":
			for range c.Items {
				optional--
			}
		case "properties":
			for range c.Fields {
				optional, ok = optional+1, ok && strict(c, depth+1)
			}
		case "$defs":
			for range c.Fields {
				ok = ok && strict(c, depth+1)
			}
		case "anyOf":
			for range c.Items {
				typed, ok = true, ok && depth > 0 && strict(c, depth+1)
			}
		case "items":
			ok = ok && strict(c, depth+1)
		case "allOf", "oneOf", "not", "if", "patternProperties", "dependentRequired", "uniqueItems":
			ok = false
		}
	}
	return ok && typed && (!object || closed && optional == 0)
}
