package runtime

import (
	"cmp"
	"slices"

	"github.com/deputy/deputy/contexts"
)

const (
	leftOutNote  = "Some earlier turns of the conversation were left out to save space."
	lastCallNote = "No more tools can be called. Answer now with what you have, and say what is still undone."
	// templateTokens allows for what a chat template adds around the messages.
	templateTokens = 64
)

// compose builds the next request within the budget.
func (r *run) compose(next nextCall) (*ModelCall, error) {
	config := &r.agent.config
	info := config.Model.Info(r.ctx)
	request := &Request{Settings: config.Settings, Tools: r.agent.specs}
	history, instructions, closing := r.history, config.Instructions, next.correction

	if r.interrupted(next.last) != "" {
		request.Tools = nil
		closing = append(slices.Clip(closing), Message{Role: RoleUser, Text: lastCallNote, origin: instruction})
	}
	if info.Guided && request.Temperature == nil {
		request.Temperature = new(guidedTemperature)
	}
	if next.noTools {
		request.Tools = nil
	}
	if q := next.question; q != nil {
		request.Tools, request.Format, request.Temperature = nil, q.format, new(0.0)
		instructions, closing = paragraphs(instructions, r.agent.describeTools()), []Message{{Role: RoleUser, Text: q.text, origin: instruction}}
	} else if out := r.agent.output; out != nil {
		form := out.formFor(info)
		request.wantsJSON, instructions = true, paragraphs(instructions, form.description)
		if next.correction != nil && !info.FormatWithTools {
			request.Tools = nil
		}
		if len(request.Tools) == 0 || info.FormatWithTools {
			request.Format = form.format
		}
	}
	if len(request.Tools) == 0 {
		history = quoteRounds(history)
	}
	if len(closing) > 0 {
		history = slices.Concat(history, closing)
	}

	room := min(r.inputRoom(info.ContextWindow), cmp.Or(r.ceiling, contexts.Unlimited))
	if room < contexts.Unlimited {
		estimate := config.Budget.Estimate
		room -= estimate(instructions) + estimate(leftOutNote) + specTokens(request.Tools, estimate)
	}
	prompt, fitted, cuts, err := r.share(room, history)
	if err != nil {
		return nil, err
	}
	request.System = paragraphs(instructions, prompt.Stable)
	if slices.Contains(cuts, contexts.Dropped) {
		request.System = paragraphs(request.System, leftOutNote)
	}
	if info.Guided {
		fitted = asReports(fitted)
	}
	request.Messages = portable(fitted, prompt.Volatile, info.Guided)
	return &ModelCall{Name: info.Name, Request: request, Contexts: prompt.Report, History: history, Cuts: cuts}, nil
}

// inputRoom is the part of a context window that a request may fill.
func (r *run) inputRoom(window int) int {
	if window == 0 {
		return contexts.Unlimited
	}
	reply := cmp.Or(r.agent.config.Settings.MaxOutputTokens, min(window/4, 8192))
	return window - min(reply, window/2) - templateTokens
}

// share divides room between the contexts and the history. When both want
// more, the contexts get up to half, or what the required ones need.
func (r *run) share(room int, history []Message) (contexts.Prompt, []Message, []contexts.Outcome, error) {
	budget := r.agent.config.Budget
	forContexts := cmp.Or(budget.Contexts, contexts.Unlimited)
	forHistory := cmp.Or(budget.History, contexts.Unlimited)
	if min(room, forHistory) == contexts.Unlimited {
		prompt, err := contexts.Assemble(r.own, forContexts, budget.Estimate)
		return prompt, history, nil, err
	}
	f := newFitting(history, budget.Estimate)
	fair := max(room-min(f.total, forHistory), min(room/2, room-f.pinned()), contexts.Required(r.own, budget.Estimate))
	prompt, err := contexts.Assemble(r.own, min(forContexts, fair, max(room, 0)), budget.Estimate)
	if err != nil {
		return prompt, nil, nil, err
	}
	fitted, cuts, err := f.fit(min(forHistory, room-prompt.Tokens))
	return prompt, fitted, cuts, err
}
