// Package want has the few assertions that Deputy's tests share.
package want

import (
	"errors"
	"regexp"
	"strings"
	"testing"
)

// Equal reports a difference.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %#v, want %#v", what, got, want)
	}
}

// In reports each part that text lacks.
func In(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}

// NotIn reports each part that text holds.
func NotIn(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("unwanted %q in:\n%s", part, text)
		}
	}
}

// NoError ends the test on an error.
func NoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Error ends the test unless err is of this kind.
func Error(t testing.TB, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("error = %v, want %v", err, kind)
	}
}

var date = regexp.MustCompile(`\n\n\(For reference, today is [^)]*\)`)

// Undated returns a prompt without the date that every agent is told.
func Undated(prompt string) string { return date.ReplaceAllString(prompt, "") }
