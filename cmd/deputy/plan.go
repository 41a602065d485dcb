package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/deputy/deputy/internal/textfile"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service"
)

type planCommand struct {
	flags
	History       string   `placeholder:"FILE" help:"The conversation, as OpenAI messages: a JSON array, an object with messages, or JSON Lines. - is standard input."`
	HistoryTokens int      `placeholder:"N" help:"Cut the conversation to about this many tokens."`
	Task          []string `arg:"" help:"What to plan."`
}

func (c *planCommand) Run(ctx context.Context, term console) error {
	config, err := c.config(term)
	if err != nil {
		return err
	}
	history, err := c.readHistory(term)
	if err != nil {
		return err
	}
	config.Limits.HistoryTokens = cmp.Or(c.HistoryTokens, config.Limits.HistoryTokens)
	return c.withModel(ctx, term, config, func(config service.Config) error {
		planner, err := service.NewPlanner(config)
		if err != nil {
			return err
		}
		result, err := printTurn(term, planner.Stream(ctx, strings.Join(c.Task, " "), history...))
		if result.Stop == runtime.StopNeedsInput {
			return exitError{errors.New("the planner asked a question instead: answer it in the task or the history"), 3}
		}
		return err
	})
}

func (c *planCommand) readHistory(term console) ([]runtime.Message, error) {
	var text []byte
	var err error
	name := c.History
	switch name {
	case "":
		return nil, nil
	case "-":
		name = "standard input"
		text, err = textfile.From(term.in, name)
	default:
		text, err = textfile.Read(name)
	}
	if err != nil {
		return nil, err
	}
	history, err := runtime.ParseHistory(text)
	if err != nil {
		return nil, fmt.Errorf("%s, %w", name, err)
	}
	return history, nil
}
