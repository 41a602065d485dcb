package modeltest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"

	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/models/modeltest"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
)

func Example() {
	server := modeltest.New(nil, runtimetest.New(nil, runtimetest.Say("Hello", " there.")))
	defer server.Close()
	model, err := models.New(server.Config())
	if err != nil {
		log.Print(err)
		return
	}
	request := &runtime.Request{Messages: []runtime.Message{runtime.User("Hi")}}
	_, err = model.Generate(context.Background(), request, func(text string) { fmt.Printf("%q\n", text) })
	fmt.Println(server.Bodies()[0], err)
	// Output:
	// "Hello"
	// " there."
	// {"model":"test","messages":[{"role":"user","content":"Hi"}],"stream":true,"stream_options":{"include_usage":true}} <nil>
}

func generate(t *testing.T, script runtime.Model, messages ...runtime.Message) (runtime.Reply, error) {
	t.Helper()
	model, err := models.New(modeltest.New(t, script).Config())
	if err != nil {
		t.Fatal(err)
	}
	return model.Generate(t.Context(), &runtime.Request{Messages: messages}, func(string) {})
}

func TestRefusesWhatAStrictProviderRefuses(t *testing.T) {
	if _, err := generate(t, runtimetest.New(t), runtime.User("a"), runtime.User("b")); !errors.Is(err, runtime.ErrRejected) {
		t.Errorf("two user turns in a row: %v", err)
	}
}

func TestCallsAndUsageCrossTheWire(t *testing.T) {
	want := runtime.Reply{Calls: []runtime.ToolCall{{ID: "a", Name: "plan", Arguments: `{"task":"x"}`}}, Usage: runtime.Usage{Input: 9, Output: 4, Cached: 2}}
	got, err := generate(t, runtimetest.New(t, runtimetest.Reply(want)), runtime.User("Hi"))
	if err != nil || len(got.Calls) != 1 || got.Calls[0] != want.Calls[0] || got.Usage != want.Usage {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestErrorsKeepTheirKind(t *testing.T) {
	for _, kind := range []error{
		runtime.ErrAuth, runtime.ErrRateLimit, runtime.ErrQuota, runtime.ErrOverflow, runtime.ErrRefusal, runtime.ErrRejected, runtime.ErrUnavailable,
	} {
		if _, err := generate(t, runtimetest.New(t, runtimetest.Fail(kind)), runtime.User("Hi")); !errors.Is(err, kind) {
			t.Errorf("got %v, want %v", err, kind)
		}
	}
}
