package service

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// Turn is an answer that has been admitted. It runs when it is ranged over.
type Turn = iter.Seq2[runtime.Event, error]

// Chat answers a conversation whose history the caller keeps. Its system
// messages become a context of every agent, below the operator's contexts.
func (s *Service) Chat(ctx context.Context, history ...runtime.Message) (Turn, error) {
	if err := s.admit(history); err != nil {
		return nil, err
	}
	var system []string
	for _, m := range history {
		if isSystem(m) {
			system = append(system, m.Text)
		}
	}
	if len(system) > 0 {
		history = slices.DeleteFunc(slices.Clone(history), isSystem)
		ctx = runtime.WithContexts(ctx, contexts.Context{Name: "client", Text: strings.Join(system, "\n\n"), Priority: s.clientPriority})
	}
	var id string
	if key, _ := ctx.Value(requestKey{}).(string); key != "" && journal.ScopeOf(ctx).Conversation == "" {
		id = "request:" + key
	}
	return s.attempt(withoutOperator(ctx), id, history), nil
}

// Plain asks the model alone, with no tools, contexts or stored state. Chat front ends use it for titles.
func (s *Service) Plain(ctx context.Context, history ...runtime.Message) (Turn, error) {
	if err := s.admit(history); err != nil {
		return nil, err
	}
	return s.plain.Stream(withoutOperator(ctx), history...), nil
}

func (s *Service) admit(history []runtime.Message) error {
	answerable := slices.ContainsFunc(history, func(m runtime.Message) bool {
		return m.Role == runtime.RoleUser && (len(m.Images) > 0 || strings.TrimSpace(m.Text) != "")
	})
	switch {
	case !answerable:
		return fmt.Errorf("%w: messages must hold a user message that is not empty", runtime.ErrInvalid)
	case s.root == nil:
		return ErrNoModel
	}
	return nil
}

func isSystem(m runtime.Message) bool { return m.Role == runtime.RoleSystem }

// withoutOperator keeps an operator's reach from the tools that a model calls.
func withoutOperator(ctx context.Context) context.Context {
	scope := journal.ScopeOf(ctx)
	scope.Operator = false
	return journal.WithScope(ctx, scope)
}
