// Package yamlfile reads YAML within bounds, and turns it into JSON and its errors into plain words.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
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
	// Aliases may make a file this many times as large, and extraBytes more.
	maxGrowth, extraBytes = 20, 1 << 20
	// nodeBytes is what a value counts for, besides its text.
	nodeBytes = 16
	// maxNodeBytes bounds a node that did not come from [NewLoader].
	maxNodeBytes = 16 << 20
)

// NewLoader is [yaml.NewLoader], but refuses a text whose aliases loop or multiply.
// The library's own limit starts anew in each UnmarshalYAML method.
func NewLoader(text []byte, options ...yaml.Option) (*yaml.Loader, error) {
	room := extraBytes + maxGrowth*len(text)
	loader, err := yaml.NewLoader(bytes.NewReader(text))
	for err == nil {
		var document yaml.Node
		if err = loader.Load(&document); err == nil {
			_, err = expand(&document, 0, &room)
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, errors.New(Explain(err))
	}
	return yaml.NewLoader(bytes.NewReader(text), options...)
}

// Expand returns a copy of a node with its aliases written out.
func Expand(node *yaml.Node) (*yaml.Node, error) { return expand(node, 0, new(maxNodeBytes)) }

// expand takes the size of the copy from room.
func expand(node *yaml.Node, depth int, room *int) (_ *yaml.Node, err error) {
	if *room -= nodeBytes + len(node.Value); *room < 0 {
		return nil, fmt.Errorf("line %d: aliases repeat this so often that the file grows more than %d times: use fewer", node.Line, maxGrowth)
	} else if depth > maxDepth {
		return nil, fmt.Errorf("line %d: this is nested more than %d deep, or holds an alias of itself", node.Line, maxDepth)
	} else if node.Kind == yaml.AliasNode {
		return expand(node.Alias, depth+1, room)
	}
	expanded := *node
	expanded.Content = make([]*yaml.Node, len(node.Content))
	for i := 0; i < len(node.Content) && err == nil; i++ {
		expanded.Content[i], err = expand(node.Content[i], depth+1, room)
	}
	return &expanded, err
}

var position = regexp.MustCompile(`^go-yaml load error .*? at L(\d+)\S*: `)

// Explain puts the library's message on one line, which starts with the line of the file.
func Explain(err error) string {
	text := strings.TrimPrefix(strings.Join(strings.Fields(err.Error()), " "), "yaml: construct errors: ")
	return position.ReplaceAllString(text, "line $1: ")
}

// JSON keeps the order of the keys and the digits of the numbers. A date, or a code such as 007, stays text.
func JSON(node *yaml.Node) (jsontext.Value, error) {
	node, err := Expand(node)
	if err != nil {
		return nil, err
	}
	return convert(node)
}

var code = regexp.MustCompile(`^(0\d|\+)`)

func convert(node *yaml.Node) (jsontext.Value, error) {
	var members []jsonreply.Member
	kind, stride, tag := jsontext.Kind('['), 1, node.ShortTag()
	switch {
	case node.Kind == yaml.MappingNode:
		kind, stride = '{', 2
	case node.Kind != yaml.ScalarNode:
	case tag == "!!str" || tag == "!!timestamp" || code.MatchString(node.Value):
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
		value, err := convert(entry[stride-1])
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
