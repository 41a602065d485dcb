// Rollout shows a planner using constraints from earlier turns that the root never restates.
//
//	go run ./examples/rollout -model ollama/qwen3
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"

	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
)

func main() {
	name := flag.String("model", "ollama/qwen3", "provider/model")
	baseURL := flag.String("base-url", "", "where the provider is, if not at its usual address")
	delivery := flag.String("delivery", "show", "show or relay")
	flag.Parse()

	model, err := models.New(models.Config{Name: *name, BaseURL: *baseURL})
	if err != nil {
		log.Fatal(err)
	}
	verbose := runtime.Verbose(slog.Default())
	assistant, err := root.New(root.Config{
		Model:        model,
		Instructions: "You support AcmeCloud customers.",
		Delivery:     root.Delivery(*delivery),
		Observers:    []*runtime.Observer{verbose},
	})
	if err != nil {
		log.Fatal(err)
	}

	history := []runtime.Message{
		runtime.User("We are moving from the Pro plan to Team next month for 40 users."),
		runtime.Assistant("Understood. You need SAML SSO, audit logs, and a controlled migration."),
		runtime.User("We have two environments, one hour of downtime, and security needs sign-off before launch."),
		runtime.User("Create a rollout plan for this migration."),
	}
	for event, err := range assistant.Stream(context.Background(), history...) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(event.Text)
	}
	fmt.Println()
	verbose.Flush()
}
