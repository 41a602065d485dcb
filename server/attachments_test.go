package server_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

// camera returns a tool whose result holds an image of that many bytes.
func camera(name string, size int) runtime.Tool {
	tool := runtime.NewTool(name, "Take a picture.", func(ctx context.Context, _ struct{}) (string, error) {
		runtime.Attach(ctx, runtime.ImageData("image/png", make([]byte, size)))
		return "The parcel.", nil
	})
	tool.ReadOnly = true
	return tool
}

func TestAToolsImageThatIsTooLargeToStoreCostsNoReply(t *testing.T) {
	var config service.Config
	config.Go.Tools = []runtime.Tool{camera("thumbnail", 1000), camera("photo", 3_750_000)}
	c, model := startWith(t, config, script.Call("thumbnail", `{}`), script.Call("photo", `{}`), script.Say("It is dented."), script.Say("Yes."))
	c.working().say("How is my parcel?").is(http.StatusOK, `"reply":"It is dented."`)
	c.say("Badly?").is(http.StatusOK, `"reply":"Yes."`)
	want.Equal(t, "images in its own turn", len(newest(model.Requests()[2]).Images), 1)
	later := model.Requests()[3].Messages
	want.Equal(t, "images in a later turn", [2]int{len(later[2].Images), len(later[4].Images)}, [2]int{1, 0})
	want.In(t, later[4].Text, "The parcel.", "An image is attached")
}

func TestASubAgentsLargeImageDoesNotKeepItsCallFromWaiting(t *testing.T) {
	pay := runtime.NewTool("pay", "Pay for the damage.", func(context.Context, struct{}) (string, error) { return "Paid.", nil })
	pay.Approval = runtime.ApprovalOperator
	claims, err := runtime.New(runtime.Config{
		Name: "claims", Description: "Settles claims.", Tools: []runtime.Tool{camera("photo", 3_500_000), pay},
		Model: script.New(t, script.Call("photo", `{}`), script.Call("pay", `{}`)),
	})
	want.NoError(t, err)
	var config service.Config
	config.Go.Tools = []runtime.Tool{claims.AsTool(nil)}
	c, _ := startWith(t, config, script.Call("claims", `{"task":"Settle it."}`), script.Say("It waits."))
	c.working().say("My parcel is dented.").is(http.StatusOK, `"reply":"It waits."`)
	c.do("GET /api/approvals", "").is(http.StatusOK, `"tool":"pay"`)
}
