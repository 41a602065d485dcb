package catalog

import (
	"fmt"

	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/tools"
)

// ToolConfig is a tool that posts its arguments to a URL.
type ToolConfig struct {
	Name        string            `yaml:"name"`
	Description string            `yaml:"description"`
	URL         string            `yaml:"url"`
	HeadersEnv  map[string]string `yaml:"headers_env"`
	Parameters  ToolSchema        `yaml:"parameters"`
	ToolRules   `yaml:",inline"`
}

func (c ToolConfig) build() (runtime.Tool, error) {
	tool := runtime.Tool{Name: c.Name, Description: c.Description, Parameters: c.Parameters.Schema}
	if err := c.check(); err != nil {
		return tool, fmt.Errorf("tool %q: %w", c.Name, err)
	}
	c.apply(&tool, "")
	tool, err := tools.HTTP(tool, tools.Endpoint{URL: c.URL, HeadersEnv: c.HeadersEnv})
	if err != nil {
		return tool, err
	}
	return tool, checkTool(tool)
}
