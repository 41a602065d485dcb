package contexts

// Estimator counts the tokens of a text. Supply a real tokenizer to fill a window more tightly.
type Estimator func(text string) int

// Estimate is the default [Estimator]. It errs high and needs no vocabulary:
// a digit is a token, a lower-case letter about a quarter, and a Chinese,
// Japanese or Korean character two.
func Estimate(text string) int {
	sum := 0
	for i := range len(text) {
		sum += int(sixteenths[text[i]])
	}
	return (sum + 15) / 16
}

// sixteenths weighs each byte of UTF-8. A character's whole weight is on its first byte.
var sixteenths = func() (weights [256]uint8) {
	for b := range weights {
		switch {
		case b >= 'a' && b <= 'z', b == ' ':
			weights[b] = 4
		case b >= 'A' && b <= 'Z':
			weights[b] = 12
		case b < 0x80:
			weights[b] = 16
		case b >= 0xF0:
			weights[b] = 48
		case b >= 0xE0:
			weights[b] = 32
		case b >= 0xC0:
			weights[b] = 18
		}
	}
	return weights
}()
