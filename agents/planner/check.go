package planner

import (
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/runtime"
)

const (
	maxIDBytes    = 128
	maxFlawsNamed = 20
)

// Check refuses a graph that could not run: no steps or too many, duplicate
// ids, unknown dependencies or tools, a cycle, a reference to a step that is
// not a dependency (direct or not), or parameters that do not fit their tool.
// The error names the steps. Finished lists steps outside the graph that it may depend on.
func (g Graph) Check(tools []runtime.Tool, finished ...string) error {
	if len(g.Steps) == 0 {
		return fmt.Errorf("%w: it has no steps", ErrInvalidGraph)
	} else if len(g.Steps) > maxSteps {
		return fmt.Errorf("%w: it has %d steps, and the limit is %d", ErrInvalidGraph, len(g.Steps), maxSteps)
	}
	c := checker{steps: g.Explicit(), tools: tools, index: map[string]int{}, schemas: map[string]*runtime.Schema{}}
	for _, id := range finished {
		c.index[id] = outside
	}
	c.checkIDs()
	if len(c.flaws) == 0 {
		c.sort()
	}
	sound := len(c.flaws) == 0
	for i, step := range c.steps {
		c.checkCall(step)
		if sound {
			c.checkReferences(i)
		}
	}
	if len(c.flaws) == 0 {
		return nil
	} else if more := len(c.flaws) - maxFlawsNamed; more > 0 {
		c.flaws = append(c.flaws[:maxFlawsNamed], fmt.Sprintf("and %d more", more))
	}
	return fmt.Errorf("%w: %s", ErrInvalidGraph, strings.Join(c.flaws, "; "))
}

// outside is the index of a finished step.
const outside = -1

type checker struct {
	steps     []Step
	tools     []runtime.Tool
	index     map[string]int
	order     []int     // dependencies first
	ancestors []big.Int // a bit set for each step, made on first use
	schemas   map[string]*runtime.Schema
	flaws     []string
}

func (c *checker) flaw(step Step, format string, args ...any) {
	c.flaws = append(c.flaws, fmt.Sprintf("step %.128q ", step.ID)+fmt.Sprintf(format, args...))
}

func (c *checker) checkIDs() {
	for i, step := range c.steps {
		if earlier, seen := c.index[step.ID]; strings.TrimSpace(step.ID) == "" || len(step.ID) > maxIDBytes {
			c.flaw(step, "(number %d) needs an id of 1 to %d bytes", i+1, maxIDBytes)
		} else if seen && earlier != outside {
			c.flaw(step, "is a duplicate id")
		}
		c.index[step.ID] = i
	}
	for _, step := range c.steps {
		for _, id := range step.DependsOn {
			if _, known := c.index[id]; !known {
				c.flaw(step, "depends on the unknown step %.128q", id)
			}
		}
	}
}

// sort orders the steps by a depth-first walk, which ends at the first cycle.
func (c *checker) sort() {
	entered, left := make([]bool, len(c.steps)), make([]bool, len(c.steps))
	var path []string
	var visit func(i int) bool
	visit = func(i int) bool {
		if i == outside || left[i] {
			return true
		}
		step := c.steps[i]
		if path = append(path, step.ID); entered[i] {
			c.flaw(step, "is in a cycle: %.500s", strings.Join(path[slices.Index(path, step.ID):], " needs "))
			return false
		}
		entered[i] = true
		for _, id := range step.DependsOn {
			if !visit(c.index[id]) {
				return false
			}
		}
		path, left[i], c.order = path[:len(path)-1], true, append(c.order, i)
		return true
	}
	for i := 0; i < len(c.steps) && visit(i); i++ {
		path = path[:0]
	}
}

func (c *checker) checkReferences(i int) {
	step := c.steps[i]
	for _, id := range references(step.Params) {
		j, known := c.index[id]
		if !known {
			c.flaw(step, "refers to the unknown step %.128q (write $${ for a literal ${)", id)
		} else if j != outside && !slices.Contains(step.DependsOn, id) && !c.descends(i, j) {
			c.flaw(step, "refers to %q, which is not one of its dependencies", id)
		}
	}
}

func (c *checker) descends(step, from int) bool {
	if c.ancestors == nil {
		c.ancestors = make([]big.Int, len(c.steps))
		for _, i := range c.order {
			for _, id := range c.steps[i].DependsOn {
				if j, set := c.index[id], &c.ancestors[i]; j != outside {
					set.SetBit(set.Or(set, &c.ancestors[j]), j, 1)
				}
			}
		}
	}
	return c.ancestors[step].Bit(from) == 1
}

// checkCall leaves out the parameters that hold a reference or are bound: they are checked when the step runs.
func (c *checker) checkCall(step Step) {
	found := slices.IndexFunc(c.tools, func(t runtime.Tool) bool { return t.Name == step.Tool })
	switch {
	case step.Tool == "" && strings.TrimSpace(step.Description) == "":
		c.flaw(step, "has neither a tool nor a description")
	case step.Tool == "":
	case found < 0:
		c.flaw(step, "names the unknown tool %.128q", step.Tool)
	case step.Params == nil:
	case step.Params.Kind() != '{' || !step.Params.IsValid():
		c.flaw(step, "has params that are not a JSON object")
	default:
		tool := c.tools[found]
		later := slices.Sorted(maps.Keys(tool.Bind))
		literal := slices.DeleteFunc(jsonreply.Members(step.Params), func(m jsonreply.Member) bool {
			hopeless := isText(m.Value) && !isSum(m.Value) && wantsNumber(tool.Parameters, m)
			if len(references(m.Value)) > 0 && !hopeless {
				later = append(later, m.Name)
			}
			return slices.Contains(later, m.Name)
		})
		key := fmt.Sprintf("%q%q", tool.Name, later)
		if c.schemas[key] == nil {
			c.schemas[key] = tool.Parameters.Without(later...)
		}
		if _, err := c.schemas[key].Check(jsonreply.Join('{', literal)); err != nil {
			c.flaw(step, "has params that do not fit %s: %v", tool.Name, err)
		}
	}
}
