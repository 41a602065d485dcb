//go:build e2e

package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/devtools"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service"
	"github.com/deputy/deputy/service/traces"
)

var screenshots = flag.String("screenshots", "", "a folder for a picture of every view of the dashboard")

// shop is a service in this process, so that a test can fill it quickly.
type shop struct {
	*service.Service
	t   testing.TB
	url string
}

func openShop(t testing.TB, config service.Config) shop {
	config.Data = t.TempDir()
	svc, err := service.Open(t.Context(), config)
	want.NoError(t, err)
	t.Cleanup(func() { svc.Close() })
	server := httptest.NewUnstartedServer(devtools.NewDashboard(t.Context(), svc, devtools.Config{Prefix: "/deputy"}))
	server.Config.BaseContext = func(net.Listener) context.Context { return t.Context() } // ends the streams, which Close waits for
	server.Start()
	t.Cleanup(server.Close)
	return shop{svc, t, server.URL + "/deputy/"}
}

func (s shop) as(user string) context.Context {
	return journal.WithScope(s.t.Context(), journal.Scope{User: user, Conversation: "ticket-" + user, Operator: true})
}

// chat returns the events of a turn.
func (s shop) chat(user string, history ...runtime.Message) (events []runtime.Event) {
	turn, err := s.Chat(s.as(user), history...)
	want.NoError(s.t, err)
	for event, err := range turn {
		if err == nil && event.Kind != runtime.TextDelta {
			events = append(events, event)
		}
	}
	return events
}

// replay records copies of some turns, spread over the last hour and slowed to a hosted model's pace.
func (s shop) replay(count int, turns ...[]runtime.Event) {
	recorder, random := traces.NewRecorder(s.Bus(), traces.Config{}), rand.New(rand.NewPCG(1, 1))
	for i := range count {
		at := time.Now().Add(-time.Minute - 55*time.Minute*time.Duration(count-i)/time.Duration(count) + time.Duration(random.NormFloat64()*float64(15*time.Second)))
		ctx, copyOf := s.as(fmt.Sprint("user-", random.IntN(count/4+1))), fmt.Sprint("-", i)
		for _, e := range turns[random.IntN(len(turns))] {
			if e.Run, e.Root = e.Run+copyOf, e.Root+copyOf; e.ParentRun != "" {
				e.ParentRun += copyOf
			}
			if e.Kind == runtime.ModelEnd {
				e.Model = new(*e.Model)
				e.Model.Duration = time.Duration(300+random.IntN(900)) * time.Millisecond
				at = at.Add(e.Model.Duration)
			} else if e.Result != nil && e.Err == nil {
				e.Result = new(*e.Result)
				e.Result.FirstText = time.Duration(250+random.IntN(500)) * time.Millisecond
			}
			e.Time = at
			recorder.Observer().Observe(ctx, e)
		}
	}
	want.NoError(s.t, recorder.Flush(s.t.Context()))
}

func (s shop) execute(goal, steps string) string {
	request := executor.Request{Goal: goal}
	want.NoError(s.t, json.Unmarshal([]byte(steps), &request.Steps))
	x, err := s.Executions().Run(s.as("ann"), request)
	want.NoError(s.t, err)
	return "executions/" + x.ID
}

// fill stores some of everything, with that many more runs, and returns the path of each view.
func (s shop) fill(runs int) map[string]string {
	agreed, order := s.chat("bob", runtime.User("Can I add seats later?")), s.chat("bob", runtime.User("Where is order A7?"))
	planned := s.chat("ann", migration()...)
	turns := slices.Repeat([][]runtime.Event{agreed, order, planned}, 8)
	s.replay(runs, append(turns, s.chat("cy", runtime.User("Is there an outage?")))...)

	plan, err := s.Plans().OfConversation(s.as("ann"))
	want.NoError(s.t, err)
	_, err = s.Plans().Approve(s.as("ann"), plan.ID, 1, "Security agreed")
	want.NoError(s.t, err)
	s.chat("ann", append(migration(), runtime.Assistant("Here it is."), runtime.User("Change the plan: not on a Friday."))...)
	for _, title := range []string{"Close the Frankfurt workspace and export all of its data before the contract ends", "Move billing to invoices"} {
		_, err := s.Plans().Create(s.as("dee"), plans.Draft{Title: title, Content: "1. Begin.", Metadata: plans.Metadata{"status": plans.Text("in_progress")}})
		want.NoError(s.t, err)
	}
	_, err = s.Conversations().Post(s.as("eve"), memory.Post{Text: "I was charged twice for March. Can I talk to someone?"})
	want.NoError(s.t, err)
	_, err = s.Reply(s.as("eve"), memory.Post{Staff: "Billing", Text: "I am looking at both charges now."})
	want.NoError(s.t, err)
	run := "runs/" + traces.ID(journal.ScopeOf(s.as("ann")), planned[0].Root)
	views := map[string]string{
		"overview": "", "runs": "runs", "run": run, "request": run + "?tab=request", "tool": "runs/" + traces.ID(journal.ScopeOf(s.as("bob")), order[0].Root) + "/3",
		"plans": "plans", "plan": "plans/" + plan.ID, "diff": "plans/" + plan.ID + "?tab=diff", "executions": "executions",
		"conversations": "conversations", "conversation": "conversation?id=ticket-eve&user=eve",
		"execution": s.execute("Refund the unused seats of order A7", refundSteps),
		"unknown":   s.execute("Stop the shipment", `[{"id":"s1","description":"Tell the warehouse","tool":"notify","params":{"order":"lost"}}]`),
	}
	want.NoError(s.t, s.Recorder().Flush(s.t.Context()))
	return views
}

// unhurried gives the waterfall something to draw.
func unhurried(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	time.Sleep(250 * time.Millisecond)
	reply, err := shopModel(ctx, request, stream)
	time.Sleep(time.Duration(len(reply.Text)) * 2 * time.Millisecond)
	return reply, err
}

func TestE2EEveryViewFitsItsWindow(t *testing.T) {
	model := shopModel
	if *screenshots != "" {
		model = unhurried
	}
	config, err := service.LoadConfig(shopConfig(t, model))
	want.NoError(t, err)
	s, b := openShop(t, config), newBrowser(t)
	for _, path := range []string{"", "runs", "plans", "executions", "conversations", "playground"} {
		b.watch(s.url + path)
		b.see(".empty p", "")
		b.checkFit("empty-" + path)
	}
	b.say("We have 40 users, and SSO goes through Okta.")
	b.say("Create a rollout plan for this migration.")
	b.see("#approve", "")
	b.checkFit("playground")
	for name, path := range s.fill(300) {
		b.watch(s.url + path)
		b.checkFit(name)
	}
}

func TestE2EChoosingAStepBringsItIntoView(t *testing.T) {
	config, err := service.LoadConfig(shopConfig(t, shopModel))
	want.NoError(t, err)
	s, b := openShop(t, config), newBrowser(t)
	run := traces.ID(journal.ScopeOf(s.as("ann")), s.chat("ann", migration()...)[0].Root)
	want.NoError(t, s.Recorder().Flush(t.Context()))
	for width, scrolled := range map[int64]string{390: "true", 1440: "false"} {
		inBrowser(b, "resize", chromedp.EmulateViewport(width, 600))
		b.watch(s.url + "runs/" + run)
		b.press("#span-3 .row-link", "\r")
		b.see("#inspector", "Arguments")
		b.see("#connection", "Live")
		b.await("scrollY > 0", scrolled)
		b.await(`document.querySelector("#inspector h2").getBoundingClientRect().bottom < innerHeight`, "true")
	}
}

func TestE2ESignInAndErrorPagesFitTheirWindow(t *testing.T) {
	s, b := openShop(t, service.Config{Keys: []service.Key{{Secret: "acme-key", Tenant: "acme", Role: service.RoleOperator}}}), newBrowser(t)
	b.expectRefusals.Store(true)
	b.open(s.url + "playground")
	b.checkFit("sign-in")
	b.press("[name=key]", "acme-key\r")
	b.see(".empty", "no model")
	b.checkFit("no-model")
	b.open(s.url + "conversation")
	b.see(".empty", "conversation")
	b.checkFit("error")
}

// checkFit fails if the page scrolls sideways or a card cuts off what it holds.
func (b *browser) checkFit(name string) {
	for _, width := range []int64{390, 1440} {
		inBrowser(b, "resize", chromedp.EmulateViewport(width, 900))
		overflowing := b.eval(`[document.documentElement, ...document.querySelectorAll(".card")].filter(e => e.scrollWidth > e.clientWidth).map(e => e.outerHTML.slice(0, 80))`)
		want.Equal(b.t, fmt.Sprintf("what overflows in %s at %d pixels", name, width), overflowing, "")
		for _, scheme := range []string{"dark", "light"} {
			if *screenshots == "" {
				break
			}
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
			want.NoError(b.t, err)
			picture := inBrowser(b, "screenshot", chromedp.FullScreenshot(100))
			want.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), picture, 0o600))
		}
	}
}
