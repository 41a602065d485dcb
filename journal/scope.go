package journal

import "context"

// DefaultTenant owns everything that is stored without a tenant.
const DefaultTenant = "default"

// Scope says on whose behalf work is done. It comes from the caller, never
// from a model, and decides what that work can read and write.
type Scope struct {
	Tenant       string `json:"tenant"`
	User         string `json:"user,omitzero"`
	Conversation string `json:"conversation,omitzero"`

	// Operator widens the reach to the whole tenant and allows operator approvals.
	// It is never stored, and model-facing tools never have it.
	Operator bool `json:"-"`
}

type scopeKey struct{}

// WithScope returns a context whose work is done on behalf of scope.
func WithScope(ctx context.Context, scope Scope) context.Context {
	return context.WithValue(ctx, scopeKey{}, scope)
}

// ScopeOf returns the scope of ctx. An empty tenant reads as [DefaultTenant].
func ScopeOf(ctx context.Context) Scope {
	scope, _ := ctx.Value(scopeKey{}).(Scope)
	if scope.Tenant == "" {
		scope.Tenant = DefaultTenant
	}
	return scope
}
