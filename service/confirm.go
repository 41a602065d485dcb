package service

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
}

func referenceStem(execution string) string {
	return "(Reference " + strings.ToUpper(execution[:6]) + "-"
}

func asksOf(executions []executor.Execution) (asks []ask) {
	for _, x := range executions {
		var calls []string
		for _, step := range x.Steps {
			if step.AwaitsApproval() && step.Call.Approval == runtime.ApprovalUser {
				// On one indented line, no argument can pass for our own words or for markup.
				calls = append(calls, fmt.Sprintf("    %s %s", step.Call.Tool, step.Call.Shown()))
			}
		}
		if len(calls) > 0 && !x.Finished() {
			asks = append(asks, ask{x.ID, x.Version, fmt.Sprintf("%s%d)", referenceStem(x.ID), x.Version), strings.Join(calls, "\n")})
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
func (a *agenda) ask(ctx context.Context) (_ string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var asks []ask
	for _, q := range slices.Backward(asksOf(a.open)) {
		if !slices.ContainsFunc(asks, func(newer ask) bool { return newer.calls == q.calls }) {
			asks = slices.Insert(asks, 0, q)
			continue
		}
		// The model asked twice for the same thing, and the customer must not approve it twice.
		if _, failure := a.executor.Reject(ctx, q.execution, q.version, "a newer request has taken its place"); failure == nil {
			err = errors.Join(err, a.follow(ctx, followUp{Execution: q.execution, Told: "never"}))
		}
	}
	var texts []string
	for _, q := range asks {
		which := ""
		if len(asks) > 1 {
			which = " " + q.code()
		}
		texts = append(texts, "Please confirm. This has not been done yet:\n\n"+q.calls+"\n\n"+q.instruction(which))
		err = errors.Join(err, a.follow(ctx, followUp{Execution: q.execution, Asked: true}))
	}
	return strings.Join(texts, "\n\n"), err
}

// lastReply returns the newest text that the customer was shown, and the messages after it.
func (a *agenda) lastReply() (shown string, since []runtime.Message) {
	for i, m := range slices.Backward(a.history) {
		if m.Role == runtime.RoleAssistant && m.Text != "" {
			return m.Text, a.history[i+1:]
		}
	}
	return "", a.history
}

func wordsOf(m runtime.Message) []string {
	return strings.Fields(strings.ToUpper(strings.Trim(m.Text, " \t\r\n\u00a0.!\"'“”‘’`*")))
}

// decision matches the asks in the last reply against what the customer has written since, which must be nothing else.
func (a *agenda) decision() (_ ask, approved, found bool) {
	shown, since := a.lastReply()
	words := wordsOf(a.history[len(a.history)-1])
	other := func(m runtime.Message) bool { return m.Role != runtime.RoleUser || !slices.Equal(wordsOf(m), words) }
	if len(since) == 0 || slices.ContainsFunc(since, other) || a.stored != nil && a.stored.Crossed == len(a.stored.New) {
		return ask{}, false, false
	}
	if len(words) == 0 || len(words) > 2 || words[0] != "APPROVE" && words[0] != "REJECT" {
		return ask{}, false, false
	}
	asks := asksOf(a.open)
	if mayHide(shown, asks) {
		return ask{}, false, false
	}
	for _, q := range asks {
		// Deputy's words end the reply, so it does not matter if the model has copied some earlier ones.
		alone := len(words) == 1 && strings.HasSuffix(strings.TrimSpace(shown), q.instruction(""))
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
func (a *agenda) decide(ctx context.Context) error {
	q, approved, found := a.decision()
	if !found {
		return nil
	} else if err := memory.Proceed(ctx); err != nil {
		return err
	}
	decide := a.executor.Reject
	if approved {
		decide = a.executor.Approve
	}
	if _, err := decide(ctx, q.execution, q.version, "typed in the chat"); err != nil && !errors.Is(err, journal.ErrConflict) {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, approvedPatience)
	defer cancel()
	x, err := a.executor.Wait(waiting, q.execution)
	if errors.Is(context.Cause(ctx), memory.ErrPaused) { // the pause may have come just before the approval, and spared it
		return errors.Join(memory.ErrPaused, a.stopExecutions(context.WithoutCancel(ctx), time.Now()))
	} else if x.ID == "" {
		return err
	}
	if a.open = slices.DeleteFunc(a.open, func(other executor.Execution) bool { return other.ID == x.ID }); x.Finished() {
		a.finished = append(a.finished, x)
	} else {
		a.open = append(a.open, x)
	}
	return nil
}
