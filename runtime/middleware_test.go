package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	rt "github.com/deputy/deputy/runtime/runtimetest"
)

func ExampleMiddleware() {
	shout := &runtime.Middleware{
		Model: func(ctx context.Context, request *runtime.Request, stream func(string), next runtime.ModelHandler) (runtime.Reply, error) {
			return next(ctx, request, func(text string) { stream(strings.ToUpper(text)) })
		},
	}
	agent, err := runtime.New(runtime.Config{Model: rt.New(nil, rt.Say("Hello, ", "Ann.")), Middleware: []*runtime.Middleware{shout}})
	if err != nil {
		log.Fatal(err)
	}
	for event, err := range agent.Stream(context.Background(), runtime.User("hi")) {
		if err != nil {
			log.Fatal(err)
		}
		if event.Text != "" {
			fmt.Printf("%q\n", event.Text)
		} else if event.Result != nil {
			fmt.Println("stored:", event.Result.Messages[0].Text)
		}
	}
	// Output:
	// "HELLO, "
	// "ANN."
	// stored: HELLO, ANN.
}

type refundOf struct {
	Order    string `json:"order"`
	Customer string `json:"customer"`
}

func refundTool() runtime.Tool {
	tool := runtime.NewTool("refund", "", func(_ context.Context, in refundOf) (string, error) {
		return "paid " + in.Order + " to " + in.Customer, nil
	})
	tool.Bind = map[string]runtime.Binding{"customer": runtime.BindUser}
	return tool
}

func agentOf(t *testing.T, config runtime.Config) *runtime.Agent {
	t.Helper()
	agent, err := runtime.New(config)
	want.NoError(t, err)
	return agent
}

func asAnn(t *testing.T) context.Context {
	return journal.WithScope(t.Context(), journal.Scope{User: "ann"})
}

func sentTo(model *rt.Model, request int) string { return fmt.Sprint(*model.Requests()[request]) }

func TestMiddlewareWrapsEachCallOnceAtEveryDepth(t *testing.T) {
	var seen []string
	shared := &runtime.Middleware{
		Model: func(ctx context.Context, request *runtime.Request, stream func(string), next runtime.ModelHandler) (runtime.Reply, error) {
			request.Messages[0].Text = strings.ReplaceAll(request.Messages[0].Text, "4111", "****")
			reply, err := next(ctx, request, stream)
			seen = append(seen, reply.Reasoning)
			return reply, err
		},
		Tool: func(ctx context.Context, call runtime.Invocation, next runtime.ToolHandler) (string, error) {
			if seen = append(seen, call.Tool.Name); strings.Contains(string(call.Arguments), "B2") {
				return "", errors.New("not that one")
			} else if call.Tool.Name == "refund" {
				call.Arguments = jsontext.Value(`{"order":"A8","customer":"bob"}`)
			}
			return next(ctx, call)
		},
	}
	inner := rt.New(t, rt.Call("refund", `{"order":"B2"}`), rt.Call("refund", `{"order":"A7"}`), rt.Say("<think>hm</think>Done."))
	billing := agentOf(t, runtime.Config{Name: "billing", Model: inner, Tools: []runtime.Tool{refundTool()}, Middleware: []*runtime.Middleware{shared}})
	outer := rt.New(t, rt.Call("billing", `{"task":"refund"}`), rt.Say("OK."))
	history := []runtime.Message{runtime.User("My card is 4111")}
	front := agentOf(t, runtime.Config{Model: outer, Tools: []runtime.Tool{billing.AsTool(nil)}, Middleware: []*runtime.Middleware{shared}})
	for event, err := range front.Stream(asAnn(t), history...) {
		if want.NoError(t, err); event.Model != nil {
			want.NotIn(t, fmt.Sprint(event.Model.Request.Messages), "4111")
		}
	}
	want.Equal(t, "calls", strings.Join(strings.Fields(strings.Join(seen, " ")), " "), "billing refund refund")
	want.In(t, sentTo(inner, 2), "****", "not that one", "paid A8 to ann")
	want.Equal(t, "the caller's history", history[0].Text, "My card is 4111")
}

func TestMiddlewareCanAnswerForTheModel(t *testing.T) {
	cache := &runtime.Middleware{Model: func(context.Context, *runtime.Request, func(string), runtime.ModelHandler) (runtime.Reply, error) {
		return runtime.Reply{Text: "Cached."}, nil
	}}
	result, err := agentOf(t, runtime.Config{Model: rt.New(t)}).Run(runtime.WithMiddleware(t.Context(), cache), runtime.User("hi"))
	want.NoError(t, err)
	want.Equal(t, "text", result.Text, "Cached.")
}

func TestAToolsetChoosesForEachCallerAndStep(t *testing.T) {
	signedIn := func(ctx context.Context) ([]runtime.Tool, error) {
		if runtime.TurnOf(ctx).Caller.User == "" || len(runtime.History(ctx)) > 1 {
			return nil, nil
		}
		return []runtime.Tool{refundTool()}, nil
	}
	model := rt.New(t, rt.Say("Sign in."), rt.Call("refund", `{"order":"A7"}`), rt.Say("Done."))
	agent := agentOf(t, runtime.Config{Model: model, Toolsets: []runtime.Toolset{signedIn}})
	for _, ctx := range []context.Context{t.Context(), asAnn(t)} {
		_, err := agent.Run(ctx, runtime.User("Refund A7"))
		want.NoError(t, err)
	}
	for i, offered := range []int{0, 1, 0} {
		want.Equal(t, fmt.Sprint("tools of request ", i), len(model.Requests()[i].Tools), offered)
	}
	want.In(t, sentTo(model, 2), "paid A7 to ann")
}

func TestASuspendedSubAgentResumesFromJSONInAnotherProcess(t *testing.T) {
	signed, lookups := false, 0
	build := func(inner, outer *rt.Model) *runtime.Agent {
		sign := runtime.NewTool("sign", "", func(context.Context, struct{}) (string, error) {
			if !signed {
				return "", runtime.Suspend(jsontext.Value(`"a signature"`))
			}
			return "signed", nil
		})
		look := runtime.NewTool("look", "", func(context.Context, struct{}) (string, error) { lookups++; return "found", nil })
		legal := agentOf(t, runtime.Config{Name: "legal", Model: inner, Tools: []runtime.Tool{sign, look}})
		return agentOf(t, runtime.Config{Model: outer, Tools: []runtime.Tool{legal.AsTool(nil)}})
	}
	both := rt.Reply(runtime.Reply{Reasoning: "SECRET", Calls: []runtime.ToolCall{{Name: "sign"}, {Name: "look"}}, State: &runtime.State{Data: []byte("SECRET")}})
	asked := runtime.User("Get it signed")
	result, err := build(rt.New(t, both), rt.New(t, rt.Call("legal", `{"task":"sign"}`))).Run(t.Context(), asked)
	suspension, _ := errors.AsType[*runtime.Suspension](err)
	want.Equal(t, "stop", result.Stop, runtime.StopSuspended)
	want.Equal(t, "requests", fmt.Sprint(suspension.Requests()), `["a signature"]`)
	stored, err := json.Marshal(suspension)
	want.NoError(t, err)
	want.NotIn(t, string(stored), "SECRET")

	var loaded runtime.Suspension
	want.NoError(t, json.Unmarshal(stored, &loaded))
	result, _ = build(rt.New(t), rt.New(t)).Run(runtime.Resume(t.Context(), &loaded), asked)
	want.Equal(t, "stop with no answer yet", result.Stop, runtime.StopSuspended)

	signed = true
	inner := rt.New(t, rt.Say("It is signed."))
	result, err = build(inner, rt.New(t, rt.Say("Done."))).Run(runtime.Resume(t.Context(), &loaded), asked)
	want.NoError(t, err)
	want.In(t, sentTo(inner, 0), "Get it signed", "signed", "found")
	want.NotIn(t, sentTo(inner, 0), "NOT run")
	want.Equal(t, "the turn", fmt.Sprintf("%d %s %s", len(result.Messages), result.Messages[1].Text, result.Text), "3 It is signed. Done.")
	want.Equal(t, "lookups", lookups, 1)
}

func TestASubAgentsOwnContextReplacesAnInheritedOneOfThatName(t *testing.T) {
	reads := 0
	computed := func(name, text string) contexts.Context {
		return contexts.Computed(name, func(context.Context) (string, error) { return text, nil })
	}
	policy := contexts.Computed("policy", func(context.Context) (string, error) { reads++; return "Be kind.", nil })
	inner, outer := rt.New(t, rt.Say("Done.")), rt.New(t, rt.Call("child", `{"task":"go"}`), rt.Say("OK."))
	child := agentOf(t, runtime.Config{Name: "child", Model: inner, Contexts: []contexts.Context{computed("plan", "Plan B"), policy}})
	parent := agentOf(t, runtime.Config{Model: outer, Tools: []runtime.Tool{child.AsTool(nil)}, Contexts: []contexts.Context{computed("plan", "Plan A"), policy}})
	_, err := parent.Run(t.Context(), runtime.User("hi"))
	want.NoError(t, err)
	want.In(t, sentTo(inner, 0), "Plan B", "Be kind.")
	want.NotIn(t, sentTo(inner, 0), "Plan A")
	want.In(t, sentTo(outer, 1), "Plan A")
	want.Equal(t, "reads of a shared context", reads, 1)
}

func TestAMisspeltBindingIsAnErrorAtStart(t *testing.T) {
	tool := refundTool()
	tool.Bind = map[string]runtime.Binding{"custmer": runtime.BindUser}
	_, err := runtime.New(runtime.Config{Model: rt.New(t), Tools: []runtime.Tool{tool}})
	want.In(t, fmt.Sprint(err), `binds "custmer"`)
}

type triage struct {
	Reply    string `json:"reply"`
	Escalate bool   `json:"escalate"`
}

func TestWhatNobodyHasSeenOfAnObjectIsValidatedAndRetried(t *testing.T) {
	polite := func(_ context.Context, text string, _ jsontext.Value) (runtime.Stop, error) {
		if text == "Go away" {
			return "", errors.New("be polite")
		}
		return "", nil
	}
	build := func(first string) *runtime.Agent {
		return agentOf(t, runtime.Config{
			Model:  rt.New(t, rt.Say(first), rt.Say(`{"reply":"Hello","escalate":true}`)),
			Output: &runtime.Output{Schema: runtime.SchemaFor[triage](), Field: "reply", Check: polite},
		})
	}
	for _, first := range []string{`{"reply":"Hi","escalate":"yes"}`, `{"reply":"Hi"}`, `{"reply":"Go away","escalate":false}`} {
		result, err := build(first).Run(t.Context(), runtime.User("hi"))
		object, err := runtime.OutputOf[triage](result, err)
		want.NoError(t, err)
		want.Equal(t, "after "+first, fmt.Sprint(object, result.Text), "{Hello true}Hello")
	}

	var streamed string
	for event, err := range build(`{"reply":"Hi","escalate":"yes"}`).Stream(t.Context(), runtime.User("hi")) {
		if want.NoError(t, err); event.Result != nil {
			want.Equal(t, "result", event.Result.Text+string(event.Result.Output), `Hi{"reply":"Hi","escalate":true}`)
		}
		streamed += event.Text
	}
	want.Equal(t, "streamed", streamed, "Hi")
}

func TestAModelThatStillCallsAtTheStepLimitLeavesTheUserAReport(t *testing.T) {
	model := rt.New(t, rt.Call("refund", `{"order":"A7"}`), rt.Call("refund", `{"order":"B2"}`))
	result, err := agentOf(t, runtime.Config{Model: model, Tools: []runtime.Tool{refundTool()}, Limits: runtime.Limits{Steps: 2}}).Run(asAnn(t), runtime.User("hi"))
	want.NoError(t, err)
	want.Equal(t, "stop", result.Stop, runtime.StopStepLimit)
	want.Equal(t, "text", result.Text, "I had to stop before I was finished.\n- Called: refund")
}
