package service

import (
	"slices"

	"github.com/deputy/deputy/runtime"
)

// Rehearsal returns the same bot with no reach into the world. Its store is in dir, it has no
// help desk, and each tool is what stub makes of it. MCP servers are still asked for their lists of tools.
func (c Config) Rehearsal(dir string, stub func(runtime.Tool) runtime.Tool) Config {
	c.Support.HandOff = c.Support.HandOff || c.Chatwoot != nil
	c.Data, c.NATS, c.Keys, c.Chatwoot, c.Retention, c.stub = dir, NATSConfig{}, nil, nil, 0, stub
	c.Tools, c.ToolFiles = slices.Clone(c.Tools), slices.Clone(c.ToolFiles)
	for i := range c.Tools {
		c.Tools[i].HeadersEnv = nil
	}
	for i := range c.ToolFiles {
		c.ToolFiles[i].HeadersEnv = nil
	}
	return c
}
