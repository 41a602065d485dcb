package models

import "errors"

// UnmarshalYAML reads a name or a mapping. This form of the method needs no YAML import, and keeps the loader's strictness.
func (c *Config) UnmarshalYAML(decode func(any) error) error {
	if decode(&c.Name) == nil {
		return nil
	}
	if decode(new([]any)) == nil {
		return errors.New("a model is one name or mapping, not a list: put the others under its fallback")
	}
	type mapping Config
	return decode((*mapping)(c))
}

// UnmarshalYAML reads one model or a list of them.
func (c *Chain) UnmarshalYAML(decode func(any) error) error {
	if decode(new([]any)) == nil {
		return decode((*[]Config)(c))
	}
	*c = make(Chain, 1)
	return decode(&(*c)[0])
}
