package planner

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/deputy/deputy/agents/planner/internal/brief"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

// Constraint is something that the user said or accepted, with its source and what the check made of it.
type Constraint = brief.Constraint

const (
	// shortConversation is how many user messages a guided model can brief itself on, in the plan's own call.
	shortConversation, shortRevisions = 3, 5
	// maxConsulted is how many of the newest user messages get a call. In older ones, code finds the numbers and names.
	maxConsulted = 60
	// notedMessages is how many messages' notes are kept for later plans.
	notedMessages = 20_000
)

// draft is one plan while it is written.
type draft struct {
	task   string
	guided bool
	// sources are the messages that facts may come from, oldest first. They are listed when first needed.
	sources func() []source
	// current is the one of the stored plans to revise, if any. With another, the user wants one beside them.
	stored  plans.Conversation
	current *plans.Plan
	another bool
	origin  plans.Origin
	// settled is the message that last showed a plan. What was said before it and is not in the current plan was taken out.
	settled int
	// shown counts the plans in the conversation.
	shown int
	brief brief.Brief
	page  page
}

type source struct {
	brief.Message
	// before is the assistant's message that this one answers, if any.
	before brief.Message
	// shownNext is the first plan that followed it, if any.
	shownNext string
}

type draftKey struct{}

func draftOf(ctx context.Context) *draft {
	d, _ := ctx.Value(draftKey{}).(*draft)
	return d
}

func newDraft(task string, history []runtime.Message, delegated bool) *draft {
	d := &draft{task: task, sources: sync.OnceValue(func() []source { return sourcesOf(task, history, delegated) })}
	for i := range history {
		if m := &history[i]; m.Role == runtime.RoleAssistant && isPlan(m.Text) {
			d.settled, d.shown = i+1, d.shown+1
		}
	}
	return d
}

// sourcesOf takes the task as a source only if a person wrote it, or there is nothing else to go by.
func sourcesOf(task string, history []runtime.Message, delegated bool) []source {
	sources := make([]source, 0, len(history)/2+2)
	var before brief.Message
	for i, m := range history {
		switch {
		case m.Role == runtime.RoleAssistant && isPlan(m.Text):
			for k := len(sources) - 1; k >= 0 && sources[k].shownNext == ""; k-- {
				sources[k].shownNext = m.Text
			}
			before = brief.Message{}
		case m.Role == runtime.RoleAssistant && m.Text != "":
			before = brief.Message{Number: i + 1, Text: m.Text, Offered: true}
		case m.FromUser() && m.Text != "":
			sources, before = append(sources, source{Message: brief.Message{Number: i + 1, Text: m.Text}, before: before}), brief.Message{}
		}
	}
	if !delegated || len(sources) == 0 {
		sources = append(sources, source{Message: brief.Message{Number: len(history) + 1, Text: task}, before: before})
	}
	return sources
}

// visible returns the plans that the model is shown. A guided one has chosen by then, and would mix them up.
func (d *draft) visible() plans.Conversation {
	if !d.guided {
		return d.stored
	} else if d.current == nil {
		return plans.Conversation{}
	}
	return plans.Conversation{Plans: []plans.Plan{*d.current}, Current: d.current}
}

// isLong leaves out the requests for revisions, so that a short conversation's plan is revised as it was written.
func (d *draft) isLong() bool {
	return len(d.sources())-min(d.shown, shortRevisions) > shortConversation
}

func isPlan(text string) bool {
	return strings.Contains(text, "\n1. ") && strings.Contains(text, "## ")
}

type noteKey [sha256.Size]byte

// keyOf keeps users apart, so that the time which a plan takes tells nothing of another's messages.
func keyOf(ctx context.Context, before, message string) noteKey {
	scope := journal.ScopeOf(ctx)
	return sha256.Sum256(fmt.Appendf(nil, "%q%q%q%q", scope.Tenant, scope.User, before, message))
}

// gather is the Prepare of a guided model on a long conversation. It puts the brief into the task, which fitting never cuts.
func (p *Planner) gather(ctx context.Context, history []runtime.Message) ([]runtime.Message, error) {
	d := draftOf(ctx)
	for i, s := range d.sources() {
		if d.isForAnother(s) {
			continue
		}
		consult := len(d.sources())-i <= maxConsulted
		notes, err := p.takeNotes(ctx, s.before.Text, s.Text, consult)
		if err == nil && notes.Agrees && brief.IsConcrete(s.before.Text) {
			var offer brief.Notes
			offer, err = p.takeNotes(ctx, "", s.before.Text, consult)
			d.brief.Take(s.before, offer)
		}
		if err != nil {
			return nil, err
		}
		d.brief.Take(s.Message, notes)
	}
	d.settle()
	var lines []string
	for _, c := range d.brief.Current() {
		lines = append(lines, c.Line(true))
	}
	if len(lines) == 0 {
		return history, nil
	}
	// The task stays last, since a small model answers in the language that it read last.
	history = slices.Clone(history)
	task := &history[len(history)-1].Text
	*task = "The user's current details:\n- " + strings.Join(lines, "\n- ") + "\n\n" + *task
	return history, nil
}

func (p *Planner) takeNotes(ctx context.Context, before, message string, consult bool) (brief.Notes, error) {
	key := keyOf(ctx, before, message)
	if notes, known := p.notes.Get(key); known {
		return notes, nil
	} else if !consult {
		return brief.ReadNotes(message, ""), nil
	}
	query, question := brief.Ask(before, message)
	reply, err := runtime.Consult(ctx, query, question)
	if err != nil {
		return brief.Notes{}, err
	}
	notes := brief.ReadNotes(message, reply)
	p.notes.Add(key, notes)
	return notes, nil
}

// takeQuote believes that a value was replaced only if the user's words bear out a newer one.
func (d *draft) takeQuote(quote, replacedBy string) {
	c := d.trace(quote)
	if i := slices.IndexFunc(d.brief.Constraints, func(known *Constraint) bool { return known.Value == c.Value }); i >= 0 {
		c = d.brief.Constraints[i]
	} else {
		d.brief.Add(c)
	}
	if replacedBy != "" && c.Check != brief.Unsourced {
		if successor := d.trace(replacedBy); successor.Message >= c.Message && successor.Value != c.Value {
			c.ReplacedBy, c.Check = successor.Value, brief.Replaced
			d.takeQuote(replacedBy, "")
		}
	}
}

// takeNumbers briefs a model that wrote no brief. Of two like numbers, such as two sums in dollars,
// the one that its constraints leave out for a later one is taken to be replaced.
func (d *draft) takeNumbers(constraints string) {
	var numbers []*Constraint
	for _, s := range d.sources() {
		if !d.isForAnother(s) {
			numbers = append(numbers, brief.Numbers(s.Message)...)
		}
	}
	for i, c := range numbers {
		if brief.Covers(constraints, c.Value) {
			continue
		}
		for _, later := range numbers[i+1:] {
			if brief.AreLike(c.Value, later.Value) && brief.Covers(constraints, later.Value) {
				c.ReplacedBy, c.Check = later.Value, brief.Replaced
			}
		}
		d.brief.Add(c)
	}
	d.settle()
}

// settle keeps what a person or an earlier revision took out of the plan from coming back.
func (d *draft) settle() {
	for _, c := range d.brief.Current() {
		if d.current != nil && c.Message < d.settled && !brief.Covers(d.current.Content, c.Value) {
			c.Check = brief.Removed
		}
	}
}

// trace ties a quote to its message. The user's words come before the assistant's, and newer ones before older.
func (d *draft) trace(quote string) *Constraint {
	var loose *Constraint
	for _, offered := range []bool{false, true} {
		for _, s := range slices.Backward(d.sources()) {
			m := s.Message
			if offered {
				m = s.before
			}
			if c := brief.Quoted(m, quote); c != nil && strings.EqualFold(c.Value, quote) {
				return c
			} else if c != nil && (loose == nil || len(c.Value) > len(loose.Value)) && brief.Covers(m.Text, quote) {
				loose = c
			}
		}
	}
	if loose == nil {
		return &Constraint{Value: quote, Check: brief.Unsourced}
	}
	return loose
}

func (d *draft) constraints() []Constraint {
	var all []Constraint
	for _, c := range d.brief.Constraints {
		all = append(all, *c)
	}
	return all
}
