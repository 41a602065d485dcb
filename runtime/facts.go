package runtime

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// spelledOut holds the words that state a date, a quantity or a rule without a digit or a capital to show it.
var spelledOut = func() map[string]bool {
	words := map[string]bool{}
	for word := range strings.FieldsSeq(`
		monday tuesday wednesday thursday friday saturday sunday
		january february march april june july august september october november december
		today tomorrow tonight yesterday morning afternoon evening night noon midnight
		minutes hour hours days week weeks weekend month months year years
		two three four five six seven eight nine ten eleven twelve fifteen twenty thirty forty fifty sixty
		hundred thousand million half quarter dozen
		must never cannot unless deadline`) {
		words[word] = true
	}
	return words
}()

// facts is the set of words that the user has said so far.
type facts map[string]bool

// add scores how much concrete content a user turn brings: numbers, dates and
// names count 1, other long words a little, and anything said before half.
func (known facts) add(text string) (score float64) {
	opensSentence := true
	for word := range strings.FieldsSeq(text) {
		bare := strings.TrimFunc(word, unicode.IsPunct)
		lower := strings.ToLower(bare)
		value := concreteness(bare, lower, opensSentence)
		if known[lower] {
			value /= 2
		} else if value > 0 {
			known[lower] = true
		}
		score += value
		opensSentence = strings.ContainsAny(word[len(word)-1:], ".?!")
	}
	return score
}

func concreteness(word, lower string, opensSentence bool) float64 {
	first, _ := utf8.DecodeRuneInString(word)
	switch {
	case first >= 0x2E80 && unicode.IsLetter(first) || strings.ContainsFunc(word, isIdeograph):
		return unspacedConcreteness(word)
	case spelledOut[lower] || strings.ContainsAny(word, "@_") || strings.ContainsFunc(word, unicode.IsDigit):
		return 1
	case first == 'I' && (len(word) == 1 || word[1] == '\'' || strings.HasPrefix(word, "I’")):
		return 0
	case unicode.IsUpper(first) && !opensSentence:
		return 1
	case len(word) >= 5:
		return 0.1
	}
	return 0
}

func isIdeograph(r rune) bool { return r >= 0x2E80 && unicode.Is(unicode.Han, r) }

// unspacedConcreteness scores scripts that have neither spaces nor capitals. There,
// facts show as runs of numerals, and names as runs of katakana or Latin letters.
func unspacedConcreteness(text string) (score float64) {
	inRun := false
	for _, r := range text {
		concrete := unicode.IsDigit(r) || r == 'ー' || unicode.In(r, unicode.Katakana, unicode.Latin) ||
			strings.ContainsRune("二两三四五六七八九十百千万年月日曜周週", r)
		if concrete && !inRun {
			score++
		}
		inRun = concrete
		score += 0.02
	}
	return score
}
