package server_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

func TestACustomerIsToldOfAnOutageThatBeginsInsideAnExecution(t *testing.T) {
	c, model := startScripted(t, service.Config{
		Tools:   []service.ToolConfig{{Name: "lock", URL: openShop(t).url + "/lock"}},
		Support: service.SupportConfig{Patience: 50 * time.Millisecond, FallbackMessage: "Back soon."},
	}, script.Call("execute", `{"goal":"Lock the card."}`))
	model.Otherwise = script.Fail(&runtime.ModelError{Kind: runtime.ErrUnavailable})
	c.working().submit("lock my card")
	c.awaitRecord("Back soon.")
	c.do(listMessages, "").is(http.StatusOK, `"delay"`)
}
