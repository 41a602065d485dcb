package planner

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/agents/planner/internal/brief"
	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

// page renders a plan as Markdown, and checks each item against the brief before it is shown.
type page struct {
	*draft
	conversation func() brief.Vocabulary
	invented     func() []string
	headings     headings
	// briefed is set once the brief is known, which a reply may leave out.
	briefed bool

	shown     strings.Builder
	objective string
	section   string
	items     []string
	steps     int
	kept      int      // how many finished steps have been written
	listed    []string // the constraints
	completed bool     // the missing constraints have been added
}

func render(ctx context.Context, request *runtime.Request) runtime.Renderer {
	d := draftOf(ctx)
	d.page = page{draft: d, briefed: len(d.brief.Constraints) > 0}
	d.page.conversation = sync.OnceValue(func() brief.Vocabulary {
		said := brief.Vocabulary{}
		for _, s := range d.sources() {
			said.Read(s.before.Text)
			said.Read(s.Text)
		}
		if d.current != nil {
			said.Read(d.current.Content)
		}
		return said
	})
	d.page.invented = sync.OnceValue(func() []string { return d.page.onlyInTask(request) })
	return &d.page
}

// onlyInTask returns the quantities that the task's writer came up with. A year is none: it follows from today's date.
func (p *page) onlyInTask(request *runtime.Request) []string {
	if !strings.ContainsAny(p.task, "0123456789") {
		return nil
	}
	return slices.DeleteFunc(p.conversation().Lacks(p.task), func(quantity string) bool {
		holds := func(text string) bool {
			return brief.Holds(strings.ReplaceAll(text, p.task, ""), []string{quantity}) != ""
		}
		return year.MatchString(quantity) || holds(request.System) || slices.ContainsFunc(request.Messages, func(m runtime.Message) bool { return holds(m.Text) })
	})
}

func (p *page) Part(path []string, value jsontext.Value) string {
	start := p.shown.Len()
	switch {
	case len(path) == 1 && path[0] == language.name:
		p.headings = headingsFor(jsonreply.Text(value))
	case len(path) == 1 && path[0] == "brief":
		p.readBrief(value)
	case len(path) == 1 && (path[0] == newPlan.name || path[0] == revises.name):
		p.aim(path[0], value)
	case path[0] != answerField || len(path) == 1 || path[1] == "":
	case len(path) == 3 && path[2] == "":
		p.add(strings.ToLower(path[1]), oneLine(value))
	case len(path) == 2 && value.Kind() != '[':
		p.part(strings.ToLower(path[1]), value)
	}
	return p.shown.String()[start:]
}

func (p *page) Close() (string, jsontext.Value) {
	start := p.shown.Len()
	if p.steps > 0 {
		p.keepFinished("")
		p.complete()
	}
	report, _ := json.Marshal(p.constraints(), jsontext.AllowInvalidUTF8(true)) // it has no type that could fail
	return p.shown.String()[start:], report
}

// readBrief takes the model's own brief, as far as the conversation bears it out.
func (p *page) readBrief(value jsontext.Value) {
	p.brief, p.briefed, p.completed = brief.Brief{}, true, false
	for _, m := range jsonreply.Members(value) {
		field := func(name string) string { return strings.TrimSpace(jsonreply.Text(jsonreply.Get(m.Value, name))) }
		if field("quote") != "" {
			p.takeQuote(field("quote"), field("replaced_by"))
		}
	}
	p.settle()
}

// part adds the items of a part of the plan that is no list.
func (p *page) part(name string, value jsontext.Value) {
	if value.Kind() != '{' {
		p.add(name, oneLine(value))
		return
	}
	for _, m := range jsonreply.Members(value) {
		switch inner := strings.ToLower(m.Name); {
		case name == "steps":
			p.add(name, oneLine(m.Value))
		case name == "constraints" || !slices.Contains([]string{"objective", "constraints", "steps", "next_action"}, inner):
			p.add(name, m.Name+": "+oneLine(m.Value))
		case m.Value.Kind() == '[': // the plan, wrapped once more
			for _, item := range jsonreply.Members(m.Value) {
				p.add(inner, oneLine(item.Value))
			}
		default:
			p.part(inner, m.Value)
		}
	}
}

func (p *page) add(section, text string) {
	if section != "steps" {
		p.item(section, text)
		return
	}
	for _, step := range splitSteps(text, p.steps+1) {
		p.item(section, step)
	}
}

var year = regexp.MustCompile(`^20\d\d$`)

func (p *page) item(section, text string) {
	if text == "" || section == p.section && slices.Contains(p.items, text) {
		return
	}
	// A small model fills the list from its prompt, with today's date or "none given".
	if section == "constraints" && p.guided && !p.conversation().Supports(text) {
		p.brief.Add(&Constraint{Value: text, Check: brief.Unsourced})
		return
	}
	if quantity := brief.Holds(text, p.invented()); quantity != "" {
		p.brief.Add(&Constraint{Value: quantity, Check: brief.Unsourced})
		// A sum may be the user's, in other words. So may a line that has more to it.
		if section == "constraints" && strings.Contains(quantity, " ") && !brief.IsConcrete(strings.Replace(text, quantity, "", 1)) {
			return
		}
		text = strings.Replace(text, quantity, quantity+" (?)", 1)
	}
	if section == "constraints" && !p.briefed && len(p.items) < brief.MaxConstraints {
		c := p.trace(text)
		c.Check = cmp.Or(c.Check, brief.Kept)
		p.brief.Add(c)
	}
	// Missing constraints go after the model's own or, if it is to write none, before its steps.
	if section == "steps" && p.guided || p.section == "constraints" && section != p.section {
		p.complete()
	}
	if section != "steps" && p.section == "steps" {
		p.keepFinished("")
	}
	if text = p.brief.Correct(text); section != "steps" || !p.keepFinished(text) {
		p.write(section, text)
	}
}

// sourced returns the constraints as written, each with the newest message whose words it holds.
func (p *page) sourced() (constraints []plans.Constraint) {
	for _, line := range p.listed {
		constraint := plans.Constraint{Text: line}
		known := slices.DeleteFunc(p.brief.Current(), func(c *Constraint) bool { return !brief.Covers(line, c.Value) })
		if len(known) == 0 {
			known = append(known, p.trace(line))
		}
		if message := known[len(known)-1].Message; message > 0 {
			constraint.Message = new(message - 1)
		}
		constraints = append(constraints, constraint)
	}
	return constraints
}

// complete adds the constraints that the plan lacks so far.
func (p *page) complete() {
	if p.completed {
		return
	}
	p.completed = true
	said, wroteOwn := p.shown.String(), p.section == "constraints" || !p.guided
	if p.guided && !p.briefed {
		p.takeNumbers(said)
	}
	for _, c := range p.brief.Current() {
		if c.Check == brief.Kept || wroteOwn && brief.Covers(said, c.Value) {
			c.Check = brief.Kept
			continue
		}
		line := p.brief.Correct(c.Line(p.headings == languages["en"]))
		if c.Check = brief.Added; !p.lists(line) && (c.Label != "" || !p.lists(c.Value)) {
			p.write("constraints", line)
		}
	}
	for _, c := range p.brief.Constraints {
		if c.Check == brief.Replaced && p.brief.Holds(said, c) { // it was shown before the brief was known
			c.Check = brief.Corrected
			p.write("constraints", "~~"+c.Value+"~~ "+c.ReplacedBy)
		}
	}
	if p.current != nil && !wroteOwn {
		p.carryOver(p.current.Content)
	}
}

// lists reports whether the constraints that are being written have these words.
func (p *page) lists(words string) bool {
	return p.section == "constraints" && brief.Holds(strings.Join(p.items, "\n"), []string{words}) != ""
}

// carryOver keeps the constraints that people added to the stored plan, for a model that writes none.
func (p *page) carryOver(content string) {
	head, _, _ := strings.Cut(content, "\n1. ")
	for line := range strings.Lines(head) {
		line, listed := strings.CutPrefix(strings.TrimSpace(line), "- ")
		if listed && !p.brief.IsStale(line) && !brief.Covers(p.shown.String(), line[strings.Index(line, ": ")+1:]) {
			p.write("constraints", line)
		}
	}
}

func (p *page) write(section, text string) {
	opens := section != p.section
	if p.shown.Len() > 0 {
		if p.shown.WriteString("\n"); opens {
			p.shown.WriteString("\n")
		}
	}
	if opens {
		p.section, p.items = section, nil
	}
	p.items = append(p.items, text)
	heading, mark := strings.ReplaceAll(section, "_", " "), "- "
	switch section {
	case "objective":
		p.objective, heading, mark = text, "", "## "
	case "constraints":
		heading, p.listed = p.headings.constraints, append(p.listed, text)
	case "steps":
		p.steps++
		heading, mark = p.headings.steps, fmt.Sprintf("%d. ", p.steps)
	case "next_action":
		if heading, mark = "", "→ "; p.headings.next != "" {
			mark = "**" + p.headings.next + ":** "
		}
	}
	if opens && heading != "" {
		p.shown.WriteString("**" + heading + "**\n\n")
	}
	p.shown.WriteString(mark + text)
}
