package models

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/deputy/deputy/runtime"
)

// Config describes a model. Only Name is needed. In a config file, a plain
// "provider/model" string can stand in its place.
type Config struct {
	// Name is "provider/model", split at the first slash.
	Name string `yaml:"name"`
	// BaseURL includes the version, as in "http://127.0.0.1:8000/v1". With one, any provider name will do.
	BaseURL string `yaml:"base_url"`
	// APIKeyEnv names the variable that holds the key. At the provider's own address, it defaults to the provider's usual one.
	APIKeyEnv string `yaml:"api_key_env"`
	// APIKey is used in place of the variable.
	APIKey string `yaml:"-" json:"-"`
	// Credential returns a bearer token in place of a key. It is called before each request, from many goroutines, so it should cache.
	Credential func(context.Context) (string, error) `yaml:"-" json:"-"`
	// TokenFile is a Credential that reads this file, which something else keeps fresh.
	TokenFile string `yaml:"token_file"`
	// HTTPClient defaults to one that all models share. It never follows a redirect to another server.
	HTTPClient *http.Client `yaml:"-" json:"-"`

	// ContextWindow is in tokens. By default it is learned from the provider.
	ContextWindow int `yaml:"context_window"`
	// Thinking says how the model reasons. By default that is taken from its name, or learned from its first reply.
	Thinking Thinking `yaml:"thinking"`
	// ReasoningEffort, such as "low" or "high", is passed on to the provider.
	ReasoningEffort string `yaml:"reasoning_effort"`
	// Price turns usage into cost.
	Price Price `yaml:"price"`
	// Profile overrides what is known of the provider, field by field.
	Profile Profile `yaml:"profile"`

	// Retries is how often a call that may yet succeed is repeated. It defaults to 2.
	Retries *int `yaml:"retries"`
	// IdleTimeout ends a call that makes no progress for this long. It defaults to 5 minutes,
	// or 1 minute of complete silence from a hosted model that is not known to reason.
	IdleTimeout time.Duration `yaml:"idle_timeout"`
	// MaxConcurrency limits the calls in flight. Others wait, highest [runtime.Settings.Priority] first.
	MaxConcurrency int `yaml:"max_concurrency"`
	// MaxWait bounds that wait. It defaults to 30 seconds.
	MaxWait time.Duration `yaml:"max_wait"`

	// Fallback lists the models to try, in order, when this one fails.
	Fallback Chain `yaml:"fallback"`
	// Routes sends calls to other models by their [runtime.Settings.Task], such as "plan".
	Routes map[string]Config `yaml:"routes"`
}

// String returns the name, so that printing a Config shows no key.
func (c Config) String() string { return c.Name }

// Chain is a list of models. In a config file, one name can stand in its place.
type Chain []Config

// Thinking says how a model reasons.
type Thinking string

const (
	// ThinkingTagged means that a thought in the text, if any, opens with a tag. Even the first reply streams at once.
	ThinkingTagged Thinking = "tagged"
	// ThinkingUnopened means that the text begins inside a thought, which only a closing tag marks.
	ThinkingUnopened Thinking = "unopened"
	// ThinkingNative means that the model reasons apart from its text, so it is asked for no "reasoning" field.
	ThinkingNative Thinking = "native"
)

// Price is what a million tokens cost. Cached and CacheWrite default to Input.
type Price struct {
	Input      float64  `yaml:"input"`
	Output     float64  `yaml:"output"`
	Cached     *float64 `yaml:"cached"`
	CacheWrite *float64 `yaml:"cache_write"`
}

func (p Price) cost(u runtime.Usage) float64 {
	fresh := max(u.Input-u.Cached-u.CacheWrite, 0)
	return (float64(fresh)*p.Input + float64(u.Output)*p.Output +
		float64(u.Cached)*valueOr(p.Cached, p.Input) + float64(u.CacheWrite)*valueOr(p.CacheWrite, p.Input)) / 1e6
}

func (c *Config) check() error {
	price := c.Price
	return errors.Join(
		oneOf("thinking", c.Thinking, ThinkingTagged, ThinkingUnopened, ThinkingNative),
		notNegative("context_window", c.ContextWindow),
		notNegative("retries", valueOr(c.Retries, 0)),
		notNegative("idle_timeout", c.IdleTimeout),
		notNegative("max_concurrency", c.MaxConcurrency),
		notNegative("max_wait", c.MaxWait),
		notNegative("price", min(price.Input, price.Output, valueOr(price.Cached, 0), valueOr(price.CacheWrite, 0))),
		c.Profile.check(),
	)
}

func oneOf[T ~string](field string, value T, allowed ...T) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	var names []string
	for _, name := range allowed {
		names = append(names, string(name))
	}
	return fmt.Errorf("%s is %q: use one of %s", field, value, strings.Join(names, ", "))
}

func notNegative[T ~int | ~int64 | ~float64](field string, value T) error {
	if value >= 0 {
		return nil
	}
	return fmt.Errorf("%s cannot be %v", field, value)
}

func valueOr[T any](value *T, otherwise T) T {
	if value == nil {
		return otherwise
	}
	return *value
}
