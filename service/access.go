package service

import (
	"context"

	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/service/internal/access"
	"github.com/deputy/deputy/service/internal/admission"
)

// Why a caller is refused. The last two come inside an [OverloadError].
var (
	ErrUnauthorized = access.ErrUnauthorized
	ErrForbidden    = plans.ErrForbidden
	ErrRateLimited  = admission.ErrRateLimited
	ErrBusy         = admission.ErrBusy
)

type (
	// Key is an API key: a Role, a Tenant, and a Secret or the KeyEnv that holds it.
	Key = access.Key
	// Role says what a key may do.
	Role = access.Role
	// Caller is who sent a request.
	Caller = access.Caller
	// OverloadError refuses a turn that may be tried again after its RetryAfter.
	OverloadError = admission.OverloadError
)

const (
	// RoleApp may chat, and use the plans of the users that it names.
	RoleApp = access.RoleApp
	// RoleOperator may also approve, use the dashboard, and see its whole tenant.
	RoleOperator = access.RoleOperator
	// RoleMetrics may only read /metrics, which covers every tenant.
	RoleMetrics = access.RoleMetrics
)

// Access returns the rules for HTTP callers.
func (s *Service) Access() *access.Policy { return s.access }

// Sessions returns the sign-ins of the dashboard.
func (s *Service) Sessions() access.Sessions { return access.NewSessions(s.access, s.bus) }

// Admit counts a request against the caller's rates, or refuses it with an [OverloadError].
// It is for work that no turn starts: [Service.Chat] and [Service.Post] do so themselves.
func (s *Service) Admit(ctx context.Context) error { return s.admission.Check(ctx) }

// IsLoopback reports whether a host, with or without a port, can only be this machine.
func IsLoopback(address string) bool { return access.IsLoopback(address) }

func newAdmission(limits LimitsConfig) (*admission.Controller, error) {
	return admission.New(admission.Limits{
		RequestsPerMinute: limits.RequestsPerMinute, KeyRequestsPerMinute: limits.KeyRequestsPerMinute, ActiveTurns: limits.ActiveTurns,
	})
}
