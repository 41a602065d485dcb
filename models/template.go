package models

import (
	"context"
	"strings"

	"github.com/deputy/deputy/internal/thinking"
	"github.com/deputy/deputy/models/internal/wire"
)

// opensThought asks a server whether its chat template opens a thought for the model.
func (t *target) opensThought(ctx context.Context, client *wire.Client) bool {
	const word = "Hello"
	var rendered struct {
		Prompt string   `json:"prompt"`     // llama.cpp
		Tokens []string `json:"token_strs"` // vLLM
	}
	body := new(wire.Body).String(`{"model":`, t.model).String(`,"return_token_strs":true,"messages":[{"role":"user","content":`, word).Raw(`}]}`)
	client.LookUp(ctx, t.base.JoinPath("..", t.provider.template), body.Bytes, lookUpTimeout, &rendered)
	prompt := rendered.Prompt + strings.Join(rendered.Tokens, "")
	return thinking.EndsInThought(prompt[strings.LastIndex(prompt, word)+1:])
}
