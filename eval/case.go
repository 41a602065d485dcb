// Package eval runs test cases against a configured bot, with stubbed tools and a scratch store.
package eval

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

// Case is one turn, and what should come of it.
type Case struct {
	Name string `json:"name"`
	// User defaults to "eval".
	User string `json:"user,omitzero"`
	// Messages are the history, whose end the bot answers. A case with a Goal is given to the executor instead.
	Messages []runtime.Message `json:"messages,omitempty"`
	Goal     string            `json:"goal,omitzero"`
	// Plans are the Markdown of those that the conversation has stored already, oldest first.
	Plans []string `json:"plans,omitempty"`
	// Tools holds the result of each tool, as JSON or as a string of text. A tool with none fails when it is called.
	Tools  map[string]jsontext.Value `json:"tools,omitempty"`
	Expect Expect                    `json:"expect"`
}

// Expect is what a turn must do. Letter case is ignored, except in Matches.
type Expect struct {
	Contains    []string `json:"contains,omitempty"`
	NotContains []string `json:"not_contains,omitempty"`
	// Matches are regular expressions.
	Matches []string `json:"matches,omitempty"`

	// Calls must be made in this order, though others may come between. One that waits for approval counts.
	Calls    []Call   `json:"calls,omitempty"`
	NotCalls []string `json:"not_calls,omitempty"`

	// Progress is the status of each step of the current plan afterwards.
	Progress []plans.Status `json:"progress,omitempty"`

	// Plan says whether a plan is saved. The fields after it are about that plan, and fail without one.
	Plan            *bool    `json:"plan,omitzero"`
	PlanContains    []string `json:"plan_contains,omitempty"`
	PlanNotContains []string `json:"plan_not_contains,omitempty"`
	// PlanNumber says which of the conversation's plans is saved, from 1. One more than the case has is a new plan.
	PlanNumber int `json:"plan_number,omitzero"`
	MinSteps   int `json:"min_steps,omitzero"`
	MaxWords   int `json:"max_words,omitzero"`
}

// Call is a call to a tool. In [Expect], the arguments may be any part of the real ones.
type Call struct {
	Tool      string         `json:"tool"`
	Arguments jsontext.Value `json:"arguments,omitzero"`
}

func (c Call) String() string {
	arguments := c.Arguments.Clone()
	_ = arguments.Compact() // no arguments stay none
	return strings.TrimSpace(c.Tool + " " + string(arguments))
}

// check returns what is wrong with a case, and where in it.
func (c Case) check() (jsontext.Pointer, error) {
	e := c.Expect
	switch {
	case (len(c.Messages) == 0) == (c.Goal == ""):
		return "", errors.New("a case needs either messages or a goal")
	case c.Goal == "" && !slices.ContainsFunc(c.Messages, func(m runtime.Message) bool { return m.Role == runtime.RoleUser }):
		return "/messages", errors.New("the messages hold none from the user")
	case e.Plan == nil && !e.needsPlan() && len(e.Contains)+len(e.NotContains)+len(e.Matches)+len(e.Calls)+len(e.NotCalls)+len(e.Progress) == 0:
		return "/expect", errors.New("the case expects nothing, so it could not fail")
	case slices.Contains(slices.Concat(e.Contains, e.NotContains, e.Matches, e.NotCalls, e.PlanContains, e.PlanNotContains), ""):
		return "/expect", errors.New("an expected text is empty")
	case min(e.MinSteps, e.MaxWords, e.PlanNumber) < 0:
		return "/expect", errors.New("min_steps, max_words and plan_number must be positive")
	}
	for i, m := range c.Messages {
		if m.Role != runtime.RoleTool && m.Text == "" && len(m.Calls) == 0 && !m.HasAttachments() {
			return jsontext.Pointer(fmt.Sprint("/messages/", i)), errors.New(`the message has no "content"`)
		}
	}
	for i, pattern := range e.Matches {
		if _, err := regexp.Compile(pattern); err != nil {
			return jsontext.Pointer(fmt.Sprint("/expect/matches/", i)), err
		}
	}
	for i, call := range e.Calls {
		if call.Tool == "" || call.Arguments != nil && call.Arguments.Kind() != '{' {
			return jsontext.Pointer(fmt.Sprint("/expect/calls/", i)), errors.New("a call needs a tool, and its arguments must be a mapping")
		}
	}
	return "", nil
}
