package main

import (
	"context"
	"fmt"

	"github.com/deputy/deputy/service"
)

type backupCommand struct {
	flags
	File string `arg:"" help:"The file to create."`
}

func (c *backupCommand) Run(ctx context.Context, term console) error {
	return c.withStore(ctx, term, func(svc *service.Service) error {
		records, err := svc.Backup(ctx, c.File)
		if err == nil {
			fmt.Fprintf(term.err, "Wrote %d records to %s.\n", records, c.File)
		}
		return err
	})
}

type restoreCommand struct {
	flags
	File string `arg:"" help:"A file that deputy backup wrote."`
}

func (c *restoreCommand) Run(ctx context.Context, term console) error {
	return c.withStore(ctx, term, func(svc *service.Service) error {
		added, err := svc.Restore(ctx, c.File)
		if err == nil {
			fmt.Fprintf(term.err, "Added %d records from %s.\n", added, c.File)
		}
		return err
	})
}
