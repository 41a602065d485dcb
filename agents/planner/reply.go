package planner

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/runtime"
)

const (
	answerField = "final_answer"
	// guidedItem is the most characters in an item of a guided model.
	guidedItem = 180

	reasoningForm = `"reasoning" is your private notes, kept short, if you are asked for them. `
	flagsForm     = `"needs_input" is false, unless you cannot plan at all and final_answer is a question instead. ` +
		`"no_plan" is false, unless the user wants no plan and final_answer is a short reply instead. `

	choiceForm = ` "new_plan" is true if the user wants a separate plan, for something else than the stored plans. ` +
		`Otherwise you revise one, keeping the words of what does not change: "revises" is its number, or 0 for the current one.`

	textForm = "Reply with one JSON object. " + reasoningForm + flagsForm +
		`"final_answer" is the complete plan as Markdown text, and is all that the user sees.`
	wholeForm = "Reply with one JSON object. " + reasoningForm + `"language" is the user's, as a code such as "en". ` +
		`"brief" lists each detail that the user gave or accepted, as {"quote": its few exact words, "replaced_by": the words that later replaced it, or ""}. ` +
		flagsForm + `"final_answer" is all that the user sees: {"objective", "constraints": [...], "steps": [...], "next_action"}, or else the question or reply as text.`
	// A guided model writes no flags, which it would set at random. Its constraints are its brief; once briefed, it leaves them to code.
	guidedForm = `Reply with one JSON object, in the user's language. "language" is that language's code, such as "en". ` +
		`"final_answer" has the "objective" as a short title for what the user wants to achieve, and each of the "steps" as one short sentence ` +
		`that starts with a verb. Use no date that the user did not give.`
)

// The counts and lengths end a reply that loops, wherever the server enforces a schema.
var (
	reasoning = property{"reasoning", `{"type":"string"}`}
	language  = property{"language", text(8)}
	needs     = property{"needs_input", `{"type":"boolean"}`}
	noPlan    = property{"no_plan", `{"type":"boolean"}`}

	newPlan = property{"new_plan", `{"type":"boolean"}`}
	revises = property{"revises", `{"type":"integer"}`}

	textFields  = []property{reasoning, needs, noPlan, {answerField, `{"type":"string"}`}}
	wholeFields = []property{reasoning, language,
		{"brief", list(0, 40, object(property{"quote", text(200)}, property{"replaced_by", text(200)}))},
		needs, noPlan,
		{answerField, `{"anyOf":[` + object(
			property{"objective", text(200)}, property{"constraints", list(0, 40, text(300))},
			property{"steps", list(3, 30, text(600))}, property{"next_action", text(300)},
		) + `,{"type":"string"}]}`}}
)

func (j job) fields() []property {
	item, mostSteps := text(guidedItem), 5
	if j.revising { // the user may ask for more
		mostSteps = 12
	}
	parts := []property{{"objective", item}, {"steps", list(3, mostSteps, item)}, {"next_action", item}}
	if !j.briefed {
		parts = slices.Insert(parts, 1, property{"constraints", list(2, 8, item)})
	}
	return []property{language, {answerField, object(parts...)}}
}

type property struct{ name, schema string }

func text(most int) string { return fmt.Sprintf(`{"type":"string","maxLength":%d}`, most) }

func list(least, most int, item string) string {
	return fmt.Sprintf(`{"type":"array","minItems":%d,"maxItems":%d,"items":%s}`, least, most, item)
}

func object(properties ...property) string {
	var members, names []string
	for _, p := range properties {
		members, names = append(members, fmt.Sprintf("%q:%s", p.name, p.schema)), append(names, fmt.Sprintf("%q", p.name))
	}
	return fmt.Sprintf(`{"type":"object","properties":{%s},"required":[%s],"additionalProperties":false}`, strings.Join(members, ","), strings.Join(names, ","))
}

func schema(properties ...property) *runtime.Schema {
	parsed, err := runtime.ParseSchema([]byte(object(properties...)))
	if err != nil {
		panic(err)
	}
	return parsed
}

var (
	numberedStep = regexp.MustCompile(`(?:^|\s)[1-9][.)]\s`)
	bullet       = regexp.MustCompile(`(?m)^\s*[-*•]\s`)
	question     = regexp.MustCompile(`[?؟][*_"]*(?:\s|$)|？`)
)

func count(pattern *regexp.Regexp, text string) int { return len(pattern.FindAllStringIndex(text, -1)) }

// classify tells a question from a plan. Models forget the flag, so a text that only asks is a question too.
func classify(ctx context.Context, text string, reply jsontext.Value) (runtime.Stop, error) {
	if !strings.ContainsFunc(text, unicode.IsLetter) {
		return "", errors.New("the plan holds no words")
	}
	if draftOf(ctx).page.steps > 0 {
		return runtime.StopAnswered, nil
	} else if jsonreply.Get(reply, needs.name).Kind() == 't' {
		return runtime.StopNeedsInput, nil
	}
	if !strings.ContainsAny(text, "?؟？") {
		return runtime.StopAnswered, nil
	}
	questions := count(question, text)
	if questions > 0 && questions >= count(numberedStep, text)+count(bullet, text) && strings.Count(text, "\n") <= 2*questions+1 {
		return runtime.StopNeedsInput, nil
	}
	return runtime.StopAnswered, nil
}

// declined reports a reply which says that no plan is wanted, and holds none.
func declined(result *runtime.Result) bool {
	return jsonreply.Get(result.Output, noPlan.name).Kind() == 't' && count(numberedStep, result.Text) < 3
}
