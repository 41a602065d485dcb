package wire

import (
	"math/bits"

	"github.com/go-json-experiment/json/jsontext"
)

// appendQuote is [jsontext.AppendQuote], with ASCII prose taken eight bytes at a time.
// Quoting the history is the largest cost of a long turn.
func appendQuote(out []byte, text string) []byte {
	out = append(out, '"')
	for {
		n := plainPrefix(text)
		out, text = append(out, text[:n]...), text[n:]
		switch {
		case text == "":
			return append(out, '"')
		case text[0] == '"':
			out, text = append(out, `\"`...), text[1:]
		case text[0] == '\n':
			out, text = append(out, `\n`...), text[1:]
		default:
			// The library writes the rest. Its opening quote goes over our last byte, which is then put back.
			end, last := len(out)-1, out[len(out)-1]
			out, _ = jsontext.AppendQuote(out[:end], text) // invalid UTF-8 becomes U+FFFD
			out[end] = last
			return out
		}
	}
}

// plainPrefix returns how many leading bytes are ASCII that needs no escape.
func plainPrefix(text string) (n int) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; len(text)-n >= 8; n += 8 {
		t := text[n : n+8]
		word := uint64(t[0]) | uint64(t[1])<<8 | uint64(t[2])<<16 | uint64(t[3])<<24 | uint64(t[4])<<32 | uint64(t[5])<<40 | uint64(t[6])<<48 | uint64(t[7])<<56
		// A byte's high bit ends up set if it had one, is below a space, or equals a quote or a backslash.
		if special := (word | (word - ones*' ') | ((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones)) & highs; special != 0 {
			return n + bits.TrailingZeros64(special)/8
		}
	}
	for n < len(text) && text[n] >= ' ' && text[n] < 0x80 && text[n] != '"' && text[n] != '\\' {
		n++
	}
	return n
}
