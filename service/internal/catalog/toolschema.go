package catalog

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"github.com/deputy/deputy/internal/schema"
	"github.com/deputy/deputy/internal/yamlfile"
	"github.com/deputy/deputy/runtime"
)

// ToolSchema is a JSON Schema that can be read from YAML.
type ToolSchema struct{ *runtime.Schema }

// UnmarshalYAML keeps the order of the keys, in which models write them.
// Unlike a server's schema, this one can be mended by whoever reads the error, so a malformed keyword is one.
func (s *ToolSchema) UnmarshalYAML(node *yaml.Node) error {
	if err := s.read(node); err != nil {
		return fmt.Errorf("parameters: %w", err)
	}
	return nil
}

func (s *ToolSchema) read(node *yaml.Node) error {
	node, err := yamlfile.Expand(node)
	if err != nil {
		return err
	} else if err := retype(node); err != nil {
		return err
	}
	text, err := yamlfile.JSON(node)
	if err != nil {
		return err
	} else if s.Schema, err = runtime.ParseSchema(text); err != nil {
		return err
	}
	if at, err := malformed(s.Schema); err != nil {
		return fmt.Errorf("line %d: %w", yamlfile.Line(node, at), err)
	}
	return nil
}

func malformed(parameters *runtime.Schema) (jsontext.Pointer, error) {
	parsed, err := schema.Parse(parameters.JSON())
	if err != nil {
		return "", err
	}
	return parsed.Malformed()
}

var (
	textKeywords  = []string{"type", "required", "pattern", "title", "description"}
	valueKeywords = []string{"enum", "const", "default", "examples"}
)

// retype gives unquoted values the type that the schema says they have, in place of the one that YAML guesses.
func retype(node *yaml.Node) error {
	keywords := map[string][]*yaml.Node{}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			keywords[node.Content[i-1].Value] = scalars(child)
		}
		if err := retype(child); err != nil {
			return err
		}
	}
	takes := func(name string) bool {
		return slices.ContainsFunc(keywords["type"], func(kind *yaml.Node) bool { return kind.Value == name })
	}
	text, number := takes("string"), takes("number") || takes("integer")
	for _, name := range textKeywords {
		for _, value := range keywords[name] {
			if value.Value != "" && (name != "required" || value.ShortTag() != "!!bool") {
				value.Tag = "!!str"
			}
		}
	}
	for _, name := range valueKeywords {
		for _, value := range keywords[name] {
			written, _ := yamlfile.JSON(value) // a failure repeats for the whole
			if number && !text && written.Kind() == '"' && (name == "enum" || name == "const") {
				return fmt.Errorf("line %d: write %q as a plain number, or make the type string", value.Line, value.Value)
			} else if text && !number && !takes("boolean") && written.Kind() != 'n' {
				value.Tag = "!!str"
			}
		}
	}
	return nil
}

// scalars returns a scalar, or those of a list.
func scalars(node *yaml.Node) []*yaml.Node {
	all := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		all = slices.Clone(node.Content)
	}
	return slices.DeleteFunc(all, func(item *yaml.Node) bool { return item.Kind != yaml.ScalarNode })
}
