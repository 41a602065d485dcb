package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
)

// Why a caller is refused.
var (
	ErrUnauthorized = errors.New("a valid key is needed: send it as Authorization: Bearer KEY")
	ErrForbidden    = plans.ErrForbidden
)

// Role says what a key may do.
type Role string

// The roles.
const (
	// RoleApp may chat, and use the plans of the users that it names.
	RoleApp Role = "app"
	// RoleOperator may also approve, use the dashboard, and see its whole tenant.
	RoleOperator Role = "operator"
	// RoleMetrics may only read /metrics, which covers every tenant.
	RoleMetrics Role = "metrics"
)

// Key is an API key. Its secret is in an environment variable, or given from Go.
type Key struct {
	KeyEnv string `yaml:"key_env"`
	Secret string `yaml:"-"`
	// Tenant defaults to "default".
	Tenant string `yaml:"tenant"`
	Role   Role   `yaml:"role"`
	// Name is recorded as the author when a request names no user. It defaults to the role.
	Name string `yaml:"name"`
}

// Caller is who sent a request.
type Caller struct {
	Tenant, Name string
	Role         Role
}

// Act returns a context in which the caller acts for a user in a conversation. Either may be empty.
func (c Caller) Act(ctx context.Context, user, conversation string) context.Context {
	scope := journal.Scope{Tenant: c.Tenant, User: user, Conversation: conversation, Operator: c.Role == RoleOperator}
	return plans.WithAuthor(journal.WithScope(ctx, scope), cmp.Or(user, c.Name))
}

// Access decides who may call. With no keys, that is only this machine, as the operator of the default tenant.
type Access struct {
	digests [][sha256.Size]byte
	callers []Caller
	origins []string
}

func newAccess(config Config) (*Access, error) {
	a := &Access{}
	for i, key := range config.Keys {
		if err := a.add(key); err != nil {
			return nil, fmt.Errorf("key %d: %w", i+1, err)
		}
	}
	for _, origin := range config.CORSOrigins {
		parsed, err := url.Parse(origin)
		if err != nil || parsed.Scheme == "" || parsed.Host == "" || strings.Trim(parsed.Path, "/") != "" {
			return nil, fmt.Errorf("cors_origins: %q is not an origin such as https://app.example.com", origin)
		}
		a.origins = append(a.origins, strings.ToLower(parsed.Scheme+"://"+parsed.Host))
	}
	return a, nil
}

func (a *Access) add(key Key) error {
	secret := strings.TrimSpace(cmp.Or(key.Secret, os.Getenv(key.KeyEnv)))
	digest := sha256.Sum256([]byte(secret))
	switch {
	case key.Role != RoleApp && key.Role != RoleOperator && key.Role != RoleMetrics:
		return fmt.Errorf("unknown role %q: use app, operator or metrics", key.Role)
	case secret == "" && key.KeyEnv == "":
		return errors.New("it needs key_env, the name of the variable that holds it")
	case secret == "":
		return fmt.Errorf("set the environment variable %s", key.KeyEnv)
	case slices.Contains(a.digests, digest):
		return errors.New("it has the same secret as an earlier key")
	}
	a.digests = append(a.digests, digest)
	a.callers = append(a.callers, Caller{cmp.Or(key.Tenant, journal.DefaultTenant), cmp.Or(key.Name, string(key.Role)), key.Role})
	return nil
}

// NeedsKey reports whether any keys are configured.
func (a *Access) NeedsKey() bool { return len(a.callers) > 0 }

// Identify returns the holder of a key, comparing in constant time.
func (a *Access) Identify(secret string) (Caller, error) {
	if !a.NeedsKey() {
		return Caller{Tenant: journal.DefaultTenant, Name: string(RoleOperator), Role: RoleOperator}, nil
	}
	digest, found := sha256.Sum256([]byte(secret)), -1
	for i := range a.digests {
		found = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(digest[:], a.digests[i][:]), i, found)
	}
	if found < 0 {
		return Caller{}, ErrUnauthorized
	}
	return a.callers[found], nil
}

// Authenticate checks where a request comes from, and then its bearer key.
func (a *Access) Authenticate(r *http.Request) (Caller, error) {
	if err := a.CheckSource(r); err != nil {
		return Caller{}, err
	}
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		secret = ""
	}
	return a.Identify(strings.TrimSpace(secret))
}

// CheckSource refuses a request that another site's page sent and, with no keys, any that is not from and for this machine.
func (a *Access) CheckSource(r *http.Request) error {
	if !a.NeedsKey() && (!IsLoopback(r.Host) || !IsLoopback(r.RemoteAddr)) {
		return fmt.Errorf("%w: without keys only localhost is served; set DEPUTY_API_KEY to serve host %.80q", ErrForbidden, r.Host)
	}
	origin := r.Header.Get("Origin")
	if _, host, _ := strings.Cut(origin, "://"); origin == "" || strings.EqualFold(host, r.Host) || a.AllowsOrigin(origin) {
		return nil
	}
	return fmt.Errorf("%w: origin %.80q is not in cors_origins", ErrForbidden, origin)
}

// AllowsOrigin reports whether an origin is one of those configured.
func (a *Access) AllowsOrigin(origin string) bool { return slices.Contains(a.origins, origin) }

// MayReadMetrics allows the metrics role and, unless there are other tenants whose activity it would reveal, an operator.
func (a *Access) MayReadMetrics(caller Caller) bool {
	shared := slices.ContainsFunc(a.callers, func(c Caller) bool { return c.Role != RoleMetrics && c.Tenant != caller.Tenant })
	return caller.Role == RoleMetrics || caller.Role == RoleOperator && !shared
}

// IsLoopback reports whether a host, with or without a port, can only be this machine.
func IsLoopback(address string) bool {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	ip, err := netip.ParseAddr(strings.Trim(address, "[]"))
	return strings.EqualFold(address, "localhost") || err == nil && ip.IsLoopback()
}
