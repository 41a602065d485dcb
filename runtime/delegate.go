package runtime

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Task is the argument of an agent that is called as a tool.
type Task struct {
	Task string `json:"task" jsonschema:"What to do, in one sentence."`
}

// Injection picks what a sub-agent sees of its parent's conversation. A nil one passes all of it.
type Injection func(history []Message) []Message

// NoHistory is the [Injection] that passes only the task.
func NoHistory([]Message) []Message { return nil }

// Brief returns the conversation that a sub-agent is given: a copy of history
// with finished tool rounds as labelled text, and the task last. System
// messages, unanswered calls and reasoning are left out.
func Brief(history []Message, task string, inject Injection) ([]Message, error) {
	if strings.TrimSpace(task) == "" {
		return nil, fmt.Errorf("%w: the task is empty", ErrInvalid)
	}
	if inject != nil {
		history = inject(slices.Clone(history))
	}
	brief, _, err := repair(history, new(callIDs))
	if err != nil {
		return nil, err
	}
	return slices.Concat(quoteRounds(withoutPlaceholders(brief)), []Message{{Role: RoleUser, Text: "Your task: " + task, origin: instruction}}), nil
}

// AsTool lets another agent delegate a [Task] to this one. Set Show on the
// result to stream the answer straight to the user.
func (a *Agent) AsTool(inject Injection) Tool {
	tool := NewTool(a.config.Name, a.config.Description, func(ctx context.Context, in Task) (string, error) {
		brief, err := Brief(History(ctx), in.Task, inject)
		if err != nil {
			return "", err
		}
		result, err := a.Run(ctx, brief...)
		if result.Stop == StopTruncated {
			return "", ErrTruncated
		}
		return result.Text, err
	})
	tool.Delegates = true
	return tool
}
