package models

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"

	"github.com/deputy/deputy/models/internal/chat"
	"github.com/deputy/deputy/models/internal/messages"
	"github.com/deputy/deputy/models/internal/responses"
	"github.com/deputy/deputy/models/internal/wire"
)

// Profile is how a provider wants to be spoken to. A field that is left empty takes the provider's default.
type Profile struct {
	// Wire is the protocol: "chat", "responses" or "messages".
	Wire string `yaml:"wire"`
	// KeyHeader carries the key. "Authorization" gets the prefix "Bearer".
	KeyHeader string `yaml:"key_header"`
	// StructuredOutput is the first method tried: "json_schema", "json_object" or "prompt".
	StructuredOutput string `yaml:"structured_output"`
	// TokenField names the output limit: "max_tokens" or "max_completion_tokens".
	TokenField string `yaml:"token_field"`
	// ReasoningEcho is how reasoning goes back within a tool loop:
	// "as_received", "reasoning", "reasoning_content", "thought_signature" or "none".
	ReasoningEcho string `yaml:"reasoning_echo"`
	// MessageShape is "standard", "mistral" or "no_system".
	MessageShape string `yaml:"message_shape"`
	// ToolCalls is "native", or "guided" for a model that is unreliable with them: see [runtime.ModelInfo.Guided].
	ToolCalls string `yaml:"tool_calls"`

	// Temperature says whether one may be sent.
	Temperature *bool `yaml:"temperature"`
	// FormatWithTools says whether one request may carry both tools and a response format.
	FormatWithTools *bool `yaml:"format_with_tools"`
	// StreamFormat says whether a reply with a response format can be streamed.
	StreamFormat *bool `yaml:"stream_format"`
	// StreamUsage says whether to ask for usage with stream_options.
	StreamUsage *bool `yaml:"stream_usage"`
	// CacheMarkers says whether to mark the prompt with cache_control.
	CacheMarkers *bool `yaml:"cache_markers"`
}

const (
	wireChat      = "chat"
	wireResponses = "responses"
	wireMessages  = "messages"

	callsNative = "native"
	callsGuided = "guided"
)

var formats = map[string]wire.Format{wireChat: chat.Format, wireResponses: responses.Format, wireMessages: messages.Format}

type provider struct {
	Profile
	baseURL, keyEnv string
	// start is the command that starts a self-hosted server, which needs no key.
	start string
	// tagged is set if, at its own address, no reply begins inside a thought.
	tagged bool
	// personal is set for the servers that people run small models on.
	personal bool
}

var (
	yes, no = new(true), new(false)

	compatible = Profile{
		Wire: wireChat, KeyHeader: "Authorization", StructuredOutput: wire.JSONSchema, TokenField: wire.MaxTokens,
		ReasoningEcho: wire.EchoReceived, MessageShape: wire.ShapeStandard,
		Temperature: yes, FormatWithTools: no, StreamFormat: yes, StreamUsage: yes, CacheMarkers: no,
	}
	openAI = provider{
		baseURL: "https://api.openai.com/v1", keyEnv: "OPENAI_API_KEY", tagged: true,
		Profile: Profile{Wire: wireResponses, TokenField: wire.MaxCompletionTokens, FormatWithTools: yes},
	}

	providers = map[string]provider{
		"openai":           openAI,
		"openai-responses": openAI,
		"azure": {keyEnv: "AZURE_OPENAI_API_KEY",
			Profile: Profile{KeyHeader: "api-key", TokenField: wire.MaxCompletionTokens, FormatWithTools: yes}},
		"anthropic": {baseURL: "https://api.anthropic.com/v1", keyEnv: "ANTHROPIC_API_KEY", tagged: true,
			Profile: Profile{Wire: wireMessages, KeyHeader: "x-api-key", FormatWithTools: yes, CacheMarkers: yes}},
		"gemini": {baseURL: "https://generativelanguage.googleapis.com/v1beta/openai", keyEnv: "GEMINI_API_KEY", tagged: true,
			Profile: Profile{ReasoningEcho: wire.EchoSignature}},
		// Groq cannot stream a response format, and a plan should stream.
		"groq": {baseURL: "https://api.groq.com/openai/v1", keyEnv: "GROQ_API_KEY",
			Profile: Profile{StructuredOutput: wire.Prompt, StreamFormat: no, TokenField: wire.MaxCompletionTokens, ReasoningEcho: wire.EchoReasoning}},
		"openrouter": {baseURL: "https://openrouter.ai/api/v1", keyEnv: "OPENROUTER_API_KEY"},
		"deepseek": {baseURL: "https://api.deepseek.com", keyEnv: "DEEPSEEK_API_KEY", tagged: true,
			Profile: Profile{StructuredOutput: wire.JSONObject, ReasoningEcho: wire.EchoContent}},
		"together": {baseURL: "https://api.together.xyz/v1", keyEnv: "TOGETHER_API_KEY"},
		"cerebras": {baseURL: "https://api.cerebras.ai/v1", keyEnv: "CEREBRAS_API_KEY",
			Profile: Profile{TokenField: wire.MaxCompletionTokens, ReasoningEcho: wire.EchoReasoning}},
		"sambanova": {baseURL: "https://api.sambanova.ai/v1", keyEnv: "SAMBANOVA_API_KEY"},
		"mistral": {baseURL: "https://api.mistral.ai/v1", keyEnv: "MISTRAL_API_KEY", tagged: true,
			Profile: Profile{MessageShape: wire.ShapeMistral, ReasoningEcho: wire.EchoNone, StreamUsage: no}},
		"ollama":   {baseURL: "http://localhost:11434/v1", keyEnv: "OLLAMA_API_KEY", start: "ollama serve", personal: true},
		"vllm":     {baseURL: "http://localhost:8000/v1", keyEnv: "VLLM_API_KEY", start: "vllm serve"},
		"llamacpp": {baseURL: "http://localhost:8080/v1", keyEnv: "LLAMA_API_KEY", start: "llama-server", personal: true},
	}

	// nativeThinkers are the hosted models that reason apart from their text.
	nativeThinkers = regexp.MustCompile(`(^|/)(o[1-9]\b|gpt-([5-9]|oss)|gemini-(2\.5|[3-9])|deepseek-(reasoner|r1|v[4-9])|magistral|` +
		`claude-[a-z]+-(4[.-][6-9]|[5-9])\b)`)
	// plainSpeakers never begin inside a thought, whoever serves them.
	plainSpeakers = regexp.MustCompile(`(^|/)(gpt-[3-9]|claude-|gemini-)`)
	// smallModels have under four billion parameters, by their names. In "30b-a3b" the second figure is not the size.
	smallModels = regexp.MustCompile(`(?i)smollm|(^|[-_:/])([0-3](\.\d+)?b|\d{2,3}m)($|[-_:.])`)
	// markedForCache are the models behind OpenRouter that cache only on request.
	markedForCache = regexp.MustCompile(`^anthropic/`)
)

// Providers returns the names that need no base URL or profile of their own, sorted.
func Providers() []string { return slices.Sorted(maps.Keys(providers)) }

// over fills the empty fields of p from base.
func (p Profile) over(base Profile) Profile {
	return Profile{
		Wire: cmp.Or(p.Wire, base.Wire), KeyHeader: cmp.Or(p.KeyHeader, base.KeyHeader),
		StructuredOutput: cmp.Or(p.StructuredOutput, base.StructuredOutput), TokenField: cmp.Or(p.TokenField, base.TokenField),
		ReasoningEcho: cmp.Or(p.ReasoningEcho, base.ReasoningEcho), MessageShape: cmp.Or(p.MessageShape, base.MessageShape),
		ToolCalls:   cmp.Or(p.ToolCalls, base.ToolCalls),
		Temperature: cmp.Or(p.Temperature, base.Temperature), FormatWithTools: cmp.Or(p.FormatWithTools, base.FormatWithTools),
		StreamFormat: cmp.Or(p.StreamFormat, base.StreamFormat), StreamUsage: cmp.Or(p.StreamUsage, base.StreamUsage),
		CacheMarkers: cmp.Or(p.CacheMarkers, base.CacheMarkers),
	}
}

func (p Profile) check() error {
	return errors.Join(
		oneOf("profile.wire", p.Wire, wireChat, wireResponses, wireMessages),
		oneOf("profile.structured_output", p.StructuredOutput, wire.JSONSchema, wire.JSONObject, wire.Prompt),
		oneOf("profile.token_field", p.TokenField, wire.MaxTokens, wire.MaxCompletionTokens),
		oneOf("profile.reasoning_echo", p.ReasoningEcho, wire.EchoReceived, wire.EchoReasoning, wire.EchoContent, wire.EchoSignature, wire.EchoNone),
		oneOf("profile.tool_calls", p.ToolCalls, callsNative, callsGuided),
		oneOf("profile.message_shape", p.MessageShape, wire.ShapeStandard, wire.ShapeMistral, wire.ShapeNoSystem),
	)
}
