package tools

import (
	"context"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deputy/deputy/internal/jsonreply"
)

// A server may insist that a slow tool is started as a task, which the SDK does not know. This method waits for one to end.
const taskResultMethod = "tasks/result"

type taskCall struct {
	*mcp.CallToolParams
	Task struct{} `json:"task"`
}

type taskReference struct {
	mcp.ParamsBase
	TaskID string `json:"taskId"`
}

func needsTask(listed *mcp.Tool) bool {
	return jsonreply.Text(jsonreply.Get(stashed(listed.Meta, "execution"), "taskSupport")) == "required"
}

func (s *session) awaitTask(ctx context.Context, started *mcp.CallToolResult) (*mcp.CallToolResult, error) {
	id := jsonreply.Text(jsonreply.Get(stashed(started.Meta, "task"), "taskId"))
	if id == "" {
		return started, nil
	}
	result, err := mcp.CallCustomMethod[*taskReference, *mcp.CallToolResult](ctx, s.client, taskResultMethod, &taskReference{TaskID: id})
	if err != nil {
		return nil, errors.New(err.Error()) // without its code, which could pass for a refusal of the call
	}
	return result, nil
}
