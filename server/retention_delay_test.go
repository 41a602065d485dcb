package server_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

func TestRetentionSparesAQuestionThatWaitsForTheModel(t *testing.T) {
	c, model := startScripted(t, service.Config{Support: service.SupportConfig{Patience: time.Millisecond}})
	model.Otherwise = script.Fail(&runtime.ModelError{Kind: runtime.ErrUnavailable})
	c.working().say("Where is my order?").is(http.StatusOK, `"delayed":true`)
	want.NoError(t, c.service.Expire(t.Context(), time.Now().Add(time.Hour)))
	c.do(listMessages, "").is(http.StatusOK, "Where is my order?")
}
