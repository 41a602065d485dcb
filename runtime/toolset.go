package runtime

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// Toolset chooses tools for a run. It is asked before each of the run's steps, and can read
// the caller's [TurnOf] and the [History] so far. Its error ends the run.
type Toolset func(ctx context.Context) ([]Tool, error)

// with returns the agent with more tools.
func (a *Agent) with(tools []Tool) (*Agent, error) {
	wider := *a
	wider.tools, wider.specs = make(map[string]*Tool, len(a.tools)+len(tools)), slices.Clip(a.specs)
	maps.Copy(wider.tools, a.tools)
	for _, tool := range tools {
		if err := tool.Check(); err != nil {
			return nil, err
		}
		name := portableName(tool.Name)
		for stem, n := name[:min(len(name), 58)], 2; wider.tools[name] != nil; n++ {
			if wider.tools[name].Name == tool.Name {
				return nil, fmt.Errorf("two tools are named %q", tool.Name)
			}
			name = fmt.Sprintf("%s_%d", stem, n)
		}
		wider.tools[name] = &tool
		wider.specs = append(wider.specs, ToolSpec{Name: name, Description: tool.Description, Parameters: tool.Offered().JSON()})
	}
	return &wider, nil
}

// chooseTools gives the run what its toolsets offer now.
func (r *run) chooseTools() error {
	var chosen []Tool
	for _, toolset := range r.configured.config.Toolsets {
		tools, err := toolset(r.ctx)
		if err != nil {
			return fmt.Errorf("choose the tools of agent %q: %w", r.stamp.Agent, err)
		}
		chosen = append(chosen, tools...)
	}
	if r.agent = r.configured; len(chosen) == 0 {
		return nil
	}
	agent, err := r.configured.with(chosen)
	if err != nil {
		return fmt.Errorf("agent %q: %w", r.stamp.Agent, err)
	}
	r.agent = agent
	return nil
}
