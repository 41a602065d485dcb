package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// CheckSpelling refuses a name that differs from a property's only in letter case.
// It escapes that property's schema, yet many decoders take it for the property.
func (s *Schema) CheckSpelling(text jsontext.Value) error {
	v, err := decode(text)
	if err != nil {
		return err
	}
	return s.checkSpelling([]*value{s.root}, v)
}

func (s *Schema) checkSpelling(nodes []*value, v *value) error {
	if len(nodes) == 0 || len(v.items)+len(v.names) == 0 {
		return nil
	}
	parts := s.parts(nodes...)
	for i, item := range v.items {
		if err := s.checkSpelling(ofItem(parts, i), item); err != nil {
			return err
		}
	}
	for _, name := range v.names {
		children := ofProperty(parts, name)
		if len(children) == 0 {
			for _, declared := range under(parts, "properties") {
				if i := slices.IndexFunc(declared.names, func(other string) bool { return strings.EqualFold(other, name) }); i >= 0 {
					return fmt.Errorf("%q must be spelt %q", name, declared.names[i])
				}
			}
			children = under(parts, "additionalProperties")
		}
		if err := s.checkSpelling(children, v.fields[name]); err != nil {
			return err
		}
	}
	return nil
}
