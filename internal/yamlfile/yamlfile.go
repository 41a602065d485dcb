// Package yamlfile turns YAML into JSON, and its errors into plain words.
package yamlfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"github.com/deputy/deputy/internal/jsonreply"
)

const (
	maxDepth = 100
	// maxValues stops aliases that multiply.
	maxValues = 1 << 20
)

var position = regexp.MustCompile(`^go-yaml load error .*? at L(\d+)\S*: `)

// Explain puts the library's message on one line, which starts with the line of the file.
func Explain(err error) string {
	text := strings.TrimPrefix(strings.Join(strings.Fields(err.Error()), " "), "yaml: construct errors: ")
	return position.ReplaceAllString(text, "line $1: ")
}

// JSON keeps the order of the keys and the digits of the numbers. A date, or a code such as 007, stays text.
func JSON(node *yaml.Node) (jsontext.Value, error) { return convert(node, 0, new(int)) }

var code = regexp.MustCompile(`^(0\d|\+)`)

func convert(node *yaml.Node, depth int, values *int) (jsontext.Value, error) {
	var members []jsonreply.Member
	kind, stride, tag := jsontext.Kind('['), 1, node.ShortTag()
	switch *values++; {
	case depth > maxDepth:
		return nil, fmt.Errorf("it is nested more than %d deep", maxDepth)
	case *values > maxValues:
		return nil, fmt.Errorf("it holds more than %d values", maxValues)
	case node.Kind == yaml.AliasNode:
		return convert(node.Alias, depth+1, values)
	case node.Kind == yaml.MappingNode:
		kind, stride = '{', 2
	case node.Kind != yaml.ScalarNode:
	case tag == "!!timestamp" || code.MatchString(node.Value):
		return jsonreply.Quote(node.Value), nil
	case (tag == "!!int" || tag == "!!float") && jsontext.Value(node.Value).IsValid():
		return jsontext.Value(node.Value), nil
	default:
		var scalar any
		if err := node.Decode(&scalar); err != nil {
			return nil, err
		}
		return json.Marshal(scalar)
	}
	for entry := range slices.Chunk(node.Content, stride) {
		value, err := convert(entry[stride-1], depth+1, values)
		if err != nil {
			return nil, err
		} else if entry[0].ShortTag() == "!!merge" {
			return nil, errors.New("it cannot merge with <<: use an alias for a whole value")
		}
		members = append(members, jsonreply.Member{Name: entry[0].Value, Value: value})
	}
	return jsonreply.Join(kind, members), nil
}

// Line returns the line of the value that a pointer into the node's JSON names, or of the nearest one around it.
func Line(node *yaml.Node, pointer jsontext.Pointer) int {
	line := node.Line
	for token := range pointer.Tokens() {
		children := node.Content
		if i, err := strconv.Atoi(token); err == nil && node.Kind == yaml.SequenceNode && i < len(children) {
			node, line = children[i], children[i].Line
			continue
		}
		for i := 0; i+1 < len(children); i += 2 {
			if children[i].Value == token {
				node, line = children[i+1], children[i].Line
			}
		}
	}
	return line
}
