package models_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
)

func TestATokenFileIsReadForEachRequest(t *testing.T) {
	t.Setenv("AZURE_OPENAI_API_KEY", "dummy-z")
	path := filepath.Join(t.TempDir(), "token")
	renew := func(token string) { want.NoError(t, os.WriteFile(path, []byte(token+"\n"), 0o600)) }
	var seen []string
	server := serve(t, "", func(w http.ResponseWriter, r *http.Request) {
		token := r.Header.Get("Authorization") + r.Header.Get("Api-Key")
		switch seen = append(seen, token); token {
		case "Bearer second": // it expires in flight
			renew("third")
			fail(401, "", "expired")(w, r)
		case "Bearer revoked-token":
			fail(401, "", "revoked-token is revoked")(w, r)
		default:
			yes("chat")(w, r)
		}
	})
	renew("first")
	model := open(t, models.Config{Name: "azure/m", BaseURL: server.config.BaseURL, TokenFile: path})
	for _, next := range []string{"second", "revoked-token"} {
		_, err := call(t, model, hello())
		want.NoError(t, err)
		renew(next)
	}
	_, err := call(t, model, hello())
	want.Error(t, err, runtime.ErrAuth)
	want.In(t, err.Error(), path)
	want.NotIn(t, err.Error(), "revoked-token")
	want.Equal(t, "tokens", fmt.Sprint(seen), "[Bearer first Bearer second Bearer third Bearer revoked-token]")
}

func TestACredentialThatFailsIsAskedAgain(t *testing.T) {
	errDown := errors.New("the identity service is down")
	var seen string
	server := serve(t, "", func(w http.ResponseWriter, r *http.Request) {
		seen = r.Header.Get("X-Token")
		yes("chat")(w, r)
	})
	failure := errDown
	model := open(t, models.Config{
		Name: "any/m", BaseURL: server.config.BaseURL, Retries: new(0), Profile: models.Profile{KeyHeader: "X-Token"},
		Credential: func(context.Context) (string, error) { return "fresh", failure },
	})
	_, err := call(t, model, hello())
	want.Error(t, err, errDown)
	want.Equal(t, "it may pass", runtime.Retryable(err), true)
	failure = nil
	_, err = call(t, model, hello())
	want.NoError(t, err)
	want.Equal(t, "token", seen, "fresh")
}
