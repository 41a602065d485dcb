// Package runtimetest has a scripted model for testing agents without a provider.
package runtimetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/runtime"
)

// Step answers one request. Any function of this shape can be part of a script.
type Step func(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error)

// Model plays its steps in order. It refuses any request that a strict provider would: see [Check].
type Model struct {
	// ModelInfo is what Info returns. Change it before the first call.
	ModelInfo runtime.ModelInfo
	// Otherwise answers every request after the script has run out.
	Otherwise Step

	t        testing.TB
	mu       sync.Mutex
	steps    []Step
	requests []*runtime.Request
}

// New returns a model that fails the test on a refused request, a call too
// many, or a step left over. With a nil t, as in an example, the first two are just errors.
func New(t testing.TB, steps ...Step) *Model {
	m := &Model{t: t, steps: steps, ModelInfo: runtime.ModelInfo{Name: "test/scripted", Thinking: runtime.ThinkingTagged}}
	if t != nil {
		t.Cleanup(func() {
			if unused := len(steps) - len(m.Requests()); unused > 0 {
				t.Errorf("scripted model: %d of %d steps were not used", unused, len(steps))
			}
		})
	}
	return m
}

// Info implements [runtime.Model].
func (m *Model) Info(context.Context) runtime.ModelInfo { return m.ModelInfo }

// Generate implements [runtime.Model].
func (m *Model) Generate(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	m.mu.Lock()
	step, number := m.Otherwise, len(m.requests)+1
	if number <= len(m.steps) {
		step = m.steps[number-1]
	}
	m.requests = append(m.requests, request)
	m.mu.Unlock()

	err := Check(request)
	switch {
	case step == nil:
		err = errors.New("the script has no step for it")
	case request.Format != nil && len(request.Tools) > 0 && !m.ModelInfo.FormatWithTools:
		err = errors.New("it has both tools and a format")
	}
	if err == nil {
		return step(ctx, request, stream)
	}
	if m.t != nil {
		m.t.Errorf("scripted model: request %d: %v", number, err)
	}
	return runtime.Reply{}, &runtime.ModelError{Kind: runtime.ErrRejected, Model: m.ModelInfo.Name, Cause: err}
}

// Requests returns the requests so far.
func (m *Model) Requests() []*runtime.Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Reply is a step that gives this reply, with its text in one piece.
func Reply(reply runtime.Reply) Step {
	return func(_ context.Context, _ *runtime.Request, stream func(string)) (runtime.Reply, error) {
		if reply.Text != "" {
			stream(reply.Text)
		}
		return reply, nil
	}
}

// Say is a step that streams these chunks of text.
func Say(chunks ...string) Step {
	return func(_ context.Context, _ *runtime.Request, stream func(string)) (runtime.Reply, error) {
		for _, chunk := range chunks {
			stream(chunk)
		}
		return runtime.Reply{Text: strings.Join(chunks, "")}, nil
	}
}

// Call is a step that calls one tool.
func Call(tool, arguments string) Step {
	return Reply(runtime.Reply{Calls: []runtime.ToolCall{{Name: tool, Arguments: arguments}}})
}

// Think is a step that answers as the planner's model does.
func Think(reasoning, finalAnswer string) Step {
	text := fmt.Sprintf(`{"reasoning":%s,"final_answer":%s}`, jsonreply.Quote(reasoning), jsonreply.Quote(finalAnswer))
	return Say(strings.SplitAfter(text, " ")...)
}

// Fail is a step that fails.
func Fail(err error) Step {
	return func(context.Context, *runtime.Request, func(string)) (runtime.Reply, error) {
		return runtime.Reply{}, err
	}
}
