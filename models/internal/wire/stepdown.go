package wire

import (
	"errors"
	"slices"

	"github.com/deputy/deputy/models/internal/schema"
	"github.com/deputy/deputy/runtime"
)

// stepDown returns the dialect without the optional feature that a fault
// complains of, or nil if it names none that the request used.
func (d *Dialect) stepDown(request *runtime.Request, fault *Fault) *Dialect {
	// llama.cpp reports what its chat template refuses as a 500.
	if !errors.Is(fault.Kind, runtime.ErrRejected) && fault.status != 500 {
		return nil
	}
	names, method := fault.names, d.Method(request)
	format := method != Prompt && names("response_format", "response format", "json_schema", "json_object", "json mode", "json_validate_failed",
		"text.format", "output_config", "output_format", "output format", "structured output", "response_schema", "response mime type", "grammar")
	echoed := slices.ContainsFunc(request.Messages, func(m runtime.Message) bool { return d.State(&m) != nil })

	next := *d
	switch {
	case d.Else != nil && fault.status != 500 && names("v1/responses", "responses api", "chatcompletion operation does not work"):
		next.Route = d.Else
	case d.StreamUsage && names("stream_options", "include_usage"):
		next.StreamUsage = false
	case d.Temperature && request.Temperature != nil && names("temperature") && names("support", "deprecated", "permitted", "only"):
		next.Temperature = false
	case d.TokenField == MaxTokens && request.MaxOutputTokens > 0 && names(MaxTokens) && names("unsupported", "not supported"):
		next.TokenField = MaxCompletionTokens
	case d.TokenField == MaxCompletionTokens && request.MaxOutputTokens > 0 && names(MaxCompletionTokens) && names("support", "permitted", "unknown", "unrecognized"):
		next.TokenField = MaxTokens
	case d.CacheMarkers && names("cache_control"):
		next.CacheMarkers = false
	case format && len(request.Tools) > 0 && names("tool", "function"):
		next.FormatWithTools = false
	case format && d.StreamFormat && names("streaming", "with stream"):
		next.StreamFormat = false
	case format:
		next.schemas = append(slices.Clip(d.schemas), formatKey(method, request.Format))
	case len(request.Tools) > 0 && d.ToolRules(request) != schema.Basic && names("schema", "grammar", "generate parser",
		"function.parameters", "function_declarations", "functiondeclaration"):
		next.schemas = append(slices.Clip(d.schemas), toolsKey(request.Tools))
	case echoed && names("signature", "different conversation", "encrypted content"):
		next.stateless = true // this state is stale; the next may be good
	case d.Echo != EchoNone && (echoed || d.Echo == EchoContent) && names("reasoning") && names("unsupported", "not supported", "permitted", "unknown", "unrecognized"):
		next.Echo = EchoNone
	case d.ThinksNatively && names("thinking", "reasoning", "encrypted content") && names("support"):
		next.ThinksNatively = false
	case d.Shape == ShapeStandard && request.System != "" && names("does not support 'system'", "system role not supported", "developer instruction is not enabled"):
		next.Shape = ShapeNoSystem
	case d.Shape == ShapeStandard && names("length of 9", "length 9", "role 'user' after role 'tool'"):
		next.Shape = ShapeMistral
	default:
		return nil
	}
	return &next
}
