package runtime

import (
	"context"
	"errors"
	"strings"
)

// Example is a question with its right answer.
type Example struct{ Question, Answer string }

// Query is a small question for a model, taught by examples. They come first and never change, so servers cache them.
type Query struct {
	Instructions string
	Examples     []Example
	// MaxOutputTokens cuts off a model that says more than it was asked for.
	MaxOutputTokens int
}

// Consult puts a question to the agent's model, from inside [Config.Prepare]. The user does not see the
// answer. It is traced and spends the run's tokens like any model call, but is none of its steps.
func Consult(ctx context.Context, query Query, question string) (string, error) {
	f := frameOf(ctx)
	if f.run == nil || f.call != nil {
		return "", errors.New("only Config.Prepare can consult an agent's model")
	}
	return f.run.query(query, question, User(question))
}

// query traces the messages that the question is about.
func (r *run) query(query Query, question string, about ...Message) (string, error) {
	if err := r.meter.checkTokens(); err != nil {
		return "", err
	}
	request := &Request{System: query.Instructions, Settings: r.agent.config.Settings}
	request.Temperature, request.MaxOutputTokens = new(0.0), query.MaxOutputTokens
	for _, example := range query.Examples {
		request.Messages = append(request.Messages, User(example.Question), Assistant(example.Answer))
	}
	request.Messages = append(request.Messages, User(question))
	reply, err := r.consult(&ModelCall{Name: r.agent.config.Model.Info(r.ctx).Name, Request: request, History: about})
	return strings.TrimSpace(reply.Text), err
}

// consult makes a call whose text is for the runtime.
func (r *run) consult(call *ModelCall) (*answer, error) {
	err := r.send(call, func(string) {})
	call.Reply.Calls = nil
	r.emitModelEnd(call, err)
	return &answer{Reply: call.Reply}, err
}
