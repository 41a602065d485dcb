package service

import (
	"context"
	"slices"
)

// healthCheck says whether one part works. Anyone may ask, so it must be cheap.
type healthCheck struct {
	part    string
	healthy func(context.Context) bool
}

// addHealthCheck may be called only while the service opens.
func (s *Service) addHealthCheck(part string, healthy func(context.Context) bool) {
	s.healthChecks = append(s.healthChecks, healthCheck{part, healthy})
}

// Degraded names the parts that do not work at present, such as "store".
func (s *Service) Degraded(ctx context.Context) (parts []string) {
	for _, check := range s.healthChecks {
		if !slices.Contains(parts, check.part) && !check.healthy(ctx) {
			parts = append(parts, check.part)
		}
	}
	return parts
}
