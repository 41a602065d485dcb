package wire

import (
	"net/url"

	"github.com/deputy/deputy/models/internal/schema"
	"github.com/deputy/deputy/runtime"
)

// The ways to ask for JSON, best first.
const (
	JSONSchema = "json_schema"
	JSONObject = "json_object"
	Prompt     = "prompt"
)

// The ways to send reasoning back within a tool loop.
const (
	EchoReceived  = "as_received"
	EchoNone      = "none"
	EchoReasoning = "reasoning"
	EchoContent   = "reasoning_content" // on every assistant message, if need be empty
	EchoSignature = "thought_signature" // as received, with a placeholder on calls that have none
)

// The shapes of a conversation.
const (
	ShapeStandard = "standard"
	ShapeMistral  = "mistral"   // call ids of nine characters, and no user turn straight after a tool result
	ShapeNoSystem = "no_system" // the system prompt opens the first user turn
)

// The names of the output limit in Chat Completions.
const (
	MaxTokens           = "max_tokens"
	MaxCompletionTokens = "max_completion_tokens"
)

// Route is a protocol at its address.
type Route struct {
	Format
	URL   *url.URL
	Model string
	// Origin marks the [runtime.State] that was written on this route.
	Origin string
	// Else, if set, is the Responses API of the same server, which some models need.
	Else *Route
}

// Dialect is how one model wants to be spoken to.
type Dialect struct {
	*Route

	Structured, TokenField, Echo, Shape string
	Schemas                             schema.Rules
	// Effort is the reasoning effort that the user asked for.
	Effort string

	Temperature, FormatWithTools, StreamFormat, StreamUsage, CacheMarkers, ThinksNatively, Images, Files bool

	refusals *refusals
	trial
}

// trial is what one call does without, to find out whether that is what the provider refused.
type trial struct {
	stateless bool
	renewed   bool // its first token
	schemas   []key
	// omitted are the attachments that become notes, which include those recalled from an earlier call.
	omitted, recalled positions
	// omissions counts the sets of attachments that have been tried.
	omissions int
}

// Method returns how to ask for the request's JSON.
func (d *Dialect) Method(request *runtime.Request) string {
	if request.Format == nil || len(request.Tools) > 0 && !d.FormatWithTools {
		return Prompt
	}
	method := d.Structured
	for method != Prompt && d.mayRefuse() && d.refuses(formatKey(method, request.Format)) {
		method = nextMethod[method]
	}
	return method
}

var nextMethod = map[string]string{JSONSchema: JSONObject, JSONObject: Prompt}

// ToolRules returns the rules for the schemas of the request's tools.
func (d *Dialect) ToolRules(request *runtime.Request) schema.Rules {
	if d.mayRefuse() && d.refuses(toolsKey(request.Tools)) {
		return schema.Basic
	}
	return d.Schemas
}
