package models

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/deputy/deputy/internal/thinking"
	"github.com/deputy/deputy/models/internal/wire"
	"github.com/deputy/deputy/runtime"
)

// templated asks a server whether its chat template opens a thought for the model.
// It does so after the first reply, which is held back anyway, and which shows that the model is loaded.
type templated struct {
	*wire.Client
	target *target
	asked  sync.Once
	opens  atomic.Bool
}

func (m *templated) Info(ctx context.Context) runtime.ModelInfo {
	info := m.Client.Info(ctx)
	if m.opens.Load() {
		info.Thinking = runtime.ThinkingSometimesUnopened
	}
	return info
}

func (m *templated) Generate(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	reply, err := m.Client.Generate(ctx, request, stream)
	if err == nil {
		m.asked.Do(func() { m.opens.Store(m.opensThought(context.WithoutCancel(ctx))) })
	}
	return reply, err
}

func (m *templated) opensThought(ctx context.Context) bool {
	const word = "Hello"
	var rendered struct {
		Prompt string   `json:"prompt"`     // llama.cpp
		Tokens []string `json:"token_strs"` // vLLM
	}
	body := new(wire.Body).String(`{"model":`, m.target.model).String(`,"return_token_strs":true,"messages":[{"role":"user","content":`, word).Raw(`}]}`)
	m.LookUp(ctx, m.target.base.JoinPath("..", m.target.provider.template), body.Bytes, lookUpTimeout, &rendered)
	prompt := rendered.Prompt + strings.Join(rendered.Tokens, "")
	return thinking.EndsInThought(prompt[strings.LastIndex(prompt, word)+1:])
}
