package traces_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/bus/embedded"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service/traces"
)

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "deputy")
	bus, err := embedded.Open(ctx, embedded.Config{Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	defer bus.Close()

	recorder := traces.NewRecorder(bus, traces.Config{})
	model := runtimetest.New(nil, runtimetest.Say("Hello."))
	agent, _ := root.New(root.Config{Model: model, Observers: []*runtime.Observer{recorder.Observer()}})
	_, _ = agent.Run(ctx, runtime.User("Hi there."))
	_ = recorder.Flush(ctx)

	runs, _, _ := traces.NewStore(bus).List(ctx, traces.Query{})
	fmt.Println(runs[0].Title, runs[0].Outcome)
	// Output: Hi there. answered
}
