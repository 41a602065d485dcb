package devtools_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
	"github.com/deputy/deputy/service/traces"
)

func TestARunShowsUsagePerAgentAndNoReasoning(t *testing.T) {
	s := open(t, withModel(script.New(t, planning()...)))
	run := s.chat(s.as(ann), runtime.User("Plan it."))

	want.In(t, s.page(run), "920 / 120", "820 / 110", "920 in (300 cached), 120 out (20 reasoning), cost 0.2500", "Your task: Roll out SSO")
	want.In(t, s.page("/"), "920 / 120", "820 / 110", "33% of input cached")
	want.NotIn(t, s.page("/?agent=planner"), "920 / 120")
	want.In(t, s.page(run+"/2/request"), `"name":"plan"`, `"task"`)
	export := s.page(run + "/export")
	want.NotIn(t, export, "HIDDEN")
	var trace traces.Trace
	want.NoError(t, json.Unmarshal([]byte(export), &trace))
	want.Equal(t, "the tool's arguments and result", trace.Spans[2].Content.Arguments+trace.Spans[2].Content.Output, `{"task":"Roll out SSO"}1. Stage it.`)
}

func TestUsageThatWasNotReportedIsUnknown(t *testing.T) {
	s := open(t, withModel(script.New(t, script.Say("Hello."))))
	for _, path := range []string{s.chat(s.as(ann), runtime.User("Hi")), "/runs", "/"} {
		want.In(t, s.page(path), ">unknown<")
		want.NotIn(t, s.page(path), "0 / 0")
	}
}

func TestALongHistoryIsShownInPages(t *testing.T) {
	s := open(t, withModel(script.New(t, script.Say("Hello."))))
	var history []runtime.Message
	for i := range 250 {
		history = append(history, runtime.User(fmt.Sprintf("Turn %d.", i+1)))
	}
	call := s.chat(s.as(ann), history...) + "/2"
	want.In(t, s.page(call), "250 kept", "Turn 151.", "Turn 250.", "?turn=51")
	want.In(t, s.page(call+"?turn=51"), "Turn 51.", "Turn 150.", `?turn=1"`, "?turn=151")
}

func TestAnErasedConversationLeavesNoPage(t *testing.T) {
	s := open(t, withModel(script.New(t, planning()...)))
	want.Equal(t, "status", s.send("POST /playground/c1?user=ann", "message=My+secret").Code, http.StatusSeeOther)
	want.NoError(t, s.Recorder().Flush(t.Context()))
	want.In(t, s.page("/runs")+s.page("/playground/c1?user=ann"), "My secret", "Stage it")

	want.NoError(t, s.Bus().Erase(t.Context(), ann.Owned("")))

	want.NotIn(t, s.page("/runs")+s.page("/playground/c1?user=ann")+s.page("/plans"), "My secret", "Stage it", "Roll out")
	want.In(t, s.page("/"), "No turns")
}

func TestThePlaygroundKeepsItsHistoryAndShowsAFailure(t *testing.T) {
	model := script.New(t, script.Say("Noted."), script.Fail(&runtime.ModelError{Kind: runtime.ErrQuota}))
	s := open(t, withModel(model))
	s.send("POST /playground/p", "message=First")
	s.send("POST /playground/p", "message=Second")
	want.Equal(t, "messages sent", len(model.Requests()[1].Messages), 3)
	want.In(t, s.page("/playground/p"), "First", "Noted.", "Second", "quota is used up")
}

func TestMarkdownIsRenderedAndHidesNothing(t *testing.T) {
	s := open(t, service.Config{})
	plan, err := s.Plans().Create(t.Context(), plans.Draft{Title: "T", Content: "**Bold** <b onclick=x>\n\n<!-- comment -->\n\n[unused]: also-this\n\n" +
		"[a](JavaScript:alert(1)) [b](https://example.com/\"x) ![c](https://example.com/c.png)\n\n| x |\n|--:|\n| 1 |\n\n```\"><i>\ncode\n```"})
	want.NoError(t, err)
	_, article, _ := strings.Cut(s.page("/plans/"+plan.ID), "<article")
	want.In(t, article, "<strong>Bold</strong> &lt;b onclick=x&gt;", "&lt;!-- comment", "also-this", "a (JavaScript:alert(1))", `href="https://example.com/&#34;x"`, "<table>")
	want.NotIn(t, article, "<img", "<i>", "style=", `href="Java`)
}

func TestATableCannotInflateAPage(t *testing.T) {
	s := open(t, service.Config{})
	table := strings.Repeat("|a", 4000) + "\n" + strings.Repeat("|-", 4000) + "\n" + strings.Repeat("a\n", 4000)
	plan, err := s.Plans().Create(t.Context(), plans.Draft{Title: "T", Content: table})
	want.NoError(t, err)
	want.Equal(t, "the page is small", len(s.page("/plans/"+plan.ID)) < 2*len(table), true)
}

func TestBadInputGetsAnErrorThatNamesTheCause(t *testing.T) {
	s := open(t, service.Config{})
	plan, err := s.Plans().Create(t.Context(), plans.Draft{Title: "T"})
	want.NoError(t, err)
	for _, c := range []struct {
		route, form string
		status      int
		cause       string
	}{
		{"GET /nowhere", "", 404, "not found"},
		{"GET /runs/nonsense", "", 404, "expired"},
		{"GET /plans?cursor=bad", "", 400, "cursor"},
		{"GET /plans/" + plan.ID + "?version=9", "", 404, "version 9"},
		{"GET /executions?status=x", "", 400, "known status"},
		{"POST /plans/" + plan.ID + "/approve", "", 400, "name the version"},
		{"POST /playground/p", "message=+", 400, "needs text"},
		{"POST /playground/p", "message=Hi", 503, "--model"},
		{"POST /playground/p", "message=" + strings.Repeat("x", 2<<20), 400, "1 MiB"},
	} {
		response := s.send(c.route, c.form)
		want.Equal(t, c.route, response.Code, c.status)
		want.In(t, response.Body.String(), c.cause)
	}
}
