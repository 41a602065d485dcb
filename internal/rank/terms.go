package rank

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kljensen/snowball/english"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// A term is a word's stem or, with one of these in front, weaker evidence.
const (
	pairMark   = "+" // two words in a row
	prefixMark = "<" // the start of a word, which stands in for a stem in other languages than English
	letterMark = "." // one letter of a script without spaces

	prefixLength = 5
)

func weightOf(term string) float64 {
	switch term[:1] {
	case pairMark, prefixMark, letterMark:
		return 0.4
	}
	return 1
}

// unspaced are the scripts in which a word's end does not show. Korean joins its particles to words.
var unspaced = []*unicode.RangeTable{unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan}

func isUnspaced(r rune) bool { return r >= utf8.RuneSelf && (r == 'ー' || unicode.In(r, unspaced...)) }

// stems caches the stems of words. That of a stop word is empty.
type stems map[string]string

func (s stems) terms(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		previous := ""
		for word := range words(norm.NFKC.String(text)) {
			var terms []string
			if first, _ := utf8.DecodeRuneInString(word); isUnspaced(first) {
				terms, previous = bigrams([]rune(word)), ""
			} else if stem := s.of(word); stem != "" {
				letters := []rune(stem)
				if terms = []string{stem, prefixMark + string(letters[:min(len(letters), prefixLength)])}; previous != "" {
					terms = append(terms, pairMark+previous+" "+stem)
				}
				previous = stem
			}
			for _, term := range terms {
				if !yield(term) {
					return
				}
			}
		}
	}
}

func bigrams(letters []rune) (terms []string) {
	for i, letter := range letters {
		if terms = append(terms, letterMark+string(letter)); i > 0 {
			terms = append(terms, string(letters[i-1:i+1]))
		}
	}
	return terms
}

func (s stems) of(word string) string {
	stem, known := s[word]
	if !known {
		if plain := strings.Map(withoutAccent, norm.NFD.String(cases.Fold().String(word))); !english.IsStopWord(plain) {
			stem = english.Stem(plain, true)
		}
		s[word] = stem
	}
	return stem
}

// withoutAccent drops the marks that people leave out when they type: accents, and the vowel points of Hebrew and Arabic.
func withoutAccent(r rune) rune {
	if r < 0x700 && unicode.Is(unicode.Mn, r) {
		return -1
	}
	return r
}

// words also splits where a script without spaces starts or ends, and in the middle of camelCase and HTTPServer.
func words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) }) {
			letters, start := []rune(field), 0
			for i := 1; i <= len(letters); i++ {
				if i < len(letters) && !startsWord(letters[i-1], letters[i:]) {
					continue
				} else if !yield(string(letters[start:i])) {
					return
				}
				start = i
			}
		}
	}
}

func startsWord(before rune, rest []rune) bool {
	if isUnspaced(before) != isUnspaced(rest[0]) {
		return true
	}
	// Two small letters must follow an acronym, so that IDs stays whole.
	return unicode.IsUpper(rest[0]) && (unicode.IsLower(before) || len(rest) > 2 && unicode.IsLower(rest[1]) && unicode.IsLower(rest[2]))
}
