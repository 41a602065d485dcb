package messages

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
)

// withoutBounds drops the limits on counts, lengths and numbers, which Anthropic refuses in an output schema.
func withoutBounds(schema jsontext.Value) jsontext.Value {
	if schema.Kind() != '{' {
		return schema
	}
	var kept []jsonreply.Member
	for _, m := range jsonreply.Members(schema) {
		switch m.Name {
		case "maxItems", "minLength", "maxLength", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf":
			continue
		case "minItems":
			if string(m.Value) != "0" {
				m.Value = jsontext.Value("1") // the most that it takes
			}
		case "items":
			m.Value = withoutBounds(m.Value)
		case "properties", "$defs", "anyOf":
			inner := jsonreply.Members(m.Value)
			for i := range inner {
				inner[i].Value = withoutBounds(inner[i].Value)
			}
			m.Value = jsonreply.Join(m.Value.Kind(), inner)
		}
		kept = append(kept, m)
	}
	return jsonreply.Join('{', kept)
}
