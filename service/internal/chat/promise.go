package chat

import (
	"regexp"
	"slices"
	"strings"

	"github.com/deputy/deputy/memory"
)

const (
	firstPerson = `(?:\b(?:i|we)(?:'ve| have|'m| am|'re| are|'ll| will)?|let me)(?: now| just| already| going to| go ahead and)* `
	passing     = `(?:transfer(?:red|ring)?|connect(?:ed|ing)?|pass(?:ed|ing)?|hand(?:ed|ing)?|put(?:ting)?|forward(?:ed|ing)?|escalat(?:ed?|ing))`
	people      = `(?:human|person|agent|colleague|team|staff|specialist|supervisor|manager|representative|support|department)`
)

var (
	sentence = regexp.MustCompile(`[^.!?\n]+[.!?]?`)
	offer    = regexp.MustCompile(`\b(?:if|unless|once|before|otherwise|whenever)\b|\?$`)
	promise  = regexp.MustCompile(
		`(?:` + firstPerson + `|^\W*)` + passing + ` you(?: now| over| through| right away)*(?:\W*$| (?:to|with) (?:\S+ ){0,4}` + people + `)|` +
			firstPerson + passing + ` (?:\S+ ){1,4}to (?:\S+ ){0,4}` + people + `|` +
			`\byou(?:'re being| are being|'ve been| have been|'ll be| will be) (?:transferred|connected)(?:\W*$| (?:to|with) (?:\S+ ){0,4}` + people + `)`)
)

// keepPromise hands off a reply which says that it has, since models say so without calling the tool, and the
// customer would then wait for nobody. It is a best effort: it knows English, and the service's own sentence.
func (b *Bot) keepPromise(reply memory.Reply) memory.Reply {
	if reply.HandOff != nil || b.HandOffMessage == "" {
		return reply
	}
	sentences := sentence.FindAllString(strings.ToLower(strings.ReplaceAll(reply.Text, "’", "'")), -1)
	promises := func(text string) bool { return promise.MatchString(text) && !offer.MatchString(text) }
	if strings.Contains(reply.Text, b.HandOffMessage) || slices.ContainsFunc(sentences, promises) {
		reply.HandOff = &memory.Takeover{Summary: "The bot told the customer that it was passing them to staff, and left no summary."}
	}
	return reply
}
