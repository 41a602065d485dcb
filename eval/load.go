package eval

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/internal/textfile"
	"github.com/deputy/deputy/internal/yamlfile"
	"github.com/deputy/deputy/runtime"
)

var commentLine = regexp.MustCompile(`(?m)^#.*`)

// Load reads the cases of a file: a YAML list, or JSON Lines. An error names the line.
func Load(path string) ([]Case, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	read := readYAML
	if bare := commentLine.ReplaceAll(text, nil); bytes.HasPrefix(bytes.TrimSpace(bare), []byte("{")) || jsontext.Value(text).IsValid() {
		read, text = readJSON, bare
	}
	cases, err := read(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	} else if len(cases) == 0 {
		return nil, fmt.Errorf("%s holds no cases", path)
	}
	return cases, nil
}

func readJSON(text []byte) (cases []Case, _ error) {
	decoder := jsontext.NewDecoder(bytes.NewReader(text))
	isArray := decoder.PeekKind() == '['
	if isArray {
		_, _ = decoder.ReadToken() // it has just been seen
	}
	for !isArray || decoder.PeekKind() != ']' {
		rest := bytes.TrimLeft(text[decoder.InputOffset():], ", \t\n")
		line := textfile.Line(text, int64(len(text)-len(rest)))
		value, err := decoder.ReadValue()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("line %d: %s", line, jsonreply.Explain(err))
		}
		c, err := decode(value, func(jsontext.Pointer) int { return line })
		if err != nil {
			return nil, err
		}
		cases = append(cases, c)
	}
	return cases, nil
}

func readYAML(text []byte) (cases []Case, _ error) {
	loader, err := yamlfile.NewLoader(text)
	for err == nil {
		var document yaml.Node
		if err = loader.Load(&document); err != nil || len(document.Content) == 0 || document.Content[0].ShortTag() == "!!null" {
			continue
		}
		list := document.Content[0]
		if list.Kind != yaml.SequenceNode {
			return nil, fmt.Errorf(`line %d: this should be a list of cases, each starting with "- name:"`, list.Line)
		}
		for _, node := range list.Content {
			value, err := yamlfile.JSON(node)
			if err != nil {
				return nil, fmt.Errorf("line %d: %w", node.Line, err)
			}
			c, err := decode(value, func(at jsontext.Pointer) int { return yamlfile.Line(node, at) })
			if err != nil {
				return nil, err
			}
			cases = append(cases, c)
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, errors.New(yamlfile.Explain(err))
	}
	return cases, nil
}

func decode(value jsontext.Value, lineOf func(jsontext.Pointer) int) (c Case, _ error) {
	if err := json.Unmarshal(value, &c, json.RejectUnknownMembers(true), json.WithUnmarshalers(asTyped)); err != nil {
		var at jsontext.Pointer
		if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
			at = semantic.JSONPointer
		} else if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			at = syntax.JSONPointer
		}
		if errors.Is(err, json.ErrUnknownName) {
			return c, fmt.Errorf("line %d: unknown key %q (docs/eval.md lists the keys)", lineOf(at), at.LastToken())
		}
		return c, fmt.Errorf("line %d: %s", lineOf(at), jsonreply.Explain(err))
	}
	if at, err := c.check(); err != nil {
		return c, fmt.Errorf("line %d: %w", lineOf(at), err)
	}
	c.Name = cmp.Or(c.Name, fmt.Sprint("line ", lineOf("")))
	return c, nil
}

// nullable are the fields that providers' logs leave empty.
var nullable = strings.Fields("content name refusal audio annotations function_call tool_calls tool_call_id reasoning reasoning_content")

// asTyped reads values as people type them: 59 for "59", one text for a list of one, and yes for true.
var asTyped = json.JoinUnmarshalers(
	json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, text *string) error {
		if kind := decoder.PeekKind(); kind != '0' && kind != 't' && kind != 'f' {
			return errors.ErrUnsupported
		}
		value, err := decoder.ReadValue()
		*text = string(value)
		return err
	}),
	json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, texts *[]string) error {
		if decoder.PeekKind() == '[' {
			return errors.ErrUnsupported
		}
		*texts = make([]string, 1)
		return json.UnmarshalDecode(decoder, &(*texts)[0])
	}),
	json.UnmarshalFunc(func(value []byte, flag *bool) error {
		word := strings.ToLower(jsonreply.Text(value))
		if *flag = word == "true" || word == "yes"; !*flag && word != "false" && word != "no" {
			return errors.New("it must be true or false")
		}
		return nil
	}),
	// Messages are pasted from logs, with fields that mean nothing here.
	json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, m *runtime.Message) error {
		value, err := decoder.ReadValue()
		// In {content: a, b}, YAML ends the text at the comma, and makes an empty key of the rest.
		for _, member := range jsonreply.Members(value) {
			if member.Value.Kind() == 'n' && !slices.Contains(nullable, member.Name) {
				return fmt.Errorf("%q has no value: put quotes around a text that holds a comma", member.Name)
			}
		}
		return cmp.Or(err, m.UnmarshalJSON(value))
	}),
)
