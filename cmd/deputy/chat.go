package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service"
)

const (
	maxLineBytes     = 8 << 20
	recalledMessages = 10
)

type chatCommand struct {
	flags
	Conversation string `placeholder:"ID" help:"Resume the stored conversation with this id, or begin it."`
	User         string `placeholder:"ID" help:"Talk as this user, which memory and bound parameters need."`
}

func (c *chatCommand) Run(ctx context.Context, term console) error {
	config, err := c.config(term)
	if err != nil {
		return err
	}
	config.Keys, config.Chatwoot = nil, nil
	config.Support.FallbackMessage = "(No answer.)"
	if !c.Verbose {
		config.Go.Logger = slog.New(slog.NewTextHandler(term.err, &slog.HandlerOptions{Level: slog.LevelError}))
	}
	return c.withService(ctx, term, config, func(svc *service.Service) error {
		if config.Model.Name == "" && !c.Local && c.LocalModel == "" {
			return service.ErrNoModel
		}
		id := cmp.Or(c.Conversation, strings.ToLower(rand.Text()[:10]))
		ctx := journal.WithScope(ctx, journal.Scope{User: c.User, Conversation: id})
		earlier, err := svc.Conversation(ctx)
		if err != nil && !errors.Is(err, journal.ErrNotFound) {
			return err
		}
		for _, entry := range earlier.Entries[max(len(earlier.Entries)-recalledMessages, 0):] {
			if entry.Role != runtime.RoleTool && entry.Text != "" {
				fmt.Fprintf(term.err, "%s: %s\n", entry.Role, printable(entry.Text))
			}
		}
		fmt.Fprintf(term.err, "To resume this chat, pass --conversation %s\n", oneLine(id))
		return svc.Conversations().Attend(ctx, func() error {
			return converse(ctx, term, func(line string) error { return exchange(ctx, term, svc, line) })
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

// exchange sends a message and writes its answer as it arrives.
func exchange(ctx context.Context, term console, svc *service.Service, text string) error {
	lineOpen := false
	outcome, err := svc.Send(ctx, memory.Post{Text: text}, func(draft service.Draft) {
		if draft.Reset {
			fmt.Fprintln(term.out, " [withdrawn]")
		}
		if draft.Text != "" || draft.Reset {
			fmt.Fprint(term.out, printable(draft.Text))
			lineOpen = draft.Text != "" && !strings.HasSuffix(draft.Text, "\n")
		}
	})
	if lineOpen {
		fmt.Fprintln(term.out)
	}
	if err != nil || outcome.Status == memory.Answered && !outcome.HandedOff {
		return err
	}
	conversation, err := svc.Conversation(ctx)
	if takeover := conversation.Takeover; takeover != nil && takeover.Failed {
		return errors.New(takeover.Summary) // the next message has the bot try again
	}
	fmt.Fprintln(term.err, "Staff have this conversation. Your messages are stored for them.")
	return err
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
