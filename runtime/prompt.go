package runtime

import (
	"reflect"
	"slices"

	"github.com/deputy/deputy/contexts"
)

var localDate = contexts.Date(nil)

func isDate(c contexts.Context) bool { return c.Name == contexts.DateName }

// readContexts adds the agent's own contexts to those that it inherits.
func (r *run) readContexts(system string) error {
	wanted := slices.DeleteFunc(slices.Clone(r.agent.config.Contexts), func(c contexts.Context) bool {
		return c.Name != "" && slices.ContainsFunc(r.blocks, func(b contexts.Block) bool { return b.Reaches(r.stamp.Agent) && cameFrom(b, c) })
	})
	wanted = append(wanted, r.parent.contexts...)
	for _, c := range wanted {
		replaced := func(b contexts.Block) bool {
			return c.Compute != nil && b.Compute != nil && c.Name != "" && b.Name == c.Name
		}
		if c.Reaches(r.stamp.Agent) && slices.ContainsFunc(r.blocks, replaced) {
			r.blocks = slices.DeleteFunc(slices.Clone(r.blocks), replaced)
		}
	}
	if r.parent.call == nil && !slices.ContainsFunc(wanted, isDate) {
		wanted = append(wanted, localDate)
	}
	blocks, err := contexts.Resolve(r.ctx, wanted...)
	r.blocks = append(r.blocks, blocks...)
	r.own = slices.DeleteFunc(slices.Clone(r.blocks), func(b contexts.Block) bool { return !b.Reaches(r.stamp.Agent) })
	for i, block := range r.own {
		if isDate(block.Context) && r.agent.config.Model.Info(r.ctx).Guided {
			r.own[i].Volatile = false // beside a request, a small model takes today for the day that is meant
		}
	}
	if system != "" {
		r.own = append(r.own, contexts.Block{Context: contexts.Context{
			Name: "system", Text: system, Priority: contexts.PriorityDefault, Required: true,
		}})
	}
	return err
}

// cameFrom reports whether a block was read from this very context, which then need not be read again.
func cameFrom(b contexts.Block, c contexts.Context) bool {
	if b.Compute == nil || c.Compute == nil {
		return b.Name == c.Name && b.Text == c.Text && c.Compute == nil
	}
	return b.Name == c.Name && reflect.ValueOf(b.Compute) == reflect.ValueOf(c.Compute) // equal only for one closure
}
