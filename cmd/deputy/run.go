package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/service"
)

// statusWaiting is the exit status of a run that waits for a person.
const statusWaiting = 3

type runCommand struct {
	flags
	Goal     []string `arg:"" optional:"" help:"What to achieve."`
	Resume   string   `placeholder:"ID" help:"Go on with an earlier execution instead."`
	User     string   `placeholder:"ID" help:"On whose behalf, for tools that ask."`
	NoVerify bool     `help:"Do not have a model check each step."`
	JSON     bool     `name:"json" help:"Print the execution as JSON."`
}

func (c *runCommand) Run(ctx context.Context, term console) error {
	if (len(c.Goal) == 0) == (c.Resume == "") {
		return exitError{errors.New("give either a goal or --resume ID"), 2}
	}
	config, err := c.config(term)
	if err != nil {
		return err
	}
	config.Keys = nil
	return c.withService(ctx, term, config, func(svc *service.Service) error {
		if svc.Planner() == nil {
			return service.ErrNoModel
		}
		ctx, executions, id := signed(journal.WithScope(ctx, journal.Scope{User: c.User, Operator: true})), svc.Executions(), c.Resume
		if id == "" {
			request := executor.Request{Goal: strings.Join(c.Goal, " ")}
			if c.NoVerify {
				request.Verify = new(false)
			}
			started, err := executions.Start(ctx, request)
			if err != nil {
				return err
			}
			id = started.ID
		}
		x, err := attend(ctx, term, executions, id)
		if ctx.Err() != nil {
			x, err = executions.Cancel(context.WithoutCancel(ctx), id)
		}
		if err != nil {
			return err
		}
		return cmp.Or(report(term, c.JSON, x, x.Report()), verdict(x))
	})
}

// attend shows each change of an execution, and asks for approvals, until it ends or needs someone else.
func attend(ctx context.Context, term console, executions *executor.Executor, id string) (x executor.Execution, _ error) {
	answers, shown := bufio.NewReader(term.in), map[string]string{}
	executions.Resume(ctx, id)
	for change, err := range executions.Watch(ctx, id, 0) {
		if err != nil {
			return x, err
		}
		x = change.Execution
		for _, step := range x.Steps {
			if line := stepLine(step); line != shown[step.ID] {
				shown[step.ID] = line
				fmt.Fprintln(term.err, line)
			}
		}
		switch {
		case x.WaitingFor == executor.ForModel && len(x.Steps) == 0:
			_, err := executions.Cancel(ctx, id)
			return x, cmp.Or(err, errors.New(x.Error))
		case x.WaitingFor == executor.ForModel:
			fmt.Fprintln(term.err, "Waiting for the model:", oneLine(x.Error))
		case x.WaitingFor == executor.ForApproval:
			if decided, err := askApproval(ctx, term, answers, executions, x); !decided {
				return x, err
			}
			executions.Resume(ctx, id)
		case x.Settled():
			return executions.Get(ctx, id)
		}
	}
	return x, nil
}

func stepLine(step executor.Step) string {
	state := string(step.Status)
	if step.AwaitsApproval() {
		state = "approval?"
	} else if step.Status == executor.StepRunning && step.Result != nil {
		state = "verifying"
	}
	line := fmt.Sprintf("%-9s  %s: %.200s", state, oneLine(step.ID), oneLine(cmp.Or(step.Description, step.Tool)))
	if detail := cmp.Or(step.Error, step.Note); detail != "" {
		line += fmt.Sprintf(" (%.200s)", oneLine(detail))
	}
	return line
}

// askApproval decides nothing unless the answer is a plain yes or no.
func askApproval(ctx context.Context, term console, answers *bufio.Reader, executions *executor.Executor, x executor.Execution) (decided bool, err error) {
	for _, step := range x.Steps {
		if step.AwaitsApproval() {
			fmt.Fprintf(term.err, "  %s %s\n", oneLine(step.Call.Tool), step.Call.Shown())
		}
	}
	fmt.Fprint(term.err, "Run exactly this? [yes/no, or Enter to decide later] ")
	typed := make(chan string, 1)
	go func() {
		line, _ := answers.ReadString('\n') // the end of the input is no answer
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	var answer string
	select {
	case answer = <-typed:
	case <-ctx.Done():
	}
	fmt.Fprintln(term.err)
	switch answer {
	case "y", "yes":
		_, err = executions.Approve(ctx, x.PlanID, x.Version, "")
	case "n", "no":
		_, err = executions.Reject(ctx, x.PlanID, x.Version, "declined in the terminal")
	default:
		return false, nil
	}
	if errors.Is(err, journal.ErrConflict) { // someone else has decided meanwhile
		term.complain(err)
		return true, nil
	}
	return err == nil, err
}

func verdict(x executor.Execution) error {
	switch {
	case x.Status == executor.Completed:
		return nil
	case x.WaitingFor == executor.ForApproval:
		return exitError{fmt.Errorf("it waits for approval: run deputy plans approve %s %d, then deputy run --resume %[1]s", x.ID, x.Version), statusWaiting}
	case x.WaitingFor == executor.ForResolution:
		return exitError{fmt.Errorf("the outcome of a step is unknown: start deputy serve and resolve it in the dashboard (execution %s)", x.ID), statusWaiting}
	case x.WaitingFor == executor.ForPerson:
		return exitError{fmt.Errorf("a step is a person's: run deputy plans step %s NUMBER, then deputy run --resume %s", x.Source.PlanID, x.ID), statusWaiting}
	case x.Status == executor.Cancelled:
		return errors.New("the execution was cancelled")
	}
	return errors.New("the execution failed: " + x.Error)
}
