package jsonreply

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Explain words a decoding error for whoever wrote the JSON, with no mention of Go's types.
func Explain(err error) string {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Sprintf("malformed JSON at byte %d: %v", syntax.ByteOffset, syntax.Err)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return "malformed JSON: it ends too early"
	case !ok:
		return err.Error()
	case semantic.Err != nil && semantic.JSONPointer == "":
		return semantic.Err.Error()
	case semantic.Err != nil:
		return fmt.Sprintf("at %q: %v", semantic.JSONPointer, semantic.Err)
	}
	return fmt.Sprintf("the value at %q has the wrong type", semantic.JSONPointer)
}
