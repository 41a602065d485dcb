package main

import (
	"context"
	"slices"

	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/openai"
)

func newLangchaingo(s setup) (turn, error) {
	model, err := openai.New(openai.WithBaseURL(s.baseURL), openai.WithToken("dummy"), openai.WithModel("mock"), openai.WithHTTPClient(peerClient()))
	from := func(role llms.ChatMessageType) func(string) llms.MessageContent {
		return func(text string) llms.MessageContent { return llms.TextParts(role, text) }
	}
	system, user := from(llms.ChatMessageTypeSystem), from(llms.ChatMessageTypeHuman)
	history := convert(s.history, user, from(llms.ChatMessageTypeAI))
	tools := llms.WithTools([]llms.Tool{{Type: "function", Function: &llms.FunctionDefinition{Name: "plan", Description: toolDescription, Parameters: taskSchema}}})
	quiet := llms.WithStreamingFunc(func(context.Context, []byte) error { return nil })
	input := slices.Clip(slices.Concat([]llms.MessageContent{system(rootPrompt)}, history))

	return func(ctx context.Context, show func(string)) error {
		first, err := model.GenerateContent(ctx, input, tools, quiet)
		if err != nil {
			return err
		}
		call := first.Choices[0].ToolCalls[0]
		task, err := taskOf(call.FunctionCall.Arguments)
		if err != nil {
			return err
		}
		second, err := model.GenerateContent(ctx, slices.Concat([]llms.MessageContent{system(plannerPrompt)}, history, []llms.MessageContent{user(task)}), quiet)
		if err != nil {
			return err
		}
		plan, err := finalAnswer(second.Choices[0].Content)
		if err != nil || s.direct {
			show(plan)
			return err
		}
		_, err = model.GenerateContent(ctx, append(input,
			llms.MessageContent{Role: llms.ChatMessageTypeAI, Parts: []llms.ContentPart{call}},
			llms.MessageContent{Role: llms.ChatMessageTypeTool, Parts: []llms.ContentPart{llms.ToolCallResponse{ToolCallID: call.ID, Name: "plan", Content: plan}}},
		), tools, llms.WithStreamingFunc(func(_ context.Context, text []byte) error { show(string(text)); return nil }))
		return err
	}, err
}
