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
	"github.com/deputy/deputy/models/internal/schema"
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
	// Schemas is the part of JSON Schema that it takes: "standard", "openai", "anthropic", "gemini", "llamacpp" or "basic".
	Schemas string `yaml:"schemas"`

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
	// Images and Files say whether to send those. What is not sent, or is refused, becomes a note.
	Images *bool `yaml:"images"`
	Files  *bool `yaml:"files"`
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
	// template is the path, beside the base URL, at which the server renders its chat template.
	template string
	// tagged is set if, at its own address, no reply begins inside a thought.
	tagged bool
	// personal is set for the servers that people run small models on.
	personal bool
}

var (
	yes, no = new(true), new(false)

	compatible = Profile{
		Wire: wireChat, KeyHeader: "Authorization", StructuredOutput: wire.JSONSchema, TokenField: wire.MaxTokens,
		ReasoningEcho: wire.EchoReceived, MessageShape: wire.ShapeStandard, Schemas: string(schema.Standard),
		Temperature: yes, FormatWithTools: no, StreamFormat: yes, StreamUsage: yes, CacheMarkers: no, Images: yes, Files: yes,
	}
	openAI = provider{
		baseURL: "https://api.openai.com/v1", keyEnv: "OPENAI_API_KEY", tagged: true,
		Profile: Profile{Wire: wireResponses, TokenField: wire.MaxCompletionTokens, FormatWithTools: yes, Schemas: string(schema.OpenAI)},
	}

	providers = map[string]provider{
		"openai":           openAI,
		"openai-responses": openAI,
		"azure": {keyEnv: "AZURE_OPENAI_API_KEY",
			Profile: Profile{KeyHeader: "api-key", TokenField: wire.MaxCompletionTokens, FormatWithTools: yes, Schemas: string(schema.OpenAI)}},
		"anthropic": {baseURL: "https://api.anthropic.com/v1", keyEnv: "ANTHROPIC_API_KEY", tagged: true,
			Profile: Profile{Wire: wireMessages, KeyHeader: "x-api-key", FormatWithTools: yes, CacheMarkers: yes, Schemas: string(schema.Anthropic)}},
		"gemini": {baseURL: "https://generativelanguage.googleapis.com/v1beta/openai", keyEnv: "GEMINI_API_KEY", tagged: true,
			Profile: Profile{ReasoningEcho: wire.EchoSignature, Schemas: string(schema.Gemini)}},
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
		"ollama": {baseURL: "http://localhost:11434/v1", keyEnv: "OLLAMA_API_KEY", start: "ollama serve", personal: true,
			Profile: Profile{Schemas: string(schema.Grammar)}},
		"vllm": {baseURL: "http://localhost:8000/v1", keyEnv: "VLLM_API_KEY", start: "vllm serve", template: "tokenize"},
		"llamacpp": {baseURL: "http://localhost:8080/v1", keyEnv: "LLAMA_API_KEY", start: "llama-server", template: "apply-template", personal: true,
			Profile: Profile{Schemas: string(schema.Grammar)}},
	}

	// nativeThinkers are the hosted models that reason apart from their text.
	nativeThinkers = regexp.MustCompile(`(^|/)(o[1-9]\b|gpt-([5-9]|oss)|gemini-(2\.5|[3-9])|deepseek-(reasoner|r1|v[4-9])|magistral|` +
		`claude-[a-z]+-(4[.-][6-9]|[5-9])\b)`)
	// plainSpeakers never begin inside a thought, whoever serves them.
	plainSpeakers = regexp.MustCompile(`(^|/)(gpt-[3-9]|claude-|gemini-)`)
	// unopenedThinkers are the families whose templates open a thought for the model, always or when it is to think.
	unopenedThinkers = regexp.MustCompile(`(?i)think|qwq|(^|[-_/])r1\b|deepseek-?v(3[._][1-9]|[4-9])|qwen-?(3[._][5-9]|[4-9][._-])|` +
		`glm-?(z1|4[._][5-9]|[5-9])|minimax-?m[2-9]|nemotron|exaone-deep|kimi-k(2[._][5-9]|[3-9])|step-?3`)
	// hostedFamily finds the models whose makers' rules for schemas hold behind any gateway.
	hostedFamily = regexp.MustCompile(`(?:^|[/.])(gpt|claude|gemini)-(?:[^o]|opus)`)
	familyRules  = map[string]schema.Rules{"gpt": schema.OpenAI, "claude": schema.Anthropic, "gemini": schema.Gemini}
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
		ToolCalls: cmp.Or(p.ToolCalls, base.ToolCalls), Schemas: cmp.Or(p.Schemas, base.Schemas),
		Temperature: cmp.Or(p.Temperature, base.Temperature), FormatWithTools: cmp.Or(p.FormatWithTools, base.FormatWithTools),
		StreamFormat: cmp.Or(p.StreamFormat, base.StreamFormat), StreamUsage: cmp.Or(p.StreamUsage, base.StreamUsage),
		CacheMarkers: cmp.Or(p.CacheMarkers, base.CacheMarkers), Images: cmp.Or(p.Images, base.Images), Files: cmp.Or(p.Files, base.Files),
	}
}

func (p Profile) check() error {
	return errors.Join(
		oneOf("profile.wire", p.Wire, wireChat, wireResponses, wireMessages),
		oneOf("profile.structured_output", p.StructuredOutput, wire.JSONSchema, wire.JSONObject, wire.Prompt),
		oneOf("profile.token_field", p.TokenField, wire.MaxTokens, wire.MaxCompletionTokens),
		oneOf("profile.reasoning_echo", p.ReasoningEcho, wire.EchoReceived, wire.EchoReasoning, wire.EchoContent, wire.EchoSignature, wire.EchoNone),
		oneOf("profile.tool_calls", p.ToolCalls, callsNative, callsGuided),
		oneOf("profile.schemas", schema.Rules(p.Schemas), schema.Standard, schema.OpenAI, schema.Anthropic, schema.Gemini, schema.Grammar, schema.Basic),
		oneOf("profile.message_shape", p.MessageShape, wire.ShapeStandard, wire.ShapeMistral, wire.ShapeNoSystem),
	)
}
