// Eval measures what history injection is for: how many of a user's facts reach
// the plan when the planner sees the conversation, and when it gets only the task that the root wrote.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/internal/localmodel"
	"github.com/deputy/deputy/internal/textfile"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
)

const request = "Make me a plan for all of this, with the details that I gave you."

type conversation struct {
	Messages []runtime.Message `json:"messages"`
	Facts    []struct {
		Value string `json:"value"`
		// Final is false for a fact that the user later replaced.
		Final *bool `json:"final"`
	} `json:"facts"`
}

// score counts the final facts, and those that a plan holds word for word.
func (c conversation) score(plan string) (found, all int) {
	for _, fact := range c.Facts {
		if fact.Final == nil || *fact.Final {
			if all++; strings.Contains(strings.ToLower(plan), strings.ToLower(fact.Value)) {
				found++
			}
		}
	}
	return found, all
}

func main() {
	log.SetFlags(0)
	path := flag.String("conversations", "../../shared/corpus/conversations/conversations.jsonl", "JSON Lines of {messages, facts: [{value}]}")
	count := flag.Int("n", 30, "how many conversations to score")
	name := flag.String("model", "", "provider/model; by default a local one is started")
	baseURL := flag.String("base-url", "", "where the provider is")
	flag.Parse()
	if err := evaluate(context.Background(), *path, *count, models.Config{Name: *name, BaseURL: *baseURL}); err != nil {
		log.Fatal(err)
	}
}

func evaluate(ctx context.Context, path string, count int, config models.Config) error {
	conversations, err := read(path)
	if err != nil {
		return err
	}
	if config.Name == "" {
		local, err := localmodel.Start(ctx, localmodel.Config{Progress: os.Stderr})
		if err != nil {
			return err
		}
		defer local.Close()
		config = models.Config{Name: local.Model, BaseURL: local.BaseURL, ContextWindow: local.ContextWindow}
	}
	model, err := models.New(config)
	if err != nil {
		return err
	}
	settings := runtime.Settings{MaxOutputTokens: 700}
	assistant, err := root.New(root.Config{Model: model, Settings: settings})
	if err != nil {
		return err
	}
	specialist, err := planner.New(planner.Config{Model: model, Settings: settings})
	if err != nil {
		return err
	}

	var scored, undelegated, facts int
	var found, failed [2]int // with the history, and without
	for _, c := range conversations {
		history := slices.Concat(c.Messages, []runtime.Message{runtime.User(request)})
		task, err := delegatedTask(ctx, assistant, history)
		if err != nil {
			return err
		} else if task == "" {
			undelegated++
			continue
		}
		for i, seen := range [2][]runtime.Message{history, nil} {
			outcome, err := specialist.Plan(ctx, task, seen...)
			if err != nil {
				log.Print(err)
				failed[i]++ // and it scores nothing
			}
			n, _ := c.score(outcome.Text)
			found[i] += n
		}
		_, all := c.score("")
		facts, scored = facts+all, scored+1
		log.Printf("%d/%d: %d and %d of %d facts so far", scored, count, found[0], found[1], facts)
		if scored == count {
			break
		}
	}
	if facts == 0 {
		return fmt.Errorf("nothing to score: %d conversations, of which the root did not delegate in %d", len(conversations), undelegated)
	}
	fmt.Printf("%s, %d conversations, %d facts (the root did not delegate in %d more)\n", config.Name, scored, facts, undelegated)
	for i, label := range [2]string{"with injection", "task alone"} {
		fmt.Printf("%s: %.1f%% (%d facts; %d planner calls failed)\n", label, 100*float64(found[i])/float64(facts), found[i], failed[i])
	}
	return nil
}

// delegatedTask returns what the root asks of the planner, or nothing if it answers by itself.
func delegatedTask(ctx context.Context, assistant *runtime.Agent, history []runtime.Message) (string, error) {
	for event, err := range assistant.Stream(ctx, history...) {
		if err != nil {
			return "", err
		}
		var call runtime.Task
		if event.Kind == runtime.ToolStart && json.Unmarshal([]byte(event.Tool.Call.Arguments), &call) == nil && call.Task != "" {
			return call.Task, nil
		}
	}
	return "", nil
}

func read(path string) (conversations []conversation, err error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("%w: name your own with ARGS='-conversations /path/to/file'", err)
	}
	for i, line := range bytes.Split(text, []byte("\n")) {
		var c conversation
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		} else if err := json.Unmarshal(line, &c); err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", path, i+1, err)
		}
		conversations = append(conversations, c)
	}
	return conversations, nil
}
