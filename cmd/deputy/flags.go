package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/internal/localmodel"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service"
)

// flags are those of every command. A flag wins over its variable, and that over the file.
type flags struct {
	Config       string `env:"DEPUTY_CONFIG" placeholder:"FILE" help:"Config file."`
	Model        string `env:"DEPUTY_MODEL" placeholder:"P/M" help:"Provider and model, such as ollama/qwen3."`
	PlannerModel string `env:"DEPUTY_PLANNER_MODEL" placeholder:"P/M" help:"The planner's model, if another."`
	BaseURL      string `env:"DEPUTY_BASE_URL" placeholder:"URL" help:"Base URL of both models, with its version."`
	APIKeyEnv    string `env:"DEPUTY_API_KEY_ENV" name:"api-key-env" placeholder:"NAME" help:"The variable whose key goes to that URL. A hosted provider's does not by itself."`
	Delivery     string `env:"DEPUTY_DELIVERY" placeholder:"show|relay" help:"Show the plan as it is written, or have the root word it."`
	Local        bool   `env:"DEPUTY_LOCAL" help:"With no model configured, download and run an open one."`
	LocalModel   string `env:"DEPUTY_LOCAL_MODEL" placeholder:"NAME" help:"Which one: smollm3-3b, granite-4.0-350m or qwen3-1.7b."`
	Data         string `env:"DEPUTY_DATA" placeholder:"DIR" help:"Data directory. The default is in the user's state folder."`
	NATS         string `env:"DEPUTY_NATS" name:"nats" placeholder:"URL" help:"External NATS server to use instead."`
	Verbose      bool   `env:"DEPUTY_VERBOSE" short:"v" help:"Log each step of a run."`

	CaptureReasoning bool `env:"DEPUTY_CAPTURE_REASONING" help:"Add the models' private reasoning to traces, for debugging."`
}

func (f flags) config(term console) (config service.Config, err error) {
	if f.Config != "" {
		if config, err = service.LoadConfig(f.Config); err != nil {
			return config, err
		}
	}
	config.Model, config.Planner.Model = f.choose(config.Model, f.Model), f.choose(config.Planner.Model, f.PlannerModel)
	if f.BaseURL != "" && config.Model.Name+config.Planner.Model.Name == "" {
		return config, errors.New("--base-url needs a model: add --model PROVIDER/MODEL")
	} else if f.APIKeyEnv != "" && f.BaseURL == "" {
		return config, errors.New("--api-key-env needs --base-url, which says where that key goes")
	}
	config.Planner.Delivery = cmp.Or(root.Delivery(f.Delivery), config.Planner.Delivery)
	config.Traces.CaptureReasoning = f.CaptureReasoning
	if f.Data != "" {
		config.Data, config.NATS.URL = f.Data, ""
	}
	config.NATS.URL = cmp.Or(f.NATS, config.NATS.URL)
	if os.Getenv("DEPUTY_API_KEY") != "" {
		config.Keys = append(config.Keys, service.Key{KeyEnv: "DEPUTY_API_KEY", Role: service.RoleOperator})
	}
	if config.Go.Logger = slog.New(slog.NewTextHandler(term.err, nil)); f.Verbose {
		config.Go.Observers = append(config.Go.Observers, runtime.Verbose(config.Go.Logger))
	}
	return config, nil
}

// choose applies the flags to a model of the file. Its address and key stay only with their own provider.
func (f flags) choose(file models.Config, name string) models.Config {
	if name != "" && name != file.Name {
		chosen := models.Config{Name: name}
		if provider, _, _ := strings.Cut(name, "/"); strings.HasPrefix(file.Name, provider+"/") {
			chosen.BaseURL, chosen.APIKeyEnv = file.BaseURL, file.APIKeyEnv
		}
		file = chosen
	}
	if file.Name != "" {
		file.BaseURL, file.APIKeyEnv = cmp.Or(f.BaseURL, file.BaseURL), cmp.Or(f.APIKeyEnv, file.APIKeyEnv)
	}
	return file
}

// withModel runs a command's work once the local model, if one is wanted, is up.
func (f flags) withModel(ctx context.Context, term console, config service.Config, work func(service.Config) error) error {
	if config.Model.Name == "" && (f.Local || f.LocalModel != "") {
		local, err := localmodel.Start(ctx, localmodel.Config{Progress: term.err, Model: f.LocalModel})
		if err != nil {
			return err
		}
		defer local.Close()
		// On a CPU, the engine is silent for long while it reads a prompt.
		config.Support.Patience = cmp.Or(config.Support.Patience, 5*time.Minute)
		config.Model = models.Config{Name: local.Model, BaseURL: local.BaseURL, APIKey: local.Key, ContextWindow: local.ContextWindow, Thinking: models.ThinkingTagged}
	}
	for _, observer := range config.Go.Observers {
		defer observer.Flush()
	}
	return work(config)
}

// withService runs a command's work on the assembled service.
func (f flags) withService(ctx context.Context, term console, config service.Config, work func(*service.Service) error) error {
	return f.withModel(ctx, term, config, func(config service.Config) error {
		svc, err := service.Open(ctx, config)
		if err != nil {
			return err
		}
		return errors.Join(work(svc), svc.Close())
	})
}

// withStore is withService for a command that needs neither a model nor anyone's key.
func (f flags) withStore(ctx context.Context, term console, work func(*service.Service) error) error {
	config, err := f.config(term)
	if err != nil {
		return err
	}
	return flags{}.withService(ctx, term, config.StoreOnly(), work)
}
