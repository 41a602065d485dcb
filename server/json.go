package server

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/jsonreply"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service"
)

const (
	maxBodyBytes = 8 << 20
)

var (
	errBodyTooLarge = fmt.Errorf("the request body is %w: the limit is 8 MiB", journal.ErrTooLarge)
	strict          = json.RejectUnknownMembers(true)
	// A client that cuts a string inside an emoji should not lose its whole conversation.
	lenient = jsontext.AllowInvalidUTF8(true)
)

func readJSON[T any](w http.ResponseWriter, r *http.Request, options ...json.Options) (body T, err error) {
	if r.ContentLength > maxBodyBytes {
		return body, errBodyTooLarge
	}
	err = json.UnmarshalRead(http.MaxBytesReader(w, r.Body, maxBodyBytes), &body, options...)
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return body, errBodyTooLarge
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		return body, &statusError{http.StatusRequestTimeout, "request_timeout", "the request body did not arrive within a minute"}
	} else if err != nil {
		return body, fmt.Errorf("%w request body: %s", journal.ErrInvalid, jsonreply.Explain(err))
	}
	return body, nil
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) error {
	encoded, err := json.Marshal(body, lenient, json.Deterministic(true))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(append(encoded, '\n')) // a client that has gone needs no answer
	return nil
}

// statusError is a refusal that only HTTP has a name for.
type statusError struct {
	status        int
	code, message string
}

func (e *statusError) Error() string { return e.message }

type errorBody struct {
	Error struct {
		Message string `json:"message"`
		Type    string `json:"type"`
		Code    string `json:"code"`
	} `json:"error"`
	// Current is the plan that a refused write ran into.
	Current *plans.Plan `json:"current,omitzero"`
}

var errorTypes = map[int]string{
	http.StatusUnauthorized:    "authentication_error",
	http.StatusForbidden:       "permission_error",
	http.StatusTooManyRequests: "rate_limit_error",
}

// describe turns an error into its reply, and logs it if the fault is on our side.
func (s server) describe(r *http.Request, err error) (status int, body errorBody) {
	status, body.Error.Code = service.Classify(err)
	if own, ok := errors.AsType[*statusError](err); ok {
		status, body.Error.Code = own.status, own.code
	}
	if conflict, ok := errors.AsType[*plans.ConflictError](err); ok && conflict.Current.ID != "" {
		body.Current = &conflict.Current
	}
	if status == http.StatusConflict && r.Header.Get("If-Match") != "" && (r.Method == http.MethodPatch || r.Method == http.MethodDelete) {
		status, body.Error.Code = http.StatusPreconditionFailed, "stale"
	}
	body.Error.Message, body.Error.Type = err.Error(), "invalid_request_error"
	if kind, ok := errorTypes[status]; ok {
		body.Error.Type = kind
	} else if status >= http.StatusInternalServerError {
		body.Error.Type = "server_error"
		s.Logger().WarnContext(r.Context(), "request failed", "route", r.Pattern, "error", err)
	}
	return status, body
}

func (s server) writeError(w http.ResponseWriter, r *http.Request, err error) {
	status, body := s.describe(r, err)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	var wait time.Duration
	if failure, ok := errors.AsType[*runtime.ModelError](err); ok {
		wait = failure.RetryAfter
	} else if overload, ok := errors.AsType[*service.OverloadError](err); ok {
		wait = overload.RetryAfter
	}
	if wait > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int((wait+time.Second-1)/time.Second)))
	}
	_ = writeJSON(w, status, body) // its texts always encode
}

// number reads an optional whole number from the query.
func number(r *http.Request, name string) (int, error) {
	text := r.URL.Query().Get(name)
	n, err := strconv.Atoi(text)
	if text != "" && (err != nil || n < 0) {
		return 0, fmt.Errorf("%w %s: %.40q is not a whole number", journal.ErrInvalid, name, text)
	}
	return n, nil
}
