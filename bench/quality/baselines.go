package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/eval"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
)

// delegation stands for a root that passes only a task. It is the best case for one: it always delegates, and knows what is at stake.
const delegation = "(A planner will write this plan, and it cannot see our conversation. " +
	"Write its task in one paragraph, with every detail that still holds.)"

func runBaselines(ctx context.Context, config models.Config, suite string, cases []eval.Case) error {
	config.Thinking, config.IdleTimeout = models.ThinkingTagged, 20*time.Minute // a small machine queues requests
	model, err := models.New(config)
	if err != nil {
		return err
	}
	// The limit is past the 250 words that a plan may have.
	plain, err := runtime.New(runtime.Config{Name: "plain", Model: model, Settings: runtime.Settings{MaxOutputTokens: 400}})
	specialist, invalid := planner.New(planner.Config{Model: model})
	if err := cmp.Or(err, invalid); err != nil {
		return err
	}
	alone, tasked := make([]string, len(cases)), make([]string, len(cases))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(*parallel)
	for i, c := range cases {
		group.Go(func() error {
			answer, err := plain.Run(ctx, c.Messages...)
			if err != nil {
				return err
			}
			task, err := plain.Run(ctx, append(slices.Clip(c.Messages), runtime.User(delegation))...)
			if err != nil {
				return err
			}
			outcome, err := specialist.Plan(ctx, task.Text)
			if alone[i], tasked[i] = answer.Text, outcome.Text; errors.Is(err, runtime.ErrNoAnswer) {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	scorePlans(suite+", model alone", cases, alone)
	scorePlans(suite+", task only", cases, tasked)
	return cmp.Or(save(suite+".alone", alone), save(suite+".task-only", tasked))
}
