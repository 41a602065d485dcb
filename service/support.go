package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
)

// SupportConfig configures stored conversations.
type SupportConfig struct {
	// HandOff gives the bot a tool with which to pass a conversation to staff. Chatwoot turns it on too.
	HandOff bool `yaml:"hand_off"`
	// HandOffMessage is what the customer then reads.
	HandOffMessage string `yaml:"hand_off_message"`
	// These are the Fallback, Patience and Lease of [memory.Config].
	FallbackMessage string        `yaml:"fallback_message"`
	Patience        time.Duration `yaml:"patience"`
	Lease           time.Duration `yaml:"lease"`
}

// support is the part of a service that deals with conversations.
type support struct {
	admission     turnLimits
	conversations *memory.Conversations
	notes         *memory.Notes // nil unless memory is on
	chatwoot      *Chatwoot
	retention     time.Duration
	// handOffMessage is empty unless the bot may hand off.
	handOffMessage string
	// rehearsing offers the hand-off in any turn, as if its conversation were stored.
	rehearsing bool
	// drafts is the prefix of the subjects on which replies are streamed.
	drafts string
	roots  map[abilities]*runtime.Agent
	// stopped ends when Work has returned, after which no answer can be expected from this process.
	stopped context.Context
	stop    context.CancelFunc
}

// abilities are the tools that only some turns can use.
type abilities struct{ remember, handOff bool }

// openSupport also adds the user's memory to the contexts of every agent.
func (s *Service) openSupport(config Config, agents *root.Config) (err error) {
	c := config.Support
	if c.Patience < 0 || c.Lease < 0 {
		return errors.New("support: patience and lease must be positive, such as 20s")
	}
	if s.admission, err = newAdmission(config.Limits); err != nil {
		return err
	}
	settings := memory.Config{
		Queue: s.bus, Answer: s.answer, Stop: s.stopExecutions, Fallback: c.FallbackMessage, Patience: c.Patience, Lease: c.Lease,
		Concurrency: s.admission.MaxActive(), Logger: s.logger,
	}
	if config.Chatwoot != nil {
		if s.chatwoot, err = s.openChatwoot(*config.Chatwoot); err != nil {
			return fmt.Errorf("chatwoot: %w", err)
		}
		settings.Deliver = s.chatwoot.Deliver
	}
	if c.HandOff || s.chatwoot != nil {
		s.handOffMessage = cmp.Or(c.HandOffMessage, "I'm passing you to a member of our team, who will see what you have told me.")
	}
	if s.rehearsing = config.stub != nil; config.Memory {
		s.notes = memory.NewNotes(promptLog{s.bus})
		agents.Contexts = append(agents.Contexts, s.notes.Contexts()...)
	}
	s.conversations, s.retention = memory.NewConversations(settings), time.Duration(config.Retention)
	s.drafts = cmp.Or(config.NATS.Namespace, "deputy") + ".drafts."
	s.stopped, s.stop = context.WithCancel(context.Background())
	return nil
}

// buildRoots makes a root for each set of abilities, so that a model is offered no tool that cannot work.
func (s *Service) buildRoots(agents root.Config) (err error) {
	s.roots = map[abilities]*runtime.Agent{}
	for _, can := range []abilities{{}, {remember: true}, {handOff: true}, {true, true}} {
		if can.remember && s.notes == nil || can.handOff && s.handOffMessage == "" {
			continue
		}
		config := agents
		config.Tools = slices.Clone(agents.Tools)
		if can.remember {
			config.Tools = append(config.Tools, s.notes.Tools()...)
		}
		if can.handOff {
			config.Tools = append(config.Tools, s.handOffTool())
		}
		if s.roots[can], err = root.New(config); err != nil {
			return err
		}
	}
	s.root = s.roots[abilities{}]
	return nil
}

func (s *Service) rootFor(ctx context.Context) *runtime.Agent {
	return s.roots[abilities{s.notes != nil && journal.ScopeOf(ctx).User != "", s.handOffMessage != "" && (s.rehearsing || storedTurnOf(ctx) != nil)}]
}

// Work takes the queued work of every process until ctx ends, and then hands over what is unfinished.
// A process that does not call it runs only the executions that it starts, and answers no stored conversation.
func (s *Service) Work(ctx context.Context) error {
	defer s.stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.executor.Work(ctx) })
	if s.root != nil {
		group.Go(func() error { return s.conversations.Work(ctx) })
	}
	if s.retention > 0 {
		group.Go(func() error { return s.retain(ctx) })
	}
	return group.Wait()
}

// Conversations returns the stored conversations. Unlike the service's own methods, it checks neither roles nor limits.
func (s *Service) Conversations() *memory.Conversations { return s.conversations }

// Notes returns what is remembered of users, or nil if memory is off.
func (s *Service) Notes() *memory.Notes { return s.notes }

// storedTurn is a turn of a stored conversation, while it runs.
type storedTurn struct {
	memory.Turn

	mu      sync.Mutex
	handOff *memory.Takeover
}

type storedTurnKey struct{}

// storedTurnOf returns nil where the caller keeps the history.
func storedTurnOf(ctx context.Context) *storedTurn {
	turn, _ := ctx.Value(storedTurnKey{}).(*storedTurn)
	return turn
}

func (t *storedTurn) takeover() *memory.Takeover {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.handOff
}

// answer is the [memory.Config.Answer] of the service.
func (s *Service) answer(ctx context.Context, turn memory.Turn) (reply memory.Reply, failure error) {
	stored := &storedTurn{Turn: turn}
	ctx, release := s.admission.Acquire(context.WithValue(ctx, storedTurnKey{}, stored))
	defer release()
	publish := s.drafter(ctx, turn.Saw)
	for event, err := range s.converse(ctx, "turn:"+turn.ID, turn.History) {
		if failure = err; event.Kind == runtime.RunEnd {
			reply.Text, reply.Messages, reply.Run = event.Result.Text, event.Result.Messages, event.Root
		} else if event.Text != "" {
			publish(event.Text)
		}
	}
	if reply.HandOff = stored.takeover(); reply.HandOff != nil && failure != nil {
		reply.Text, failure = cmp.Or(reply.Text, s.handOffMessage), nil // the hand-off stands, whatever came after it
	} else if failure != nil {
		reply.HandOff = new(memory.Takeover)
	} else {
		reply = s.keepPromise(reply)
	}
	if reply.HandOff != nil {
		// The empty turn stands for the next one, so that a plan of this turn counts.
		plan, _, err := s.plans.Current(ctx, plans.Origin{UserTurns: append(runtime.UserTurns(turn.History), "")})
		if err != nil {
			reply.HandOff.Plan = "(It could not be read.)"
		} else if plan != nil {
			reply.HandOff.Plan = fmt.Sprintf("%.20000s", plan.Content)
		}
	}
	return reply, failure
}

// stopExecutions is the [memory.Config.Stop] of the service. It spares an execution
// that waits for a person, and one that a person has set going since the takeover began.
func (s *Service) stopExecutions(ctx context.Context, began time.Time) error {
	wakes := map[journal.Key]journal.Record{}
	for record, err := range s.bus.Read(ctx, journal.ScopeOf(ctx).Owned(executor.Stream), 0) {
		switch {
		case err != nil:
			return err
		case record.Parks(), record.Kind == executor.KindFinished:
			delete(wakes, record.Key)
		case record.Wake:
			wakes[record.Key] = record
		}
	}
	for key, wake := range wakes {
		x, err := s.executor.Get(ctx, key.ID())
		if err == nil && !x.Settled() && wake.Time.Before(began) {
			_, err = s.executor.Cancel(ctx, x.ID)
		}
		if err != nil && !errors.Is(err, journal.ErrConflict) && !errors.Is(err, journal.ErrNotFound) {
			return err
		}
	}
	return nil
}

func (s *Service) handOffTool() runtime.Tool {
	type request struct {
		Summary     string   `json:"summary" jsonschema:"For staff: what the customer wants, what has been done, and what is still open."`
		Constraints []string `json:"constraints,omitempty" jsonschema:"Every date, amount, reference and condition that the customer gave."`
	}
	const description = "Pass the conversation to a human, when the customer asks for one or you cannot help. The customer is told, and you stop."
	tool := runtime.NewTool("hand_off", description, func(ctx context.Context, in request) (string, error) {
		if strings.TrimSpace(in.Summary) == "" {
			return "", errors.New("write a summary for staff")
		}
		turn := cmp.Or(storedTurnOf(ctx), new(storedTurn))
		turn.mu.Lock()
		turn.handOff = &memory.Takeover{Summary: in.Summary, Constraints: in.Constraints}
		turn.mu.Unlock()
		runtime.Say(ctx, s.handOffMessage)
		runtime.EndTurn(ctx, runtime.StopNeedsInput)
		return "Staff have the conversation now.", nil
	})
	tool.Idempotent = true
	return tool
}
