package schema

import (
	"slices"
	"strings"
)

// content says where a keyword holds further schemas.
type content int

const (
	schemas content = iota + 1 // one, or a list
	namedSchemas
)

// keyword is what the drafts say of a keyword that can refuse a value, or that holds schemas.
type keyword struct {
	takes func(*value) bool
	// since and until are the first and the last draft that have it, if not all do.
	since, until int
	holds        content
}

var keywords = map[string]keyword{
	"type":  {takes: isTypes},
	"enum":  {takes: kinds("[")},
	"const": {takes: anything, since: 6},
	"$ref":  {takes: kinds(`"`)},
	"allOf": {takes: isSchemas, holds: schemas},
	"anyOf": {takes: isSchemas, holds: schemas},
	"oneOf": {takes: isSchemas, holds: schemas},
	"not":   {takes: isSchema, holds: schemas},
	"if":    {takes: isSchema, holds: schemas, since: 7},
	"then":  {takes: isSchema, holds: schemas, since: 7},
	"else":  {takes: isSchema, holds: schemas, since: 7},

	"minimum":          {takes: isNumber},
	"maximum":          {takes: isNumber},
	"exclusiveMinimum": {takes: isBound},
	"exclusiveMaximum": {takes: isBound},
	"multipleOf":       {takes: func(v *value) bool { return isNumber(v) && v.number().Sign() > 0 }},

	"minLength": {takes: isNumber},
	"maxLength": {takes: isNumber},
	"pattern":   {takes: kinds(`"`)},

	"items":           {takes: kinds("{tf["), holds: schemas},
	"prefixItems":     {takes: isSchemas, holds: schemas, since: 2020},
	"additionalItems": {takes: isSchema, holds: schemas},
	"contains":        {takes: isSchema, holds: schemas, since: 6},
	"minContains":     {takes: isNumber, since: 2019},
	"maxContains":     {takes: isNumber, since: 2019},
	"minItems":        {takes: isNumber},
	"maxItems":        {takes: isNumber},
	"uniqueItems":     {takes: kinds("tf")},

	"properties":           {takes: isNamedSchemas, holds: namedSchemas},
	"patternProperties":    {takes: isNamedSchemas, holds: namedSchemas},
	"additionalProperties": {takes: isSchema, holds: schemas},
	"propertyNames":        {takes: isSchema, holds: schemas, since: 6},
	"required":             {takes: func(v *value) bool { return v.is('[') && all(v.items, kinds(`"`)) }},
	"minProperties":        {takes: isNumber},
	"maxProperties":        {takes: isNumber},
	"dependencies":         {takes: kinds("{"), holds: namedSchemas, until: 7},
	"dependentSchemas":     {takes: kinds("{"), holds: namedSchemas, since: 2019},
	"dependentRequired":    {takes: kinds("{"), since: 2019},

	"$defs":       {takes: kinds("{"), holds: namedSchemas},
	"definitions": {takes: kinds("{"), holds: namedSchemas},

	// These are never decided here.
	"format":                {takes: anything},
	"contentEncoding":       {takes: anything},
	"contentMediaType":      {takes: anything},
	"$dynamicRef":           {takes: anything},
	"$recursiveRef":         {takes: anything},
	"unevaluatedItems":      {takes: isSchema, holds: schemas},
	"unevaluatedProperties": {takes: isSchema, holds: schemas},
}

var typeKinds = map[string]string{"object": "{", "array": "[", "string": `"`, "number": "0", "integer": "0", "boolean": "tf", "null": "n"}

// kinds accepts the values that start with one of these characters, where 0 stands for any number.
func kinds(first string) func(*value) bool {
	return func(v *value) bool { return strings.IndexByte(first, byte(v.kind)) >= 0 }
}

func all(values []*value, test func(*value) bool) bool {
	return !slices.ContainsFunc(values, func(v *value) bool { return !test(v) })
}

func anything(*value) bool    { return true }
func isNumber(v *value) bool  { return v.number() != nil }
func isBound(v *value) bool   { return isNumber(v) || kinds("tf")(v) }
func isSchema(v *value) bool  { return kinds("{tf")(v) }
func isSchemas(v *value) bool { return len(v.items) > 0 && all(v.items, isSchema) }

func isNamedSchemas(v *value) bool {
	return v.is('{') && !slices.ContainsFunc(v.names, func(name string) bool { return !isSchema(v.fields[name]) })
}

func isTypes(v *value) bool {
	return len(v.list()) > 0 && all(v.list(), func(name *value) bool { return name.is('"') && typeKinds[name.text] != "" })
}
