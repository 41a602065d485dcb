package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/textfile"
	"github.com/deputy/deputy/runtime"
)

// ToolFileConfig makes HTTP tools of a JSON array of tool definitions in OpenAI's format.
type ToolFileConfig struct {
	File string `yaml:"file"`
	// URL gets each tool's name in place of {name}.
	URL        string            `yaml:"url"`
	HeadersEnv map[string]string `yaml:"headers_env"`
	// ToolRules apply to all its tools, and then Tools to those so named.
	ToolRules `yaml:",inline"`
	Tools     map[string]ToolRules `yaml:"tools"`
}

// definition is a tool of the Responses API, or the function of one for Chat Completions.
type definition struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	Parameters  jsontext.Value `json:"parameters"`
	Function    *definition    `json:"function"`
}

func (c ToolFileConfig) load(logger *slog.Logger) (loaded []runtime.Tool, _ error) {
	if c.File == "" || !strings.Contains(c.URL, "{name}") {
		return nil, errors.New("tool_files: each needs a file, and a url with {name} where a tool's name goes")
	}
	text, err := textfile.Read(c.File)
	if err != nil {
		return nil, err
	}
	var definitions []definition
	if err := json.Unmarshal(text, &definitions); err != nil {
		return nil, fmt.Errorf("%s: line %d: %s; it should hold a JSON array of tools", c.File, textfile.Line(text, offsetOf(err)), jsonreply.Explain(err))
	}
	rules := ruleBook{c.ToolRules, c.Tools}
	var names []string
	for i, d := range definitions {
		d = *cmp.Or(d.Function, &d)
		tool := ToolConfig{
			Name: d.Name, Description: d.Description, URL: strings.ReplaceAll(c.URL, "{name}", url.PathEscape(d.Name)),
			HeadersEnv: c.HeadersEnv,
		}
		if d.Name == "" {
			err = errors.New("it needs a name")
		} else if d.Parameters.Kind() != 0 && d.Parameters.Kind() != 'n' {
			tool.Parameters.Schema, err = runtime.ParseSchema(d.Parameters)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: tool %d (%s): %w", c.File, i+1, d.Name, err)
		}
		if at, err := malformed(tool.Parameters.Schema); err != nil {
			logger.Warn("part of a schema is left to the tool to check", "file", c.File, "tool", d.Name, "at", at, "reason", err)
		}
		tool.ToolRules = rules.of(d.Name, tool.Parameters.Schema)
		built, err := tool.build()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.File, err)
		}
		loaded, names = append(loaded, built), append(names, d.Name)
	}
	if err := cmp.Or(rules.checkNames(names), rules.checkShared(loaded)); err != nil {
		return nil, fmt.Errorf("%s %w", c.File, err)
	}
	return loaded, nil
}

func offsetOf(err error) int64 {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return syntax.ByteOffset
	} else if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		return semantic.ByteOffset
	}
	return 0
}
