// Package e2e tests the deputy binary with real clients, models and crashes. Run it with "make test-all".
package e2e
