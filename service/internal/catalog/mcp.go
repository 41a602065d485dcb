package catalog

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

// MCPServerConfig is an MCP server whose tools join the catalog.
type MCPServerConfig struct {
	Name       string            `yaml:"name"`
	URL        string            `yaml:"url"`
	HeadersEnv map[string]string `yaml:"headers_env"`
	Command    []string          `yaml:"command"`
	Env        []string          `yaml:"env"`
	// StartTimeout is [tools.MCPServer.StartTimeout].
	StartTimeout time.Duration `yaml:"start_timeout"`
	// Include, unless it is empty, keeps only the tools so named, and Exclude then drops some. In both, * stands for any text.
	Include []string `yaml:"include"`
	Exclude []string `yaml:"exclude"`
	// Prefix goes before the names of its tools, to keep them apart from others.
	Prefix string `yaml:"prefix"`
	// ToolRules apply to all its tools, and then Tools to those so named.
	ToolRules `yaml:",inline"`
	Tools     map[string]ToolRules `yaml:"tools"`
}

// server is an MCP server's part of the catalog.
type server struct {
	*tools.MCP
	config MCPServerConfig
	rules  ruleBook
	// listed is the list that the catalog last saw, which is nil until the server is first up.
	listed []runtime.Tool
	// verified is set once every name in the config has been found. After that the server may drop those tools.
	verified bool
}

func connect(ctx context.Context, c MCPServerConfig, logger *slog.Logger) (_ *server, err error) {
	for _, rules := range append(slices.Collect(maps.Values(c.Tools)), c.ToolRules) {
		if err := rules.check(); err != nil {
			return nil, fmt.Errorf("MCP server %q: %w", c.Name, err)
		}
	}
	s := &server{config: c, rules: ruleBook{c.ToolRules, c.Tools}}
	s.MCP, err = tools.ConnectMCP(ctx, tools.MCPServer{
		Name: c.Name, Endpoint: tools.Endpoint{URL: c.URL, HeadersEnv: c.HeadersEnv}, Command: c.Command, Env: c.Env,
		Optional: true, StartTimeout: c.StartTimeout, Logger: logger,
		Adjust: func(tool *runtime.Tool) {
			s.rules.of(tool.Name, tool.Parameters).apply(tool, runtime.ApprovalOperator)
			// The connection would leave out a tool with such a binding. offer puts it back, so that it is reported.
			maps.DeleteFunc(tool.Bind, func(name string, _ runtime.Binding) bool { return !tool.Parameters.Declares(name) })
		},
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// poll reports whether the server's list has changed. A list that has not is the same slice.
func (s *server) poll(ctx context.Context) bool {
	before := s.listed
	s.listed, _ = s.Toolset(ctx) // it never fails
	return (before == nil) != (s.listed == nil) || len(before) != len(s.listed) || len(before) > 0 && &before[0] != &s.listed[0]
}

// offer returns the listed tools that the config wants, or none if its rules may have missed their tools.
func (s *server) offer() (offered []runtime.Tool, _ error) {
	if s.listed == nil {
		return nil, nil
	}
	var names []string
	include, exclude := matcher(s.config.Include...), matcher(s.config.Exclude...)
	for _, tool := range s.listed {
		if names = append(names, tool.Name); (len(s.config.Include) == 0 || include(tool.Name)) && !exclude(tool.Name) {
			tool.Name, tool.Bind = s.config.Prefix+tool.Name, s.rules.of(tool.Name, tool.Parameters).Bind
			offered = append(offered, tool)
		}
	}
	if err := cmp.Or(s.verify(names), s.rules.checkShared(s.listed)); err != nil {
		return nil, fmt.Errorf("MCP server %q %w", s.config.Name, err)
	}
	return offered, nil
}

func (s *server) verify(names []string) error {
	if s.verified {
		return nil
	}
	for _, pattern := range slices.Concat(s.config.Include, s.config.Exclude) {
		if !slices.ContainsFunc(names, matcher(pattern)) {
			return fmt.Errorf("has no tool %q to include or exclude", pattern)
		}
	}
	err := s.rules.checkNames(names)
	s.verified = err == nil
	return err
}

// matcher is not [path.Match], whose * stops at the slashes that tools' names may hold.
func matcher(patterns ...string) func(string) bool {
	quoted := make([]string, len(patterns))
	for i, pattern := range patterns {
		quoted[i] = strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "")), `\*`, ".*")
	}
	return regexp.MustCompile(`(?s)^(` + strings.Join(quoted, "|") + `)$`).MatchString
}
