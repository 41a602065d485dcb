package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service"
)

const maxLineBytes = 8 << 20

type chatCommand struct {
	flags
}

func (c *chatCommand) Run(ctx context.Context, term console) error {
	config, err := c.config(term)
	if err != nil {
		return err
	}
	config.Keys = nil
	return c.withService(ctx, term, config, func(svc *service.Service) error {
		if svc.Planner() == nil {
			return service.ErrNoModel
		}
		ctx := journal.WithScope(ctx, journal.Scope{Conversation: rand.Text()})
		var history []runtime.Message
		return converse(ctx, term, func(line string) error {
			history = append(history, runtime.User(line))
			turn, err := svc.Chat(ctx, history...)
			if err != nil {
				return err
			}
			result, err := printTurn(term, turn)
			history = append(history, result.Messages...)
			return err
		})
	})
}

// converse answers each line until the input or ctx ends. A failed turn is
// reported and the talk goes on, but if it was the last, the command fails.
func converse(ctx context.Context, term console, answer func(line string) error) error {
	scanner, lines := bufio.NewScanner(term.in), make(chan string)
	scanner.Buffer(nil, maxLineBytes)
	go func() {
		defer close(lines)
		for scanner.Scan() {
			lines <- scanner.Text()
		}
	}()
	fmt.Fprintln(term.err, "Type a message. Ctrl-D ends the chat.")
	for failed := false; ; {
		fmt.Fprint(term.err, "> ")
		select {
		case <-ctx.Done():
			return nil
		case line, more := <-lines:
			switch {
			case !more && failed:
				return errors.New("the last message was not answered")
			case !more:
				fmt.Fprintln(term.err)
				return scanner.Err()
			case strings.TrimSpace(line) == "":
				continue
			}
			err := answer(line)
			if failed = err != nil && ctx.Err() == nil; failed {
				term.complain(err)
			}
		}
	}
}

// printTurn writes an answer as it arrives.
func printTurn(term console, turn service.Turn) (*runtime.Result, error) {
	result, lineOpen := &runtime.Result{}, false
	defer func() {
		if lineOpen {
			fmt.Fprintln(term.out)
		}
	}()
	for event, err := range turn {
		if err != nil {
			return result, err
		}
		if event.Result != nil {
			result = event.Result
		}
		if event.Text != "" {
			if _, err := io.WriteString(term.out, printable(event.Text)); err != nil {
				return result, err
			}
			lineOpen = !strings.HasSuffix(event.Text, "\n")
		}
	}
	return result, nil
}
