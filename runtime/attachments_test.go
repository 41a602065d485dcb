package runtime_test

import (
	"context"
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func TestAResultWhoseAttachmentsDoNotFitTheWindowKeepsItsText(t *testing.T) {
	page := runtime.ImageData("image/png", []byte("IMG"))
	for kept, attach := range map[string]func(context.Context){
		"An image is attached": func(ctx context.Context) { runtime.Attach(ctx, page, page, page) },
		"seats,120": func(ctx context.Context) {
			runtime.AttachFiles(ctx, runtime.FileData("a.csv", "text/csv", []byte(strings.Repeat("seats,120\n", 5000))))
		},
	} {
		scan := runtime.NewTool("scan", "Scan the contract.", func(ctx context.Context, _ struct{}) (string, error) {
			attach(ctx)
			return "Three pages.", nil
		})
		model := script.New(t, script.Call("scan", `{}`), script.Say("Done."))
		model.ModelInfo.ContextWindow = 4096
		mustRun(t, runtime.Config{Model: model, Tools: []runtime.Tool{scan}})
		want.In(t, lastText(model.Requests()[1]), "Three pages.", kept)
	}
}
