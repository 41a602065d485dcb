package schema

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// Mend undoes two slips of models in valid JSON: it decodes a list or object that was encoded twice,
// and leaves out a null for a property that takes none.
func (s *Schema) Mend(text jsontext.Value) jsontext.Value {
	v, err := decode(text)
	if err != nil {
		return text
	}
	object := &value{kind: '{', fields: map[string]*value{"type": {kind: '"', text: "object"}}}
	return s.checker(text).mend([]*value{s.root, object}, v).json()
}

// mend takes all the schemas that may describe v, as it cannot tell which variant was meant.
func (c *checker) mend(nodes []*value, v *value) *value {
	parts := c.parts(nodes...)
	if len(parts) == 0 {
		return v
	}
	if encoded := jsontext.Value(v.text); v.is('"') && !allows(parts, "string") && encoded.IsValid() {
		if inner, _ := decode(encoded); inner.is('{') && allows(parts, "object") || inner.is('[') && allows(parts, "array") {
			v = inner
		}
	}
	for i, item := range v.items {
		v.items[i] = c.mend(ofItem(parts, i), item)
	}
	v.names = slices.DeleteFunc(v.names, func(name string) bool {
		children := ofProperty(parts, name)
		if len(children) == 0 {
			v.fields[name] = c.mend(under(parts, "additionalProperties"), v.fields[name])
			return false
		}
		v.fields[name] = c.mend(children, v.fields[name])
		return v.fields[name].is('n') && all(children, func(child *value) bool { return c.try(child, v.fields[name]) == invalid })
	})
	return v
}

func under(parts []*value, keyword string) []*value {
	return collect(parts, func(part *value) *value { return part.get(keyword) })
}

func ofProperty(parts []*value, name string) []*value { return under(under(parts, "properties"), name) }

func ofItem(parts []*value, index int) []*value {
	return collect(parts, func(part *value) *value {
		_, schema := itemSchema(part, index)
		return schema
	})
}

func collect(parts []*value, child func(*value) *value) (children []*value) {
	for _, part := range parts {
		if found := child(part); found != nil {
			children = append(children, found)
		}
	}
	return children
}

func allows(parts []*value, kind string) bool {
	return slices.ContainsFunc(parts, func(part *value) bool { return part.get("type").lists(kind) })
}
