package executor_test

import (
	"context"
	"fmt"
	"log"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
)

func Example() {
	type order struct {
		Order string `json:"order"`
	}
	refund := runtime.NewTool("refund", "Refund an order.", func(_ context.Context, in order) (string, error) { return "refunded " + in.Order, nil })
	refund.Approval = runtime.ApprovalOperator
	model := runtimetest.New(nil,
		runtimetest.Say(`{"steps":[{"id":"s1","description":"Refund it","tool":"refund","params":{"order":"A7"}}]}`),
		runtimetest.Say(`{"reason":"It was refunded.","passed":true}`),
		runtimetest.Say("Order A7 is refunded."))
	e, err := executor.New(executor.Config{Model: model, Tools: []runtime.Tool{refund}, Approvers: []runtime.Approval{runtime.ApprovalOperator}})
	if err != nil {
		log.Fatal(err)
	}

	x, err := e.Run(context.Background(), executor.Request{Goal: "Refund order A7"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(x.Status, x.Steps[0].Call.Tool, x.Steps[0].Call.Arguments)

	operator := journal.WithScope(context.Background(), journal.Scope{Operator: true})
	if _, err := e.Approve(operator, x.PlanID, x.Version, ""); err != nil {
		log.Fatal(err)
	}
	x, err = e.Wait(operator, x.ID)
	fmt.Println(x.FinalAnswer, err)
	e.Close()
	// Output:
	// waiting refund {"order":"A7"}
	// Order A7 is refunded. <nil>
}
