package memory_test

import (
	"context"
	"fmt"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
)

func Example() {
	agent, _ := runtime.New(runtime.Config{Model: runtimetest.New(nil, runtimetest.Say("Which booking?"))})
	conversations := memory.NewConversations(memory.Config{
		Answer: func(ctx context.Context, turn memory.Turn) (memory.Reply, error) {
			result, err := agent.Run(ctx, turn.History...)
			return memory.Reply{Text: result.Text, Messages: result.Messages}, err
		},
	})
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _ = conversations.Work(ctx) }()

	outcome, err := conversations.Send(journal.WithScope(ctx, journal.Scope{User: "ann", Conversation: "c1"}), "I need to move my booking.")
	fmt.Println(outcome.Status, outcome.Reply, err)
	// Output: answered Which booking? <nil>
}
