package runtime

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/jsonreply"
)

var (
	// An id is one word with a digit or an underscore. A date, a time or a measure is one that the model may have worked out.
	idLike, dateLike = regexp.MustCompile(`^\S*[\d_]\S*$`), regexp.MustCompile(`^(\d{4}-\d\d|\d\d?[.:/]\d|\d{1,3}\pL{1,3}$)`)
	// mayBeSpelled is a number that people write as a word.
	mayBeSpelled = regexp.MustCompile(`^\d$`)
	// numeral takes in the letters before its figures, so that order R25 does not pass for an amount.
	numeral = regexp.MustCompile(`([A-Za-z][-_]?|#)?\d+([.,]\d+)*`)
	// numberStyles read 1,250.5 and 1.250,5.
	numberStyles = []*strings.Replacer{strings.NewReplacer(",", ""), strings.NewReplacer(".", "", ",", ".")}
)

// guessIn names a call's first id or number that the model has nowhere been given. Asked for arguments, it cannot say that it lacks one.
func (r *run) guessIn(call ToolCall) string {
	tool := r.agent.tools[call.Name]
	for _, argument := range jsonreply.Members([]byte(call.Arguments)) {
		var holds func(text string) bool
		switch value := jsonreply.Text(argument.Value); {
		case argument.Value.Kind() == '"' && idLike.MatchString(value) && !dateLike.MatchString(value):
			holds = func(text string) bool { return strings.Contains(unspaced(text), unspaced(value)) }
		case argument.Value.Kind() == '0' && !tool.ReadOnly && !mayBeSpelled.MatchString(value):
			holds = func(text string) bool { return holdsNumber(text, strings.TrimPrefix(value, "-")) }
		default:
			continue
		}
		property := jsonreply.Get(jsonreply.Get(tool.Parameters.JSON(), "properties"), argument.Name)
		if !holds(string(jsonreply.Get(property, "enum"))) && !holds(r.agent.config.Instructions) &&
			!slices.ContainsFunc(r.history, func(m Message) bool { return holds(m.Text) }) &&
			!slices.ContainsFunc(r.own, func(b contexts.Block) bool { return !isDate(b.Context) && holds(b.Text) }) {
			return argument.Name
		}
	}
	return ""
}

var separators = strings.NewReplacer(" ", "", "-", "")

// unspaced reads "iPhone 15" as iphone15, and A-17 as a17.
func unspaced(text string) string { return separators.Replace(strings.ToLower(text)) }

func holdsNumber(text, number string) bool {
	wanted, _ := strconv.ParseFloat(number, 64) // it is JSON
	for _, written := range numeral.FindAllString(text, -1) {
		readings := strings.Split(written, ",") // as in a list
		for _, style := range numberStyles {
			readings = append(readings, style.Replace(written))
		}
		if slices.ContainsFunc(readings, func(reading string) bool {
			found, err := strconv.ParseFloat(reading, 64)
			return err == nil && found == wanted
		}) {
			return true
		}
	}
	return false
}
