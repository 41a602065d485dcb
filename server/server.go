// Package server has Deputy's HTTP faces as one plain [http.Handler]:
// OpenAI-compatible chat, the REST API and MCP.
package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/deputy/deputy/approval"
	"github.com/deputy/deputy/internal/stall"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/service"
)

const maxIDBytes = 8 << 10

// Config adds the devtools to a server. Either handler may be nil.
type Config struct {
	// Dashboard gets every path that is not the API's, and signs its users in itself.
	Dashboard http.Handler
	// Metrics is served at /metrics to the callers who may read it.
	Metrics http.Handler
}

type server struct{ *service.Service }

// endpoint answers an authenticated request, whose context holds the caller's scope.
type endpoint func(http.ResponseWriter, *http.Request) error

// routes lists the API. openapi.yaml describes those under /api, and a test holds the two together.
func (s server) routes() map[string]endpoint {
	return map[string]endpoint{
		"POST /v1/chat/completions": s.chat,
		"GET /v1/models":            listModels,
		"GET /v1/models/{model}":    getModel,

		"POST /api/plans":               s.createPlan,
		"GET /api/plans":                s.listPlans,
		"GET /api/plans/{id}":           s.getPlan,
		"PATCH /api/plans/{id}":         s.updatePlan,
		"DELETE /api/plans/{id}":        s.deletePlan,
		"GET /api/plans/{id}/revisions": s.planRevisions,
		"GET /api/plans/{id}/diff":      s.planDiff,
		"GET /api/plans/{id}/watch":     s.watchPlan,
		"POST /api/plans/{id}/restore":  s.restorePlan,
		"POST /api/plans/{id}/approve":  s.approvePlan,
		"POST /api/plans/{id}/reject":   s.rejectPlan,

		"PATCH /api/plans/{id}/steps/{step}": s.setStep,

		"GET /api/approvals":               s.listApprovals,
		"POST /api/approvals/{id}/approve": s.decideRequest(approval.Inbox.Approve),
		"POST /api/approvals/{id}/reject":  s.decideRequest(approval.Inbox.Reject),

		"POST /api/executions":                           s.startExecution,
		"GET /api/executions":                            s.listExecutions,
		"GET /api/executions/{id}":                       s.getExecution,
		"GET /api/executions/{id}/watch":                 s.watchExecution,
		"POST /api/executions/{id}/cancel":               s.cancelExecution,
		"POST /api/executions/{id}/steps/{step}/resolve": s.resolveStep,

		"GET /api/conversations":                         s.listConversations,
		"POST /api/conversations/{id}/messages":          inConversation(s.postMessage),
		"GET /api/conversations/{id}/messages":           inConversation(s.listMessages),
		"GET /api/conversations/{id}/messages/{message}": inConversation(s.getOutcome),
		"POST /api/conversations/{id}/pause":             s.takeOver((*service.Service).Pause),
		"POST /api/conversations/{id}/resume":            s.takeOver((*service.Service).Resume),
		"DELETE /api/conversations/{id}":                 inConversation(s.erase),
		"DELETE /api/users/{id}":                         s.eraseUser,

		"POST /mcp":           plain(s.mcpHandler()),
		"GET /openapi.yaml":   plain(asset("openapi.yaml")),
		"GET /deputy-plan.js": plain(PlanElement()),
	}
}

// New returns the handler of every route.
func New(svc *service.Service, config Config) http.Handler {
	s, mux := server{svc}, http.NewServeMux()
	methods := map[string][]string{"/api/": nil, "/v1/": nil}
	for pattern, serve := range s.routes() {
		mux.Handle(pattern, s.guard(serve))
		method, path, _ := strings.Cut(pattern, " ")
		methods[path] = append(methods[path], method)
	}
	for path, allowed := range methods {
		mux.Handle(path, s.guard(unrouted(allowed)))
	}
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { probe(w, nil) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) { probe(w, s.Degraded(r.Context())) })
	if svc.Chatwoot() != nil {
		mux.Handle("POST /chatwoot", Chatwoot(svc))
	}
	if config.Metrics != nil {
		mux.Handle("GET /metrics", s.guardMetrics(config.Metrics))
	}
	if config.Dashboard != nil {
		mux.Handle("/", config.Dashboard)
	}
	return stall.Limit(mux)
}

type callerKey struct{}

func (s server) guard(serve endpoint) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.answerCORS(w, r) {
			return
		}
		caller, err := s.Access().Authenticate(r)
		if err == nil && caller.Role == service.RoleMetrics {
			err = fmt.Errorf("%w: a metrics key only reads /metrics", service.ErrForbidden)
		}
		if err == nil {
			r, err = identify(r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)), "")
		}
		if err == nil {
			err = serve(w, r)
		}
		if err != nil {
			s.writeError(w, r, err)
		}
	})
}

// identify scopes a request to the user and conversation in its headers, or else to the user that its body names.
func identify(r *http.Request, bodyUser string) (*http.Request, error) {
	user := cmp.Or(r.Header.Get("X-User-Id"), r.Header.Get("X-OpenWebUI-User-Id"), bodyUser)
	conversation := cmp.Or(r.Header.Get("X-Conversation-Id"), r.Header.Get("X-OpenWebUI-Chat-Id"))
	if max(len(user), len(conversation)) > maxIDBytes || !utf8.ValidString(user) || !utf8.ValidString(conversation) {
		return r, fmt.Errorf("%w user or conversation id: use at most %d bytes of UTF-8", journal.ErrInvalid, maxIDBytes)
	}
	caller, _ := r.Context().Value(callerKey{}).(service.Caller)
	return r.WithContext(caller.Act(r.Context(), user, conversation)), nil
}

func (s server) guardMetrics(metrics http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch caller, err := s.Access().Authenticate(r); {
		case err != nil:
			s.writeError(w, r, err)
		case !s.Access().MayReadMetrics(caller):
			s.writeError(w, r, fmt.Errorf("%w: /metrics covers the whole server, so it needs a key with the metrics role", service.ErrForbidden))
		default:
			metrics.ServeHTTP(w, r)
		}
	})
}

// answerCORS lets configured origins in, and reports whether the request was only their preflight.
func (s server) answerCORS(w http.ResponseWriter, r *http.Request) bool {
	origin, header := r.Header.Get("Origin"), w.Header()
	if !s.Access().AllowsOrigin(origin) {
		return false
	}
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", "ETag, Location, Retry-After")
	header.Set("Vary", "Origin, Access-Control-Request-Headers")
	if r.Method != http.MethodOptions {
		return false
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST, PATCH, DELETE")
	header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	header.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return true
}

func unrouted(allowed []string) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		if len(allowed) == 0 {
			return fmt.Errorf("route %.200q %w", r.URL.Path, journal.ErrNotFound)
		}
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		return &statusError{http.StatusMethodNotAllowed, "method_not_allowed", "use " + strings.Join(allowed, " or ")}
	}
}

// probe stays 200 without the store, since stateless chat goes on.
func probe(w http.ResponseWriter, failing []string) {
	body := struct {
		Status  string   `json:"status"`
		Failing []string `json:"failing,omitempty"`
	}{"ok", failing}
	if len(failing) > 0 {
		body.Status = "degraded"
	}
	_ = writeJSON(w, http.StatusOK, body) // cannot fail to encode
}

func plain(handler http.Handler) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		handler.ServeHTTP(w, r)
		return nil
	}
}
