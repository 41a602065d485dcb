package brief

import (
	"regexp"
	"slices"
	"strings"

	"github.com/deputy/deputy/runtime"
)

// query has a model take notes on one message. It sees nothing else, so that its notes never go out of date.
var query = runtime.Query{
	Instructions: "Take notes on the user's message. First write what the user does: wants a (thing), gives details, changes details, asks or agrees. " +
		"Then copy every detail that they give, one per line: their exact words in quotes, " +
		"then a label that ends in place, date, time, length, count, budget, name, type or rule.",
	Examples: []runtime.Example{
		{Question: "User: Can you find me a jazz band for a party in Galway next Friday, around half past 8 in the evening?",
			Answer: "wants a band\n\"jazz\" band type\n\"Galway\" party place\n\"next Friday\" party date\n\"half past 8 in the evening\" party time"},
		{Question: "User: Where are they based, and what time would they start? Is there anything else on offer?", Answer: "asks"},
		{Question: "Assistant: Where do you set off from?\nUser: from b'ham on the 21st of this month, until May 2nd",
			Answer: "gives details\n\"b'ham\" departure place\n\"the 21st of this month\" start date\n\"May 2nd\" end date"},
		{Question: "User: Sounds good, go ahead. How much is it?", Answer: "agrees"},
		{Question: "User: What else is there? Make it 4 weeks, and try Cork.", Answer: "changes details\n\"4 weeks\" length\n\"Cork\" place"},
		{Question: "User: Wir tauschen 12 Drucker aus, für höchstens 9.000 €. Jonas muss zustimmen.",
			Answer: "wants a printer\n\"12 Drucker\" printer count\n\"9.000 €\" budget\n\"Jonas muss zustimmen\" approval rule"},
		{Question: "User: No, thanks for your help. Now write it all up as a plan.", Answer: "asks"},
		{Question: "User: what about one led by ana silva, on the 4th", Answer: "asks\n\"ana silva\" leader name\n\"the 4th\" date"},
		{Question: "User: Great. I also need a van to Sligo for three people, from Hertz.",
			Answer: "wants a van\n\"Sligo\" destination place\n\"three people\" people count\n\"Hertz\" company name"},
	},
}

const (
	maxQuestionRunes = 1500
	// maxDetails keeps a pasted log from filling the brief.
	maxDetails = 10
)

// Ask returns the query and the question for a message. Of what the assistant said before it, only a
// plain question is shown, since small models would take notes on its details too.
func Ask(before, message string) (runtime.Query, string) {
	query := query
	// Left to run on after a short message, a small model recites the examples.
	query.MaxOutputTokens = min(16+len(message)*3/4, 160)
	question := "User: " + string([]rune(message)[:min(len([]rune(message)), maxQuestionRunes)])
	asked := strings.TrimSpace(before[strings.LastIndexAny(strings.TrimRight(before, "? \n"), ".!?\n")+1:])
	if strings.HasSuffix(asked, "?") && len(asked) < 120 && !IsConcrete(asked) {
		question = "Assistant: " + asked + "\n" + question
	}
	return query, question
}

// Notes are what one message says. They point into it, and hold none of its values.
type Notes struct {
	// Agrees is set if the message accepts what was offered before it.
	Agrees bool
	// topic is what the message asks for, if it opens a subject.
	topic   string
	changes bool
	details []detail
}

type detail struct {
	span
	label string // empty for one that the model overlooked
}

var (
	noteLine = regexp.MustCompile(`^\W*?"(.+)"(.*)$`)
	topicOf  = regexp.MustCompile(`^wants (?:to )?(?:an? |the |some )?(.+)`)
	// speechAct ends the label of a note on what the user does, which is no detail.
	speechAct = regexp.MustCompile(`\b(requests?|actions?|questions?|query|inquiry|confirmation|response|answer|agreement|approval|` +
		`thanks|gratitude|greeting|options?|details?|info|information|suggestions?|statement|comment|feedback|opinion|plan|message|task|purpose|instruction|list|sentiment)$`)
	// pointer stands for a value without stating it.
	pointer = regexp.MustCompile(`(?i)\b(that|there|here|it|same|other|another|else|where|when|what|how|which|does|do|yet|any\w*|some\w*|yes|no)\b`)
)

// ReadNotes keeps what the reply to [Ask] really quotes from the message, and adds the numbers and names that it overlooked.
func ReadNotes(message, reply string) Notes {
	act, _, _ := strings.Cut(strings.ToLower(reply), "\n")
	notes := Notes{Agrees: strings.HasPrefix(act, "agree") || strings.HasPrefix(act, "confirm") || strings.HasPrefix(act, "accept")}
	notes.changes = strings.Contains(act, "change")
	if topic := topicOf.FindStringSubmatch(act); topic != nil && sharesWord(strings.Fields(topic[1]), word.FindAllString(fold(message), -1)) {
		notes.topic = topic[1]
	}
	for line := range strings.Lines(reply) {
		if note := noteLine.FindStringSubmatch(strings.TrimSpace(line)); note != nil {
			notes.quote(message, note[1], note[2])
		}
	}
	overlooked := concrete(message, notes.details)
	for _, run := range overlooked {
		// Where many words have capitals, as in German, they are no sign of a name.
		isName := reply == "" || len(overlooked) <= 2 && run.of(message) != "Plan"
		if unit := unitAfter.FindString(message[run.to:]); bareNumber.MatchString(run.of(message)) {
			run.to += len(unit)
		}
		if len(notes.details) < maxDetails && (isName || hasDigit(run.of(message))) {
			notes.add(message, detail{span: run})
		}
	}
	return notes
}

func (n *Notes) quote(message, quote, label string) {
	at, found := locate(message, strings.Trim(quote, " .,!?"))
	value, names := at.of(message), word.FindAllString(strings.ToLower(label), 4)
	isRecited := !has(message, quote) && slices.ContainsFunc(query.Examples, func(e runtime.Example) bool { return strings.Contains(e.Answer, quote) })
	if label = strings.Join(names, " "); !found || isRecited || label == "" || speechAct.MatchString(label) {
		return
	}
	runs := concrete(message, nil)
	at = widen(message, at)
	if !slices.ContainsFunc(runs, at.overlaps) {
		// In "the city is Cork", a model may quote the name of the detail in place of its value.
		if i := slices.IndexFunc(runs, func(run span) bool { return run.from > at.to && copula.MatchString(message[at.to:run.from]) }); i >= 0 {
			at = runs[i]
		} else if isVague(at.of(message), message[at.to:], kindOf(label)) {
			return
		}
	}
	for _, d := range splitDate(message, detail{at, mend(label, message[:at.from], value)}) {
		n.add(message, d)
	}
}

var copula = regexp.MustCompile(`^ (is|will be|should be) $`)

// common is a thing that was mentioned before, as in "at the hotel".
var common = regexp.MustCompile(`^(\pL{2,4} )?the \p{Ll}`)

// isVague judges words with no name or number in them, which are often no detail. Taken for one, they would replace a real value.
func isVague(value, after, kind string) bool {
	size := len(words(value))
	switch {
	case kind == "rule":
		return size < 2 || strings.HasPrefix(after, "?")
	case kind != "date" && kind != "time" && kind != "type" && common.MatchString(value):
		return true
	}
	return pointer.MatchString(value) || size < 4 && kind != "date" && kindOf(fold(value)) == kind || size > 8
}

// add merges a detail with one that it overlaps.
func (n *Notes) add(message string, d detail) {
	for i, known := range n.details {
		gap := message[min(known.to, d.to, max(known.from, d.from)):max(known.from, d.from)]
		if known.overlaps(d.span) || d.label == "" && gap == " " && (known.from < d.from || isCapitalised(known.of(message))) || gap == " & " ||
			d.label == known.label && joined.MatchString(gap) {
			n.details[i].span = span{min(known.from, d.from), max(known.to, d.to)}
			return
		}
	}
	n.details = append(n.details, d)
}

var (
	joined = regexp.MustCompile(`^ (\pL{1,3}|&) $`)
	// qualifier changes the meaning of the date or the amount that follows it.
	qualifier = regexp.MustCompile(`(?i)\b(next|this|last|under|over|before|after|at most|at least|no|not|the) $`)
)

func widen(message string, at span) span {
	if before := qualifier.FindStringIndex(message[:at.from]); before != nil {
		at.from = before[0]
	}
	return at
}

// IsConcrete reports whether a text holds a number or a name.
func IsConcrete(text string) bool { return len(concrete(text, nil)) > 0 }

var sentenceStart = regexp.MustCompile(`(^|[.!?:\n])[\s"'(*¿¡-]*$`)

// concrete returns the runs of numbers and of capitalised words that do not open a sentence, outside the known details.
func concrete(text string, known []detail) (runs []span) {
	for _, w := range words(text) {
		s := w.of(text)
		isName := isCapitalised(s) && len(s) > 1 && !strings.HasPrefix(s, "I'") && !strings.HasPrefix(s, "I’") && s != "OK" && s != "Please" &&
			!sentenceStart.MatchString(text[max(w.from-8, 0):w.from])
		switch last := len(runs) - 1; {
		case !isName && !hasDigit(s), slices.ContainsFunc(known, func(d detail) bool { return d.overlaps(w) }):
		case last >= 0 && (w.from == runs[last].to+1 || joined.MatchString(text[runs[last].to:w.from])):
			runs[last].to = w.to
		default:
			runs = append(runs, w)
		}
	}
	return runs
}
