package main

import (
	"context"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/server"
	"github.com/deputy/deputy/service"
)

type mcpCommand struct {
	flags
	ownerFlags
}

func (c *mcpCommand) Run(ctx context.Context, term console) error {
	config, err := c.config(term)
	if err != nil {
		return err
	}
	config.Keys = nil
	return c.withService(ctx, term, config, func(svc *service.Service) error {
		err := server.MCP(svc).Run(journal.WithScope(ctx, c.scope()), &mcp.StdioTransport{})
		if errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	})
}
