package runtimetest

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/runtime"
)

var toolName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Check returns why the strictest provider would refuse a request, or nil.
func Check(request *runtime.Request) error {
	tools := map[string]bool{}
	for _, tool := range request.Tools {
		if !toolName.MatchString(tool.Name) || tools[tool.Name] || !isObject(tool.Parameters) {
			return fmt.Errorf("tool %q needs a unique, plain name and an object schema", tool.Name)
		}
		tools[tool.Name] = true
	}
	messages := request.Messages
	if len(messages) == 0 || messages[0].Role != runtime.RoleUser {
		return errors.New("the first message must be the user's")
	}
	if messages[len(messages)-1].Role == runtime.RoleAssistant {
		return errors.New("the last message must not be the assistant's")
	}
	c := checker{hasTools: len(tools) > 0, ids: map[string]bool{}}
	for i, m := range messages {
		if err := c.next(m); err != nil {
			return fmt.Errorf("message %d: %w", i+1, err)
		}
	}
	if len(c.open) > 0 {
		return fmt.Errorf("call %q has no result", c.open[0].ID)
	}
	return nil
}

type checker struct {
	hasTools bool
	previous runtime.Role
	open     []runtime.ToolCall
	ids      map[string]bool
}

func (c *checker) next(m runtime.Message) error {
	switch {
	case strings.TrimSpace(m.Text) == "" && !m.HasAttachments() && len(m.Calls) == 0:
		return errors.New("it is empty")
	case m.Role == runtime.RoleTool && (len(c.open) == 0 || c.open[0].ID != m.CallID):
		return fmt.Errorf("result %q does not follow its call", m.CallID)
	case m.Role == runtime.RoleTool:
		c.open, c.previous = c.open[1:], m.Role
		return nil
	case len(c.open) > 0:
		return fmt.Errorf("call %q has no result", c.open[0].ID)
	case m.Role != runtime.RoleUser && m.Role != runtime.RoleAssistant:
		return fmt.Errorf("role %q does not belong among the messages", m.Role)
	case m.Role == c.previous:
		return fmt.Errorf("it is the second %s message in a row", m.Role)
	case len(m.Calls) > 0 && !c.hasTools:
		return errors.New("it calls a tool, but the request has none")
	}
	for _, call := range m.Calls {
		if call.ID == "" || c.ids[call.ID] || !toolName.MatchString(call.Name) || !isObject(jsontext.Value(call.Arguments)) {
			return fmt.Errorf("call %q needs a unique id, a plain name and a JSON object as arguments", call.ID)
		}
		c.ids[call.ID] = true
	}
	c.open, c.previous = m.Calls, m.Role
	return nil
}

func isObject(value jsontext.Value) bool { return value.Kind() == '{' && value.IsValid() }
