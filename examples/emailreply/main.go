// Emailreply plans the reply to an email as a graph, prints it, and then has the
// executor run it. The reply is sent only once you have approved its exact text.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
)

const goal = "Reply to the request for an introduction in thread t1, from customer@example.com."

func main() {
	name := flag.String("model", "ollama/qwen3", "provider/model")
	flag.Parse()
	model, err := models.Open(*name)
	if err == nil {
		err = reply(context.Background(), model, os.Stdin, os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func reply(ctx context.Context, model runtime.Model, in io.Reader, out io.Writer) error {
	tools := mailbox(out)
	p, err := planner.NewGraph(planner.TypedConfig[planner.Graph]{
		Model: model, SchemaName: "email-reply-plan",
		Strategy: planner.Fixed("Fetch what is needed side by side, draft the reply in a step with no tool, then send it."),
	}, tools...)
	if err != nil {
		return err
	}
	planned, err := p.Plan(ctx, planner.Input{Goal: goal})
	if err != nil {
		return err
	}
	for _, step := range planned.Plan.Explicit() {
		fmt.Fprintln(out, step.ID, step.Description, "after", step.DependsOn)
	}

	e, err := executor.New(executor.Config{Model: model, Tools: tools, Approvers: []runtime.Approval{runtime.ApprovalUser}})
	if err != nil {
		return err
	}
	defer e.Close()
	x, err := e.Run(ctx, executor.Request{Goal: goal, Steps: planned.Plan.Steps})
	for err == nil && x.WaitingFor == executor.ForApproval {
		fmt.Fprint(out, x.Report(), "\nSend it? [yes/no] ")
		var answer string
		decide := e.Reject
		if _, err := fmt.Fscanln(in, &answer); err == nil && answer == "yes" {
			decide = e.Approve
		}
		if _, err = decide(ctx, x.PlanID, x.Version, ""); err == nil {
			x, err = e.Wait(ctx, x.ID)
		}
	}
	fmt.Fprintln(out, x.Report())
	return err
}

// mailbox stands in for a mail service: it holds one thread, and sends by printing.
func mailbox(out io.Writer) []runtime.Tool {
	type thread struct {
		ThreadID string `json:"threadId"`
	}
	type address struct {
		Email string `json:"email"`
	}
	type message struct {
		thread
		Body string `json:"body"`
	}
	fetch := runtime.NewTool("fetchEmail", "Get the text of an email thread.", func(_ context.Context, in thread) (string, error) {
		if in.ThreadID != "t1" {
			return "", fmt.Errorf("there is no thread %q", in.ThreadID)
		}
		return "Could you introduce me to whoever runs your partner programme?", nil
	})
	contact := runtime.NewTool("getContact", "Look up a sender's profile, as text.", func(_ context.Context, in address) (string, error) {
		return in.Email + " has been a customer since 2021, and likes short emails.", nil
	})
	send := runtime.NewTool("sendReply", "Send a reply.", func(_ context.Context, in message) (string, error) {
		_, err := fmt.Fprintf(out, "Sent to %s: %s\n", in.ThreadID, in.Body)
		return "sent", err
	})
	fetch.ReadOnly, contact.ReadOnly, send.Approval = true, true, runtime.ApprovalUser
	return []runtime.Tool{fetch, contact, send}
}
