package service

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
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
	var id string
	if key, _ := ctx.Value(requestKey{}).(string); key != "" && journal.ScopeOf(ctx).Conversation == "" {
		id = "request:" + key
	}
	return s.admission.Admit(withoutOperator(ctx), func(ctx context.Context) Turn { return s.converse(ctx, id, history) })
}

// converse is [Service.attempt] with what carries over between the turns of a conversation.
func (s *Service) converse(ctx context.Context, id string, history []runtime.Message) Turn {
	if journal.ScopeOf(ctx).Conversation == "" {
		return s.attempt(ctx, id, history)
	}
	return func(yield func(runtime.Event, error) bool) {
		a, err := s.openAgenda(ctx, id, history)
		switch {
		case err != nil && a.stored != nil:
			yield(runtime.Event{}, err)
			return
		case err != nil: // where the caller keeps the history, chat goes on without the store
			s.logger.WarnContext(ctx, "could not read the conversation's executions", "error", err)
		case a.idle():
			return
		}
		for event, err := range s.attempt(a.brief(ctx), id, history) {
			if event.Kind == runtime.RunEnd && event.Err == nil {
				closing := event
				closing.Kind, closing.Result = runtime.TextDelta, nil
				if event.Result, closing.Text = s.closeTurn(ctx, a, *event.Result); closing.Text != "" && !yield(closing, nil) {
					return
				}
			}
			if !yield(event, err) {
				return
			}
		}
	}
}

// closeTurn keeps the answer even if what goes with it cannot be stored.
func (s *Service) closeTurn(ctx context.Context, a *agenda, answer runtime.Result) (_ *runtime.Result, added string) {
	result, added, err := a.conclude(ctx, answer)
	if s.notes != nil && s.bus.Connected() && memory.Proceed(ctx) == nil {
		err = errors.Join(err, s.notes.Record(ctx, append(slices.Clip(a.history), runtime.Assistant(result.Text))))
	}
	if err != nil {
		s.logger.WarnContext(ctx, "could not store all of a turn's notes", "error", err)
	}
	return result, added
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
