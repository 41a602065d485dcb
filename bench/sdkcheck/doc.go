// Package sdkcheck tests that Deputy's requests decode without loss into the official SDKs' types.
package sdkcheck
