package planner

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
)

// oneLine returns an item's text, whatever shape the model gave it.
func oneLine(value jsontext.Value) string {
	text := jsonreply.Text(value)
	if value.Kind() == '{' {
		var parts []string
		for _, m := range jsonreply.Members(value) {
			switch name := strings.ToLower(m.Name); {
			case slices.Contains([]string{"step", "id", "number"}, name) && m.Value.Kind() == '0':
			case m.Value.Kind() == '"':
				parts = append(parts, jsonreply.Text(m.Value))
			default:
				parts = append(parts, name+" "+jsonreply.Text(m.Value))
			}
		}
		text = strings.Join(parts, ": ")
	}
	if space := strings.LastIndexByte(text, ' '); utf8.RuneCountInString(text) == guidedItem && space > 0 && !strings.HasSuffix(text, ".") {
		text = text[:space] + "…" // the schema cut it off
	}
	return ownBullet.ReplaceAllString(strings.Join(strings.Fields(text), " "), "")
}

var (
	ownBullet = regexp.MustCompile(`^(#+|[-*•]) `)
	ownNumber = regexp.MustCompile(`^(?i:step )?(\d{1,2})(?:[.):] |[、．])`)
	// strayField is the next field, which a small model may begin among its steps.
	strayField = regexp.MustCompile(`(?i)^next[ _]action\W`)
)

// splitSteps takes the model's own numbering off the step with this number, and parts the
// steps that it ran together. Other numbers stay, since "12. April" is a date.
func splitSteps(text string, number int) []string {
	if own := ownNumber.FindStringSubmatch(text); own != nil {
		if n, _ := strconv.Atoi(own[1]); n <= number+1 {
			text = text[len(own[0]):]
		}
	}
	if step, rest, found := strings.Cut(text, ". "+strconv.Itoa(number+1)+". "); found {
		return append([]string{step + "."}, splitSteps(rest, number+1)...)
	} else if number > 3 && strayField.MatchString(text) {
		return nil
	}
	return []string{text}
}
