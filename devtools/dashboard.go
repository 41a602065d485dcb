// Package devtools shows what Deputy's agents do: a live dashboard that reads everything
// from NATS ([NewDashboard]), Prometheus [Metrics], and OpenTelemetry [Spans].
package devtools

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"sync"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/internal/stall"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/service"
	"github.com/deputy/deputy/service/traces"
)

const (
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'self'; frame-ancestors 'none'"
	maxFormBytes = 1 << 20
)

//go:embed assets pages
var files embed.FS

// assetFolder is named after what it holds, so that browsers can keep it for good.
var assetFolder = sync.OnceValue(func() string {
	var contents []string
	_ = fs.WalkDir(files, "assets", func(name string, _ fs.DirEntry, _ error) error {
		content, _ := files.ReadFile(name) // a folder has none
		contents = append(contents, string(content))
		return nil
	})
	return "assets-" + journal.Hash(contents...)
})

// Config configures [NewDashboard].
type Config struct {
	// Prefix is the path that the dashboard is mounted under, such as "/deputy". Do not strip it from requests.
	Prefix string
}

type dashboard struct {
	svc     *service.Service
	traces  *traces.Store
	drafts  *drafts
	base    string // the prefix, ending in a slash
	handler http.Handler
}

// NewDashboard returns the handler of every page. It admits the operators that [service.Service.Access] does, and shows
// each their own tenant. Until ctx ends it indexes new runs in the background, so that no page has many to wait for.
func NewDashboard(ctx context.Context, svc *service.Service, config Config) http.Handler {
	prefix := strings.TrimSuffix("/"+strings.Trim(config.Prefix, "/"), "/")
	d := &dashboard{svc: svc, drafts: newDrafts(), traces: traces.NewStore(svc.Bus()), base: prefix + "/"}
	d.handler = http.NewCrossOriginProtection().Handler(http.StripPrefix(prefix, d.routes()))
	go func() {
		for ; ctx.Err() == nil; wait(ctx, refreshEvery, nil) {
			_ = d.traces.Refresh(ctx) // the pages report a failure
		}
	}()
	return stall.Limit(d)
}

func (d *dashboard) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, serve := range map[string]endpoint{
		"GET /{$}": d.live(view(d.overview), "overview", bus.TraceStream, plans.Stream, executor.Stream, memory.ConversationStream),

		"GET /conversations":        d.live(view(d.paused), "conversations", memory.ConversationStream),
		"GET /conversation":         d.live(view(d.conversation), "conversation", memory.ConversationStream),
		"POST /conversation/resume": d.action(d.resume),

		"GET /runs":                     d.live(view(d.runList), "runs", bus.TraceStream),
		"GET /runs/{id}":                d.live(view(d.run), "run", bus.TraceStream),
		"GET /runs/{id}/export":         d.exportRun,
		"GET /runs/{id}/{span}":         d.live(view(d.run), "run", bus.TraceStream),
		"GET /runs/{id}/{span}/request": d.exportRequest,

		"GET /playground":                 d.newConversation,
		"GET /playground/{conversation}":  d.live(view(d.playground), "playground", memory.ConversationStream, bus.TraceStream, plans.Stream),
		"POST /playground/{conversation}": d.action(d.say),

		"GET /plans":      d.live(view(d.planList), "plans", plans.Stream),
		"GET /plans/{id}": d.live(view(d.plan), "plan", plans.Stream, memory.ConversationStream),

		"POST /plans/{id}/approve": d.action(decide("plans/", d.svc.Plans().Approve)),
		"POST /plans/{id}/reject":  d.action(decide("plans/", d.svc.Plans().Reject)),
		"POST /plans/{id}/restore": d.action(d.restore),
		"POST /plans/{id}/tick":    d.action(d.tick),
		"POST /plans/{id}/run":     d.action(d.runPlan),

		"GET /executions":      d.live(view(d.executionList), "executions", executor.Stream),
		"GET /executions/{id}": d.live(view(d.execution), "execution", executor.Stream),

		"POST /executions/{id}/approve": d.action(decide("executions/", d.svc.Executions().Approve)),
		"POST /executions/{id}/reject":  d.action(decide("executions/", d.svc.Executions().Reject)),
		"POST /executions/{id}/cancel":  d.action(d.cancel),
		"POST /executions/{id}/resolve": d.action(d.resolve),

		"/": func(_ http.ResponseWriter, r *http.Request) error {
			return fmt.Errorf("page %.200q %w", r.URL.Path, journal.ErrNotFound)
		},
	} {
		mux.Handle(pattern, d.guard(serve))
	}
	mux.HandleFunc("GET /"+assetFolder()+"/{name...}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
		http.ServeFileFS(w, r, files, "assets/"+r.PathValue("name"))
	})
	mux.HandleFunc("POST /sign-in", d.signIn)
	mux.HandleFunc("POST /sign-out", d.signOut)
	return mux
}

func (d *dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	if err := d.svc.Access().CheckSource(r); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	d.handler.ServeHTTP(w, r)
}

// endpoint answers an operator's request, whose context holds their scope.
type endpoint func(http.ResponseWriter, *http.Request) error

// action answers a form. The change returns the page to go on to.
func (d *dashboard) action(change func(*http.Request) (next string, err error)) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := r.ParseForm(); err != nil {
			return fmt.Errorf("%w form: it is malformed or over 1 MiB: %w", journal.ErrInvalid, err)
		}
		next, err := change(r)
		if err == nil {
			http.Redirect(w, r, d.base+next, http.StatusSeeOther)
		}
		return err
	}
}
