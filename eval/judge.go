package eval

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
)

var step = regexp.MustCompile(`(?m)^[\s#*]*\d+[.)]`)

// Judge returns each way in which a turn falls short.
func (e Expect) Judge(turn Turn) (failures []string) {
	fail := func(format string, args ...any) { failures = append(failures, fmt.Sprintf(format, args...)) }
	search := func(what, text string, wanted, unwanted []string) {
		text = strings.ToLower(text)
		for _, phrase := range wanted {
			if !strings.Contains(text, strings.ToLower(phrase)) {
				fail("the %s lacks %q", what, phrase)
			}
		}
		for _, phrase := range unwanted {
			if strings.Contains(text, strings.ToLower(phrase)) {
				fail("the %s holds %q", what, phrase)
			}
		}
	}
	search("reply", turn.Reply, e.Contains, e.NotContains)
	for _, pattern := range e.Matches {
		if matched, err := regexp.MatchString(pattern, turn.Reply); !matched || err != nil {
			fail("the reply does not match %s", pattern)
		}
	}

	later := turn.Calls
	for _, wanted := range e.Calls {
		if at := slices.IndexFunc(later, wanted.matches); at >= 0 {
			later = later[at+1:]
		} else if slices.ContainsFunc(turn.Calls, wanted.matches) {
			fail("it called %v too early or too few times", wanted)
		} else {
			fail("it did not call %v", wanted)
		}
	}
	for _, name := range e.NotCalls {
		if slices.ContainsFunc(turn.Calls, Call{Tool: name}.matches) {
			fail("it called %s", name)
		}
	}

	if e.Progress != nil && !slices.Equal(e.Progress, turn.Progress) {
		fail("the steps are %v, not %v", turn.Progress, e.Progress)
	}
	switch {
	case turn.Plan == "" && e.needsPlan():
		fail("no plan was saved")
	case turn.Plan != "" && e.Plan != nil && !*e.Plan:
		fail("a plan was saved")
	case turn.Plan != "":
		search("plan", turn.Plan, e.PlanContains, e.PlanNotContains)
		if e.PlanNumber != 0 && e.PlanNumber != turn.PlanNumber {
			fail("it saved plan %d, not plan %d", turn.PlanNumber, e.PlanNumber)
		}
		if steps := len(step.FindAllStringIndex(turn.Plan, -1)); steps < e.MinSteps {
			fail("the plan has %d steps, not %d or more", steps, e.MinSteps)
		}
		if words := len(strings.Fields(turn.Plan)); e.MaxWords > 0 && words > e.MaxWords {
			fail("the plan has %d words, not %d or fewer", words, e.MaxWords)
		}
	}
	return failures
}

func (e Expect) needsPlan() bool {
	return e.Plan != nil && *e.Plan || len(e.PlanContains)+len(e.PlanNotContains)+e.MinSteps+e.MaxWords+e.PlanNumber > 0
}

func (c Call) matches(made Call) bool {
	return c.Tool == made.Tool && (c.Arguments == nil || within(c.Arguments, made.Arguments))
}

// within lets an object have more members than are wanted, at any depth. A list must have the same items.
func within(wanted, got jsontext.Value) bool {
	if wanted.Kind() != got.Kind() {
		return false
	}
	switch wanted.Kind() {
	case '{':
		return !slices.ContainsFunc(jsonreply.Members(wanted), func(m jsonreply.Member) bool { return !within(m.Value, jsonreply.Get(got, m.Name)) })
	case '[':
		return slices.EqualFunc(jsonreply.Members(wanted), jsonreply.Members(got), func(a, b jsonreply.Member) bool { return within(a.Value, b.Value) })
	case '0':
		const digits = 200
		a, _, _ := big.ParseFloat(string(wanted), 10, digits, big.ToZero)
		b, _, _ := big.ParseFloat(string(got), 10, digits, big.ToZero)
		return a != nil && b != nil && a.Cmp(b) == 0
	}
	return jsonreply.Text(wanted) == jsonreply.Text(got)
}
