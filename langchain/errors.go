package langchain

import (
	"cmp"
	"errors"
	"net/http"
	"regexp"
	"strconv"

	"github.com/tmc/langchaingo/llms"

	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/runtime/modelerr"
)

// statusInText matches how the OpenAI, Anthropic, Bedrock, Google and Ollama clients word an HTTP status.
var statusInText = regexp.MustCompile(`(?i)(?:status ?code:?|googleapi: error|^) ?([45]\d\d)\b`)

var statusOfCode = map[llms.ErrorCode]int{
	llms.ErrCodeAuthentication: http.StatusUnauthorized, llms.ErrCodeQuotaExceeded: http.StatusPaymentRequired,
	llms.ErrCodeResourceNotFound: http.StatusNotFound, llms.ErrCodeTokenLimit: http.StatusRequestEntityTooLarge,
}

// explain gives a client's error its kind, and words that are safe to show.
func explain(model string, err error, streamed string) error {
	text, status := err.Error(), 0
	if match := statusInText.FindStringSubmatch(text); match != nil {
		status, _ = strconv.Atoi(match[1])
	}
	if coded, ok := errors.AsType[*llms.Error](err); ok {
		status = cmp.Or(status, statusOfCode[coded.Code])
	}
	failure := modelerr.Classify(status, text)
	if errors.Is(failure.Kind, runtime.ErrAuth) { // such a message often quotes the key, which only the client knows
		text = "check the key that the client was given"
	}
	failure.Model, failure.Cause = model, reworded{modelerr.Scrub(text, "", streamed), err}
	return failure
}

// reworded is an error that [errors.Is] and [errors.As] see through, but that never prints the original.
type reworded struct {
	text     string
	original error
}

func (e reworded) Error() string { return e.text }
func (e reworded) Unwrap() error { return e.original }
