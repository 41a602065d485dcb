package planner

import (
	"fmt"
	"math/big"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/runtime"
)

const term = `\$\{[^{}.\[]+[^{}]*\}|\d+(?:\.\d+)?`

var (
	sum        = regexp.MustCompile(`^(?:` + term + `)(?: *[+-] *(?:` + term + `))+$`)
	signedTerm = regexp.MustCompile(`([+-]?) *(` + term + `)`)
	// addable keeps exact arithmetic small.
	addable = regexp.MustCompile(`^-?\d{1,40}(\.\d{1,40})?([eE][+-]?\d{1,2})?$`)
)

// wantsNumber reports whether a member of params goes to a parameter that takes only numbers.
func wantsNumber(parameters *runtime.Schema, m jsonreply.Member) bool {
	kind := jsonreply.Get(jsonreply.Get(jsonreply.Get(parameters.JSON(), "properties"), m.Name), "type")
	return string(kind) == `"number"` || string(kind) == `"integer"`
}

func isSum(value jsontext.Value) bool {
	return value.Kind() == '"' && sum.MatchString(jsonreply.Text(value)) && len(references(value)) > 0
}

// isText reports a string that stays one, whatever its references come to.
func isText(value jsontext.Value) bool {
	return value.Kind() == '"' && substitute(value, func(string, string) jsontext.Value { return jsontext.Value("0") }).Kind() == '"'
}

// add works out a sum in exact decimals, since it may be money.
func add(text string, find func(step, path string) jsontext.Value) (jsontext.Value, error) {
	total := new(big.Rat)
	for _, signed := range signedTerm.FindAllStringSubmatch(text, -1) {
		value := signed[2]
		if value[0] == '$' {
			value = string(expand(value, find))
		}
		if !addable.MatchString(value) {
			return nil, fmt.Errorf("cannot add %s: it is %.100s, not a number of ordinary size", signed[2], value)
		}
		number, _ := new(big.Rat).SetString(value)
		if signed[1] == "-" {
			number.Neg(number)
		}
		total.Add(total, number)
	}
	digits, _ := total.FloatPrec()
	return jsontext.Value(total.FloatString(digits)), nil
}
