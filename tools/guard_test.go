package tools_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	rt "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/tools"
)

type order struct {
	Order string `json:"order"`
	Why   string `json:"why,omitzero"`
}

func Example() {
	refund := runtime.NewTool("refund", "Refund an order.", func(_ context.Context, in order) (string, error) {
		fmt.Println("refunding", in.Order)
		return "done", nil
	})
	guard := new(tools.Guard)
	ctx := journal.WithScope(context.Background(), journal.Scope{User: "ann", Conversation: "c1"})
	for range 2 { // the user has the answer regenerated
		model := rt.New(nil, rt.Call("refund", `{"order":"A7"}`), rt.Say("Refunded."))
		agent, err := runtime.New(runtime.Config{Model: model, Tools: guard.Protect(nil, refund)})
		if err != nil {
			log.Fatal(err)
		}
		result, err := agent.Run(ctx, runtime.User("Refund A7"))
		fmt.Println(result.Text, err)
	}
	// Output:
	// refunding A7
	// Refunded. <nil>
	// Refunded. <nil>
}

// till counts refunds.
type till struct {
	tools.Guard
	refunds atomic.Int32
	during  func(context.Context) error
	adjust  func(*runtime.Tool)
}

// turn has a model make these calls, one after another, and returns what it was told.
func (s *till) turn(ctx context.Context, t *testing.T, history []runtime.Message, calls ...string) (told string) {
	tool := runtime.NewTool("refund", "", func(ctx context.Context, _ order) (string, error) {
		n := s.refunds.Add(1)
		if s.during != nil {
			return "late", s.during(ctx)
		}
		return fmt.Sprint("receipt ", n), nil
	})
	if s.adjust != nil {
		s.adjust(&tool)
	}
	var steps []rt.Step
	for _, arguments := range calls {
		steps = append(steps, rt.Call("refund", arguments))
	}
	agent, err := runtime.New(runtime.Config{Model: rt.New(nil, append(steps, rt.Say("OK."))...), Tools: s.Protect(nil, tool)})
	want.NoError(t, err)
	result, _ := agent.Run(ctx, history...) // a cancelled turn still says what its tools did
	for _, m := range result.Messages {
		told += m.Text + "\n"
	}
	return told
}

const a7 = `{"order":"A7"}`

var (
	asked = []runtime.Message{runtime.User("Refund A7")}
	ann   = journal.Scope{User: "ann", Conversation: "c1"}
)

func TestWhichRequestsShareAnAction(t *testing.T) {
	later := []runtime.Message{asked[0], runtime.Assistant("Done."), asked[0]}
	user, nobody := journal.Scope{User: "ann"}, journal.Scope{}
	for name, test := range map[string]struct {
		first, second journal.Scope
		history       []runtime.Message
		answered      bool
		pause         time.Duration
		refunds       int32
	}{
		"a regenerated turn":             {ann, ann, asked, true, 1000 * time.Hour, 1},
		"with another system message":    {ann, ann, append([]runtime.Message{runtime.System("10:02")}, asked...), true, 0, 1},
		"a later turn":                   {ann, ann, later, true, 0, 2},
		"another conversation":           {ann, journal.Scope{User: "ann", Conversation: "c2"}, asked, false, 0, 2},
		"another user":                   {ann, journal.Scope{User: "bob", Conversation: "c1"}, asked, false, 0, 2},
		"another tenant":                 {nobody, journal.Scope{Tenant: "globex"}, asked, false, 0, 2},
		"a user regenerates":             {user, user, asked, true, time.Minute, 1},
		"a user asks again the next day": {user, user, asked, true, 24 * time.Hour, 2},
		"a user's other chat":            {user, user, []runtime.Message{runtime.User("Please refund A7")}, true, 0, 2},
		"an anonymous retry":             {nobody, nobody, asked, false, time.Second, 1},
		"an anonymous stranger":          {nobody, nobody, asked, true, 0, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			var s till
			ctx, end := s.Begin(journal.WithScope(t.Context(), test.first), "", asked)
			s.turn(ctx, t, asked, `{"order":"A7","why":"late"}`)
			end(test.answered)
			time.Sleep(test.pause)
			ctx, end = s.Begin(journal.WithScope(t.Context(), test.second), "", test.history)
			defer end(true)
			want.In(t, s.turn(ctx, t, test.history, `{"why": "late", "order": "A7"}`), fmt.Sprint("receipt ", test.refunds))
			want.Equal(t, "refunds after "+name, s.refunds.Load(), test.refunds)
		})
	}
}

func TestEqualAnonymousChatsAtOnceShareNothing(t *testing.T) {
	var s till
	for range 3 {
		ctx, end := s.Begin(t.Context(), "", asked)
		t.Cleanup(func() { end(true) })
		s.turn(ctx, t, asked, a7)
	}
	want.Equal(t, "refunds", s.refunds.Load(), 3)
}

func TestARewordedCallWaitsUntilTheModelHasHeardWhatWasDone(t *testing.T) {
	var s till
	ctx := journal.WithScope(t.Context(), ann)
	s.turn(ctx, t, asked, `{"order":"A7","why":"late"}`)
	want.In(t, s.turn(ctx, t, asked, `{"order":"A7","why":"it came late"}`), "not run", "receipt 1")
	want.Equal(t, "refunds", s.refunds.Load(), 1)
	want.In(t, s.turn(ctx, t, asked, `{"order":"B2"}`, `{"order":"B2"}`, `{"order":"B2"}`), "receipt 2", "not repeated")
	want.Equal(t, "refunds once it insists", s.refunds.Load(), 2)
}

func TestWhatIsTriedAgain(t *testing.T) {
	timeout := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	for name, test := range map[string]struct {
		during     func(context.Context) error
		idempotent bool
		refunds    int32
		told       string
	}{
		"a refusal":             {func(context.Context) error { return errors.New("no such order") }, false, 2, "no such order"},
		"a timeout":             {timeout, false, 1, "outcome is unknown"},
		"a panic":               {func(context.Context) error { panic("boom") }, false, 1, "outcome is unknown"},
		"an idempotent timeout": {timeout, true, 2, "outcome is unknown"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := till{during: test.during, adjust: func(tool *runtime.Tool) { tool.Idempotent = test.idempotent }}
			for range 2 {
				want.In(t, s.turn(journal.WithScope(t.Context(), ann), t, asked, a7), test.told)
			}
			want.Equal(t, "calls after "+name, s.refunds.Load(), test.refunds)
		})
	}
}

func TestARetryWaitsForTheCallThatItsDisconnectedTurnSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := till{during: func(ctx context.Context) error { time.Sleep(10 * time.Second); return ctx.Err() }}
		impatient, cancel := context.WithTimeout(journal.WithScope(t.Context(), ann), time.Second)
		defer cancel()
		want.In(t, s.turn(impatient, t, asked, a7), "outcome is unknown")
		want.In(t, s.turn(journal.WithScope(t.Context(), ann), t, asked, a7), "late")
		want.Equal(t, "refunds", s.refunds.Load(), 1)
	})
}

func TestOfManyProcessesOneActs(t *testing.T) {
	log, tills := new(journal.Memory), make([]till, 20)
	var turns sync.WaitGroup
	var refunds atomic.Int32
	for i := range tills {
		tills[i].Log = log
		turns.Go(func() {
			tills[i].turn(journal.WithScope(t.Context(), ann), t, asked, a7)
			refunds.Add(tills[i].refunds.Load())
		})
	}
	turns.Wait()
	want.Equal(t, "refunds", refunds.Load(), 1)

	want.NoError(t, log.Erase(t.Context(), ann.Owned("")))
	left, err := journal.Collect(log.Read(t.Context(), journal.Key{Stream: ledger.Stream}, 0))
	want.NoError(t, err)
	want.Equal(t, "records after an erasure", len(left), 0)
}

func TestAuthorizeSeesTheRealCallAndCanStopIt(t *testing.T) {
	s := till{adjust: func(tool *runtime.Tool) { tool.Bind = map[string]runtime.Binding{"why": runtime.BindUser} }}
	s.Authorize = func(_ context.Context, request tools.Request) (runtime.Approval, error) {
		switch string(request.Arguments) {
		case `{"order":"A7","why":"ann"}`:
			return "", nil
		case `{"order":"big","why":"ann"}`:
			return runtime.ApprovalOperator, nil
		}
		return "", errors.New("not her order")
	}
	told := s.turn(journal.WithScope(t.Context(), ann), t, asked, `{"order":"A7","WHY":"42"}`, `{"order":"big"}`, `{"order":"B2"}`)
	want.In(t, told, "receipt 1", "no approver is configured", "denied: not her order")
	want.In(t, s.turn(t.Context(), t, asked, a7), "this request has none")
	want.Equal(t, "refunds", s.refunds.Load(), 1)
}

func TestAParameterInAnotherLetterCaseCannotEscapeItsSchema(t *testing.T) {
	schema, err := runtime.ParseSchema([]byte(`{"type":"object","properties":{"order":{"enum":["A7"]},
		"lines":{"items":{"properties":{"cents":{"maximum":100}}}}}}`))
	want.NoError(t, err)
	s := till{adjust: func(tool *runtime.Tool) { tool.Parameters = schema }}
	told := s.turn(t.Context(), t, asked, `{"order":"A7","Order":"B2"}`, `{"lines":[{"CENTS":5000}]}`, `{"order":"A7","extra":1}`)
	want.In(t, told, `"Order" must be spelt "order"`, `"CENTS" must be spelt "cents"`)
	want.Equal(t, "refunds", s.refunds.Load(), 1)
}
