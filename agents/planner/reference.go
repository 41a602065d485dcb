package planner

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/runtime"
)

// maxArgumentBytes limits what the references of one step may come to.
const maxArgumentBytes = 1 << 20

// reference matches an escaped "$${", or captures a step's id and the path into its result.
var reference = regexp.MustCompile(`\$\$\{|\$\{([^{}.\[]+)([^{}]*)\}`)

// Resolve replaces the references in params with the results that lookup gives.
//
// "${s1}" is the result of step s1, and "${s1.items[0].unit price}" a part of
// it. A string that is just one reference becomes that value, with its type;
// inside a longer string the value is text. "$${" is a literal "${".
// What a result holds is never searched for references itself.
//
// Where one of the parameters must be a number, "${a.price} + ${b} - 5" is that sum. Nothing else is calculated.
func Resolve(params jsontext.Value, parameters *runtime.Schema, lookup func(step string) jsontext.Value) (jsontext.Value, error) {
	var failure error
	room := maxArgumentBytes
	find := func(step, path string) jsontext.Value {
		value, err := descend(lookup(step), path)
		if room -= len(value); room < 0 {
			err = fmt.Errorf("the arguments come to more than %d bytes", maxArgumentBytes)
		}
		if err != nil {
			failure = cmp.Or(failure, fmt.Errorf("resolve ${%s%s}: %w", step, path, err))
			return jsontext.Value("null")
		}
		return value
	}
	if params.Kind() != '{' {
		return nil, errors.New("params must be a JSON object")
	}
	members := jsonreply.Members(params)
	for i, m := range members {
		if !isSum(m.Value) || !wantsNumber(parameters, m) {
			members[i].Value = substitute(m.Value, find)
			continue
		}
		total, err := add(jsonreply.Text(m.Value), find)
		members[i].Value, failure = total, cmp.Or(failure, err)
	}
	if failure != nil {
		return nil, failure
	}
	return jsonreply.Join('{', members), nil
}

// Escape returns params that [Resolve] turns back into these very arguments.
func Escape(arguments jsontext.Value) jsontext.Value {
	return mapStrings(arguments, func(text string) jsontext.Value { return jsonreply.Quote(strings.ReplaceAll(text, "${", "$${")) })
}

func references(params jsontext.Value) (steps []string) {
	substitute(params, func(step, _ string) jsontext.Value {
		steps = append(steps, step)
		return jsontext.Value("null")
	})
	return steps
}

func substitute(params jsontext.Value, find func(step, path string) jsontext.Value) jsontext.Value {
	return mapStrings(params, func(text string) jsontext.Value { return expand(text, find) })
}

// mapStrings replaces the strings that hold "${", other than names.
func mapStrings(params jsontext.Value, replace func(string) jsontext.Value) jsontext.Value {
	var out []byte
	copied := 0
	decoder := jsontext.NewDecoder(bytes.NewBuffer(params))
	for {
		if decoder.PeekKind() != '"' {
			if _, err := decoder.ReadToken(); err != nil {
				return append(out, params[copied:]...)
			}
			continue
		}
		quoted, err := decoder.ReadValue()
		if err != nil {
			return params
		}
		kind, count := decoder.StackIndex(decoder.StackDepth())
		if text, isName := jsonreply.Text(quoted), kind == '{' && count%2 == 1; !isName && strings.Contains(text, "${") {
			end := int(decoder.InputOffset())
			out, copied = append(append(out, params[copied:end-len(quoted)]...), replace(text)...), end
		}
	}
}

func expand(text string, find func(step, path string) jsontext.Value) jsontext.Value {
	if whole := reference.FindStringSubmatch(text); whole != nil && whole[0] == text && whole[1] != "" {
		return find(whole[1], whole[2])
	}
	return jsonreply.Quote(reference.ReplaceAllStringFunc(text, func(match string) string {
		parts := reference.FindStringSubmatch(match)
		if parts[1] == "" {
			return match[1:]
		}
		value := find(parts[1], parts[2])
		if value.Kind() == '"' {
			return jsonreply.Text(value)
		}
		return string(value)
	}))
}

// descend follows a path. A name may itself hold dots, so the longest that fits is taken.
func descend(value jsontext.Value, path string) (jsontext.Value, error) {
	for path != "" {
		var names []string
		var next jsontext.Value
		rest := path
		for i, m := range jsonreply.Members(value) {
			spellings := []string{"." + m.Name}
			if value.Kind() == '[' {
				m.Name = "[" + strconv.Itoa(i) + "]"
				spellings = []string{m.Name, "." + strconv.Itoa(i)}
			}
			names = append(names, m.Name)
			for _, spelling := range spellings {
				after, found := strings.CutPrefix(path, spelling)
				if found && len(after) < len(rest) && (after == "" || after[0] == '.' || after[0] == '[') {
					next, rest = m.Value, after
				}
			}
		}
		if next == nil {
			return nil, fmt.Errorf("the result has no %s; there it has %.300s", path, cmp.Or(strings.Join(names, ", "), "no fields"))
		}
		value, path = next, rest
	}
	if len(value) == 0 {
		return jsontext.Value("null"), nil
	}
	return value, nil
}
