package main

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/runtimetest"
)

type deputy struct {
	verify, readOnly bool
}

func (d deputy) build(ctx context.Context, t *trial) (func() (string, error), error) {
	model := runtimetest.New(nil)
	replies := map[string]string{"plan": t.Graph(), "verify": `{"reason":"It fits.","passed":true}`, "answer": finalAnswer}
	model.Otherwise = func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
		t.think()
		return runtimetest.Say(replies[request.Task])(ctx, request, stream)
	}
	config := executor.Config{Model: model, Verify: &d.verify}
	for _, tool := range t.Tools {
		schema, err := runtime.ParseSchema(tool.Parameters)
		if err != nil {
			return nil, err
		}
		config.Tools = append(config.Tools, runtime.Tool{
			Name: tool.Name, Description: tool.Description, Parameters: schema, ReadOnly: d.readOnly,
			Call: func(_ context.Context, arguments jsontext.Value) (string, error) {
				return t.call(tool.Name, string(arguments))
			},
		})
	}
	e, err := executor.New(config)
	return func() (string, error) {
		x, err := e.Run(ctx, executor.Request{Goal: t.Goal})
		return x.FinalAnswer, err
	}, err
}
