package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/yamlfile"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

const mcpConnectTimeout = 30 * time.Second

// ToolConfig is a tool that posts its arguments to a URL.
type ToolConfig struct {
	Name        string            `yaml:"name"`
	Description string            `yaml:"description"`
	URL         string            `yaml:"url"`
	HeadersEnv  map[string]string `yaml:"headers_env"`
	Parameters  ToolSchema        `yaml:"parameters"`
	ToolRules   `yaml:",inline"`
}

// ToolRules say how a tool may be called. What is left out keeps its default.
type ToolRules struct {
	Bind       map[string]runtime.Binding `yaml:"bind"`
	ReadOnly   *bool                      `yaml:"read_only"`
	Idempotent *bool                      `yaml:"idempotent"`
	// Approval is "none", "user" or "operator".
	Approval  string        `yaml:"approval"`
	Timeout   time.Duration `yaml:"timeout"`
	MaxResult int           `yaml:"max_result"`
}

// MCPServerConfig is an MCP server whose tools join the catalog.
type MCPServerConfig struct {
	Name       string            `yaml:"name"`
	URL        string            `yaml:"url"`
	HeadersEnv map[string]string `yaml:"headers_env"`
	Command    []string          `yaml:"command"`
	Env        []string          `yaml:"env"`
	// Prefix goes before the names of its tools, to keep them apart from others.
	Prefix string `yaml:"prefix"`
	// ToolRules apply to all its tools, and then Tools to those so named.
	ToolRules `yaml:",inline"`
	Tools     map[string]ToolRules `yaml:"tools"`
}

// ToolSchema is a JSON Schema that can be read from YAML.
type ToolSchema struct{ *runtime.Schema }

// UnmarshalYAML keeps the order of the keys, in which models write them.
func (s *ToolSchema) UnmarshalYAML(node *yaml.Node) error {
	text, err := yamlfile.JSON(node)
	if err == nil {
		s.Schema, err = runtime.ParseSchema(text)
	}
	if err != nil {
		return fmt.Errorf("parameters: %w", err)
	}
	return nil
}

func (r ToolRules) check() error {
	for name, source := range r.Bind {
		if source != runtime.BindUser && source != runtime.BindTenant && source != runtime.BindConversation {
			return fmt.Errorf("%s cannot be bound to %q: use user, tenant or conversation", name, source)
		}
	}
	switch {
	case !slices.Contains([]string{"", "none", string(runtime.ApprovalUser), string(runtime.ApprovalOperator)}, r.Approval):
		return fmt.Errorf("unknown approval %q: use none, user or operator", r.Approval)
	case r.Timeout < 0:
		return errors.New("its timeout must be positive, such as 30s")
	case r.MaxResult < 0 || r.MaxResult > tools.MaxResultBytes:
		return fmt.Errorf("its max_result must be from 1 to %d bytes", tools.MaxResultBytes)
	}
	return nil
}

// apply leaves a tool with the default approval of its kind, fallback, unless the rules name one.
func (r ToolRules) apply(tool *runtime.Tool, fallback runtime.Approval) {
	if r.ReadOnly != nil && *r.ReadOnly != tool.ReadOnly {
		if tool.ReadOnly, tool.Approval = *r.ReadOnly, fallback; tool.ReadOnly {
			tool.Approval = ""
		}
	}
	if r.Approval == "none" {
		tool.Approval = ""
	} else if r.Approval != "" {
		tool.Approval = runtime.Approval(r.Approval)
	}
	if r.Idempotent != nil {
		tool.Idempotent = *r.Idempotent
	}
	if r.Bind != nil {
		tool.Bind = r.Bind
	}
	tool.Timeout, tool.MaxResult = cmp.Or(r.Timeout, tool.Timeout), cmp.Or(r.MaxResult, tool.MaxResult)
}

// ruleBook holds the rules for a set of tools. It notes the names that fit nothing,
// since a misspelt one would leave a tool without its approval, or a parameter to the model.
type ruleBook struct {
	all             ToolRules
	each, unmatched map[string]ToolRules
	unbound         map[string]runtime.Binding
}

func newRuleBook(all ToolRules, each map[string]ToolRules) ruleBook {
	return ruleBook{all, each, maps.Clone(each), maps.Clone(all.Bind)}
}

// of returns a tool's own rules, with those for all where they say nothing. The latter bind only what the tool has.
func (b ruleBook) of(name string, parameters *runtime.Schema) ToolRules {
	own, bind := b.each[name], map[string]runtime.Binding{}
	delete(b.unmatched, name)
	for parameter, source := range b.all.Bind {
		if hasParameter(parameters, parameter) {
			bind[parameter] = source
			delete(b.unbound, parameter)
		}
	}
	maps.Copy(bind, own.Bind)
	return ToolRules{
		bind, cmp.Or(own.ReadOnly, b.all.ReadOnly), cmp.Or(own.Idempotent, b.all.Idempotent),
		cmp.Or(own.Approval, b.all.Approval), cmp.Or(own.Timeout, b.all.Timeout), cmp.Or(own.MaxResult, b.all.MaxResult),
	}
}

func (b ruleBook) unused() error {
	if len(b.unmatched) > 0 {
		return fmt.Errorf("has no tool %q", slices.Sorted(maps.Keys(b.unmatched)))
	} else if len(b.unbound) > 0 {
		return fmt.Errorf("has no tool with the parameter %q to bind", slices.Sorted(maps.Keys(b.unbound)))
	}
	return nil
}

func hasParameter(parameters *runtime.Schema, name string) bool {
	return jsonreply.Get(jsonreply.Get(parameters.JSON(), "properties"), name) != nil
}

// openTools gathers the catalog: the tools of the file, of its MCP servers, and from Go.
func (s *Service) openTools(ctx context.Context, config Config) (catalog []runtime.Tool, _ error) {
	for _, file := range config.ToolFiles {
		loaded, err := file.load()
		if err != nil {
			return nil, err
		}
		config.Tools = slices.Concat(config.Tools, loaded)
	}
	for i, c := range config.Tools {
		if c.Name == "" {
			return nil, fmt.Errorf("tool %d needs a name", i+1)
		} else if err := c.check(); err != nil {
			return nil, fmt.Errorf("tool %q: %w", c.Name, err)
		}
		tool := runtime.Tool{Name: c.Name, Description: c.Description, Parameters: c.Parameters.Schema}
		c.apply(&tool, "")
		tool, err := tools.HTTP(tool, tools.Endpoint{URL: c.URL, HeadersEnv: c.HeadersEnv})
		if err != nil {
			return nil, err
		}
		catalog = append(catalog, tool)
	}
	for _, c := range config.MCPServers {
		offered, err := s.openMCP(ctx, c)
		if err != nil {
			return nil, err
		}
		catalog = append(catalog, offered...)
	}
	for _, tool := range catalog {
		for name := range tool.Bind {
			if !hasParameter(tool.Parameters, name) { // misspelt, it would leave the real one to the model
				return nil, fmt.Errorf("tool %q binds %q, which is not among its parameters", tool.Name, name)
			}
		}
	}
	catalog = append(catalog, config.Go.Tools...)
	for i := 0; i < len(catalog) && config.stub != nil; i++ {
		catalog[i] = config.stub(catalog[i])
	}
	return catalog, nil
}

func (s *Service) openMCP(ctx context.Context, c MCPServerConfig) ([]runtime.Tool, error) {
	for _, rules := range append(slices.Collect(maps.Values(c.Tools)), c.ToolRules) {
		if err := rules.check(); err != nil {
			return nil, fmt.Errorf("MCP server %q: %w", c.Name, err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, mcpConnectTimeout)
	defer cancel()
	book := newRuleBook(c.ToolRules, c.Tools)
	server, err := tools.ConnectMCP(ctx, tools.MCPServer{
		Name: c.Name, Endpoint: tools.Endpoint{URL: c.URL, HeadersEnv: c.HeadersEnv}, Command: c.Command, Env: c.Env,
		Adjust: func(tool *runtime.Tool) {
			book.of(tool.Name, tool.Parameters).apply(tool, runtime.ApprovalOperator)
			tool.Name = c.Prefix + tool.Name
		},
	})
	if err != nil {
		return nil, err
	}
	s.mcpServers = append(s.mcpServers, server)
	for _, reason := range server.Unusable {
		s.logger.Warn("a tool was left out", "reason", reason)
	}
	if err := book.unused(); err != nil {
		return nil, fmt.Errorf("MCP server %q %w", c.Name, err)
	}
	return server.Tools, nil
}
