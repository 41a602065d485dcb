// Package models turns "provider/model" into a [runtime.Model].
//
// It speaks Chat Completions, OpenAI Responses and Anthropic Messages, knows
// how each provider departs from them, and adds retries, prices, concurrency
// limits, fallback and routing. Every failure is a [runtime.ModelError], or the context's error.
package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/deputy/deputy/models/internal/wire"
	"github.com/deputy/deputy/runtime"
)

// Open returns the model named "provider/model", with the key from the provider's usual variable.
func Open(name string) (runtime.Model, error) { return New(Config{Name: name}) }

// New returns the model that a Config describes. It does no network I/O.
func New(config Config) (runtime.Model, error) {
	model, err := config.open()
	if err != nil {
		return nil, fmt.Errorf("model %q: %w", config.Name, err)
	}
	if len(config.Fallback) > 0 {
		chain := []runtime.Model{model}
		for _, next := range config.Fallback {
			if model, err = New(next); err != nil {
				return nil, fmt.Errorf("fallback of %s: %w", config.Name, err)
			}
			chain = append(chain, model)
		}
		model = Fallback(chain[0], chain[1:]...)
	}
	if len(config.Routes) == 0 {
		return model, nil
	}
	routes := map[string]runtime.Model{}
	for task, route := range config.Routes {
		if routes[task], err = New(route); err != nil {
			return nil, fmt.Errorf("route %q of %s: %w", task, config.Name, err)
		}
	}
	return Route(model, routes), nil
}

// open returns the model without its fallbacks and routes.
func (c *Config) open() (runtime.Model, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	t, err := c.target()
	if err != nil {
		return nil, err
	}
	endpoint, err := t.endpoint()
	if err != nil {
		return nil, err
	}
	client := wire.NewClient(endpoint, t.dialect())
	var model runtime.Model = client
	if t.providerName == "ollama" {
		model = newOllama(client, t.base, t.model)
	}
	if c.Price != (Price{}) {
		model = priced{model, c.Price}
	}
	if c.MaxConcurrency > 0 {
		model = Limit(model, c.MaxConcurrency, cmp.Or(c.MaxWait, 30*time.Second))
	}
	return runtime.HideThinking(model), nil
}

// target is a Config joined with what is known of its provider.
type target struct {
	*Config
	provider            provider
	profile             Profile
	providerName, model string
	base                *url.URL
	// elsewhere is set if the address is not the provider's own.
	elsewhere bool
}

func (c *Config) target() (*target, error) {
	name, model, _ := strings.Cut(strings.TrimSpace(c.Name), "/")
	name = strings.ToLower(name)
	p, known := providers[name]
	address := strings.TrimRight(cmp.Or(strings.TrimSpace(c.BaseURL), p.baseURL), "/")
	switch {
	case name == "" || model == "":
		return nil, errors.New(`write it as "provider/model", such as "ollama/qwen3"`)
	case address == "" && known:
		return nil, errors.New("it needs a base URL, such as https://RESOURCE.openai.azure.com/openai/v1")
	case address == "":
		return nil, fmt.Errorf("unknown provider %q: give a base URL, or use one of %s", name, strings.Join(Providers(), ", "))
	}
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("its base URL must look like http://127.0.0.1:8000/v1")
	}
	base.Path, base.RawPath = cmp.Or(base.Path, "/"), ""
	t := &target{Config: c, provider: p, providerName: name, model: model, base: base, elsewhere: address != p.baseURL}
	if name == "openai" && t.elsewhere {
		p.Profile = Profile{}
	}
	if name == "openrouter" && markedForCache.MatchString(model) {
		p.CacheMarkers = yes
	}
	if p.personal && smallModels.MatchString(model) {
		p.ToolCalls = callsGuided
	}
	t.profile = c.Profile.over(p.over(compatible))
	return t, nil
}

func (t *target) thinksNatively() bool {
	selfHosted := t.provider.start != ""
	return t.Thinking == ThinkingNative || t.Thinking == "" && !selfHosted && nativeThinkers.MatchString(strings.ToLower(t.model))
}

func (t *target) thinking() runtime.Thinking {
	switch {
	case t.Thinking == ThinkingUnopened:
		return runtime.ThinkingUnopened
	case t.Thinking != "", t.provider.tagged && !t.elsewhere, !t.elsewhere && t.provider.start == "" && plainSpeakers.MatchString(t.model):
		return runtime.ThinkingTagged
	}
	return runtime.ThinkingUnknown
}

func (t *target) dialect() wire.Dialect {
	p := t.profile
	return wire.Dialect{
		Model: t.model, Origin: p.Wire + " " + t.base.Host + " " + t.Name,
		Structured: p.StructuredOutput, TokenField: p.TokenField, Echo: p.ReasoningEcho, Shape: p.MessageShape, Effort: t.ReasoningEffort,
		Temperature: *p.Temperature, FormatWithTools: *p.FormatWithTools, StreamFormat: *p.StreamFormat,
		StreamUsage: *p.StreamUsage, CacheMarkers: *p.CacheMarkers, ThinksNatively: t.thinksNatively(),
	}
}

func (t *target) endpoint() (wire.Endpoint, error) {
	key, advice, err := t.key()
	format := formats[t.profile.Wire]
	e := wire.Endpoint{
		Name: t.providerName + "/" + t.model, Format: format, URL: t.base.JoinPath(format.Path),
		Header: http.Header{"Content-Type": {"application/json"}, "User-Agent": {"deputy"}},
		Key:    key, KeyAdvice: advice, DownAdvice: "check the base URL, and that the server is up",
		HTTP: t.HTTPClient, Retries: valueOr(t.Retries, 2), IdleTimeout: cmp.Or(t.IdleTimeout, 5*time.Minute),
		Thinking: t.thinking(), Window: t.ContextWindow, Guided: t.profile.ToolCalls == callsGuided,
	}
	if t.provider.start != "" {
		e.DownAdvice = fmt.Sprintf("start it with `%s`, or correct the base URL", t.provider.start)
	}
	for name, value := range format.Headers {
		e.Header.Set(name, value)
	}
	if key != "" && strings.EqualFold(t.profile.KeyHeader, "Authorization") {
		e.Header.Set("Authorization", "Bearer "+key)
	} else if key != "" {
		e.Header.Set(t.profile.KeyHeader, key)
	}
	return e, err
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w{0,31}$|^[A-Z_][A-Z0-9_]*$`)

// key returns the API key, and what to do if the provider refuses it.
func (t *target) key() (key, advice string, err error) {
	variable := cmp.Or(t.APIKeyEnv, t.provider.keyEnv)
	key, source := strings.TrimSpace(t.APIKey), "Config.APIKey"
	if key == "" {
		key, source = strings.TrimSpace(os.Getenv(variable)), variable
	}
	switch {
	case key == "" && variable != "" && !variableName.MatchString(variable):
		return "", "", errors.New("api_key_env must be the name of a variable, not the key itself")
	case strings.ContainsFunc(key, unicode.IsControl):
		return "", "", fmt.Errorf("the key in %s holds a line break or another control character", source)
	case key != "":
		return key, "check the key in " + source, nil
	case t.APIKeyEnv != "" || t.provider.start == "" && (!t.elsewhere || t.providerName == "azure"):
		return "", "", fmt.Errorf("it needs an API key: set %s", variable)
	case variable == "":
		return "", "no key was sent: name its variable with api_key_env", nil
	}
	return "", "no key was sent: set " + variable, nil
}

type priced struct {
	runtime.Model
	price Price
}

func (p priced) Generate(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	reply, err := p.Model.Generate(ctx, request, stream)
	reply.Usage.Cost = p.price.cost(reply.Usage)
	return reply, err
}
