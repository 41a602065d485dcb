// Package brief keeps what a user has said that a plan must respect, and checks a plan's items against it.
package brief

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxConstraints limits a brief. Past it, the oldest ones after the first ten make way.
const MaxConstraints = 40

// What the check made of a constraint.
const (
	Kept      = "kept"      // the model put it in the plan
	Added     = "added"     // code did
	Replaced  = "replaced"  // the user changed it, and the plan does not have it
	Corrected = "corrected" // the user changed it, and code took it out of an item
	Removed   = "removed"   // the user withdrew it, or an earlier version of the plan went without it
	Unsourced = "unsourced" // nobody said it
)

// Constraint is one thing that the user said or accepted.
type Constraint struct {
	Label string `json:"label,omitzero"`
	// Value is word for word from the message, unless the check is "unsourced".
	Value string `json:"value"`
	// Message counts the conversation's messages from 1, and Source holds the words around the value.
	Message int    `json:"message,omitzero"`
	Source  string `json:"source,omitzero"`
	// Offered is set for the assistant's words, which the user accepted.
	Offered    bool   `json:"offered,omitzero"`
	ReplacedBy string `json:"replacedBy,omitzero"`
	// Check is "kept", "added", "replaced", "corrected", "removed" or "unsourced".
	Check string `json:"check,omitzero"`
}

// Brief is the constraints of a conversation, oldest first.
type Brief struct {
	Constraints []*Constraint

	topic string
	// opened is the message that opened the topic. Values from before it are about something else.
	opened int
	// recent are the user's newest messages.
	recent []int
}

// reach is how many messages later a user replaces a value without saying so. After that, a value of its kind is for something else.
const reach = 3

// Message is a text that notes were taken on.
type Message struct {
	Number  int
	Text    string
	Offered bool
}

// Take adds the notes on the next message.
func (b *Brief) Take(m Message, notes Notes) {
	if notes.topic != "" && !m.Offered {
		if b.topic != "" && !sharesWord(strings.Fields(b.topic), strings.Fields(notes.topic)) {
			b.opened = m.Number
		}
		b.topic = notes.topic
	}
	withdrawn := b.withdraw(m)
	var fresh []*Constraint
	for _, d := range notes.details {
		if d.overlaps(withdrawn) {
			continue
		}
		c := &Constraint{Label: d.label, Value: d.of(m.Text), Message: m.Number, Source: clause(m.Text, d.span), Offered: m.Offered}
		if isGuess := c.Offered && c.Label == ""; !isGuess && !b.repeats(c) {
			fresh = append(fresh, c)
		}
	}
	for _, c := range fresh {
		b.inheritLabel(c)
		b.replaceRivals(c, notes.changes)
	}
	if !m.Offered {
		b.recent = append(b.recent, m.Number)[max(len(b.recent)+1-reach, 0):]
	}
	b.Add(fresh...)
}

var withdrawal = regexp.MustCompile(`(?i)(?:^|[.,;!] |please |and )(?:drop|remove|forget|ignore|leave out)(?: about)? (the [^.,;!?]+|(?-i:\p{Lu})[^.,;!?]*)`)

// withdraw removes the constraints that a message, as in "drop the budget", names by their label or by a name in them.
func (b *Brief) withdraw(m Message) span {
	at := withdrawal.FindStringSubmatchIndex(m.Text)
	if at == nil || m.Offered || has(m.Text[at[2]:at[3]], "step") {
		return span{}
	}
	named := span{at[2], at[3]}
	for _, c := range b.Current() {
		isNamed := func(w string) bool { return isCapitalised(w) && has(c.Value, w) }
		if object := strings.TrimPrefix(named.of(m.Text), "the "); has(c.Label, object) || has(c.Value, object) || slices.ContainsFunc(word.FindAllString(object, -1), isNamed) {
			c.Check = Removed
		}
	}
	return named
}

// Add appends constraints that replace none.
func (b *Brief) Add(constraints ...*Constraint) {
	if b.Constraints = append(b.Constraints, constraints...); len(b.Constraints) > MaxConstraints {
		b.Constraints = slices.Delete(b.Constraints, 10, 10+len(b.Constraints)-MaxConstraints)
	}
}

// repeats reports a value that the brief has already. A user who repeats a replaced value goes back to it.
func (b *Brief) repeats(c *Constraint) bool {
	for i, known := range b.Constraints {
		same := has(known.Value, c.Value) && (len(c.Value) > 2 || known.Label == c.Label) || c.Offered && (Covers(known.Value, c.Value) || len(known.Value) > 3 && has(c.Value, known.Value))
		switch {
		case same && (known.ReplacedBy != "" || known.Check == Removed) && !c.Offered:
			b.Constraints = slices.Delete(b.Constraints, i, i+1)
			return false
		case same && (c.Offered || known.Message >= b.opened || c.Label == ""):
			return true
		}
	}
	return false
}

// inheritLabel labels a quantity that the model overlooked like the last one with its unit.
func (b *Brief) inheritLabel(c *Constraint) {
	number, unit, _ := strings.Cut(c.Value, " ")
	for _, known := range slices.Backward(b.Constraints) {
		if c.Label == "" && bareNumber.MatchString(number) && hasDigit(known.Value) && has(known.Value, unit) {
			c.Label = known.Label
		}
	}
}

func (b *Brief) replaceRivals(c *Constraint, changes bool) {
	best, score := 0, func(known *Constraint) int {
		// An offer often restates the user's value in other words, so it replaces only another offer.
		if known.ReplacedBy != "" || c.Offered && !known.Offered || has(c.Value, known.Value) {
			return 0
		}
		if kindOf(c.Label) == "place" && !changes && fold(c.Value) == c.Value && fold(known.Value) != known.Value {
			return 0 // a kind of place, such as "station", leaves a named one standing
		}
		score := rivalry(known.Label, c.Label)
		// Each of these can mislead, so it takes two.
		signs := 0
		for _, sign := range []bool{
			known.Message >= b.opened,
			len(b.recent) < reach || known.Message >= b.recent[0]-1,
			score == sameThing || changes && known.Message >= b.opened,
		} {
			if sign {
				signs++
			}
		}
		if signs < 2 {
			return 0
		}
		return score
	}
	for _, known := range b.Constraints {
		best = max(best, score(known))
	}
	for _, known := range b.Constraints {
		if best > 0 && score(known) == best {
			known.ReplacedBy, known.Check = c.Value, Replaced
		}
	}
}

// Current returns the constraints that a plan should hold.
func (b *Brief) Current() []*Constraint {
	return slices.DeleteFunc(slices.Clone(b.Constraints), func(c *Constraint) bool {
		return c.ReplacedBy != "" || c.Check == Unsourced || c.Check == Removed
	})
}

// Quoted returns the constraint for a quote from a message, or nil if the message does not hold it.
func Quoted(m Message, quote string) *Constraint {
	at, found := locate(m.Text, strings.Trim(quote, ` ."`))
	if !found {
		return nil
	}
	return &Constraint{Value: at.of(m.Text), Message: m.Number, Source: clause(m.Text, at), Offered: m.Offered}
}

// Line words a constraint for a plan. Labels are English, so other languages get the user's own words.
func (c *Constraint) Line(english bool) string {
	line := c.Source
	if english && c.Label != "" {
		line = c.Label + ": " + c.Value
	}
	first, size := utf8.DecodeRuneInString(line)
	return string(unicode.ToUpper(first)) + line[size:]
}
