package devtools

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/plans"
)

const maxWaiting = 4 // of each kind

// chore is something that waits for a person.
type chore struct {
	Path, Title, Kind, User, Action string
	Since                           time.Time
}

// waiting is the newest chores of each kind, and which kinds have more.
type waiting struct {
	Chores                                       []chore
	MoreConversations, MoreExecutions, MorePlans bool
}

func (d *dashboard) waiting(ctx context.Context) (w waiting, _ error) {
	paused, err := d.svc.Conversations().List(ctx, memory.Query{Paused: true, Limit: maxWaiting})
	if err != nil {
		return w, err
	}
	w.Chores, w.MoreConversations = pausedChores(paused), paused.Next != ""
	// One that asks may still be running other steps, and one that waits may only wait for the model.
	for _, query := range []executor.Query{{AwaitsApproval: true, Limit: maxWaiting}, {Status: executor.Waiting, Limit: 25}} {
		found, next, err := d.executions(ctx, query)
		if err != nil {
			return w, err
		}
		if !query.AwaitsApproval {
			found = slices.DeleteFunc(found, func(x executionView) bool { return x.WaitingFor != executor.ForResolution || len(x.Asking()) > 0 })
		}
		w.MoreExecutions = w.MoreExecutions || next != "" || len(found) > maxWaiting
		for _, x := range found[:min(len(found), maxWaiting)] {
			w.Chores = append(w.Chores, chore{"executions/" + x.ID, x.Goal, "Execution", x.User, x.action(), x.CreatedAt})
		}
	}
	pending, err := d.svc.Plans().Store.List(ctx, plans.Query{Metadata: map[string]string{plans.ApprovalKey: plans.Pending}, Limit: maxWaiting})
	for _, plan := range pending.Plans {
		w.Chores = append(w.Chores, chore{"plans/" + plan.ID, plan.Title, "Plan", plan.User, fmt.Sprint("approve v", plan.Version), plan.UpdatedAt})
	}
	w.MorePlans = pending.Next != ""
	return w, err
}

func (x executionView) action() string {
	switch {
	case x.AsksOperator():
		return "approve calls"
	case len(x.Asking()) > 0:
		return "user to confirm"
	}
	return "resolve a step"
}

func pausedChores(page memory.Page) (chores []chore) {
	for _, c := range page.Conversations {
		if c.Takeover == nil {
			continue // it has just been given back
		}
		action := "with staff"
		if c.Takeover.By == memory.ByBot {
			action = "take over"
		}
		chores = append(chores, chore{conversationPath(c.ID, c.User), cmp.Or(c.Takeover.Summary, c.ID), "Conversation", c.User, action, c.UpdatedAt})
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
	found, err := d.svc.Conversations().List(r.Context(), memory.Query{Paused: true, Cursor: r.FormValue("cursor")})
	return pausedPage{pausedChores(found), found.Next}, err
}

type conversationPage struct {
	memory.Conversation
	ID, User string
	Earlier  int // how many messages are not shown
}

func inConversation(r *http.Request) context.Context {
	scope := journal.ScopeOf(r.Context())
	scope.User, scope.Conversation = r.FormValue("user"), r.FormValue("id")
	return journal.WithScope(r.Context(), scope)
}

func (d *dashboard) conversation(r *http.Request) (conversationPage, error) {
	stored, err := d.svc.Conversation(inConversation(r))
	said := slices.DeleteFunc(slices.Clone(stored.Entries), func(e memory.Entry) bool {
		return e.CallID != "" || e.Text == "" && len(e.Images) == 0
	})
	earlier := max(len(said)-turnsPerPage, 0)
	stored.Entries = said[earlier:]
	return conversationPage{stored, r.FormValue("id"), r.FormValue("user"), earlier}, err
}

func (d *dashboard) resume(r *http.Request) (string, error) {
	return conversationPath(r.FormValue("id"), r.FormValue("user")), d.svc.Resume(inConversation(r))
}
