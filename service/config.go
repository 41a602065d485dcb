package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/deputy/deputy/agents/root"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/textfile"
	"github.com/deputy/deputy/internal/yamlfile"
	"github.com/deputy/deputy/models"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

// Config is the config file. Its zero value serves plans from the user's state folder, with no model.
type Config struct {
	// Name tells this bot's store from another's. It defaults to the file's path.
	Name     string          `yaml:"name"`
	Model    models.Config   `yaml:"model"`
	Root     RootConfig      `yaml:"root"`
	Planner  PlannerConfig   `yaml:"planner"`
	Contexts []ContextConfig `yaml:"contexts"`
	Limits   LimitsConfig    `yaml:"limits"`
	// Timezone is that of the date which every agent is told, such as "Europe/Berlin". It defaults to the machine's.
	Timezone string `yaml:"timezone"`

	Tools      []ToolConfig      `yaml:"tools"`
	ToolFiles  []ToolFileConfig  `yaml:"tool_files"`
	MCPServers []MCPServerConfig `yaml:"mcp_servers"`
	Executor   ExecutorConfig    `yaml:"executor"`
	Approvals  ApprovalsConfig   `yaml:"approvals"`

	// Memory turns on each user's notes.
	Memory   bool            `yaml:"memory"`
	Support  SupportConfig   `yaml:"support"`
	Chatwoot *ChatwootConfig `yaml:"chatwoot"`
	// Retention, if set, has [Service.Work] erase what has been idle for that long.
	Retention Age `yaml:"retention"`

	// Listen is the address of "deputy serve".
	Listen string `yaml:"listen"`
	Keys   []Key  `yaml:"keys"`
	// CORSOrigins may call the API from a browser.
	CORSOrigins []string `yaml:"cors_origins"`

	// Data is the directory of the embedded store, which is used unless NATS.URL is set.
	Data   string       `yaml:"data"`
	NATS   NATSConfig   `yaml:"nats"`
	Traces TracesConfig `yaml:"traces"`

	// Go holds what only a program can supply.
	Go Extensions `yaml:"-"`

	path string                          // of the file
	stub func(runtime.Tool) runtime.Tool // set in a rehearsal
}

// Extensions add to a config file from Go.
type Extensions struct {
	// Model and PlannerModel take the place of the configured ones.
	Model, PlannerModel runtime.Model
	Contexts            []contexts.Context
	Tools               []runtime.Tool
	Observers           []*runtime.Observer
	// Middleware wraps the model calls and tool calls of every agent and execution.
	Middleware []*runtime.Middleware
	// Authorize is [tools.Guard.Authorize], for every tool but "plan", at any depth.
	Authorize func(context.Context, tools.Request) (runtime.Approval, error)
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// RootConfig configures the agent that talks to the user.
type RootConfig struct {
	Instructions string `yaml:"instructions"`
}

// PlannerConfig configures the planner. Its model defaults to the root's.
type PlannerConfig struct {
	Model    models.Config `yaml:"model"`
	Delivery root.Delivery `yaml:"delivery"`
	// Approval, if "operator", has each plan wait for one, and each write that the bot asks for.
	Approval       string `yaml:"approval"`
	System         string `yaml:"system"`
	Instructions   string `yaml:"instructions"`
	ExpectedOutput string `yaml:"expected_output"`
}

// ContextConfig is a context with its text in a file, which is read at start, or inline.
type ContextConfig struct {
	Name     string   `yaml:"name"`
	File     string   `yaml:"file"`
	Text     string   `yaml:"text"`
	Short    string   `yaml:"short"`
	Priority *int     `yaml:"priority"`
	Required bool     `yaml:"required"`
	Agents   []string `yaml:"agents"`
}

// LimitsConfig bounds each turn. See [runtime.Limits] and [runtime.Budget] for the defaults.
type LimitsConfig struct {
	Steps         int `yaml:"steps"`
	Depth         int `yaml:"depth"`
	Tokens        int `yaml:"tokens"`
	HistoryTokens int `yaml:"history_tokens"`
	ContextTokens int `yaml:"context_tokens"`
	// ToolTokens is the [tools.Shortlist] budget.
	ToolTokens int `yaml:"tool_tokens"`

	// RequestsPerMinute, for each user, KeyRequestsPerMinute, for all the users of a key, and
	// ActiveTurns hold for this process. They default to 1,200, 60,000 and 4,096.
	RequestsPerMinute    int `yaml:"requests_per_minute"`
	KeyRequestsPerMinute int `yaml:"key_requests_per_minute"`
	ActiveTurns          int `yaml:"active_turns"`
}

// LoadConfig reads a config file. Unknown keys are refused, and paths are relative to the file.
func LoadConfig(path string) (Config, error) {
	config := Config{path: path}
	text, err := textfile.Read(path)
	if err != nil {
		return config, err
	}
	loader, err := yamlfile.NewLoader(text, yaml.WithKnownFields())
	if err != nil {
		return config, fmt.Errorf("%s: %w", path, err)
	}
	if err := loader.Load(&config); err != nil && !errors.Is(err, io.EOF) {
		return config, fmt.Errorf("%s: %s", path, explainYAML(err))
	}
	var more *Config
	if err := loader.Load(&more); more != nil || err != nil && !errors.Is(err, io.EOF) {
		return config, fmt.Errorf("%s holds a second YAML document: remove the --- line before it", path)
	}
	paths := []*string{&config.Data, &config.NATS.CredentialsFile, &config.NATS.CAFile, &config.NATS.CertFile, &config.NATS.KeyFile}
	for i := range config.Contexts {
		paths = append(paths, &config.Contexts[i].File)
	}
	for i := range config.ToolFiles {
		paths = append(paths, &config.ToolFiles[i].File)
	}
	resolve := func(p *string) {
		if *p != "" && !filepath.IsAbs(*p) {
			*p = filepath.Join(filepath.Dir(path), *p)
		}
	}
	for _, p := range paths {
		resolve(p)
	}
	eachTokenFile(&config.Model, resolve)
	eachTokenFile(&config.Planner.Model, resolve)
	return config, nil
}

func eachTokenFile(model *models.Config, visit func(*string)) {
	visit(&model.TokenFile)
	for i := range model.Fallback {
		eachTokenFile(&model.Fallback[i], visit)
	}
	for task, route := range model.Routes {
		eachTokenFile(&route, visit)
		model.Routes[task] = route
	}
}

var unknownField = regexp.MustCompile(`field (.+?) not found in type [\w.]+`)

// explainYAML speaks in the terms of the file rather than of Go.
func explainYAML(err error) string {
	text := strings.ReplaceAll(yamlfile.Explain(err), "into time.Duration", "into a duration such as 30s")
	return unknownField.ReplaceAllString(text, `unknown key "$1" (docs/configuration.md lists the keys)`)
}
