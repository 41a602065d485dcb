package brief

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// span is a part of a text, in bytes.
type span struct{ from, to int }

func (s span) of(text string) string { return text[s.from:s.to] }

func (s span) overlaps(other span) bool { return s.from < other.to && other.from < s.to }

// A word keeps its inner punctuation, as in 15,500 or 9:30. In scripts without spaces, each character is one.
var word = regexp.MustCompile(`[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー]|\p{Sc}?` + letter + `+(?:(?:[-'’/@.:_]|,\b)` + letter + `+)*[%\p{Sc}]?`)

const letter = `[^\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー\p{P}\p{S}\p{Z}\p{C}]`

func words(text string) (spans []span) {
	for _, at := range word.FindAllStringIndex(text, -1) {
		spans = append(spans, span{at[0], at[1]})
	}
	return spans
}

// fold lowers the case and keeps every offset.
func fold(text string) string {
	folded := []byte(text)
	for i, r := range text {
		if lower := unicode.ToLower(r); lower != r && utf8.RuneLen(lower) == utf8.RuneLen(r) {
			utf8.EncodeRune(folded[i:], lower)
		}
	}
	return string(folded)
}

// find returns where text holds phrase as whole words, in any letter case. So 40 is not in 400, nor in 1,040.
func find(text, phrase string) (span, bool) {
	text, phrase = fold(text), fold(phrase)
	for at := 0; phrase != ""; at++ {
		n := strings.Index(text[at:], phrase)
		if at += n; n < 0 {
			break
		}
		if found := (span{at, at + len(phrase)}); !splitsWord(text, found.from) && !splitsWord(text, found.to) {
			return found, true
		}
	}
	return span{}, false
}

var insideNumber = regexp.MustCompile(`\d[.,:]\d`)

func splitsWord(text string, at int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:at])
	after, _ := utf8.DecodeRuneInString(text[at:])
	return isSpaced(before) && isSpaced(after) || insideNumber.MatchString(text[max(at-2, 0):min(at+2, len(text))])
}

func isSpaced(r rune) bool {
	return (unicode.IsLetter(r) || unicode.IsDigit(r)) && r < 0x2E80 && !unicode.Is(unicode.Thai, r)
}

func has(text, phrase string) bool {
	_, found := find(text, phrase)
	return found
}

func hasDigit(text string) bool { return strings.ContainsFunc(text, unicode.IsDigit) }

func isCapitalised(text string) bool {
	first, _ := utf8.DecodeRuneInString(text)
	return unicode.IsUpper(first)
}

// locate finds a quote that the model may have reworded: it returns the shortest stretch of text with most of its words.
func locate(text, quote string) (span, bool) {
	if found, ok := find(text, quote); ok {
		return found, true
	}
	wanted := word.FindAllString(fold(quote), -1)
	var hits []span
	for _, w := range words(text) {
		if slices.Contains(wanted, fold(w.of(text))) {
			hits = append(hits, w)
		}
	}
	var best span
	most := 0
	for i, first := range hits {
		missing := slices.Clone(wanted)
		for _, last := range hits[i:] {
			if last != first && last.to-first.from > 2*len(quote) {
				break
			} else if at := slices.Index(missing, fold(last.of(text))); at >= 0 {
				missing = slices.Delete(missing, at, at+1)
			}
			if n := len(wanted) - len(missing); n > most || n == most && last.to-first.from < best.to-best.from {
				best, most = span{first.from, last.to}, n
			}
		}
	}
	return best, most > 0 && 2*most >= len(wanted) && hasDigit(best.of(text)) == hasDigit(quote)
}

// Covers reports whether text states a value: all its numbers and names or, if it has none, most of its words.
func Covers(text, value string) bool {
	all := word.FindAllString(value, -1)
	if keys := slices.DeleteFunc(slices.Clone(all), func(w string) bool { return !hasDigit(w) && !isCapitalised(w) }); len(keys) > 0 {
		return !slices.ContainsFunc(keys, func(w string) bool { return !has(text, w) })
	}
	missing := slices.DeleteFunc(slices.Clone(all), func(w string) bool { return has(text, w) || has(text, inFigures(w)) })
	return 2*len(missing) < len(all)
}

var clauseEnd = regexp.MustCompile(`[.,;:!?]\s|[.!?]$|[\n。、，；！？¿¡]`)

// ordinal is a day as in "am 12. April", whose full stop ends nothing.
var ordinal = regexp.MustCompile(`(\b\d{1,2})\. `)

// clause returns the words around a span, up to the nearest punctuation and at most a short line.
func clause(text string, at span) string {
	const reach = 40
	from, to := max(at.from-reach, 0), min(at.to+reach, len(text))
	marks := ordinal.ReplaceAllString(text, "${1}_ ")
	if ends := clauseEnd.FindAllStringIndex(marks[from:at.from], -1); ends != nil {
		from += ends[len(ends)-1][1]
	} else if from > 0 {
		from += strings.IndexByte(text[from:at.from], ' ') + 1
	}
	if end := clauseEnd.FindStringIndex(marks[at.to:to]); end != nil {
		to = at.to + end[0]
	} else if space := strings.LastIndexByte(text[at.to:to], ' '); to < len(text) && space >= 0 {
		to = at.to + space
	}
	return strings.TrimSpace(strings.ToValidUTF8(text[from:to], ""))
}

// Overlap is the share of the words of two texts that both have, from 0 to 1.
func Overlap(a, b string) float64 {
	first, second := word.FindAllString(fold(a), -1), word.FindAllString(fold(b), -1)
	total := len(first) + len(second)
	shared := len(slices.DeleteFunc(first, func(w string) bool { return !slices.Contains(second, w) }))
	return min(2*float64(shared)/float64(max(total, 1)), 1)
}
