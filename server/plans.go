package server

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/service"
)

// writePlan tags the reply with the revision, which unlike the version also rises with metadata.
func writePlan(w http.ResponseWriter, status int, plan plans.Plan, err error) error {
	if err != nil {
		return err
	}
	w.Header().Set("ETag", strconv.Quote(strconv.Itoa(plan.Revision)))
	return writeJSON(w, status, plan)
}

// ifMatch returns the revision that a write depends on, or 0 for any.
func ifMatch(r *http.Request) (int, error) {
	tag := r.Header.Get("If-Match")
	if tag == "" || tag == "*" {
		return 0, nil
	}
	// A compressing proxy weakens the tag on its way to the client.
	revision, err := strconv.Atoi(strings.Trim(strings.TrimPrefix(tag, "W/"), `"`))
	if err != nil || revision < 1 {
		return 0, &statusError{http.StatusPreconditionFailed, "stale", "If-Match must be the ETag of one earlier reply"}
	}
	return revision, nil
}

func (s server) createPlan(w http.ResponseWriter, r *http.Request) error {
	draft, err := readJSON[plans.Draft](w, r, strict)
	if err != nil {
		return err
	}
	plan, err := s.Plans().Create(r.Context(), draft)
	if err == nil {
		w.Header().Set("Location", "plans/"+plan.ID)
	}
	return writePlan(w, http.StatusCreated, plan, err)
}

func (s server) listPlans(w http.ResponseWriter, r *http.Request) error {
	limit, err := number(r, "limit")
	if err != nil {
		return err
	}
	query := plans.Query{Limit: limit, Cursor: r.URL.Query().Get("cursor"), Metadata: map[string]string{}}
	for name, values := range r.URL.Query() {
		if key, ok := strings.CutPrefix(name, "metadata."); ok {
			query.Metadata[key] = values[0]
		}
	}
	ctx := r.Context()
	if scope := journal.ScopeOf(ctx); !scope.Operator && scope.User == "" && scope.Conversation == "" {
		ctx = plans.ForModel(ctx) // which does not list other anonymous chats' plans
	}
	page, err := s.Plans().List(ctx, query)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, page)
}

func (s server) getPlan(w http.ResponseWriter, r *http.Request) error {
	plan, err := s.Plans().Get(r.Context(), r.PathValue("id"))
	return writePlan(w, http.StatusOK, plan, err)
}

func (s server) updatePlan(w http.ResponseWriter, r *http.Request) error {
	patch, err := readJSON[plans.Patch](w, r, strict)
	if err != nil {
		return err
	}
	if patch.IfRevision, err = ifMatch(r); err != nil {
		return err
	}
	plan, err := s.Plans().Update(r.Context(), r.PathValue("id"), patch)
	return writePlan(w, http.StatusOK, plan, err)
}

func (s server) setStep(w http.ResponseWriter, r *http.Request) error {
	body, err := readJSON[struct {
		Status plans.Status `json:"status"`
	}](w, r, strict)
	if err != nil {
		return err
	}
	plan, err := s.Plans().SetStep(r.Context(), r.PathValue("id"), r.PathValue("step"), body.Status)
	return writePlan(w, http.StatusOK, plan, err)
}

func (s server) deletePlan(w http.ResponseWriter, r *http.Request) error {
	revision, err := ifMatch(r)
	if err != nil {
		return err
	}
	switch id, erase := r.PathValue("id"), r.URL.Query().Get("erase"); {
	case erase == "" || erase == "false":
		err = s.Plans().Delete(r.Context(), id, revision)
	case erase == "true" && revision == 0:
		err = s.Plans().Erase(r.Context(), id)
	default:
		err = &statusError{http.StatusBadRequest, "invalid_request", "erase is true or false, and does not go with If-Match"}
	}
	if remains, erased := errors.AsType[*service.Remains](err); erased {
		return writeJSON(w, http.StatusOK, remains)
	} else if err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s server) planRevisions(w http.ResponseWriter, r *http.Request) error {
	revisions, err := s.Plans().Revisions(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	// Each revision repeats the content, so the reply is not built in memory.
	w.Header().Set("Content-Type", "application/json")
	_ = json.MarshalWrite(w, map[string][]plans.Plan{"revisions": revisions}, lenient, json.Deterministic(true)) // only the client can fail
	return nil
}

func (s server) planDiff(w http.ResponseWriter, r *http.Request) error {
	from, err := number(r, "from")
	if err != nil {
		return err
	}
	to, err := number(r, "to")
	if err != nil {
		return err
	}
	diff, err := s.Plans().Diff(r.Context(), r.PathValue("id"), from, to)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, diff)
}

func (s server) restorePlan(w http.ResponseWriter, r *http.Request) error {
	return actOnVersion(w, r, func(ctx context.Context, id string, version int, _ string) (plans.Plan, error) {
		return s.Plans().Restore(ctx, id, version)
	})
}

func (s server) approvePlan(w http.ResponseWriter, r *http.Request) error {
	return actOnVersion(w, r, s.Plans().Approve)
}

func (s server) rejectPlan(w http.ResponseWriter, r *http.Request) error {
	return actOnVersion(w, r, s.Plans().Reject)
}

// reviewed names the version that a person has looked at.
type reviewed struct {
	Version int    `json:"version"`
	Reason  string `json:"reason,omitzero"`
}

func actOnVersion(w http.ResponseWriter, r *http.Request, act func(ctx context.Context, id string, version int, reason string) (plans.Plan, error)) error {
	body, err := readJSON[reviewed](w, r, strict)
	if err != nil {
		return err
	}
	if body.Version < 1 {
		return &statusError{http.StatusBadRequest, "invalid_request", `name the plan's version, as in {"version": 1}`}
	}
	plan, err := act(r.Context(), r.PathValue("id"), body.Version, body.Reason)
	return writePlan(w, http.StatusOK, plan, err)
}
