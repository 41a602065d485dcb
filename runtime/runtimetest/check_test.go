package runtimetest_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
)

func TestCheckRefusesWhatStrictProvidersDo(t *testing.T) {
	user, a := runtime.User("Hi."), runtime.ToolCall{ID: "a", Name: "f", Arguments: "{}"}
	result := runtime.ToolResult("a", "ok")
	for fault, messages := range map[string][]runtime.Message{
		"first message":   {runtime.Assistant("Hi."), user},
		"last message":    {user, runtime.Assistant("Hi.")},
		"in a row":        {user, user},
		"does not belong": {user, runtime.System("Again."), user},
		"has no result":   {user, runtime.Assistant("", a), user},
		"does not follow": {user, result},
		"unique id":       {user, runtime.Assistant("", a), result, runtime.Assistant("", a), result},
		"is empty":        {user, runtime.Assistant("", a), runtime.ToolResult("a", "")},
		"<nil>":           {user, runtime.Assistant("", a), result},
	} {
		err := runtimetest.Check(&runtime.Request{Messages: messages, Tools: []runtime.ToolSpec{{Name: "f", Parameters: []byte("{}")}}})
		want.In(t, fmt.Sprint(err), fault)
	}
}

func Example() {
	model := runtimetest.New(nil, runtimetest.Say("Hello."))
	request := &runtime.Request{Messages: []runtime.Message{runtime.User("Hi.")}}
	for range 2 {
		reply, err := model.Generate(context.Background(), request, func(string) {})
		fmt.Printf("%q %v\n", reply.Text, err)
	}
	// Output:
	// "Hello." <nil>
	// "" test/scripted: the provider rejected the request: the script has no step for it
}
