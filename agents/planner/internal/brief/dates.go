package brief

import (
	"regexp"
	"strings"
)

var (
	date = regexp.MustCompile(`(?:[Tt]he )?\d\d?(?:st|nd|rd|th) of (?:\p{Lu}\pL+|this month|next month)|\p{Lu}\pL+ \d\d?(?:st|nd|rd|th)\b|` +
		`(?:next |this )?\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b(?: (?:next|this) week)?|\b(?:today|tomorrow)\b`)
	clock = regexp.MustCompile(`(?i)\d:\d\d|\d ?[ap]m\b`)
)

// splitDate takes a date out of a note on a time or a place, because either may change without the other.
func splitDate(message string, d detail) []detail {
	kind, value := kindOf(d.label), d.of(message)
	at := date.FindStringIndex(value)
	if at == nil || kind != "time" && kind != "place" && (kind != "date" || !clock.MatchString(value)) {
		return []detail{d}
	}
	subject := d.label[:strings.LastIndexByte(d.label, ' ')+1]
	if kind == "place" || strings.HasSuffix(subject, " and ") {
		subject = ""
	}
	parts := []detail{{span{d.from + at[0], d.from + at[1]}, subject + "date"}}
	if kind != "place" {
		d.label = subject + "time"
	}
	for _, rest := range []span{{d.from, d.from + at[0]}, {d.from + at[1], d.to}} {
		if inner := trimmed.FindStringSubmatchIndex(rest.of(message)); len(inner) > 0 && (kind != "place" || IsConcrete("a "+rest.of(message))) {
			parts = append(parts, detail{span{rest.from + inner[2], rest.from + inner[3]}, d.label})
		}
	}
	return parts
}

// trimmed is a part of a note without the words that tied it to the rest.
var trimmed = regexp.MustCompile(`^[ ,]*(?:(?:on|at) )?(\S.{2,}?)(?: (?:on|at|for))?[ ,]*$`)
