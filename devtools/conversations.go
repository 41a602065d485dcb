package devtools

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
)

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
