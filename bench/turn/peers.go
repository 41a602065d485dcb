package main

import (
	"encoding/json"
	"net/http"
)

// No peer gives a sub-agent the history or strips its reasoning, so each gets
// the cheapest code that does: a tool that calls the model directly.

const (
	rootPrompt      = "You are a helpful assistant. Call the plan tool when the user asks for a plan."
	plannerPrompt   = plannerMark + ` Answer with a JSON object that has "reasoning" and then "final_answer".`
	toolDescription = "Create an action plan."
)

type task struct {
	Task string `json:"task"`
}

var taskSchema = map[string]any{"type": "object", "properties": map[string]any{"task": map[string]any{"type": "string"}}, "required": []string{"task"}}

// peerClient keeps as many idle connections as the largest job needs.
func peerClient() *http.Client {
	return &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 4096}}
}

// convert puts the history in a contestant's own types, once, outside the measurement.
func convert[M any](history []string, user, assistant func(string) M) []M {
	messages := make([]M, len(history))
	for i, text := range history {
		if messages[i] = user(text); i%2 == 1 {
			messages[i] = assistant(text)
		}
	}
	return messages
}

func taskOf(arguments string) (string, error) {
	var t task
	err := json.Unmarshal([]byte(arguments), &t)
	return t.Task, err
}

func finalAnswer(reply string) (string, error) {
	var thought struct {
		FinalAnswer string `json:"final_answer"`
	}
	err := json.Unmarshal([]byte(reply), &thought)
	return thought.FinalAnswer, err
}
