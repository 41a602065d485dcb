package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/deputy/deputy/eval"
	"github.com/deputy/deputy/service"
)

type evalCommand struct {
	flags
	Files    []string `arg:"" name:"file" help:"Cases, as a YAML list or JSON Lines."`
	Repeat   int      `default:"1" placeholder:"N" help:"Run each case this often. It must pass every time."`
	Parallel int      `default:"1" placeholder:"N" help:"Run this many turns at once."`
	JSON     bool     `name:"json" help:"Print the report as JSON."`
	JUnit    string   `name:"junit" placeholder:"FILE" help:"Also write the report as JUnit XML."`
}

func (c *evalCommand) Run(ctx context.Context, term console) error {
	if c.Repeat < 1 || c.Parallel < 1 {
		return exitError{errors.New("--repeat and --parallel must be 1 or more"), 2}
	}
	config, err := c.config(term)
	if err != nil {
		return err
	}
	var cases []eval.Case
	for _, path := range c.Files {
		loaded, err := eval.Load(path)
		if err != nil {
			return err
		}
		cases = append(cases, loaded...)
	}
	junit := io.Discard
	if c.JUnit != "" {
		file, err := os.Create(c.JUnit) // now, so that a bad path wastes no run
		if err != nil {
			return err
		}
		defer file.Close()
		junit = file
	}
	return c.withModel(ctx, term, config, func(config service.Config) error {
		outcome, err := eval.Run(ctx, config, cases, eval.Options{Repeat: c.Repeat, Parallel: c.Parallel, Progress: term.err})
		if err != nil {
			return err
		}
		if err = cmp.Or(report(term, c.JSON, outcome, outcome.String()), outcome.WriteJUnit(junit)); err == nil && outcome.Failed > 0 {
			err = fmt.Errorf("%d of %d cases failed", outcome.Failed, len(cases))
		}
		return err
	})
}
