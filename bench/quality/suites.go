package main

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/eval"
	"github.com/deputy/deputy/internal/textfile"
	"github.com/deputy/deputy/runtime"
)

const (
	request = "Make me a plan for all of this, with the details that I gave you."

	minSteps, maxWords = 3, 250
)

// row is a line of any file of the corpus.
type row struct {
	ID       string            `json:"id"`
	Messages []runtime.Message `json:"messages"`
	Current  []string          `json:"current"`
	Replaced []string          `json:"replaced"`
	Facts    []struct {
		Value string `json:"value"`
		Final bool   `json:"final"`
	} `json:"facts"`

	Text string `json:"text"`
	Plan bool   `json:"plan"`
}

// load returns a suite's cases, and the config file of the bot that answers them.
func load(suite string) (cases []eval.Case, bot string, err error) {
	own := func(name string) ([]eval.Case, error) {
		if *tuning {
			name += "-tuning"
		}
		return eval.Load("quality/cases/" + name + ".yaml")
	}
	switch suite {
	case "changes":
		cases, err = conversations(suite, 40, 100)
	case "conversations":
		cases, err = conversations(suite, 24, 300)
	case "routing":
		cases, err = routing()
	case "planning":
		cases, err = own(suite)
		cases = spread(cases, *count)
	case "follow-ups", "shop":
		cases, err = own(suite)
	default:
		err = fmt.Errorf("there is no such suite: use %s", allSuites)
	}
	if suite == "shop" {
		return cases, "quality/shop.yaml", err
	}
	return cases, "quality/bot.yaml", err
}

// spread picks up to n cases, evenly spaced.
func spread(cases []eval.Case, n int) (picked []eval.Case) {
	n = min(n, len(cases))
	for i := range n {
		picked = append(picked, cases[i*len(cases)/n])
	}
	return picked
}

// conversations reports on the rows from heldOutFrom to heldOutTo. The rest are for tuning.
func conversations(part string, heldOutFrom, heldOutTo int) (cases []eval.Case, _ error) {
	rows, err := read(part, part+".jsonl")
	if err != nil {
		return nil, err
	}
	if from, to := min(heldOutFrom, len(rows)), min(heldOutTo, len(rows)); *tuning {
		rows = slices.Delete(rows, from, to)
	} else {
		rows = rows[from:to]
	}
	for _, r := range rows[:min(*count, len(rows))] {
		expect := eval.Expect{PlanContains: r.Current, PlanNotContains: r.Replaced, MinSteps: minSteps, MaxWords: maxWords}
		for _, fact := range r.Facts {
			if fact.Final {
				expect.PlanContains = append(expect.PlanContains, fact.Value)
			}
		}
		cases = append(cases, eval.Case{Name: r.ID, Messages: append(r.Messages, runtime.User(request)), Expect: expect})
	}
	return cases, nil
}

// routing reports on the odd rows, evenly spaced. The even ones are for tuning.
func routing() (cases []eval.Case, _ error) {
	rows, err := read("routing", "messages.jsonl")
	for i, r := range rows {
		if i%2 == 0 == *tuning {
			cases = append(cases, eval.Case{Name: fmt.Sprintf("%.60s", r.Text), Messages: []runtime.Message{runtime.User(r.Text)}, Expect: eval.Expect{Plan: &r.Plan}})
		}
	}
	return spread(cases, *messages), err
}

func read(part, file string) (rows []row, _ error) {
	path := filepath.Join(*corpus, part, file)
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("%w: say where the corpus is with -corpus, or choose other -suites", err)
	}
	for line := range bytes.Lines(bytes.TrimSpace(text)) {
		var r row
		if err := json.Unmarshal(line, &r); err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", path, len(rows)+1, err)
		}
		rows = append(rows, r)
	}
	return rows, nil
}
