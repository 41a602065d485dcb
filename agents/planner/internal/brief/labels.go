package brief

import (
	"regexp"
	"slices"
	"strings"
)

// Labels are English in any conversation, because the examples in the query are. Small models label well,
// but cannot say which value replaces which, so code does that: two values are rivals if their labels agree.

// several ends the labels of which a conversation can have many at once.
var several = strings.Fields("rule requirement constraint condition preference feature item task goal purpose need")

var synonyms = pairs(`city:place location:place area:place town:place address:place destination:place origin:place day:date deadline:date range:date
	duration:length number:count amount:budget price:budget cost:budget cuisine:type genre:type category:type title:name`)

// roles tell apart two values of a kind that belong together, such as the ends of a journey.
var roles = pairs(`departure:from origin:from start:from starting:from check-in:from source:from current:from
	destination:to arrival:to return:to end:to ending:to check-out:to checkout:to drop-off:to dropoff:to target:to`)

// usualRoles are those of a value whose label names none.
var usualRoles = pairs("date:from time:from place:to")

// vague words say nothing about what a value is for.
var vague = strings.Fields("new initial final original desired preferred alternative proposed requested updated changed specific total maximum")

func pairs(list string) map[string]string {
	table := map[string]string{}
	for pair := range strings.FieldsSeq(list) {
		key, value, _ := strings.Cut(pair, ":")
		table[key] = value
	}
	return table
}

func kindOf(label string) string {
	last := label[strings.LastIndexByte(label, ' ')+1:]
	if kind, known := synonyms[last]; known {
		return kind
	}
	return last
}

func roleOf(label string) string {
	for w := range strings.FieldsSeq(label) {
		if role, known := roles[w]; known {
			return role
		}
	}
	return usualRoles[kindOf(label)]
}

var (
	compound = strings.NewReplacer("pick up", "pickup", "pick-up", "pickup", "drop off", "drop-off", "check in", "check-in", "check out", "check-out")
	inverted = regexp.MustCompile(`^(\S+) (?:for|of|to) (.+)`)
	until    = regexp.MustCompile(`(?i)\b(until|till|through|up to) (the )?$`)
	day      = regexp.MustCompile(`(?i)^\D*(day|tomorrow)$`)
)

// mend gives a label its usual form, and corrects it by its value and the words before that.
func mend(label, before, value string) string {
	label = inverted.ReplaceAllString(compound.Replace(label), "$2 $1")
	if strings.HasSuffix(label, "time") && day.MatchString(value) {
		label = strings.TrimSuffix(label, "time") + "date"
	}
	if kindOf(label) == "date" && roleOf(label) != "to" && until.MatchString(before) {
		return "end date"
	}
	return label
}

// subjectOf returns the words that say what a value is for.
func subjectOf(label string) []string {
	all := strings.Fields(label)
	return slices.DeleteFunc(all[:max(len(all)-1, 0)], func(w string) bool { return slices.Contains(vague, w) || roles[w] != "" })
}

const sameKind, sameThing = 1, 2

// rivalry is 0 for labels of different things.
func rivalry(earlier, later string) int {
	kind := kindOf(earlier)
	if kind == "" || later == "type" || slices.Contains(several, kind) || kind != kindOf(later) || usualRoles[kind] != "" && roleOf(earlier) != roleOf(later) {
		return 0
	}
	switch a, b := subjectOf(earlier), subjectOf(later); {
	case sharesWord(a, b), earlier == later && strings.Contains(later, " "), kind == "budget" && len(a)+len(b) == 0:
		return sameThing
	case len(a) > 0 && len(b) > 0 && usualRoles[kind] == "" && kind != "type":
		return 0
	}
	return sameKind
}

func sharesWord(a, b []string) bool {
	return slices.ContainsFunc(a, func(x string) bool {
		return slices.ContainsFunc(b, func(y string) bool { return strings.TrimSuffix(x, "s") == strings.TrimSuffix(y, "s") })
	})
}
