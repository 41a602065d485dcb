package devtools

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/deputy/deputy/service"
)

const sessionCookie = "deputy_session"

var errNotOperator = fmt.Errorf("%w: the dashboard needs a key with the operator role", service.ErrForbidden)

// operator returns who sent a request, by its bearer key or else its session.
func (d *dashboard) operator(r *http.Request) (service.Caller, error) {
	caller, err := d.svc.Access().Authenticate(r)
	if cookie, missing := r.Cookie(sessionCookie); missing == nil && errors.Is(err, service.ErrUnauthorized) {
		caller, err = d.svc.Sessions().Resume(r.Context(), cookie.Value)
	}
	if err == nil && caller.Role != service.RoleOperator {
		err = errNotOperator
	}
	return caller, err
}

func (d *dashboard) guard(serve endpoint) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := d.operator(r)
		if err == nil {
			r = r.WithContext(caller.Act(r.Context(), "", ""))
			err = serve(w, r)
		}
		status, _ := service.Classify(err)
		switch {
		case err == nil:
		case r.Method != http.MethodGet:
			http.Error(w, err.Error(), status)
		case status == http.StatusUnauthorized:
			d.askForKey(w, r, status, signInPage{Next: r.URL.RequestURI()})
		default:
			d.show(w, r, status, "error", newErrorPage(err))
		}
	})
}

type signInPage struct{ Next, Problem string }

func (d *dashboard) askForKey(w http.ResponseWriter, r *http.Request, status int, page signInPage) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	d.show(w, r, status, "signin", page)
}

func (d *dashboard) signIn(w http.ResponseWriter, r *http.Request) {
	key, next := strings.TrimSpace(r.PostFormValue("key")), r.PostFormValue("next")
	switch caller, err := d.svc.Access().Identify(key); {
	case err != nil:
		d.askForKey(w, r, http.StatusUnauthorized, signInPage{next, "That is not one of this server's keys."})
	case caller.Role != service.RoleOperator:
		d.askForKey(w, r, http.StatusForbidden, signInPage{next, "That key does not have the operator role."})
	default:
		// Open windows may still stream under the session that this one replaces, and no sign-out would reach it.
		if err := d.endSession(r); err != nil {
			d.svc.Logger().WarnContext(r.Context(), "could not end a replaced dashboard session", "error", err)
		}
		token, expires := d.svc.Sessions().Start(key)
		d.setSession(w, r, token, time.Until(expires))
		// With no slash or blank in front, next cannot name another site.
		next = strings.TrimLeftFunc(next, func(c rune) bool { return c < 'a' || c > 'z' })
		http.Redirect(w, r, d.base+strings.ReplaceAll(next, `\`, "%5C"), http.StatusSeeOther)
	}
}

func (d *dashboard) signOut(w http.ResponseWriter, r *http.Request) {
	d.setSession(w, r, "", -time.Second)
	if err := d.endSession(r); err != nil {
		status, _ := service.Classify(err)
		d.show(w, r, status, "error", newErrorPage(fmt.Errorf("this browser is signed out, but close its other windows: %w", err)))
		return
	}
	http.Redirect(w, r, d.base, http.StatusSeeOther)
}

func (d *dashboard) endSession(r *http.Request) error {
	if cookie, missing := r.Cookie(sessionCookie); missing == nil {
		return d.svc.Sessions().End(context.WithoutCancel(r.Context()), cookie.Value)
	}
	return nil
}

func (d *dashboard) setSession(w http.ResponseWriter, r *http.Request, token string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: sessionCookie, Value: token, Path: d.base, MaxAge: int(life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	})
}
