package chat

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/runtime"
)

// approvedPatience is how long a turn waits for the action that it approved. A later result is told later.
const approvedPatience = time.Minute

// ask is the calls that wait for the customer at one version of an execution's plan.
type ask struct {
	execution string
	version   int
	// reference stands for both in the chat.
	reference string
	calls     string
	repeats   bool // one of them has been made before
}

func referenceStem(execution string) string {
	return "(Reference " + strings.ToUpper(execution[:6]) + "-"
}

func asksOf(executions []executor.Execution) (asks []ask) {
	for _, x := range executions {
		var calls []string
		repeats := false
		for _, step := range x.Steps {
			if step.AwaitsApproval() && step.Call.Approval == runtime.ApprovalUser {
				// On one indented line, no argument can pass for our own words or for markup.
				calls = append(calls, fmt.Sprintf("    %s %s", step.Call.Tool, step.Call.Shown()))
				repeats = repeats || step.Call.Repeats
			}
		}
		if len(calls) > 0 && !x.Finished() {
			asks = append(asks, ask{x.ID, x.Version, fmt.Sprintf("%s%d)", referenceStem(x.ID), x.Version), strings.Join(calls, "\n"), repeats})
		}
	}
	return asks
}

// code is what the customer types to tell one ask from another.
func (q ask) code() string { return strings.Trim(strings.Fields(q.reference)[1], ")") }

func (q ask) instruction(which string) string {
	return fmt.Sprintf(`Reply "approve%[1]s" to go ahead, or "reject%[1]s" to drop it. %[2]s`, which, q.reference)
}

// ask returns the text that asks the customer to confirm whatever waits for them.
func (t *turn) ask(ctx context.Context) (_ string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var asks []ask
	for _, q := range slices.Backward(asksOf(t.open)) {
		if !slices.ContainsFunc(asks, func(newer ask) bool { return newer.calls == q.calls }) {
			asks = slices.Insert(asks, 0, q)
			continue
		}
		// The model asked twice for the same thing, and the customer must not approve it twice.
		if _, failure := t.Executor.Reject(ctx, q.execution, q.version, "a newer request has taken its place"); failure == nil {
			err = errors.Join(err, t.follow(ctx, followUp{Execution: q.execution, Told: "never"}))
		}
	}
	var texts []string
	for _, q := range asks {
		which := ""
		if len(asks) > 1 {
			which = " " + q.code()
		}
		heading := "Please confirm. This has not been done yet:"
		if q.repeats {
			heading = "Please confirm. This has been done once already, and would be done again:"
		}
		texts = append(texts, heading+"\n\n"+q.calls+"\n\n"+q.instruction(which))
		err = errors.Join(err, t.follow(ctx, followUp{Execution: q.execution, Asked: true}))
	}
	return strings.Join(texts, "\n\n"), err
}

// lastReply returns the newest text that the customer was shown, and the messages after it.
func (t *turn) lastReply() (shown string, since []runtime.Message) {
	for i, m := range slices.Backward(t.history) {
		if m.Role == runtime.RoleAssistant && m.Text != "" {
			return m.Text, t.history[i+1:]
		}
	}
	return "", t.history
}

// retrieved is what a front end puts before the user's words. It ends with a closing tag on a line of its own.
var retrieved = regexp.MustCompile(`(?s)^.*<context>.*(</context>|\n</\w+>)[ \t\r]*\n`)

func (t *turn) wordsOf(m runtime.Message) []string {
	if t.stored == nil {
		m.Text = retrieved.ReplaceAllString(m.Text, "")
	}
	return strings.Fields(strings.ToUpper(strings.Trim(m.Text, " \t\r\n\u00a0.!\"'“”‘’`*")))
}

// decision matches the asks in the last reply against what the customer has written since, which must be nothing else.
func (t *turn) decision() (_ ask, approved, found bool) {
	shown, since := t.lastReply()
	words := t.wordsOf(t.history[len(t.history)-1])
	other := func(m runtime.Message) bool { return m.Role != runtime.RoleUser || !slices.Equal(t.wordsOf(m), words) }
	if len(since) == 0 || slices.ContainsFunc(since, other) || t.stored != nil && t.stored.Crossed == len(t.stored.New) {
		return ask{}, false, false
	}
	if len(words) == 0 || len(words) > 2 || words[0] != "APPROVE" && words[0] != "REJECT" {
		return ask{}, false, false
	}
	asks := asksOf(t.open)
	if mayHide(shown, asks) {
		return ask{}, false, false
	}
	// Deputy's line ends the reply, whatever the model has copied above it. Beside other asks, it has the code more than once.
	shown = strings.TrimSpace(shown)
	lastLine := shown[strings.LastIndexByte(shown, '\n')+1:]
	for _, q := range asks {
		alone := len(words) == 1 && strings.Contains(lastLine, q.reference) && strings.Count(lastLine, q.code()) == 1
		if alone || len(words) == 2 && words[1] == q.code() && strings.Contains(shown, q.reference) {
			return q, words[0] == "APPROVE", true
		}
	}
	return ask{}, false, false
}

var htmlTag = regexp.MustCompile(`<([!?]|[a-zA-Z][a-zA-Z0-9-]*[\s/>])`)

// mayHide reports HTML in the model's part of a reply. A front end that renders it may not show the asks that follow.
func mayHide(reply string, asks []ask) bool {
	for _, q := range slices.Backward(asks) {
		if at := strings.LastIndex(reply, q.calls); at >= 0 {
			reply = reply[:at]
		}
	}
	return htmlTag.MatchString(reply)
}

// decide carries out the customer's decision, if there is one, and waits for what comes of it.
func (t *turn) decide(ctx context.Context) error {
	q, approved, found := t.decision()
	if !found {
		return nil
	} else if err := t.proceed(); err != nil {
		return err
	}
	decide := t.Executor.Reject
	if approved {
		decide = t.Executor.Approve
	}
	if _, err := decide(ctx, q.execution, q.version, "typed in the chat"); err != nil && !errors.Is(err, journal.ErrConflict) {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, approvedPatience)
	defer cancel()
	x, err := t.Executor.Wait(waiting, q.execution)
	if errors.Is(context.Cause(ctx), memory.ErrPaused) { // the pause may have come just before the approval, and spared it
		return errors.Join(memory.ErrPaused, t.StopExecutions(context.WithoutCancel(ctx), time.Now()))
	} else if x.ID == "" {
		return err
	}
	at := slices.IndexFunc(t.open, func(other executor.Execution) bool { return other.ID == x.ID })
	t.spent = x.SpentSince(t.open[at])
	if t.open = slices.Delete(t.open, at, at+1); x.Finished() {
		t.finished = append(t.finished, x)
	} else {
		t.open = append(t.open, x)
	}
	return nil
}
