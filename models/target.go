package models

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/deputy/deputy/models/internal/schema"
	"github.com/deputy/deputy/models/internal/wire"
	"github.com/deputy/deputy/runtime"
)

const (
	defaultIdleTimeout = 5 * time.Minute
	// silenceTimeout is for hosted models that answer as they go. A slow server of one's own, or a hidden thought, may take longer.
	silenceTimeout = time.Minute
)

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
	p.Schemas = string(t.schemaRules(p.Profile))
	t.profile = c.Profile.over(p.over(compatible))
	return t, nil
}

func (t *target) selfHosted() bool { return t.provider.start != "" }

// schemaRules are those of the model's maker, whose refusals a gateway passes on, or else the provider's.
func (t *target) schemaRules(p Profile) schema.Rules {
	maker := hostedFamily.FindStringSubmatch(t.model)
	switch {
	case maker != nil && !t.selfHosted():
		return familyRules[maker[1]]
	case p.Schemas == "" && t.Profile.Wire == wireMessages:
		return schema.Anthropic
	}
	return schema.Rules(p.Schemas)
}

func (t *target) thinksNatively() bool {
	return t.Thinking == ThinkingNative || t.Thinking == "" && !t.selfHosted() && nativeThinkers.MatchString(strings.ToLower(t.model))
}

func (t *target) thinking() runtime.Thinking {
	switch {
	case t.Thinking == ThinkingUnopened:
		return runtime.ThinkingUnopened
	case t.Thinking != "", t.provider.tagged && !t.elsewhere, !t.elsewhere && !t.selfHosted() && plainSpeakers.MatchString(t.model):
		return runtime.ThinkingTagged
	case unopenedThinkers.MatchString(t.model):
		return runtime.ThinkingSometimesUnopened
	}
	return runtime.ThinkingUnknown
}

func (t *target) route(protocol string, base *url.URL, model string) *wire.Route {
	format := formats[protocol]
	return &wire.Route{Format: format, URL: base.JoinPath(format.Path), Model: model, Origin: protocol + " " + base.Host + " " + t.Name}
}

// responsesRoute is where a model that refuses Chat Completions is tried next.
func (t *target) responsesRoute() *wire.Route {
	base, model := *t.base, t.model
	if prefix, deployment, older := strings.Cut(base.Path, "/openai/deployments/"); older { // Azure has it only under v1
		base.Path, base.RawQuery, model = prefix+"/openai/v1", "", deployment
	}
	return t.route(wireResponses, &base, model)
}

func (t *target) dialect() wire.Dialect {
	p := t.profile
	route := t.route(p.Wire, t.base, t.model)
	if p.Wire == wireChat && t.Profile.Wire == "" {
		route.Else = t.responsesRoute()
	}
	return wire.Dialect{
		Route: route, Schemas: schema.Rules(p.Schemas),
		Structured: p.StructuredOutput, TokenField: p.TokenField, Echo: p.ReasoningEcho, Shape: p.MessageShape, Effort: t.ReasoningEffort,
		Temperature: *p.Temperature, FormatWithTools: *p.FormatWithTools, StreamFormat: *p.StreamFormat,
		StreamUsage: *p.StreamUsage, CacheMarkers: *p.CacheMarkers, ThinksNatively: t.thinksNatively(), Images: *p.Images, Files: *p.Files,
	}
}

func (t *target) endpoint() (wire.Endpoint, error) {
	e := wire.Endpoint{
		Name:       t.providerName + "/" + t.model,
		Header:     http.Header{"Content-Type": {"application/json"}, "User-Agent": {"deputy"}},
		DownAdvice: "check the base URL, and that the server is up",
		HTTP:       t.HTTPClient, Retries: valueOr(t.Retries, 2), IdleTimeout: cmp.Or(t.IdleTimeout, defaultIdleTimeout),
		Thinking: t.thinking(), Window: t.ContextWindow, Guided: t.profile.ToolCalls == callsGuided,
	}
	if t.selfHosted() {
		e.DownAdvice = fmt.Sprintf("start it with `%s`, or correct the base URL", t.provider.start)
	} else if t.IdleTimeout == 0 && !t.elsewhere && !t.thinksNatively() && t.ReasoningEffort == "" {
		e.SilenceTimeout = silenceTimeout
	}
	if t.provider.template != "" && e.Thinking == runtime.ThinkingUnknown {
		e.OpensThought = t.opensThought
	}
	for name, value := range formats[t.profile.Wire].Headers {
		e.Header.Set(name, value)
	}
	err := t.authorize(&e)
	return e, err
}
