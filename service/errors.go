package service

import (
	"context"
	"errors"
	"net/http"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// statusClientGone is the customary status of a request that its client gave up on.
const statusClientGone = 499

// classes is in order: the first that an error matches decides.
var classes = []struct {
	kind   error
	status int
	code   string
}{
	{context.Canceled, statusClientGone, "cancelled"},
	{ErrUnauthorized, http.StatusUnauthorized, "invalid_api_key"},
	{ErrForbidden, http.StatusForbidden, "forbidden"},
	{ErrRateLimited, http.StatusTooManyRequests, "rate_limited"},
	{ErrBusy, http.StatusTooManyRequests, "busy"},
	{ErrNoModel, http.StatusServiceUnavailable, "no_model"},
	{executor.ErrNoModel, http.StatusServiceUnavailable, "no_model"},
	{journal.ErrNotFound, http.StatusNotFound, "not_found"},
	{journal.ErrConflict, http.StatusConflict, "conflict"},
	{journal.ErrTooLarge, http.StatusRequestEntityTooLarge, "too_large"},
	{journal.ErrFull, http.StatusInsufficientStorage, "store_full"},
	{journal.ErrUnavailable, http.StatusServiceUnavailable, "store_unavailable"},
	{journal.ErrInvalid, http.StatusBadRequest, "invalid_request"},
	{runtime.ErrNoAnswer, http.StatusBadGateway, "no_answer"},
	{runtime.ErrInvalid, http.StatusBadRequest, "invalid_request"},
	{runtime.ErrDoesNotFit, http.StatusBadRequest, "context_length_exceeded"},
	{runtime.ErrOverflow, http.StatusBadRequest, "context_length_exceeded"},
	{runtime.ErrRateLimit, http.StatusTooManyRequests, "model_rate_limited"},
	{runtime.ErrAuth, http.StatusBadGateway, "model_auth"},
	{runtime.ErrQuota, http.StatusBadGateway, "model_quota"},
	{runtime.ErrRefusal, http.StatusBadGateway, "model_refusal"},
	{runtime.ErrTruncated, http.StatusBadGateway, "model_truncated"},
	{runtime.ErrRejected, http.StatusBadGateway, "model_rejected"},
	{runtime.ErrUnavailable, http.StatusBadGateway, "model_unavailable"},
	{context.DeadlineExceeded, http.StatusGatewayTimeout, "timeout"},
}

// Classify returns the HTTP status and the stable code of an error.
func Classify(err error) (status int, code string) {
	for _, class := range classes {
		if errors.Is(err, class.kind) {
			return class.status, class.code
		}
	}
	return http.StatusInternalServerError, "internal_error"
}
