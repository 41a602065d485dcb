// Package catalog gathers a service's tools from its config file, its MCP servers and Go, and keeps the list current.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/deputy/deputy/runtime"
)

// Config says where the tools come from.
type Config struct {
	Tools   []ToolConfig
	Files   []ToolFileConfig
	Servers []MCPServerConfig
	Go      []runtime.Tool
	// Reserved are the names of the tools that agents have besides these.
	Reserved []string
	// Stub, if set, replaces each tool.
	Stub   func(runtime.Tool) runtime.Tool
	Logger *slog.Logger
}

// Catalog is safe for concurrent use.
type Catalog struct {
	config  Config
	http    []runtime.Tool
	servers []*server

	mu      sync.Mutex
	tools   []runtime.Tool
	leftOut error
	// owners keeps a name for the server that had it first, so that an approved call never goes to another.
	owners map[string]*server
}

// Open refuses a mistake in the config, but goes on without a server that is down. The context bounds only that.
func Open(ctx context.Context, config Config) (*Catalog, error) {
	c := &Catalog{config: config, owners: map[string]*server{}}
	err := c.load()
	if err == nil {
		err = c.connect(ctx)
	}
	if err == nil {
		c.poll(ctx)
		err = c.gather()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Catalog) load() error {
	for i, configured := range c.config.Tools {
		if configured.Name == "" {
			return fmt.Errorf("tool %d needs a name", i+1)
		}
		tool, err := configured.build()
		if err != nil {
			return err
		}
		c.http = append(c.http, tool)
	}
	for _, file := range c.config.Files {
		loaded, err := file.load(c.config.Logger)
		if err != nil {
			return err
		}
		c.http = append(c.http, loaded...)
	}
	for _, tool := range slices.Concat(c.http, c.config.Go) {
		if err := tool.Check(); err != nil {
			return err
		}
		c.owners[tool.Name] = nil
	}
	return nil
}

func (c *Catalog) connect(ctx context.Context) error {
	servers, failures := make([]*server, len(c.config.Servers)), make([]error, len(c.config.Servers))
	var connecting sync.WaitGroup
	for i, config := range c.config.Servers {
		connecting.Go(func() { servers[i], failures[i] = connect(ctx, config, c.config.Logger) })
	}
	connecting.Wait()
	c.servers = slices.DeleteFunc(servers, func(s *server) bool { return s == nil })
	return errors.Join(failures...)
}

// Tools is a [runtime.Toolset] of the whole catalog as it is now. It never waits for a server, and never fails.
func (c *Catalog) Tools(ctx context.Context) ([]runtime.Tool, error) {
	tools, _ := c.current(ctx)
	return tools, nil
}

// Healthy reports whether every MCP server is up, with all its tools on offer.
func (c *Catalog) Healthy(ctx context.Context) bool {
	_, complete := c.current(ctx)
	return complete && !slices.ContainsFunc(c.servers, func(s *server) bool { return !s.Up() })
}

func (c *Catalog) current(ctx context.Context) (_ []runtime.Tool, complete bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.poll(ctx) {
		if c.leftOut = c.gather(); c.leftOut != nil {
			c.config.Logger.Error("tools were left out", "reason", c.leftOut)
		}
	}
	return slices.Clip(c.tools), c.leftOut == nil
}

// Empty reports whether there are no tools, and no server that might bring some.
func (c *Catalog) Empty() bool { return len(c.http)+len(c.config.Go)+len(c.servers) == 0 }

// Close disconnects from the MCP servers, and stops those that it started.
func (c *Catalog) Close() {
	var closing sync.WaitGroup
	for _, s := range c.servers {
		closing.Go(s.Close)
	}
	closing.Wait()
}

func (c *Catalog) poll(ctx context.Context) (changed bool) {
	for _, s := range c.servers {
		changed = s.poll(ctx) || changed
	}
	return changed
}

// gather lists all the tools that can be offered. Its error says why the others cannot.
func (c *Catalog) gather() error {
	var flaws []error
	seen := map[string]bool{}
	c.tools = nil
	add := func(from *server, offered []runtime.Tool) {
		for _, tool := range offered {
			if owner, owned := c.owners[tool.Name]; seen[tool.Name] || owned && owner != from || slices.Contains(c.config.Reserved, tool.Name) {
				flaws = append(flaws, fmt.Errorf("two tools are named %q: rename one, or give its MCP server a prefix", tool.Name))
				continue
			} else if from != nil {
				if err := checkTool(tool); err != nil {
					flaws = append(flaws, fmt.Errorf("MCP server %q: %w", from.config.Name, err))
					continue
				}
			}
			if seen[tool.Name], c.owners[tool.Name] = true, from; c.config.Stub != nil {
				tool = c.config.Stub(tool)
			}
			c.tools = append(c.tools, tool)
		}
	}
	add(nil, c.http)
	for _, s := range c.servers {
		offered, err := s.offer()
		flaws = append(flaws, err)
		add(s, offered)
	}
	add(nil, c.config.Go)
	return errors.Join(flaws...)
}
