package server

import (
	"context"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/runtime"
)

const executeSchema = `{"type": "object", "additionalProperties": false, "properties": {
	"goal": {"type": "string", "description": "What to achieve, with every detail that matters."},
	"steps": {"type": "array", "description": "Steps to run as they are, with no planning.", "items": {
		"type": "object", "required": ["id"], "additionalProperties": false, "properties": {
			"id": {"type": "string"}, "description": {"type": "string"}, "tool": {"type": "string"}, "params": {"type": "object"},
			"dependsOn": {"type": "array", "items": {"type": "string"}}, "doneWhen": {"type": "string"}}}},
	"planId": {"type": "string", "description": "A stored plan to run, in place of a goal."},
	"version": {"type": "integer", "minimum": 1, "description": "The version of that plan."}}}`

type executionID struct {
	ID string `json:"id" jsonschema:"The id that execute returned."`
}

func (s server) mcpExecutionTools() []runtime.Tool {
	if s.Planner() == nil {
		return nil
	}
	executions := s.Executions()
	execute := withSchema(runtime.NewTool("execute",
		"Have Deputy plan a goal and carry it out with its tools. It returns at once: follow it with get_execution.", s.execute), executeSchema)
	get := runtime.NewTool("get_execution", "Read an execution: its status, steps and final answer. While it is waiting, a person may have to act.",
		func(ctx context.Context, in executionID) (executor.Execution, error) {
			execution, err := executions.Get(ctx, in.ID)
			if err == nil && !execution.Settled() {
				executions.Resume(ctx, in.ID) // over stdio there may be no server to take it up
			}
			return execution, err
		})
	cancel := runtime.NewTool("cancel_execution", "Stop an execution. What it has done stays done.",
		func(ctx context.Context, in executionID) (executor.Execution, error) {
			return executions.Cancel(ctx, in.ID)
		})
	get.ReadOnly, cancel.Idempotent = true, true
	return []runtime.Tool{execute, get, cancel}
}
