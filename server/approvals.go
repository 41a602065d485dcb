package server

import (
	"context"
	"net/http"

	"github.com/deputy/deputy/approval"
)

func (s server) listApprovals(w http.ResponseWriter, r *http.Request) error {
	limit, err := number(r, "limit")
	if err != nil {
		return err
	}
	page, err := s.Approvals().List(r.Context(), approval.Query{Limit: limit, Cursor: r.URL.Query().Get("cursor")})
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, page)
}

func (s server) decideRequest(decide func(approval.Inbox, context.Context, string, int, string) error) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		body, err := readJSON[reviewed](w, r, strict)
		if err == nil {
			err = decide(s.Approvals(), r.Context(), r.PathValue("id"), body.Version, body.Reason)
		}
		if err != nil {
			return err
		}
		return writeJSON(w, http.StatusOK, body)
	}
}
