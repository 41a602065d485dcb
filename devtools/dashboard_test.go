package devtools_test

import (
	"context"
	"fmt"
	"html"
	"net/http"
	goruntime "runtime"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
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
	want.In(t, s.page("/"), "unknown for 1 of 1 calls")
}

func TestALongHistoryIsShownInPages(t *testing.T) {
	s := open(t, withModel(script.New(t, script.Say("Hello."))))
	var history []runtime.Message
	for i := range 250 {
		history = append(history, runtime.User(fmt.Sprintf("Turn %d.", i+1)))
	}
	call := s.chat(s.as(ann), history...) + "/2"
	want.In(t, s.page(call), "250 kept", "Turn 151.", "Turn 250.", "?turn=51")
	want.In(t, s.page(call+"?turn=51"), "Turn 51.", "Turn 150.", "?turn=1#", "?turn=151")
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

func TestAPausedConversationWaitsUntilItIsGivenBack(t *testing.T) {
	s, acme, other := open(t, service.Config{Keys: keys}), []string{"Authorization", "Bearer acme-key"}, []string{"Authorization", "Bearer other-key"}
	ctx := s.as(journal.Scope{Tenant: "acme", User: "ann", Conversation: "../a&b"})
	_, err := s.Conversations().Post(ctx, memory.Post{Text: "I want a <b>person</b>"})
	want.NoError(t, err)
	want.NoError(t, s.Conversations().Pause(ctx, "sam"))
	const query = "id=..%2Fa%26b&user=ann"

	for _, path := range []string{"/", "/conversations"} {
		want.In(t, s.page(path, acme...), "conversation?"+html.EscapeString(query), "with staff")
		want.NotIn(t, s.page(path, other...), "conversation?")
	}
	want.In(t, s.page("/conversation?"+query, acme...), "Taken over by sam", "a &lt;b&gt;person")
	for _, route := range []string{"GET /conversation?" + query, "GET /conversation?id=..%2Fa%26b", "POST /conversation/resume"} {
		want.Equal(t, route+" of another tenant", s.send(route, query, other...).Code, http.StatusNotFound)
	}

	want.Equal(t, "status", s.send("POST /conversation/resume", query, acme...).Code, http.StatusSeeOther)
	want.In(t, s.page("/", acme...), "Nothing.")
	want.In(t, s.page("/conversation?"+query, acme...), "with the bot")
}

func TestExecutionsThatWaitForTheModelHideNoApproval(t *testing.T) {
	model := script.New(t)
	model.Otherwise = script.Fail(&runtime.ModelError{Kind: runtime.ErrUnavailable})
	refund := runtime.NewTool("refund", "Refund.", func(context.Context, struct{}) (string, error) { return "", nil })
	refund.Approval = runtime.ApprovalOperator
	config := withModel(model)
	config.Go.Tools = []runtime.Tool{refund}
	s := open(t, config)
	_, err := s.Executions().Run(s.as(ann), executor.Request{Goal: "Refund A7", Steps: []planner.Step{{ID: "s1", Tool: "refund"}}})
	want.NoError(t, err)
	for range 30 {
		_, err := s.Executions().Start(s.as(ann), executor.Request{Goal: "Ask the model"})
		want.NoError(t, err)
	}
	for poll, deadline := time.Tick(10*time.Millisecond), time.Now().Add(time.Minute); !strings.Contains(s.page("/executions?status=waiting"), "cursor="); <-poll {
		if time.Now().After(deadline) {
			t.Fatal("the executions never came to wait")
		}
	}
	want.In(t, s.page("/"), "Refund A7", "approve refund")
	want.NotIn(t, s.page("/"), "Ask the model")
}

// toolPage runs a turn whose tool gives that result, and returns the path of the call.
func toolPage(t *testing.T, result string, observers ...*runtime.Observer) (site, string) {
	lookup := runtime.NewTool("lookup", "Look up.", func(context.Context, struct{}) (string, error) { return result, nil })
	lookup.ReadOnly, lookup.MaxResult = true, 1<<20
	config := withModel(script.New(t, script.Call("lookup", "{}"), script.Say("Done.")), observers...)
	config.Go.Tools = []runtime.Tool{lookup}
	s := open(t, config)
	return s, s.chat(s.as(ann), runtime.User("Look.")) + "/3"
}

func TestNestedJSONCannotExhaustMemory(t *testing.T) {
	s, path := toolPage(t, strings.Repeat("[", 9000)+strings.Repeat("1,", 4000)+"1"+strings.Repeat("]", 9000))
	var before, after goruntime.MemStats
	goruntime.ReadMemStats(&before)
	want.In(t, s.page(path), "[[1,1,")
	goruntime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 50<<20 {
		t.Errorf("a result of 26 KB took %d MiB to show", allocated>>20)
	}
}

func TestJSONCannotBeShownInAnotherOrder(t *testing.T) {
	s, path := toolPage(t, "{\"amount\":\"\u202e0091\"}")
	want.In(t, s.page(path), `\u202e0091`)
}

func TestThePlannersPageShowsItsBriefUnlessContentIsOmitted(t *testing.T) {
	for _, omit := range []bool{false, true} {
		config := withModel(script.New(t, script.Call("plan", `{"task":"Plan"}`),
			script.Say(`{"brief":[{"quote":"40 users"}],"final_answer":{"objective":"Move","steps":["Go"]}}`)))
		config.Traces.OmitContent = omit
		s := open(t, config)
		const plannerSpan = "/4"
		if page := s.page(s.chat(t.Context(), runtime.User("We have <b> 40 users. Plan it.")) + plannerSpan); omit {
			want.NotIn(t, page, "40 users")
		} else {
			want.In(t, page, `id="brief"`, "<b>40 users</b>", "We have &lt;b&gt; 40 users", ">added<")
		}
	}
}
