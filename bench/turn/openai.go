package main

import (
	"context"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
)

type openAIMessages = []openai.ChatCompletionMessageParamUnion

func newOpenAI(s setup) (turn, error) {
	client := openai.NewClient(option.WithBaseURL(s.baseURL), option.WithAPIKey("dummy"), option.WithHTTPClient(peerClient()))
	history := convert(s.history, openai.UserMessage[string], openai.AssistantMessage[string])
	input := slices.Clip(slices.Concat(openAIMessages{openai.SystemMessage(rootPrompt)}, history))
	tools := []openai.ChatCompletionToolUnionParam{
		openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "plan", Description: openai.String(toolDescription), Parameters: taskSchema}),
	}
	stream := func(ctx context.Context, params openai.ChatCompletionNewParams, take func(openai.ChatCompletionChunk)) error {
		params.Model = "mock"
		chunks := client.Chat.Completions.NewStreaming(ctx, params)
		defer chunks.Close()
		for chunks.Next() {
			if chunk := chunks.Current(); len(chunk.Choices) > 0 {
				take(chunk)
			}
		}
		return chunks.Err()
	}
	return func(ctx context.Context, show func(string)) error {
		var first openai.ChatCompletionAccumulator
		if err := stream(ctx, openai.ChatCompletionNewParams{Messages: input, Tools: tools}, func(c openai.ChatCompletionChunk) { first.AddChunk(c) }); err != nil {
			return err
		}
		request := first.Choices[0].Message
		task, err := taskOf(request.ToolCalls[0].Function.Arguments)
		if err != nil {
			return err
		}
		var reply strings.Builder
		brief := slices.Concat(openAIMessages{openai.SystemMessage(plannerPrompt)}, history, openAIMessages{openai.UserMessage(task)})
		if err := stream(ctx, openai.ChatCompletionNewParams{Messages: brief}, func(c openai.ChatCompletionChunk) { reply.WriteString(c.Choices[0].Delta.Content) }); err != nil {
			return err
		}
		plan, err := finalAnswer(reply.String())
		if err != nil || s.direct {
			show(plan)
			return err
		}
		return stream(ctx, openai.ChatCompletionNewParams{Messages: append(input, request.ToParam(), openai.ToolMessage(plan, request.ToolCalls[0].ID)), Tools: tools},
			func(c openai.ChatCompletionChunk) { show(c.Choices[0].Delta.Content) })
	}, nil
}
