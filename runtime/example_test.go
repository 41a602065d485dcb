package runtime_test

import (
	"context"
	"fmt"
	"log"

	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
)

func Example() {
	type query struct {
		Order string `json:"order" jsonschema:"The order number."`
	}
	track := runtime.NewTool("track", "Find a parcel.", func(_ context.Context, q query) (string, error) {
		return q.Order + " is in transit", nil
	})
	model := runtimetest.New(nil, runtimetest.Call("track", `{"order":"A7"}`), runtimetest.Say("It is ", "on its way."))

	agent, err := runtime.New(runtime.Config{Model: model, Tools: []runtime.Tool{track}})
	if err != nil {
		log.Fatal(err)
	}
	for event, err := range agent.Stream(context.Background(), runtime.User("Where is order A7?")) {
		if err != nil {
			log.Fatal(err)
		}
		if event.Kind == runtime.ToolEnd {
			fmt.Printf("[%s]\n", event.Tool.Result)
		}
		fmt.Print(event.Text)
	}
	// Output:
	// [A7 is in transit]
	// It is on its way.
}
