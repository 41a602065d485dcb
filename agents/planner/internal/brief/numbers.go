package brief

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	bareNumber = regexp.MustCompile(`^[\d.,]+$`)
	figures    = regexp.MustCompile(`[\d.,]+`)
	// unitAfter is the unit or the month that follows a number, and monthBefore a month that leads it.
	unitAfter   = regexp.MustCompile(`^(\.? \p{Lu}\pL+| de \pL+| \p{Ll}{4,}| ?\p{Sc}|\p{Han})`)
	monthBefore = regexp.MustCompile(`\pL \p{Lu}\p{Ll}+ $`)
)

var numberWords = pairs("one:1 two:2 three:3 four:4 five:5 six:6 seven:7 eight:8 nine:9 ten:10 eleven:11 twelve:12")

// inFigures writes the small numbers that English spells out as digits.
func inFigures(text string) string {
	return spelled.ReplaceAllStringFunc(text, func(w string) string { return numberWords[strings.ToLower(w)] })
}

var spelled = regexp.MustCompile(`(?i)\b(` + strings.Join(slices.Sorted(maps.Keys(numberWords)), "|") + `)\b`)

// Numbers returns the dates, sums and quantities in a message.
func Numbers(m Message) (numbers []*Constraint) {
	for _, w := range words(m.Text) {
		isSpelled := numberWords[fold(w.of(m.Text))] != ""
		if !isSpelled && !hasDigit(w.of(m.Text)) || len(numbers) == maxDetails {
			continue
		}
		unit, month := unitAfter.FindString(m.Text[w.to:]), monthBefore.FindString(m.Text[max(w.from-20, 0):w.from])
		if isSpelled && (unit == "" || pointer.MatchString(unit)) { // as in "the blue one"
			continue
		} else if unit != "" && (isSpelled || bareNumber.MatchString(w.of(m.Text))) {
			w.to += len(unit)
		} else if _, month, found := strings.Cut(month, " "); found {
			w.from -= len(month)
		}
		numbers = append(numbers, &Constraint{Value: w.of(m.Text), Message: m.Number, Source: clause(m.Text, w)})
	}
	for _, at := range relativeDate.FindAllStringIndex(m.Text, maxDetails-len(numbers)) {
		date := span{at[0], at[1]}
		numbers = append(numbers, &Constraint{Value: date.of(m.Text), Message: m.Number, Source: clause(m.Text, date)})
	}
	return numbers
}

var relativeDate = regexp.MustCompile(`(?i)\b((next|this) (week|weekend|month|quarter|year|\pL{3,6}day)|tomorrow)\b`)

var dayAndMonth = regexp.MustCompile(`^\d\d?\pL*(\.? \p{Lu}| de )|^\p{Lu}\pL+ \d\d?\pL*$`)

func isDate(value string) bool {
	return dayAndMonth.MatchString(value) || relativeDate.MatchString(value)
}

// AreLike reports whether two values are both dates, or differ only in their figures and have a unit.
func AreLike(a, b string) bool {
	a, b = inFigures(a), inFigures(b)
	unit := figures.ReplaceAllString(a, "")
	return unit != "" && unit == figures.ReplaceAllString(b, "") || isDate(a) && isDate(b)
}

// Vocabulary is the words and the numbers of some texts.
type Vocabulary map[string]bool

var numeral = regexp.MustCompile(`\d(?:[\d.,]*\d)?(?:k\b)?`)

// plain writes 15,000, 15.000 and 15k alike.
var plain = strings.NewReplacer(",", "", ".", "", "k", "000").Replace

// Read adds a text.
func (v Vocabulary) Read(text string) {
	text = fold(text)
	for _, w := range word.FindAllString(text, -1) {
		v[w], v[stem(w)] = true, true
	}
	for _, number := range numeral.FindAllString(text, -1) {
		v[plain(number)] = true
	}
}

func stem(word string) string { return fmt.Sprintf("%.4s*", cmp.Or(numberWords[word], word)) }

// Supports reports whether over a third of a line's telling words, those after its label, are in the vocabulary.
func (v Vocabulary) Supports(line string) bool {
	if _, value, labelled := strings.Cut(line, ": "); labelled {
		line = value
	}
	all, known := 0, 0
	for _, w := range word.FindAllString(line, -1) {
		if len(w) < 4 && w[0] >= 'a' && w[0] <= 'z' {
			continue
		}
		if all++; v[stem(fold(w))] || v[plain(numeral.FindString(fold(w)))] {
			known++
		}
	}
	return 3*known > all
}

// Lacks returns a text's first few quantities, such as "2 hours", that the vocabulary does not bear out.
// A small number may have been spelled out, so its unit is enough.
func (v Vocabulary) Lacks(text string) (quantities []string) {
	all := words(text)
	for i, w := range all {
		number := plain(numeral.FindString(fold(w.of(text))))
		if number == "" || v[number] || len(quantities) == maxDetails {
			continue
		}
		if i+1 < len(all) && all[i+1].from == w.to+1 && len(w.of(text)) < 3 {
			if v[fold(all[i+1].of(text))] {
				continue
			}
			w.to = all[i+1].to
		}
		quantities = append(quantities, w.of(text))
	}
	return quantities
}
