package runtime

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"sync"
)

// Limits bound a run together with its sub-agents. An agent that reaches the steps or the tokens makes
// one last call without tools, so that its work is not lost. Those that are set also bound its executions.
type Limits struct {
	// Steps is the number of model calls. It defaults to 30.
	Steps int `json:"steps,omitzero"`
	// Depth is how many levels of sub-agents there may be. It defaults to 4.
	Depth int `json:"depth,omitzero"`
	// Tokens is input plus output over all calls. It defaults to 5 million.
	Tokens int `json:"tokens,omitzero"`
}

func (l Limits) or(fallback Limits) Limits {
	return Limits{cmp.Or(l.Steps, fallback.Steps), cmp.Or(l.Depth, fallback.Depth), cmp.Or(l.Tokens, fallback.Tokens)}
}

var (
	defaultLimits = Limits{Steps: 30, Depth: 4, Tokens: 5_000_000}
	noLimits      = Limits{math.MaxInt, math.MaxInt, math.MaxInt}
)

// meter counts what one run and its sub-agents have spent, or all the runs under [WithTurn].
type meter struct {
	mu        *sync.Mutex // shared by the tree
	parent    *meter
	set, left Limits
	reserved  int // steps kept for the run's own answer
	usage     map[string]Usage
}

func newMeter(limits Limits, parent *meter) *meter {
	m := &meter{parent: parent, set: limits, left: limits.or(defaultLimits), reserved: 1, usage: map[string]Usage{}}
	if parent == nil {
		m.mu = new(sync.Mutex)
	} else {
		m.mu, m.left.Depth = parent.mu, min(m.left.Depth, parent.left.Depth-1)
	}
	return m
}

func newTurnMeter(turn Turn) *meter {
	m := &meter{mu: new(sync.Mutex), set: turn.Limits, left: turn.Limits.or(noLimits), usage: map[string]Usage{}}
	maps.Copy(m.usage, turn.Usage)
	return m
}

// takeStep books a model call. If it has to be the last, it says why.
func (m *meter) takeStep() (last Stop, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	steps, tokens, reserved := m.left.Steps, m.left.Tokens, 0
	for up := m.parent; up != nil; up = up.parent {
		reserved += up.reserved
		steps, tokens = min(steps, up.left.Steps-reserved), min(tokens, up.left.Tokens)
	}
	switch {
	case m.left.Depth < 0:
		return "", fmt.Errorf("%w: sub-agents are nested too deeply", ErrLimit)
	case steps <= 0:
		return "", fmt.Errorf("%w: no steps are left", ErrLimit)
	case tokens <= 0 && len(m.usage) == 0:
		return "", fmt.Errorf("%w: no tokens are left", ErrLimit)
	case tokens <= 0:
		last = StopTokenLimit
	case steps == 1:
		last = StopStepLimit
	}
	for up := m; up != nil; up = up.parent {
		up.left.Steps--
	}
	return last, nil
}

func (m *meter) spend(agent string, usage Usage, tokens int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for up := m; up != nil; up = up.parent {
		up.left.Tokens -= tokens
		up.usage[agent] = up.usage[agent].Add(usage)
	}
}

// charge leaves each run the step for its own answer.
func (m *meter) charge(byAgent map[string]Usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for agent, usage := range byAgent {
		for up, reserved := m, 0; up != nil; up = up.parent {
			if reserved += up.reserved; up.set.Steps != 0 {
				up.left.Steps = max(up.left.Steps-usage.Calls, min(up.left.Steps, reserved))
			}
			if up.set.Tokens != 0 {
				up.left.Tokens -= usage.Input + usage.Output
			}
			up.usage[agent] = up.usage[agent].Add(usage)
		}
	}
}

func (m *meter) spent() (total Usage, byAgent map[string]Usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, usage := range m.usage {
		total = total.Add(usage)
	}
	return total, maps.Clone(m.usage)
}

// standing returns the Limits and Usage of a [Turn].
func (m *meter) standing() (left Limits, usage map[string]Usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	tighten := func(limit *int, set, room int) {
		if room = cmp.Or(room, -1); set != 0 {
			*limit = min(cmp.Or(*limit, room), room)
		}
	}
	for up, reserved := m, 0; up != nil; up = up.parent {
		reserved, usage = reserved+up.reserved, up.usage
		tighten(&left.Steps, up.set.Steps, up.left.Steps-reserved)
		tighten(&left.Tokens, up.set.Tokens, up.left.Tokens)
		tighten(&left.Depth, up.set.Depth, m.left.Depth)
	}
	return left, maps.Clone(usage)
}

// checkTokens refuses a call that is no step once the tokens are spent.
func (m *meter) checkTokens() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for up := m; up != nil; up = up.parent {
		if up.left.Tokens <= 0 {
			return fmt.Errorf("%w: no tokens are left", ErrLimit)
		}
	}
	return nil
}
