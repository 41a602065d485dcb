// Package modelerr reads a provider's error for those who implement a
// [runtime.Model]: what kind it is, and how much of it is safe to show.
package modelerr

import (
	"cmp"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/deputy/deputy/runtime"
)

const statusGroqBusy = 498

var (
	overflow = regexp.MustCompile(`context_length_exceeded|exceed_context_size|exceeds? (the )?(available |model's |max(imum)? )?context|` +
		`maximum (context|prompt|model) length|(prompt|input) (is )?too long|input token count.*exceeds|reduce the length of the messages|` +
		`context (size|length|window) (has been |was |is )?exceeded|longer than the model's context|request_too_large|max_new_tokens. must be <=|` +
		`greater than the context length|context window exceeds limit|exceeded model token limit|prompt token count of \d+ exceeds|prompt exceeds max length`)
	quota = regexp.MustCompile(`insufficient_quota|credit_balance_exhausted|spend_limit_exceeded|usage_limit_exceeded|` +
		`credit balance is too low|insufficient (balance|credits)|billing_error|reached your specified api usage limits`)
	refusal   = regexp.MustCompile(`content_filter|content_policy_violation|(input|prompt) was flagged|content management policy`)
	badKey    = regexp.MustCompile(`authentication_error|permission_error|invalid_api_key|api key not valid|pass a valid api key|incorrect api key`)
	rateLimit = regexp.MustCompile(`rate_limit|resource_exhausted`)
	wait      = regexp.MustCompile(`(?:retry|try again) in ((?:[\d.]+(?:ms|h|m|s))+)\b`)
	window    = regexp.MustCompile(`maximum (?:context|prompt|model) length (?:is|of) (\d+)|> (\d+) maximum|(\d+) maximum context length|` +
		`context (?:size|length) \((\d+) tokens\)|tokens allowed \((\d+)\)|while limit is (\d+)`)
)

// Classify returns an error with its Kind and Status, and the Window or RetryAfter that the text names.
// The text is the provider's codes and message, and status is 0 if there was none.
func Classify(status int, text string) *runtime.ModelError {
	words := strings.ToLower(text)
	failure := &runtime.ModelError{Kind: kind(status, words), Status: status}
	if match := window.FindStringSubmatch(words); match != nil && errors.Is(failure.Kind, runtime.ErrOverflow) {
		failure.Window, _ = strconv.Atoi(cmp.Or(match[1:]...))
	}
	if match := wait.FindStringSubmatch(words); match != nil {
		failure.RetryAfter, _ = time.ParseDuration(match[1])
	}
	return failure
}

// kind puts wording before status, since providers disagree on which status means what.
func kind(status int, words string) error {
	switch {
	case status == http.StatusPaymentRequired || quota.MatchString(words):
		return runtime.ErrQuota
	case status == http.StatusTooManyRequests:
		return runtime.ErrRateLimit
	case status == http.StatusRequestEntityTooLarge || overflow.MatchString(words):
		return runtime.ErrOverflow
	case refusal.MatchString(words):
		return runtime.ErrRefusal
	case status == http.StatusUnauthorized || status == http.StatusForbidden || badKey.MatchString(words):
		return runtime.ErrAuth
	case rateLimit.MatchString(words):
		return runtime.ErrRateLimit
	case status >= 500, status == http.StatusRequestTimeout, status == http.StatusConflict, status == statusGroqBusy,
		status == 0 && !strings.Contains(words, "invalid_"):
		return runtime.ErrUnavailable
	}
	return runtime.ErrRejected
}
