package runtime_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/goleak"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
)

const secret = "HIDDEN-41"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newAgent(t testing.TB, config runtime.Config) *runtime.Agent {
	t.Helper()
	agent, err := runtime.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return agent
}

// outcome is everything that a caller gets from one run.
type outcome struct {
	*runtime.Result
	events   []runtime.Event
	streamed string
	err      error
}

func stream(ctx context.Context, agent *runtime.Agent, history ...runtime.Message) (o outcome) {
	if len(history) == 0 {
		history = []runtime.Message{runtime.User("Hello.")}
	}
	for event, err := range agent.Stream(ctx, history...) {
		o.events, o.streamed, o.err = append(o.events, event), o.streamed+event.Text, err
		if event.Result != nil {
			o.Result = event.Result
		}
	}
	return o
}

func mustRun(t testing.TB, config runtime.Config, history ...runtime.Message) outcome {
	t.Helper()
	o := stream(t.Context(), newAgent(t, config), history...)
	if o.err != nil {
		t.Fatal(o.err)
	}
	return o
}

// dump renders all that the events expose.
func (o outcome) dump() string {
	var text strings.Builder
	for _, e := range o.events {
		fmt.Fprintf(&text, "%v %+v %+v %v\n", e.Text, e.Tool, e.Result, e.Err)
		if e.Result != nil {
			text.Write(e.Result.Output)
		}
		if e.Model != nil {
			fmt.Fprintf(&text, "%+v %+v\n", *e.Model, *e.Model.Request)
		}
	}
	return fmt.Sprint(text.String(), o.err)
}

func fixedTool(name, result string) runtime.Tool {
	return runtime.Tool{Name: name, ReadOnly: true, Call: func(context.Context, jsontext.Value) (string, error) { return result, nil }}
}

func call(id, name string) runtime.ToolCall {
	return runtime.ToolCall{ID: id, Name: name, Arguments: "{}"}
}

func lastText(request *runtime.Request) string {
	return request.Messages[len(request.Messages)-1].Text
}

func allText(request *runtime.Request) string {
	var texts []string
	for _, m := range request.Messages {
		texts = append(texts, m.Text)
	}
	return want.Undated(strings.Join(texts, "\n"))
}

func encode(t testing.TB, request *runtime.Request) string {
	t.Helper()
	data, err := json.Marshal(request)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
