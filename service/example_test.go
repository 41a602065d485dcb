package service_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
	"github.com/deputy/deputy/service"
)

func Example() {
	data, err := os.MkdirTemp("", "deputy")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(data)
	model := runtimetest.New(nil, runtimetest.Call("plan", `{"task":"Plan the move."}`), runtimetest.Think("", "1. Export"))
	ctx := journal.WithScope(context.Background(), journal.Scope{User: "u1", Conversation: "c1"})

	svc, err := service.Open(ctx, service.Config{Data: data, Go: service.Extensions{Model: model}})
	if err != nil {
		log.Panic(err)
	}
	defer svc.Close()
	turn, err := svc.Chat(ctx, runtime.User("Plan our move."))
	if err != nil {
		log.Panic(err)
	}
	result, err := runtime.Drain(turn)
	fmt.Println(result.Text, err)

	page, err := svc.Plans().List(ctx, plans.Query{})
	fmt.Println(page.Plans[0].Title, err)
	// Output:
	// 1. Export <nil>
	// Plan the move <nil>
}
