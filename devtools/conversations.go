package devtools

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/service/traces"
)

func pausedChores(page memory.Page) (chores []chore) {
	for _, c := range page.Conversations {
		next := chore{Path: conversationPath(c.ID, c.User), Kind: "Conversation", User: c.User, Since: c.UpdatedAt}
		switch {
		case c.Delay != nil:
			next.Title, next.Action, next.Since = c.Delay.Cause, "retrying", c.Delay.Since
		case c.Takeover.By == memory.ByBot:
			next.Title, next.Action = cmp.Or(c.Takeover.Summary, c.ID), "take over"
		default:
			next.Title, next.Action = cmp.Or(c.Takeover.Summary, c.ID), "with staff"
		}
		chores = append(chores, next)
	}
	return chores
}

// conversationPath has the id in its query, where one such as ".." is safe.
func conversationPath(id, user string) string {
	return "conversation?" + url.Values{"id": {id}, "user": {user}}.Encode()
}

type pausedPage struct {
	Chores []chore
	Next   string
}

func (d *dashboard) paused(r *http.Request) (pausedPage, error) {
	found, err := d.svc.Conversations().List(r.Context(), memory.Query{Paused: true, Delayed: true, Cursor: r.FormValue("cursor")})
	return pausedPage{pausedChores(found), found.Next}, err
}

type conversationPage struct {
	memory.Conversation
	ID, User string
	Lines    []line
	Earlier  int // how many lines are not shown
}

// line is a message that the customer wrote or read. The last of a run has that run's trace.
type line struct {
	memory.Entry
	Trace string
	Index int // among all the messages
}

func inConversation(r *http.Request) context.Context {
	scope := journal.ScopeOf(r.Context())
	scope.User, scope.Conversation = r.FormValue("user"), r.FormValue("id")
	return journal.WithScope(r.Context(), scope)
}

func (d *dashboard) conversation(r *http.Request) (conversationPage, error) {
	return d.transcript(inConversation(r), r.FormValue("message"))
}

// messagePath leads to the message with this index in a plan's conversation.
func messagePath(plan plans.Plan, index int) string {
	return fmt.Sprintf("%s&message=%d#message-%[2]d", conversationPath(plan.Conversation, plan.User), index)
}

// transcript returns the newest lines or, given the index of an earlier one, those from there on.
func (d *dashboard) transcript(ctx context.Context, from string) (page conversationPage, err error) {
	scope := journal.ScopeOf(ctx)
	page.ID, page.User = scope.Conversation, scope.User
	page.Conversation, err = d.svc.Conversation(ctx)
	var said []line
	for i, e := range page.Entries {
		if e.CallID == "" && (e.Text != "" || e.HasAttachments()) {
			said = append(said, line{Entry: e, Index: i})
		}
	}
	page.Entries, page.Earlier = nil, max(len(said)-turnsPerPage, 0)
	if at := slices.IndexFunc(said, func(l line) bool { return strconv.Itoa(l.Index) == from }); at >= 0 {
		page.Earlier = min(page.Earlier, at)
	}
	for i := page.Earlier; i < len(said); i++ {
		next := said[i]
		if run := said[i].Run; run != "" && (i+1 == len(said) || said[i+1].Run != run) {
			next.Trace = traces.ID(scope, run)
		}
		page.Lines = append(page.Lines, next)
	}
	return page, err
}

func (d *dashboard) resume(r *http.Request) (string, error) {
	return conversationPath(r.FormValue("id"), r.FormValue("user")), d.svc.Resume(inConversation(r))
}
