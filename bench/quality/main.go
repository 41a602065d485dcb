// Quality measures a real model's plans through "deputy eval", beside two baselines. docs/quality.md gives the method.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/eval"
	"github.com/deputy/deputy/internal/localmodel"
	"github.com/deputy/deputy/models"
)

const allSuites = "changes,changes-baselines,conversations,conversations-baselines,planning,routing,follow-ups,shop"

var (
	suites     = flag.String("suites", allSuites, "which to run")
	count      = flag.Int("n", 24, "the most conversations in a suite")
	messages   = flag.Int("messages", 60, "routing messages from the corpus")
	tuning     = flag.Bool("tuning", false, "use the data that is set aside for tuning")
	parallel   = flag.Int("parallel", 4, "turns at once")
	corpus     = flag.String("corpus", "../../shared/corpus", "the folder of public data")
	deputy     = flag.String("deputy", "../bin/deputy", "the binary")
	out        = flag.String("out", "../bin/quality", "where the cases and every reply are written")
	name       = flag.String("model", "", "provider/model; by default a local one is started")
	baseURL    = flag.String("base-url", "", "where the provider is")
	localModel = flag.String("local-model", "", "which local model")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := measure(ctx)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func measure(ctx context.Context) error {
	model := models.Config{Name: *name, BaseURL: *baseURL}
	if model.Name == "" {
		local, err := localmodel.Start(ctx, localmodel.Config{Progress: os.Stderr, Model: *localModel})
		if err != nil {
			return err
		}
		defer local.Close()
		model = models.Config{Name: local.Model, BaseURL: local.BaseURL, APIKey: local.Key}
	}
	if err := os.MkdirAll(*out, 0o755); err != nil {
		return err
	}
	fmt.Println(model.Name)
	for suite := range strings.SplitSeq(*suites, ",") {
		if err := runSuite(ctx, model, suite); err != nil {
			return fmt.Errorf("%s: %w", suite, err)
		}
	}
	return nil
}

func runSuite(ctx context.Context, model models.Config, suite string) error {
	suite, isBaseline := strings.CutSuffix(suite, "-baselines")
	cases, bot, err := load(suite)
	if err != nil {
		return err
	}
	if isBaseline {
		return runBaselines(ctx, model, suite, cases)
	}
	report, err := evaluate(ctx, model, suite, bot, cases)
	switch {
	case err != nil:
		return err
	case suite == "shop":
		scoreTasks(cases, report)
		return nil
	case suite == "routing" || suite == "follow-ups":
		scoreRouting(suite, cases, report)
		return nil
	}
	var plans []string
	for _, result := range report.Cases {
		plans = append(plans, result.Plan)
	}
	scorePlans(suite+", Deputy", cases, plans)
	return nil
}

// evaluate runs the command as a user would.
func evaluate(ctx context.Context, model models.Config, suite, bot string, cases []eval.Case) (report eval.Report, _ error) {
	if err := save(suite+".cases", cases); err != nil {
		return report, err
	}
	cmd := exec.CommandContext(ctx, *deputy, "eval", filepath.Join(*out, suite+".cases.json"), "--json",
		"--config", bot, "--model", model.Name, "--base-url", model.BaseURL, "--parallel", fmt.Sprint(*parallel))
	if cmd.Stderr = os.Stderr; model.APIKey != "" {
		cmd.Env = append(os.Environ(), "LLAMA_API_KEY="+model.APIKey)
	}
	text, err := cmd.Output()
	if len(bytes.TrimSpace(text)) == 0 { // with a report, the status only says that a case failed
		return report, err
	} else if err := json.Unmarshal(text, &report); err != nil {
		return report, err
	}
	return report, save(suite+".report", report)
}

func save[T any](name string, value T) error {
	text, err := json.Marshal(value, jsontext.Multiline(true))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(*out, name+".json"), text, 0o644)
}
