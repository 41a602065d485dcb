package devtools

import (
	"bytes"
	"context"
	"errors"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/deputy/deputy/internal/sse"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/service"
)

const (
	// refreshEvery keeps times current, and bounds the wait after a lost event or an erasure, which has none.
	refreshEvery = 3 * time.Second
	// After showing a change, a page rests for minRest, or for restFactor times as long as that took.
	minRest    = 25 * time.Millisecond
	restFactor = 4
	keepAlive  = 15 * time.Second
)

// templates holds each page with the layout around it. A page defines "title" and "main".
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(formats).ParseFS(files, "pages/shared/*.html"))
	names, _ := fs.Glob(files, "pages/*.html") // the pattern is valid
	pages := map[string]*template.Template{}
	for _, name := range names {
		pages[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return pages
})

// frame is what the layout shows around a page.
type frame struct {
	Base, Self, Section, Tenant, Assets string
	Live, Keyed                         bool
	Page                                any
}

type errorPage struct{ Title, Message string }

func newErrorPage(err error) errorPage {
	status, _ := service.Classify(err)
	return errorPage{http.StatusText(status), err.Error()}
}

func (d *dashboard) show(w http.ResponseWriter, r *http.Request, status int, name string, page any) {
	section, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	f := frame{
		Base: d.base, Assets: assetFolder(), Self: "." + r.URL.RequestURI(), Section: section, Page: page,
		Live: status == http.StatusOK, Keyed: d.svc.Access().NeedsKey(),
	}
	if scope := journal.ScopeOf(r.Context()); scope.Operator {
		f.Tenant = scope.Tenant
	}
	var html bytes.Buffer
	if err := templates()[name].ExecuteTemplate(&html, "layout", f); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // the browser may have gone
}

// loader reads what a page shows.
type loader func(*http.Request) (any, error)

func view[Page any](load func(*http.Request) (Page, error)) loader {
	return func(r *http.Request) (any, error) { return load(r) }
}

// live serves a page and, at the same address, an event stream of that page's content whenever the
// named journal streams change it. Each event is the whole content, so a reconnection misses nothing.
func (d *dashboard) live(load loader, name string, streams ...string) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		if r.Header.Get("Accept") != "text/event-stream" {
			page, err := load(r)
			if err == nil {
				d.show(w, r, http.StatusOK, name, page)
			}
			return err
		}
		changed := make(chan struct{}, 1)
		for _, stream := range streams {
			stop, err := d.svc.Bus().Notify(journal.ScopeOf(r.Context()).Reach(stream), changed)
			if err != nil {
				return err
			}
			defer stop()
		}
		defer d.drafts.notify(playgroundKey(r), changed)()
		d.follow(w, r, changed, func(html *bytes.Buffer) error {
			page, err := load(r)
			if errors.Is(err, journal.ErrUnavailable) {
				return err // the page keeps what it shows, and reconnects
			} else if err != nil {
				return templates()["error"].ExecuteTemplate(html, "main", newErrorPage(err))
			}
			return templates()[name].ExecuteTemplate(html, "main", page)
		})
		return nil
	}
}

// follow sends a page's content each time that it differs, until the browser leaves or stalls, or its session ends.
func (d *dashboard) follow(w http.ResponseWriter, r *http.Request, changed <-chan struct{}, render func(*bytes.Buffer) error) {
	events := sse.NewWriter(w, keepAlive)
	defer events.Close()
	var shown, html bytes.Buffer
	for prompted := false; r.Context().Err() == nil; prompted = wait(r.Context(), refreshEvery, changed) {
		started := time.Now()
		html.Reset()
		if err := render(&html); err != nil {
			d.svc.Logger().Warn("a dashboard page could not be rendered", "path", r.URL.Path, "error", err)
			return
		}
		// After the reading, so that nothing written since a sign-out can get through.
		if _, err := d.operator(r); err != nil {
			return
		}
		rest := min(max(minRest, restFactor*time.Since(started)), refreshEvery)
		if r.Context().Err() == nil && !bytes.Equal(html.Bytes(), shown.Bytes()) {
			if events.Send("", "", html.Bytes()) != nil {
				return
			}
			shown, html = html, shown
		}
		if prompted {
			wait(r.Context(), rest, nil)
		}
	}
}

func wait(ctx context.Context, limit time.Duration, until <-chan struct{}) (signalled bool) {
	select {
	case <-until:
		return true
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return false
}
