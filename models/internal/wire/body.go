package wire

import "strconv"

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
