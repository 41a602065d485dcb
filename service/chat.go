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

// Turn is an answer that has been admitted. It runs when it is ranged over, once.
// Until then, or until its context ends, it counts as active.
type Turn = iter.Seq2[runtime.Event, error]

// Chat answers a conversation whose history the caller keeps. Its system
// messages become a context of every agent, below the operator's contexts.
func (s *Service) Chat(ctx context.Context, history ...runtime.Message) (Turn, error) {
	if err := s.check(history); err != nil {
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
	return s.admission.Admit(withoutOperator(ctx), func(ctx context.Context) Turn { return s.bot.Reply(ctx, history) })
}

// WithRequestKey gives [Service.Chat] the key that a client sends again with each retry, which then gets the same answer.
func WithRequestKey(ctx context.Context, key string) context.Context {
	if key == "" {
		return ctx
	}
	turn := runtime.TurnOf(ctx)
	turn.ID, turn.Caller = "request:"+key, journal.Scope{}
	return runtime.WithTurn(ctx, turn)
}

// Plain asks the model alone, with no tools, contexts or stored state. Chat front ends use it for titles.
func (s *Service) Plain(ctx context.Context, history ...runtime.Message) (Turn, error) {
	if err := s.check(history); err != nil {
		return nil, err
	}
	return s.admission.Admit(withoutOperator(ctx), func(ctx context.Context) Turn { return s.plain.Stream(ctx, history...) })
}

func (s *Service) check(history []runtime.Message) error {
	answerable := slices.ContainsFunc(history, func(m runtime.Message) bool {
		return m.Role == runtime.RoleUser && (m.HasAttachments() || strings.TrimSpace(m.Text) != "")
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
