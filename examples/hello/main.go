// Hello is the program in the README.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
)

func main() {
	model, err := models.Open("ollama/qwen3")
	if err != nil {
		log.Fatal(err)
	}
	agent, err := root.New(root.Config{Model: model})
	if err != nil {
		log.Fatal(err)
	}
	for event, err := range agent.Stream(context.Background(), runtime.User("Plan our move of 40 users to SSO.")) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(event.Text)
	}
}
