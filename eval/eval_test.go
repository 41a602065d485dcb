package eval_test

import (
	"context"
	"encoding/xml"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/eval"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	want.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// run puts cases to a shop whose real tools and data fail the test if they are touched.
func run(t *testing.T, cases string, options eval.Options, steps ...script.Step) (eval.Report, *script.Model) {
	t.Helper()
	backend := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Error("called", r.URL) }))
	defer backend.Close()
	config, err := service.LoadConfig(write(t, strings.ReplaceAll(`
data: data
memory: true
timezone: Asia/Tokyo
chatwoot: {url: "URL"}
tools:
  - {name: get_order, url: "URL", read_only: true, headers_env: {Authorization: NOT_SET}, bind: {customer: user},
     parameters: {type: object, properties: {order: {type: string}, customer: {type: string}}}}
  - {name: refund, url: "URL", parameters: {type: object, properties: {amount: {type: number}}}}
  - {name: wipe, url: "URL", approval: user}`, "URL", backend.URL)))
	want.NoError(t, err)
	loaded, err := eval.Load(write(t, cases))
	want.NoError(t, err)
	model := script.New(t, steps...)
	config.Go.Model = model
	report, err := eval.Run(t.Context(), config, loaded, options)
	want.NoError(t, err)
	_, err = os.Stat(config.Data)
	want.Error(t, err, os.ErrNotExist)
	return report, model
}

const asked = "messages: [{role: user, content: Refund A7.}]"

func TestACaseRunsOnStubsAndSeesEveryCall(t *testing.T) {
	report, model := run(t, `
- name: refund
  user: ann
  `+asked+`
  tools: {get_order: {total: 59.10}, refund: done}
  expect:
    contains: [59, REFUNDED]
    matches: ['^Refunded \d+']
    calls: [{tool: get_order, arguments: {customer: ann}}, {tool: refund, arguments: {amount: 59.10}}, {tool: wipe}, {tool: hand_off}]
    plan: false`, eval.Options{},
		script.Call("get_order", `{"order":"A7"}`), script.Call("refund", `{"amount":59.1}`), script.Call("wipe", `{}`),
		script.Reply(runtime.Reply{Text: "Refunded 59.", Calls: []runtime.ToolCall{{Name: "hand_off", Arguments: `{"summary":"x"}`}}, Usage: runtime.Usage{Cost: 0.5, Input: 9}}))
	want.In(t, report.String(), "1 of 1 cases passed", "Model calls: 4", "Cost: 0.5")
	want.Equal(t, "calls", len(report.Cases[0].Calls), 4)
	seen, err := json.Marshal(model.Requests()[2].Messages)
	want.NoError(t, err)
	want.In(t, string(seen), `{\"total\":59.10}`, `"done"`, "Asia/Tokyo")
}

func TestEachExpectationCanFail(t *testing.T) {
	report, _ := run(t, `
- name: <all>
  `+asked+`
  expect:
    contains: sorry
    not_contains: [PACK]
    matches: [^x]
    calls: [{tool: refund, arguments: {amount: 6}}, {tool: plan}, {tool: refund}]
    not_calls: [refund]
    plan_contains: [Leeds]
    plan_not_contains: [pack]
    min_steps: 3
    max_words: 1
- {name: unasked, `+asked+`, expect: {plan: no}}
- {name: missed, `+asked+`, expect: {min_steps: 1}}
- {name: down, `+asked+`, expect: {plan: false}}`, eval.Options{},
		script.Call("refund", `{"amount":5}`), script.Call("plan", `{"task":"x"}`), script.Think("", "1. Pack"), script.Say("Done."),
		script.Call("plan", `{"task":"x"}`), script.Think("", "1. Pack"), script.Say("Done."), script.Say("No."), script.Fail(runtime.ErrAuth))
	want.Equal(t, "failed", report.Failed, 4)
	want.Equal(t, "failures", len(report.Cases[0].Failures), 10)
	want.In(t, report.String(), "FAIL <all>", "said: 1. Pack", `called: refund {"amount":5}`, "no result under tools for: refund",
		"a plan was saved", "no plan was saved", "the turn failed")

	var junit strings.Builder
	want.NoError(t, report.WriteJUnit(&junit))
	var suite struct {
		Failures []string `xml:"testcase>failure"`
	}
	want.NoError(t, xml.Unmarshal([]byte(junit.String()), &suite))
	want.Equal(t, "failures in JUnit", len(suite.Failures), 4)
}

func TestARepeatedCaseStartsAfreshAndMustAlwaysPass(t *testing.T) {
	report, model := run(t, "- {"+asked+", tools: {refund: ok}, expect: {contains: [done]}}", eval.Options{Repeat: 3},
		script.Call("plan", `{"task":"x"}`), script.Think("", "1. Leftover"), script.Say("Done."), script.Say("No."), script.Say("Done."))
	want.In(t, report.String(), "FAIL line 1 (passed 2 of 3 runs)", "said: No.", "0 of 1 cases passed in all 3 runs")
	want.NotIn(t, model.Requests()[3].System, "Leftover")
}

func TestACallWithBadArgumentsStillCounts(t *testing.T) {
	report, _ := run(t, "- {"+asked+", expect: {not_calls: refund}}", eval.Options{}, script.Call("refund", `{"amount":"all"}`), script.Say("No."))
	want.In(t, report.String(), "it called refund")
}

func TestAGoalGoesToTheExecutor(t *testing.T) {
	report, _ := run(t, "- {goal: Refund 5., tools: {refund: ok}, expect: {calls: [{tool: refund, arguments: {amount: 5}}], contains: paid}}", eval.Options{},
		script.Say(`{"steps":[{"id":"a","description":"Refund","tool":"refund","params":{"amount":5}}]}`), script.Say(`{"reason":"ok","passed":true}`), script.Say("Paid."))
	want.In(t, report.String(), "1 of 1 cases passed", "Model calls: 3")
	want.Equal(t, "calls", len(report.Cases[0].Calls), 1)
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const line = `{"name":"é","messages":[{"role":"user","name":"ann","content":"007"}],"expect":{"contains":["5.50"],"plan":false}}`
	const yaml = "- name: é\n  messages:\n    - {role: user, content: 007, name: ann}\n  expect: {contains: 5.50, plan: no}\n"
	for _, text := range []string{line, "# Cases\n" + line, "\ufeff\r\n" + line + "\r\n\r\n", "[\n\t" + line + "\n]", yaml, "\ufeff---\r\n# Cases\r\n" + strings.ReplaceAll(yaml, "\n", " \r\n") + "---\r\n"} {
		cases, err := eval.Load(write(t, text))
		want.NoError(t, err)
		read, err := json.Marshal(cases)
		want.NoError(t, err)
		want.Equal(t, text, string(read), "["+line+"]")
	}
}

func TestAMalformedFileIsRefusedWithItsLine(t *testing.T) {
	const start, row = "# Cases\n- " + asked + "\n", `{"goal":"x","expect":{"plan":true}}` + "\n\n"
	for text, expected := range map[string]string{
		start + "  expect:\n    includes: [x]":                               `line 4: unknown key "includes"`,
		start + "  expect:\n    plan: maybe":                                 "line 4: ",
		start + "  expect:\n    matches:\n    - a\n    - (":                  "line 6: error parsing regexp",
		start + "  expect:\n    calls: [refund]":                             "line 4: ",
		start + "  expect:\n\tplan: true":                                    "line 4: ",
		start + "  expect: {contains: []}":                                   "line 3: the case expects nothing",
		start:                                                                "line 2: the case expects nothing",
		"- expect: {plan: true}\n  messages:\n  - role: usr\n    content: x": `line 3: `,
		"- messages: [{role: user, content: Plan a move, by May}]":           `"by May" has no value`,
		row + "]\n" + row:                                                    "line 3: ",
		"name: x":                                                            "line 1: this should be a list",
		row + `{"goal":`:                                                     "line 3: ",
		row + `{"gaol":""}`:                                                  `line 3: unknown key "gaol"`,
		"# none":                                                             "holds no cases",
	} {
		_, err := eval.Load(write(t, text))
		want.In(t, fmt.Sprint(err), expected)
	}
}

func Example() {
	bot := service.Config{Go: service.Extensions{Model: script.New(nil, script.Say("Hello!"))}}
	cases := []eval.Case{{Name: "greeting", Messages: []runtime.Message{runtime.User("hi")}, Expect: eval.Expect{Plan: new(false)}}}
	report, err := eval.Run(context.Background(), bot, cases, eval.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Passed, report.Cases[0].Reply)
	// Output: 1 Hello!
}
