// Langchaingo adds Deputy's planner to a langchaingo agent that already has a calculator.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/tmc/langchaingo/agents"
	"github.com/tmc/langchaingo/chains"
	"github.com/tmc/langchaingo/tools"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/langchain"
	"github.com/deputy/deputy/models"
)

func main() {
	name := flag.String("model", "ollama/qwen3", "provider/model")
	baseURL := flag.String("base-url", "", "the provider's address, if not the usual one")
	flag.Parse()

	answer, err := ask(context.Background(), models.Config{Name: *name, BaseURL: *baseURL}, "Plan moving 120 seats to the new help desk by 3 March.")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(answer)
}

func ask(ctx context.Context, config models.Config, question string) (string, error) {
	model, err := models.New(config)
	if err != nil {
		return "", err
	}
	p, err := planner.New(planner.Config{Model: model})
	if err != nil {
		return "", err
	}
	agent := agents.NewOpenAIFunctionsAgent(langchain.ToModel(model), []tools.Tool{tools.Calculator{}, langchain.ToTool(p.Tool())})
	return chains.Run(ctx, agents.NewExecutor(agent), question)
}
