package service

import (
	"context"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/service/internal/catalog"
)

type (
	// ToolConfig is a tool that posts its arguments to a URL.
	ToolConfig = catalog.ToolConfig
	// ToolFileConfig makes HTTP tools of a JSON array of tool definitions in OpenAI's format.
	ToolFileConfig = catalog.ToolFileConfig
	// MCPServerConfig is an MCP server whose tools join the catalog.
	MCPServerConfig = catalog.MCPServerConfig
	// ToolRules say how a tool may be called. What is left out keeps its default.
	ToolRules = catalog.ToolRules
	// ToolSchema is a JSON Schema that can be read from YAML.
	ToolSchema = catalog.ToolSchema
)

func (s *Service) openCatalog(ctx context.Context, config Config) (*catalog.Catalog, error) {
	reserved := []string{"plan", "update_step", executor.ToolName}
	if config.Memory {
		reserved = append(reserved, "remember", "forget", "write_scratchpad")
	}
	if config.Support.HandOff || config.Chatwoot != nil {
		reserved = append(reserved, "hand_off")
	}
	opened, err := catalog.Open(ctx, catalog.Config{
		Tools: config.Tools, Files: config.ToolFiles, Servers: config.MCPServers, Go: config.Go.Tools,
		Reserved: reserved, Stub: config.stub, Logger: s.logger,
	})
	if err == nil {
		s.addHealthCheck("mcp", opened.Healthy)
	}
	return opened, err
}
