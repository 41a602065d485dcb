package langchain

import (
	"context"
	"strings"

	"github.com/tmc/langchaingo/callbacks"
	"github.com/tmc/langchaingo/tools"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/runtime"
)

// FromTool makes a tool with one parameter, "input". Set its ReadOnly if it changes nothing.
func FromTool(tool tools.Tool) runtime.Tool {
	type arguments struct {
		Input string `json:"input"`
	}
	return runtime.NewTool(tool.Name(), tool.Description(), func(ctx context.Context, in arguments) (string, error) {
		return tool.Call(ctx, in.Input)
	})
}

// ToTool offers a tool, such as a planner's, to a langchaingo agent. If its only
// parameter is a string, the input is that string. Otherwise it is a JSON object.
func ToTool(tool runtime.Tool) tools.Tool {
	t := exportedTool{tool: tool}
	if tool.Parameters != nil {
		t.schema = tool.Parameters.JSON()
	}
	properties := jsonreply.Members(jsonreply.Get(t.schema, "properties"))
	if len(properties) == 1 && jsonreply.Text(jsonreply.Get(properties[0].Value, "type")) == "string" {
		t.only = properties[0].Name
	}
	return t
}

type exportedTool struct {
	tool   runtime.Tool
	schema []byte
	only   string
}

func (t exportedTool) Name() string { return t.tool.Name }

func (t exportedTool) Description() string {
	if t.only != "" || t.schema == nil {
		return t.tool.Description
	}
	return t.tool.Description + " The input is a JSON object with this schema: " + string(t.schema)
}

func (t exportedTool) Call(ctx context.Context, input string) (string, error) {
	arguments := []byte(strings.TrimSpace(input))
	if t.only != "" && jsonreply.Get(arguments, t.only) == nil {
		arguments = jsonreply.Join('{', []jsonreply.Member{{Name: t.only, Value: jsonreply.Quote(input)}})
	}
	return t.tool.Invoke(ctx, arguments)
}

// Observer feeds events to a handler. Each run of an agent or sub-agent is a chain.
func Observer(handler callbacks.Handler) *runtime.Observer {
	return &runtime.Observer{Observe: func(ctx context.Context, e runtime.Event) {
		switch ended := e.Kind == runtime.RunEnd || e.Kind == runtime.DelegateComplete; {
		case e.Kind == runtime.RunStart || e.Kind == runtime.DelegateStart:
			handler.HandleChainStart(ctx, map[string]any{"agent": e.Agent})
		case ended && e.Err != nil:
			handler.HandleChainError(ctx, e.Err)
		case ended:
			handler.HandleChainEnd(ctx, map[string]any{"agent": e.Agent, "output": e.Result.Text})
		case e.Kind == runtime.ModelStart:
			request := e.Model.Request
			handler.HandleLLMGenerateContentStart(ctx, ToMessages(append([]runtime.Message{runtime.System(request.System)}, request.Messages...)))
		case e.Kind == runtime.ModelEnd && e.Err != nil:
			handler.HandleLLMError(ctx, e.Err)
		case e.Kind == runtime.ModelEnd:
			handler.HandleLLMGenerateContentEnd(ctx, response(e.Model.Reply))
		case e.Kind == runtime.ToolStart:
			handler.HandleToolStart(ctx, e.Tool.Call.Arguments)
		case e.Kind == runtime.ToolEnd && e.Err != nil:
			handler.HandleToolError(ctx, e.Err)
		case e.Kind == runtime.ToolEnd:
			handler.HandleToolEnd(ctx, e.Tool.Result)
		}
	}}
}
