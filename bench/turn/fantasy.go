package main

import (
	"context"
	"slices"
	"strings"

	"charm.land/fantasy"
	"charm.land/fantasy/providers/openaicompat"
)

func newFantasy(s setup) (turn, error) {
	provider, err := openaicompat.New(openaicompat.WithBaseURL(s.baseURL), openaicompat.WithAPIKey("dummy"), openaicompat.WithHTTPClient(peerClient()))
	if err != nil {
		return nil, err
	}
	model, err := provider.LanguageModel(context.Background(), "mock")
	history := convert(s.history, func(text string) fantasy.Message { return fantasy.NewUserMessage(text) }, func(text string) fantasy.Message {
		return fantasy.Message{Role: fantasy.MessageRoleAssistant, Content: []fantasy.MessagePart{fantasy.TextPart{Text: text}}}
	})
	plan := fantasy.NewAgentTool("plan", toolDescription, func(ctx context.Context, in task, _ fantasy.ToolCall) (fantasy.ToolResponse, error) {
		prompt := slices.Concat([]fantasy.Message{fantasy.NewSystemMessage(plannerPrompt)}, history, []fantasy.Message{fantasy.NewUserMessage(in.Task)})
		stream, err := model.Stream(ctx, fantasy.Call{Prompt: prompt})
		if err != nil {
			return fantasy.ToolResponse{}, err
		}
		var reply strings.Builder
		for part := range stream {
			if part.Type == fantasy.StreamPartTypeTextDelta {
				reply.WriteString(part.Delta)
			}
		}
		text, err := finalAnswer(reply.String())
		response := fantasy.NewTextResponse(text)
		response.StopTurn = s.direct
		return response, err
	})
	agent := fantasy.NewAgent(model, fantasy.WithSystemPrompt(rootPrompt), fantasy.WithTools(plan))
	return func(ctx context.Context, show func(string)) error {
		_, err := agent.Stream(ctx, fantasy.AgentStreamCall{
			Messages: history[:len(history)-1], Prompt: s.history[len(history)-1],
			OnTextDelta: func(_, text string) error { show(text); return nil },
			OnToolResult: func(result fantasy.ToolResultContent) error {
				if output, ok := result.Result.(fantasy.ToolResultOutputContentText); ok && s.direct {
					show(output.Text)
				}
				return nil
			},
		})
		return err
	}, err
}
