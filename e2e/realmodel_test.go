//go:build e2e

package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/internal/localmodel"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/plans"
)

func TestE2EARealModelStreamsAPlanThatIsStoredAndCounted(t *testing.T) {
	server := serve(t, "--local-model", localmodel.Small)
	b := newBrowser(t)
	b.watch(server.url + "/plans")
	request, err := os.ReadFile("../examples/rollout/history.json")
	want.NoError(t, err)

	var page plans.Page
	stream := server.do("POST /v1/chat/completions", string(request))
	want.NoError(t, json.Unmarshal([]byte(server.do("GET /api/plans", "")), &page))
	if len(page.Plans) == 0 {
		t.Fatalf("no plan was stored:\n%s", stream)
	}
	var pieces []string
	for _, match := range regexp.MustCompile(`"delta":\{"content":(".*")\}`).FindAllStringSubmatch(stream, -1) {
		var piece string
		want.NoError(t, json.Unmarshal([]byte(match[1]), &piece))
		pieces = append(pieces, piece)
	}
	plan := page.Plans[0].Content
	t.Logf("the model wrote, in %d pieces:\n%s", len(pieces), plan)
	want.Equal(t, "the plan is not empty, and came in pieces", plan != "" && len(pieces) > 1, true)
	want.In(t, strings.Join(pieces, ""), plan)
	want.In(t, stream, "[DONE]")
	want.NotIn(t, strings.Join(pieces, ""), `"reasoning"`, "final_answer", "<think>", "</think>")

	b.see("tbody", "plan:created")
	b.notReloaded()
	want.In(t, server.do("GET /metrics", ""), `deputy_plan_events_total{kind="plan:created"} 1`)
}

func TestE2EARealModelPassesTheExampleCases(t *testing.T) {
	report, err := deputy(t, "eval", "../examples/rollout/cases.yaml", "--local-model", localmodel.Small).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, report)
	}
	want.In(t, string(report), "4 of 4 cases passed")
}
