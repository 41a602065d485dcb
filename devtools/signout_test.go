package devtools_test

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/deputy/deputy/devtools"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/service"
)

// openAt is one more process on a data directory.
func openAt(t *testing.T, data string) site {
	svc, err := service.Open(t.Context(), service.Config{Data: data, Keys: keys})
	want.NoError(t, err)
	t.Cleanup(func() { svc.Close() })
	return site{svc, t, devtools.NewDashboard(t.Context(), svc, devtools.Config{})}
}

func (s site) signIn() (cookie string) {
	cookie, _, _ = strings.Cut(s.send("POST /sign-in", "key=acme-key").Header().Get("Set-Cookie"), ";")
	return cookie
}

func (s site) admits(cookie string) bool {
	return s.send("GET /plans", "", "Cookie", cookie).Code != http.StatusUnauthorized
}

func TestSigningOutEndsTheSessionInEveryProcess(t *testing.T) {
	data := t.TempDir()
	var ended, kept string
	t.Run("at once", func(t *testing.T) {
		first, second := openAt(t, data), openAt(t, data)
		ended, kept = first.signIn(), first.signIn()
		want.Equal(t, "before", second.admits(ended), true)
		for range 2 {
			want.Equal(t, "signing out", first.send("POST /sign-out", "", "Cookie", ended).Code, http.StatusSeeOther)
		}
		want.Equal(t, "after", first.admits(ended) || second.admits(ended), false)
		want.Equal(t, "a change", second.send("POST /plans/a/approve", "version=1", "Cookie", ended).Code, http.StatusUnauthorized)
	})
	restarted := openAt(t, data)
	want.Equal(t, "after a restart", restarted.admits(ended), false)
	want.Equal(t, "a colleague with the same key", restarted.admits(kept), true)
}

func TestAnOpenWindowShowsNothingNewOnceItsSessionHasEnded(t *testing.T) {
	for _, route := range []string{"POST /sign-out", "POST /sign-in"} {
		t.Run(route, func(t *testing.T) {
			data := t.TempDir()
			s, other := openAt(t, data), httptest.NewServer(openAt(t, data).dashboard)
			defer other.Close()
			cookie := s.signIn()
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, other.URL+"/plans", nil)
			want.NoError(t, err)
			request.Header = http.Header{"Cookie": {cookie}, "Accept": {"text/event-stream"}}
			response, err := http.DefaultClient.Do(request)
			want.NoError(t, err)
			defer response.Body.Close()
			window := bufio.NewReader(response.Body)
			line, _ := window.ReadString('\n')
			want.In(t, line, "data:")

			s.send(route, "key=other-key", "Cookie", cookie)
			_, err = s.Plans().Create(s.as(journal.Scope{Tenant: "acme"}), plans.Draft{Title: "Written afterwards"})
			want.NoError(t, err)
			rest, err := io.ReadAll(window)
			want.NoError(t, err)
			want.NotIn(t, string(rest), "Written afterwards")
		})
	}
}

func TestASignOutThatCannotBeStoredSaysSo(t *testing.T) {
	s := openAt(t, t.TempDir())
	cookie := s.signIn()
	want.NoError(t, s.Bus().Close())
	response := s.send("POST /sign-out", "", "Cookie", cookie)
	want.Equal(t, "status", response.Code, http.StatusServiceUnavailable)
	want.In(t, response.Body.String()+response.Header().Get("Set-Cookie"), "close its other windows", "Max-Age=0")
}
