package main

import (
	"cmp"
	"context"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/adk/prebuilt/planexecute"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"
	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/internal/goldplans"
)

// eino is planexecute as it ships, with models that never waste a call.
func eino(ctx context.Context, t *trial) (func() (string, error), error) {
	next := 0 // its steps run one at a time
	plan := einoModel{t, func([]*schema.Message) *schema.Message {
		if next == len(t.Steps) {
			return einoCall("respond", `{"response":"`+finalAnswer+`"}`)
		}
		var remaining []string
		for _, step := range t.Steps[next:] {
			remaining = append(remaining, "Call "+step.Tool)
		}
		arguments, _ := json.Marshal(map[string][]string{"steps": remaining}) // it holds only strings
		return einoCall("plan", string(arguments))
	}}
	work := einoModel{t, func(messages []*schema.Message) *schema.Message {
		if last := messages[len(messages)-1]; last.Role == schema.Tool {
			next++
			return schema.AssistantMessage("The result is "+last.Content, nil)
		}
		return einoCall(t.Steps[next].Tool, t.Steps[next].Resolved)
	}}
	var tools []tool.BaseTool
	for _, entry := range t.Tools {
		tools = append(tools, einoTool{t, entry})
	}
	planner, err1 := planexecute.NewPlanner(ctx, &planexecute.PlannerConfig{ToolCallingChatModel: plan})
	worker, err2 := planexecute.NewExecutor(ctx, &planexecute.ExecutorConfig{Model: work, ToolsConfig: adk.ToolsConfig{ToolsNodeConfig: compose.ToolsNodeConfig{Tools: tools}}})
	replanner, err3 := planexecute.NewReplanner(ctx, &planexecute.ReplannerConfig{ChatModel: plan})
	if err := cmp.Or(err1, err2, err3); err != nil {
		return nil, err
	}
	agent, err := planexecute.New(ctx, &planexecute.Config{Planner: planner, Executor: worker, Replanner: replanner})
	return func() (string, error) {
		var response planexecute.Response
		var last string
		events := adk.NewRunner(ctx, adk.RunnerConfig{Agent: agent}).Query(ctx, t.Goal)
		for event, more := events.Next(); more; event, more = events.Next() {
			if event.Err != nil {
				return "", event.Err
			} else if out := event.Output; out != nil && out.MessageOutput != nil && out.MessageOutput.Message != nil {
				last = out.MessageOutput.Message.Content
			}
		}
		err := json.Unmarshal([]byte(last), &response)
		return response.Response, err
	}, err
}

func einoCall(name, arguments string) *schema.Message {
	return schema.AssistantMessage("", []schema.ToolCall{{ID: "call", Type: "function", Function: schema.FunctionCall{Name: name, Arguments: arguments}}})
}

type einoModel struct {
	trial *trial
	reply func([]*schema.Message) *schema.Message
}

func (m einoModel) Generate(_ context.Context, messages []*schema.Message, _ ...model.Option) (*schema.Message, error) {
	m.trial.think()
	return m.reply(messages), nil
}

func (m einoModel) Stream(ctx context.Context, messages []*schema.Message, _ ...model.Option) (*schema.StreamReader[*schema.Message], error) {
	reply, err := m.Generate(ctx, messages)
	return schema.StreamReaderFromArray([]*schema.Message{reply}), err
}

func (m einoModel) WithTools([]*schema.ToolInfo) (model.ToolCallingChatModel, error) { return m, nil }

type einoTool struct {
	trial *trial
	goldplans.Tool
}

func (e einoTool) Info(context.Context) (*schema.ToolInfo, error) {
	return &schema.ToolInfo{Name: e.Name, Desc: e.Description}, nil
}

func (e einoTool) InvokableRun(_ context.Context, arguments string, _ ...tool.Option) (string, error) {
	return e.trial.call(e.Name, arguments)
}
