// Package models turns "provider/model" into a [runtime.Model].
//
// It speaks Chat Completions, OpenAI Responses and Anthropic Messages, knows
// how each provider departs from them, and adds retries, prices, concurrency
// limits, fallback and routing. Every failure is a [runtime.ModelError], or the context's error.
package models

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/deputy/deputy/models/internal/wire"
	"github.com/deputy/deputy/runtime"
)

// Open returns the model named "provider/model", with the key from the provider's usual variable.
func Open(name string) (runtime.Model, error) { return New(Config{Name: name}) }

// New returns the model that a Config describes. It does no network I/O.
func New(config Config) (runtime.Model, error) {
	model, err := config.open()
	if err != nil {
		return nil, fmt.Errorf("model %q: %w", config.Name, err)
	}
	if len(config.Fallback) > 0 {
		chain := []runtime.Model{model}
		for _, next := range config.Fallback {
			if model, err = New(next); err != nil {
				return nil, fmt.Errorf("fallback of %s: %w", config.Name, err)
			}
			chain = append(chain, model)
		}
		model = Fallback(chain[0], chain[1:]...)
	}
	if len(config.Routes) == 0 {
		return model, nil
	}
	routes := map[string]runtime.Model{}
	for task, route := range config.Routes {
		if routes[task], err = New(route); err != nil {
			return nil, fmt.Errorf("route %q of %s: %w", task, config.Name, err)
		}
	}
	return Route(model, routes), nil
}

// open returns the model without its fallbacks and routes.
func (c *Config) open() (runtime.Model, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	t, err := c.target()
	if err != nil {
		return nil, err
	}
	endpoint, err := t.endpoint()
	if err != nil {
		return nil, err
	}
	client := wire.NewClient(endpoint, t.dialect())
	var model runtime.Model = client
	if t.providerName == "ollama" {
		model = newOllama(client, t.base, t.model)
	}
	if c.Price != (Price{}) {
		model = priced{model, c.Price}
	}
	if c.MaxConcurrency > 0 {
		model = Limit(model, c.MaxConcurrency, cmp.Or(c.MaxWait, 30*time.Second))
	}
	return runtime.HideThinking(model), nil
}

type priced struct {
	runtime.Model
	price Price
}

func (p priced) Generate(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	reply, err := p.Model.Generate(ctx, request, stream)
	reply.Usage.Cost = p.price.cost(reply.Usage)
	return reply, err
}
