package runtime

import (
	"cmp"
	"fmt"
	"maps"
	"sync"
)

// Limits bound a run together with its sub-agents. An agent that reaches the
// steps or the tokens makes one last call without tools, so that its work is not lost.
type Limits struct {
	// Steps is the number of model calls. It defaults to 30.
	Steps int
	// Depth is how many levels of sub-agents there may be. It defaults to 4.
	Depth int
	// Tokens is input plus output over all calls. It defaults to 5 million.
	Tokens int
}

// meter counts what one run and its sub-agents have spent.
type meter struct {
	mu     *sync.Mutex // shared by the tree
	parent *meter
	left   Limits
	usage  map[string]Usage
}

func newMeter(limits Limits, parent *meter) *meter {
	m := &meter{parent: parent, usage: map[string]Usage{}, left: Limits{
		Steps: cmp.Or(limits.Steps, 30), Depth: cmp.Or(limits.Depth, 4), Tokens: cmp.Or(limits.Tokens, 5_000_000),
	}}
	if parent == nil {
		m.mu = new(sync.Mutex)
	} else {
		m.mu, m.left.Depth = parent.mu, min(m.left.Depth, parent.left.Depth-1)
	}
	return m
}

// takeStep books a model call. If it has to be the last, it says why.
func (m *meter) takeStep() (last Stop, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	steps, tokens := m.left.Steps, m.left.Tokens
	// Each ancestor keeps one step for its own answer.
	for up, kept := m.parent, 1; up != nil; up, kept = up.parent, kept+1 {
		steps, tokens = min(steps, up.left.Steps-kept), min(tokens, up.left.Tokens)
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

func (m *meter) spent() (total Usage, byAgent map[string]Usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, usage := range m.usage {
		total = total.Add(usage)
	}
	return total, maps.Clone(m.usage)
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
