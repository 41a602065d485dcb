//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/plans"
)

func TestE2EThePlanElementIsLiveAndDecides(t *testing.T) {
	t.Setenv("DEPUTY_API_KEY", "test-key")
	server, b, key := serve(t), newBrowser(t), []string{"Authorization", "Bearer test-key"}
	app := launch(t, exec.Command(build(t, "examples/approval"), "--listen", "127.0.0.1:0", "--deputy", server.url))
	var page plans.Page
	want.NoError(t, json.Unmarshal([]byte(server.do("GET /api/plans", "", key...)), &page))
	plan := "/api/plans/" + page.Plans[0].ID
	part := func(name string) string {
		return fmt.Sprintf(`document.querySelector("deputy-plan").shadowRoot.querySelector("[part=%s]")`, name)
	}
	b.open(app.url)
	b.await(part("status")+".textContent", "Waiting for approval")

	b.eval(part("approve") + ".click()")
	b.await(part("status")+".textContent", "Approved by reviewer")
	b.eval(part("box") + ".click()")
	b.await(part("box")+".checked", "true")
	want.In(t, server.do("GET "+plan, "", key...), `"approved":true`, `"status":"done"`)

	server.do("PATCH "+plan, `{"content":"## Go\n\n- **40** users\n\n1) Run `+"`a*b*c`"+`\n\n~~~ sh\n1. rm\n~~~"}`, key...)
	b.await(part("content")+`.textContent + `+part("content")+`.querySelectorAll("h3, strong, code, input").length`, "Go• 40 users1) Run a*b*c sh1. rm4")

	server.do("PATCH "+plan, fmt.Sprintf(`{"title":%[1]s,"content":%[1]s}`, strconv.Quote(hostile)), key...)
	b.await(part("content")+".textContent", hostile)
	b.await(part("title")+".textContent", hostile+" (v3)")
	want.Equal(t, "what got through", b.eval("window.attacked ?? "+part("content")+".querySelectorAll('a, img, script, svg, iframe').length + "+part("title")+".childElementCount"), "0")

	b.eval(part("reason") + `.value = "Too risky"`)
	b.eval(part("reject") + ".click()")
	b.await(part("status")+".textContent", "Rejected by reviewer: Too risky")
	want.Equal(t, "the buttons are hidden", b.eval(part("actions")+".hidden"), "true")
}

func TestE2EBrowserScriptsMatchTheirTypes(t *testing.T) {
	var scripts []string
	for _, pattern := range []string{"../server/*.js", "../devtools/assets/*.js", "../examples/*/*.js"} {
		found, err := filepath.Glob(pattern)
		want.NoError(t, err)
		scripts = append(scripts, found...)
	}
	want.Equal(t, "both known scripts were found", len(scripts) >= 2, true)
	output(t, exec.Command("clients/node_modules/.bin/tsc", slices.Concat([]string{
		"--noEmit", "--allowJs", "--checkJs", "--strict", "--target", "es2023", "--lib", "es2023,dom,dom.iterable", "--moduleDetection", "force",
	}, scripts)...))
}
