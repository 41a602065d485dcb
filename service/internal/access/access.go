// Package access decides who may call: keys, their roles, and the sessions of browsers.
package access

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
	"strconv"
	"strings"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/service/internal/admission"
)

// ErrUnauthorized refuses a caller without a valid key or session.
var ErrUnauthorized = errors.New("a valid key is needed: send it as Authorization: Bearer KEY")

// Role says what a key may do.
type Role string

// The roles.
const (
	RoleApp      Role = "app"
	RoleOperator Role = "operator"
	RoleMetrics  Role = "metrics"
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

	client string // its key's number, or its address if there are no keys
}

// Act returns a context in which the caller acts for a user in a conversation. Either may be empty.
func (c Caller) Act(ctx context.Context, user, conversation string) context.Context {
	scope := journal.Scope{Tenant: c.Tenant, User: user, Conversation: conversation, Operator: c.Role == RoleOperator}
	return plans.WithAuthor(journal.WithScope(admission.WithClient(ctx, c.client), scope), cmp.Or(user, c.Name))
}

// Policy decides who may call. With no keys, that is only this machine, as the operator of the default tenant.
type Policy struct {
	digests [][sha256.Size]byte
	callers []Caller
	origins []string
}

// New admits the holders of keys, also from pages of these other origins.
func New(keys []Key, origins []string) (*Policy, error) {
	p := &Policy{}
	for i, key := range keys {
		if err := p.add(key); err != nil {
			return nil, fmt.Errorf("key %d: %w", i+1, err)
		}
	}
	for _, origin := range origins {
		parsed, err := url.Parse(origin)
		if err != nil || parsed.Scheme == "" || parsed.Host == "" || strings.Trim(parsed.Path, "/") != "" {
			return nil, fmt.Errorf("cors_origins: %q is not an origin such as https://app.example.com", origin)
		}
		p.origins = append(p.origins, strings.ToLower(parsed.Scheme+"://"+parsed.Host))
	}
	return p, nil
}

func (p *Policy) add(key Key) error {
	secret := strings.TrimSpace(cmp.Or(key.Secret, os.Getenv(key.KeyEnv)))
	digest := sha256.Sum256([]byte(secret))
	switch {
	case key.Role != RoleApp && key.Role != RoleOperator && key.Role != RoleMetrics:
		return fmt.Errorf("unknown role %q: use app, operator or metrics", key.Role)
	case secret == "" && key.KeyEnv == "":
		return errors.New("it needs key_env, the name of the variable that holds it")
	case secret == "":
		return fmt.Errorf("set the environment variable %s", key.KeyEnv)
	case slices.Contains(p.digests, digest):
		return errors.New("it has the same secret as an earlier key")
	}
	p.digests = append(p.digests, digest)
	p.callers = append(p.callers, Caller{
		Tenant: cmp.Or(key.Tenant, journal.DefaultTenant), Name: cmp.Or(key.Name, string(key.Role)), Role: key.Role,
		client: strconv.Itoa(len(p.digests)),
	})
	return nil
}

// NeedsKey reports whether any keys are configured.
func (p *Policy) NeedsKey() bool { return len(p.callers) > 0 }

// Identify returns the holder of a key, comparing in constant time.
func (p *Policy) Identify(secret string) (Caller, error) {
	if !p.NeedsKey() {
		return Caller{Tenant: journal.DefaultTenant, Name: string(RoleOperator), Role: RoleOperator}, nil
	}
	digest, found := sha256.Sum256([]byte(secret)), -1
	for i := range p.digests {
		found = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(digest[:], p.digests[i][:]), i, found)
	}
	if found < 0 {
		return Caller{}, ErrUnauthorized
	}
	return p.callers[found], nil
}

// Authenticate checks where a request comes from, and then its bearer key.
func (p *Policy) Authenticate(r *http.Request) (Caller, error) {
	if err := p.CheckSource(r); err != nil {
		return Caller{}, err
	}
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		secret = ""
	}
	caller, err := p.Identify(strings.TrimSpace(secret))
	if !p.NeedsKey() {
		caller.client = hostOf(r.RemoteAddr)
	}
	return caller, err
}

// CheckSource refuses a request that another site's page sent and, with no keys, any that is not from and for this machine.
func (p *Policy) CheckSource(r *http.Request) error {
	if !p.NeedsKey() && (!IsLoopback(r.Host) || !IsLoopback(r.RemoteAddr)) {
		return fmt.Errorf("%w: without keys only localhost is served; set DEPUTY_API_KEY to serve host %.80q", plans.ErrForbidden, r.Host)
	}
	origin := r.Header.Get("Origin")
	if _, host, _ := strings.Cut(origin, "://"); origin == "" || strings.EqualFold(host, r.Host) || p.AllowsOrigin(origin) {
		return nil
	}
	return fmt.Errorf("%w: origin %.80q is not in cors_origins", plans.ErrForbidden, origin)
}

// AllowsOrigin reports whether an origin is one of those configured.
func (p *Policy) AllowsOrigin(origin string) bool { return slices.Contains(p.origins, origin) }

// MayReadMetrics allows the metrics role and, unless there are other tenants whose activity it would reveal, an operator.
func (p *Policy) MayReadMetrics(caller Caller) bool {
	shared := slices.ContainsFunc(p.callers, func(c Caller) bool { return c.Role != RoleMetrics && c.Tenant != caller.Tenant })
	return caller.Role == RoleMetrics || caller.Role == RoleOperator && !shared
}

// IsLoopback reports whether a host, with or without a port, can only be this machine.
func IsLoopback(address string) bool {
	host := hostOf(address)
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return strings.Trim(address, "[]")
}
