package brief

import (
	"slices"
	"strings"
)

// Correct returns an item of a plan with each replaced value changed to the current one.
// An item that has both tells of the change, so there the old one is struck through.
func (b *Brief) Correct(item string) string {
	for _, c := range b.Constraints {
		var corrected strings.Builder
		rest := item
		for at, found := b.findStale(rest, c); found; at, found = b.findStale(rest, c) {
			current := b.successor(c)
			if has(item, current) {
				current = "~~" + at.of(rest) + "~~"
			}
			corrected.WriteString(rest[:at.from] + current)
			rest, c.Check = rest[at.to:], Corrected
		}
		item = corrected.String() + rest
	}
	return item
}

// IsStale reports whether an item holds a value that was replaced or removed.
func (b *Brief) IsStale(item string) bool {
	return slices.ContainsFunc(b.Constraints, func(c *Constraint) bool {
		return b.Holds(item, c) || c.Check == Removed && has(item, c.Value)
	})
}

// Holds reports whether a text has a replaced constraint's old value.
func (b *Brief) Holds(text string, c *Constraint) bool {
	_, found := b.findStale(text, c)
	return found
}

// findStale passes over a value that could be something else: a small number with no unit, "may" for May, or part of a current value.
func (b *Brief) findStale(item string, c *Constraint) (span, bool) {
	if c.ReplacedBy == "" || len(c.Value) < 3 && !isCapitalised(c.Value) {
		return span{}, false
	}
	at, found := find(item, c.Value)
	if found && isCapitalised(c.Value) && !strings.Contains(c.Value, " ") && !isCapitalised(at.of(item)) {
		later, found := b.findStale(item[at.to:], c)
		return span{at.to + later.from, at.to + later.to}, found
	}
	return at, found && !slices.ContainsFunc(b.Current(), func(other *Constraint) bool { return has(other.Value, c.Value) })
}

func (b *Brief) successor(c *Constraint) string {
	value := c.ReplacedBy
	for _, later := range b.Constraints {
		if later.Value == value && later.ReplacedBy != "" {
			value = later.ReplacedBy
		}
	}
	return value
}

// Holds returns the first of the phrases that an item has, or "".
func Holds(item string, phrases []string) string {
	if i := slices.IndexFunc(phrases, func(phrase string) bool { return has(item, phrase) }); i >= 0 {
		return phrases[i]
	}
	return ""
}
