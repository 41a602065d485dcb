package approval_test

import (
	"context"
	"fmt"
	"log"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/approval"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
)

// A refund waits for an operator, with no NATS.
func Example() {
	type order struct {
		Order string `json:"order"`
	}
	refund := runtime.NewTool("refund", "Refund an order.", func(_ context.Context, in order) (string, error) { return "paid " + in.Order, nil })
	refund.Approval = runtime.ApprovalOperator
	e, err := executor.New(executor.Config{Tools: []runtime.Tool{refund}, Approvers: []runtime.Approval{runtime.ApprovalOperator}})
	check(err)
	defer e.Close()
	model := runtimetest.New(nil, runtimetest.Call("refund", `{"order":"A7"}`), runtimetest.Say("A colleague will check it."))
	agent, err := runtime.New(runtime.Config{Model: model, Tools: e.Tools()})
	check(err)
	_, err = agent.Run(journal.WithScope(context.Background(), journal.Scope{User: "ann"}), runtime.User("Refund A7"))
	check(err)

	inbox, operator := approval.Inbox{e.Approvals()}, journal.WithScope(context.Background(), journal.Scope{Operator: true})
	page, err := inbox.List(operator, approval.Query{})
	check(err)
	request := page.Requests[0]
	fmt.Println(request.User, "asks for", request.Tool, request.Arguments)
	check(inbox.Approve(operator, request.ID, request.Version, ""))
	done, err := e.Wait(operator, request.Execution)
	check(err)
	fmt.Println(done.FinalAnswer)
	// Output:
	// ann asks for refund {"order":"A7"}
	// refund has run. Its result: paid A7
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
