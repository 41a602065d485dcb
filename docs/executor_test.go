package docs_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/tools"
)

func TestTheTypedPlannerFillsAType(t *testing.T) {
	type checklist struct {
		Items []string `json:"items"`
	}
	model, hooks := script.New(t, script.Say(`{"items":[]}`), script.Say(`{"items":["Pack"]}`), script.Say("No."), script.Say("No.")), ""
	p := must(planner.NewTyped(planner.TypedConfig[checklist]{
		Model: model, Schema: runtime.SchemaFor[checklist](), SchemaName: "list", Settings: runtime.Settings{Task: "plan"},
		Strategy: planner.Fixed("STRATEGY"), ToolCatalog: planner.Fixed("CATALOG"), Examples: planner.Fixed("EXAMPLES"),
		SystemContext: func(_ context.Context, in planner.Input) (string, error) { return "ABOUT " + in.Goal, nil },
		Check: func(_ context.Context, c checklist) error {
			if len(c.Items) == 0 {
				return errors.New("it is empty")
			}
			return nil
		},
		OnBeforeCall: func(context.Context, planner.Input) { hooks += "before " },
		OnResult:     func(context.Context, planner.Input, planner.Result[checklist]) { hooks += "result " },
		OnError:      func(context.Context, planner.Input, error) { hooks += "error" },
	}))
	result := must(p.Plan(t.Context(), planner.Input{Goal: "Move", ContextOverride: "OVERRIDE"}))
	want.Equal(t, "result", fmt.Sprint(result.Plan.Items, result.Attempts), "[Pack] 2")
	want.In(t, prompt(model.Requests()[1]), "STRATEGY", "CATALOG", "EXAMPLES", "ABOUT Move", "OVERRIDE", "it is empty")
	_, err := p.Plan(t.Context(), planner.Input{Goal: "Move"})
	want.Error(t, err, runtime.ErrNoAnswer)
	want.Equal(t, "hooks", hooks, "before result before error")
}

const oneStep = `{"steps":[{"id":"s1","description":"Find it","tool":"track","params":{"order":"A7"}}]}`

func TestAGoalBecomesAGraphAndRuns(t *testing.T) {
	p := must(planner.NewGraph(planner.TypedConfig[planner.Graph]{Model: script.New(t, script.Say(oneStep))}, trackTool()))
	want.Equal(t, "tool", must(p.Plan(t.Context(), planner.Input{Goal: "Find A7"})).Plan.Steps[0].Tool, "track")

	var origin executor.Origin
	observer := &runtime.Observer{Observe: func(ctx context.Context, _ runtime.Event) { origin = executor.OriginOf(ctx) }}
	e := must(executor.New(executor.Config{
		Model: script.New(t, script.Say(oneStep), script.Say("It is in Porto.")), Tools: []runtime.Tool{trackTool()},
		Queue: new(journal.Memory), Verify: new(false), Observers: []*runtime.Observer{observer},
	}))
	defer e.Close()
	x := must(e.Run(t.Context(), executor.Request{Goal: "Find A7"}))
	observer.Flush()
	want.Equal(t, "answer", x.FinalAnswer, "It is in Porto.")
	want.Equal(t, "origin", origin.Execution, x.ID)
}

// refundTool appends the key of each call to keys.
func refundTool(keys *[]string) runtime.Tool {
	return runtime.NewTool("refund", "Refund an order.", func(ctx context.Context, q query) (string, error) {
		if *keys = append(*keys, tools.IdempotencyKey(ctx)); q.Order == "lost" {
			return "", fmt.Errorf("no answer: %w", runtime.ErrOutcomeUnknown)
		}
		return "Refunded " + q.Order, nil
	})
}

func TestTheGuardAuthorizesAndActsOnce(t *testing.T) {
	var keys []string
	guard := &tools.Guard{Log: new(journal.Memory), Authorize: func(ctx context.Context, call tools.Request) (runtime.Approval, error) {
		if journal.ScopeOf(ctx).User == "" {
			return "", errors.New("sign in first")
		} else if call.Tool.Name == "refund" && string(call.Arguments) == `{"order":"large"}` {
			return runtime.ApprovalOperator, nil
		}
		return "", nil
	}}
	attempt := func(user, order string) (result string) {
		model := script.New(t, script.Call("refund", `{"order":"`+order+`"}`), script.Say("Done."))
		agent := must(root.New(root.Config{Model: model, Tools: guard.Protect(nil, refundTool(&keys))}))
		history := []runtime.Message{runtime.User("Refund " + order)}
		ctx, end := guard.Begin(as(t, journal.Scope{User: user}), "turn of "+order, history)
		defer end(false)
		return must(agent.Run(ctx, history...)).Messages[1].Text
	}
	want.In(t, attempt("", "A7"), "sign in first")
	want.In(t, attempt("ann", "large"), "approval")
	for range 2 {
		want.In(t, attempt("ann", "A7"), "Refunded A7")
		want.In(t, attempt("ann", "lost"), "unknown")
	}
	want.Equal(t, "calls with keys of their own", len(keys) == 2 && keys[0] != keys[1], true)
}

func TestAGatedCallWaitsAsAnExecution(t *testing.T) {
	var keys []string
	refund := refundTool(&keys)
	refund.Approval = runtime.ApprovalOperator
	model := script.New(t, script.Call("refund", `{"order":"A7"}`))
	model.Otherwise = script.Say("It waits.")
	e := must(executor.New(executor.Config{Model: model, Tools: []runtime.Tool{refund}, Approvers: []runtime.Approval{runtime.ApprovalOperator}}))
	defer e.Close()
	must(must(root.New(root.Config{Model: model, Tools: e.Tools()})).Run(t.Context(), runtime.User("Refund A7")))
	want.Equal(t, "calls before approval", len(keys), 0)

	operator := as(t, journal.Scope{Operator: true})
	x := must(e.Wait(operator, must(e.List(operator, executor.Query{})).Executions[0].ID))
	must(e.Approve(operator, x.PlanID, x.Version, ""))
	want.Equal(t, "status", must(e.Wait(operator, x.ID)).Status, executor.Completed)
	want.Equal(t, "calls", len(keys), 1)
}

func TestRemoteToolsAreCalled(t *testing.T) {
	peer := mcp.NewServer(&mcp.Implementation{Name: "crm"}, nil)
	mcp.AddTool(peer, &mcp.Tool{Name: "echo"}, func(_ context.Context, _ *mcp.CallToolRequest, q query) (*mcp.CallToolResult, query, error) {
		return nil, q, nil
	})
	mux := http.NewServeMux()
	mux.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return peer }, nil))
	mux.HandleFunc("POST /track", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "A7") })
	remote := httptest.NewServer(mux)
	defer remote.Close()
	crm := must(tools.ConnectMCP(t.Context(), tools.MCPServer{Name: "crm", Endpoint: tools.Endpoint{URL: remote.URL + "/mcp"}}))
	defer crm.Close()

	track := must(tools.HTTP(runtime.Tool{Name: "track", Parameters: runtime.SchemaFor[query]()}, tools.Endpoint{URL: remote.URL + "/track"}))
	for _, tool := range []runtime.Tool{track, crm.Tools[0]} {
		want.In(t, must(tool.Call(t.Context(), jsontext.Value(`{"order":"A7"}`))), "A7")
	}
}
