package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/cloudwego/eino-ext/components/model/openai"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/components/tool/utils"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/flow/agent/react"
	"github.com/cloudwego/eino/schema"
)

func newEino(s setup) (turn, error) {
	ctx := context.Background()
	model, err := openai.NewChatModel(ctx, &openai.ChatModelConfig{BaseURL: s.baseURL, APIKey: "dummy", Model: "mock", HTTPClient: peerClient()})
	if err != nil {
		return nil, err
	}
	history := convert(s.history, schema.UserMessage, func(text string) *schema.Message { return schema.AssistantMessage(text, nil) })
	plan, err := utils.InferTool("plan", toolDescription, func(ctx context.Context, in task) (string, error) {
		stream, err := model.Stream(ctx, slices.Concat([]*schema.Message{schema.SystemMessage(plannerPrompt)}, history, []*schema.Message{schema.UserMessage(in.Task)}))
		if err != nil {
			return "", err
		}
		var reply strings.Builder
		if err := readEino(stream, func(text string) { reply.WriteString(text) }); err != nil {
			return "", err
		}
		return finalAnswer(reply.String())
	})
	if err != nil {
		return nil, err
	}
	config := &react.AgentConfig{ToolCallingModel: model, ToolsConfig: compose.ToolsNodeConfig{Tools: []tool.BaseTool{plan}}}
	if s.direct {
		config.ToolReturnDirectly = map[string]struct{}{"plan": {}}
	}
	agent, err := react.NewAgent(ctx, config)
	input := slices.Concat([]*schema.Message{schema.SystemMessage(rootPrompt)}, history)
	return func(ctx context.Context, show func(string)) error {
		stream, err := agent.Stream(ctx, input)
		if err != nil {
			return err
		}
		return readEino(stream, show)
	}, err
}

func readEino(stream *schema.StreamReader[*schema.Message], show func(string)) error {
	defer stream.Close()
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		show(message.Content)
	}
}
