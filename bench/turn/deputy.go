package main

import (
	"context"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
)

func newDeputy(s setup) (turn, error) {
	model, err := models.New(models.Config{Name: "vllm/mock", BaseURL: s.baseURL})
	if err != nil {
		return nil, err
	}
	config := root.Config{Model: model, Planner: planner.Config{System: plannerMark}, Delivery: root.Relay}
	if s.direct {
		config.Delivery = root.Show
	}
	agent, err := root.New(config)
	history := convert(s.history, func(text string) runtime.Message { return runtime.User(text) }, func(text string) runtime.Message { return runtime.Assistant(text) })
	return func(ctx context.Context, show func(string)) error {
		for event, err := range agent.Stream(ctx, history...) {
			if err != nil {
				return err
			}
			show(event.Text)
		}
		return nil
	}, err
}
