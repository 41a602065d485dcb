package devtools

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service/traces"
)

const (
	playgroundStream = "playground"
	maxIDBytes       = 256
)

// exchange is one stored turn of a playground conversation.
type exchange struct {
	Question string            `json:"question"`
	Answer   string            `json:"answer"`
	Messages []runtime.Message `json:"messages"` // what the run added to the history
	Trace    string            `json:"trace"`
	Error    string            `json:"error,omitzero"`
}

// playgroundScope is that of a customer: the conversation in the path, of the user in the query.
func playgroundScope(r *http.Request) journal.Scope {
	return journal.Scope{Tenant: journal.ScopeOf(r.Context()).Tenant, User: r.URL.Query().Get("user"), Conversation: r.PathValue("conversation")}
}

func playgroundKey(r *http.Request) journal.Key { return playgroundScope(r).Key(playgroundStream, "") }

func playgroundPath(conversation, user string) string {
	path := "playground/" + url.PathEscape(conversation)
	if user != "" {
		path += "?user=" + url.QueryEscape(user)
	}
	return path
}

func (d *dashboard) newConversation(w http.ResponseWriter, r *http.Request) error {
	conversation := "playground-" + strings.ToLower(rand.Text()[:10])
	http.Redirect(w, r, d.base+playgroundPath(conversation, strings.TrimSpace(r.FormValue("user"))), http.StatusSeeOther)
	return nil
}

type playgroundPage struct {
	journal.Scope
	HasModel  bool
	Exchanges []exchange
	Draft     *exchange // the turn being answered
	Plan      *planView
	Trace     *waterfall
}

func (d *dashboard) playground(r *http.Request) (page playgroundPage, err error) {
	page = playgroundPage{Scope: playgroundScope(r), HasModel: d.svc.Planner() != nil}
	ctx := journal.WithScope(r.Context(), page.Scope)
	draft, position := d.drafts.get(playgroundKey(r))
	if page.Exchanges, _, err = d.exchanges(r); err != nil {
		return page, err
	}
	var newest exchange
	if position > len(page.Exchanges) {
		page.Draft, newest = &draft, draft
	} else if len(page.Exchanges) > 0 {
		newest = page.Exchanges[len(page.Exchanges)-1]
	}
	if trace, err := d.traces.Get(ctx, newest.Trace); err == nil {
		page.Trace = new(newWaterfall(trace))
	} else if !errors.Is(err, journal.ErrNotFound) {
		return page, err
	}
	plan, err := d.svc.Plans().OfConversation(ctx)
	if errors.Is(err, plans.ErrNotFound) {
		return page, nil
	}
	page.Plan = &planView{plan}
	return page, err
}

func (d *dashboard) exchanges(r *http.Request) (all []exchange, head journal.Record, _ error) {
	for record, err := range d.svc.Bus().Read(r.Context(), playgroundKey(r), 0) {
		var next exchange
		if err == nil {
			err = record.Decode(&next)
		}
		if err != nil {
			return nil, head, err
		}
		all, head = append(all, next), record
	}
	return all, head, nil
}

// say answers a message. The turn goes on if the operator leaves the page, perhaps to watch its trace.
func (d *dashboard) say(r *http.Request) (string, error) {
	scope, key := playgroundScope(r), playgroundKey(r)
	question := valid(strings.ReplaceAll(strings.TrimSpace(r.PostFormValue("message")), "\r\n", "\n"))
	if ids := scope.User + scope.Conversation; question == "" || len(ids) > maxIDBytes || !utf8.ValidString(ids) {
		return "", fmt.Errorf("%w message: it needs text, and a user and conversation of at most %d bytes of UTF-8", journal.ErrInvalid, maxIDBytes)
	}
	earlier, head, err := d.exchanges(r)
	if err != nil {
		return "", err
	}
	var history []runtime.Message
	for _, e := range earlier {
		history = append(append(history, runtime.User(e.Question)), e.Messages...)
	}
	now := exchange{Question: question}
	if !d.drafts.begin(key, now, len(earlier)+1) {
		return "", &plans.ConflictError{Reason: "the last message is still being answered"}
	}
	defer d.drafts.end(key)
	ctx := journal.WithScope(context.WithoutCancel(r.Context()), scope)
	turn, err := d.svc.Chat(plans.WithAuthor(ctx, planner.Name), append(history, runtime.User(question))...)
	if err != nil {
		return "", err
	}
	var answer strings.Builder
	for event, err := range turn {
		switch {
		case errors.Is(err, context.Canceled):
			return "", err // by an erasure, which the turn must not outlast
		case err != nil:
			now.Error = valid(err.Error())
		case now.Trace == "":
			now.Trace = traces.ID(scope, event.Root)
		case event.Kind == runtime.RunEnd:
			now.Messages = event.Result.Messages
		}
		answer.WriteString(event.Text)
		now.Answer = answer.String()
		d.drafts.update(key, now)
	}
	now.Answer = valid(now.Answer)
	record, err := journal.NewRecord("playground:turn", now)
	if record.Key = key; err == nil {
		_, err = d.svc.Bus().Append(ctx, head, record)
	}
	return playgroundPath(scope.Conversation, scope.User), err
}

// drafts holds the answers that are being written. They are not stored, so pages are told of them directly.
type drafts struct {
	mu    sync.Mutex
	open  map[journal.Key]*draft
	bells map[chan<- struct{}]journal.Key
}

type draft struct {
	exchange
	position int // that it will have in its conversation
}

func (d *drafts) get(key journal.Key) (_ exchange, position int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if found := d.open[key]; found != nil {
		return found.exchange, found.position
	}
	return exchange{}, 0
}

func (d *drafts) begin(key journal.Key, e exchange, position int) (begun bool) {
	d.change(key, func() {
		if begun = d.open[key] == nil; begun {
			d.open[key] = &draft{e, position}
		}
	})
	return begun
}

func (d *drafts) update(key journal.Key, e exchange) {
	d.change(key, func() { d.open[key].exchange = e })
}
func (d *drafts) end(key journal.Key) { d.change(key, func() { delete(d.open, key) }) }

func (d *drafts) change(key journal.Key, change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	for bell, watched := range d.bells {
		if watched == key {
			select {
			case bell <- struct{}{}:
			default:
			}
		}
	}
}

func (d *drafts) notify(key journal.Key, bell chan<- struct{}) (stop func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.bells[bell] = key
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.bells, bell)
	}
}

func newDrafts() *drafts {
	return &drafts{open: map[journal.Key]*draft{}, bells: map[chan<- struct{}]journal.Key{}}
}
