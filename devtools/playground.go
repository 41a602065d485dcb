package devtools

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service"
	"github.com/deputy/deputy/service/traces"
)

const (
	maxIDBytes   = 256
	chatsPerPage = 8
)

// playgroundScope is the operator's, narrowed to the conversation in the path and to the user in the query, if there is one.
func playgroundScope(r *http.Request) journal.Scope {
	scope := journal.ScopeOf(r.Context())
	scope.User, scope.Conversation = r.URL.Query().Get("user"), r.PathValue("conversation")
	return scope
}

func playgroundKey(r *http.Request) journal.Key {
	return playgroundScope(r).Key(memory.ConversationStream, "")
}

// customer is whom a playground speaks as. A page's address lacks the user who was typed in with the first message.
func (d *dashboard) customer(r *http.Request) (journal.Scope, error) {
	scope, err := d.svc.Conversations().Locate(journal.WithScope(r.Context(), playgroundScope(r)))
	scope.Operator = false
	return scope, err
}

func playgroundPath(conversation, parameter, user string) string {
	path := "playground/" + url.PathEscape(conversation)
	if user != "" {
		path += "?" + parameter + "=" + url.QueryEscape(user)
	}
	return path
}

func (d *dashboard) newConversation(w http.ResponseWriter, r *http.Request) error {
	conversation := "playground-" + strings.ToLower(rand.Text()[:10])
	http.Redirect(w, r, d.base+playgroundPath(conversation, "as", strings.TrimSpace(r.FormValue("user"))), http.StatusSeeOther)
	return nil
}

type playgroundPage struct {
	conversationPage
	HasModel bool
	// Self is the page's own address, and Suggested the user that it offers until the first message.
	Self, Suggested string
	Draft           string
	Plan            *planView
	Trace           *waterfall
	Chats           []chat
	OlderChats      string
}

// chat is an earlier conversation of the playground.
type chat struct {
	memory.Summary
	Path, Title string
}

func (d *dashboard) playground(r *http.Request) (page playgroundPage, _ error) {
	page.HasModel, page.Suggested, page.Draft = d.svc.Planner() != nil, r.FormValue("as"), d.drafts.get(playgroundKey(r))
	page.Self = playgroundPath(r.PathValue("conversation"), "user", r.URL.Query().Get("user"))
	scope, err := d.customer(r)
	if err != nil {
		return page, err
	}
	ctx := journal.WithScope(r.Context(), scope)
	if page.conversationPage, err = d.transcript(ctx, ""); err != nil && !errors.Is(err, journal.ErrNotFound) {
		return page, err
	} else if page.Trace, err = d.lastTurn(ctx); err != nil {
		return page, err
	} else if page.Chats, page.OlderChats, err = d.chats(r); err != nil {
		return page, err
	}
	plan, err := d.svc.Plans().OfConversation(ctx)
	if errors.Is(err, plans.ErrNotFound) {
		return page, nil
	}
	page.Plan = &planView{plan}
	return page, err
}

// lastTurn returns the newest trace of the context's conversation, if it has one.
func (d *dashboard) lastTurn(ctx context.Context) (*waterfall, error) {
	runs, _, err := d.traces.List(ctx, traces.Query{Conversation: journal.ScopeOf(ctx).Conversation})
	at := slices.IndexFunc(runs, func(run traces.Summary) bool { return !run.InExecution })
	if at < 0 {
		return nil, err
	}
	trace, err := d.traces.Get(ctx, runs[at].ID)
	if errors.Is(err, journal.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return new(newWaterfall(trace)), nil
}

func (d *dashboard) chats(r *http.Request) (chats []chat, next string, _ error) {
	found, err := d.svc.Conversations().List(r.Context(), memory.Query{Trial: true, Limit: chatsPerPage, Cursor: r.FormValue("cursor")})
	for _, summary := range found.Conversations {
		scope := journal.Scope{Tenant: journal.ScopeOf(r.Context()).Tenant, User: summary.User, Conversation: summary.ID}
		stored, err := d.svc.Conversation(journal.WithScope(r.Context(), scope))
		if err != nil && !errors.Is(err, journal.ErrNotFound) {
			return nil, "", err
		} else if at := slices.IndexFunc(stored.Entries, func(e memory.Entry) bool { return e.Role == runtime.RoleUser }); at >= 0 {
			chats = append(chats, chat{summary, playgroundPath(summary.ID, "user", summary.User), stored.Entries[at].Text})
		}
	}
	return chats, found.Next, err
}

// say sends a customer's message, and shows the reply as it is written.
func (d *dashboard) say(r *http.Request) (string, error) {
	scope, err := d.customer(r)
	if err != nil {
		return "", err
	} else if scope.User == "" {
		scope.User = strings.TrimSpace(r.PostFormValue("user"))
	}
	post := memory.Post{Text: strings.ReplaceAll(strings.TrimSpace(r.PostFormValue("message")), "\r\n", "\n"), Trial: true}
	if ids := scope.User + scope.Conversation; post.Text == "" || len(ids) > maxIDBytes || !utf8.ValidString(ids) {
		return "", fmt.Errorf("%w message: it needs text, and a user and conversation of at most %d bytes of UTF-8", journal.ErrInvalid, maxIDBytes)
	} else if d.svc.Planner() == nil {
		return "", service.ErrNoModel
	}
	// Nothing of the operator's request may reach the turn, which also goes on if they leave the page.
	ctx, key, text := journal.WithScope(context.Background(), scope), playgroundKey(r), ""
	defer d.drafts.set(key, "")
	return playgroundPath(scope.Conversation, "user", scope.User), d.svc.Conversations().Attend(ctx, func() error {
		_, err := d.svc.Send(ctx, post, func(draft service.Draft) {
			if draft.Reset {
				text = ""
			}
			text += draft.Text
			d.drafts.set(key, text)
		})
		return err
	})
}
