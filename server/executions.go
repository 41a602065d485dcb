package server

import (
	"context"
	"net/http"

	"github.com/deputy/deputy/agents/executor"
)

func writeExecution(w http.ResponseWriter, status int, execution executor.Execution, err error) error {
	if err != nil {
		return err
	}
	return writeJSON(w, status, execution)
}

func (s server) execute(ctx context.Context, request executor.Request) (executor.Execution, error) {
	if err := s.Admit(ctx); err != nil {
		return executor.Execution{}, err
	}
	return s.Executions().Start(ctx, request)
}

func (s server) startExecution(w http.ResponseWriter, r *http.Request) error {
	request, err := readJSON[executor.Request](w, r, strict)
	if err != nil {
		return err
	}
	if key := r.Header.Get("Idempotency-Key"); key != "" {
		request.Key = "request:" + key
	}
	execution, err := s.execute(r.Context(), request)
	if err == nil {
		w.Header().Set("Location", "executions/"+execution.ID)
	}
	return writeExecution(w, http.StatusAccepted, execution, err)
}

func (s server) listExecutions(w http.ResponseWriter, r *http.Request) error {
	limit, err := number(r, "limit")
	if err != nil {
		return err
	}
	query := executor.Query{Status: executor.Status(r.URL.Query().Get("status")), Limit: limit, Cursor: r.URL.Query().Get("cursor")}
	page, err := s.Executions().List(r.Context(), query)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, page)
}

func (s server) getExecution(w http.ResponseWriter, r *http.Request) error {
	execution, err := s.Executions().Get(r.Context(), r.PathValue("id"))
	return writeExecution(w, http.StatusOK, execution, err)
}

func (s server) watchExecution(w http.ResponseWriter, r *http.Request) error {
	execution, err := s.Executions().Get(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	if execution.Finished() && execution.Revision == lastEventID(r) {
		w.WriteHeader(http.StatusNoContent) // which tells a browser to stop reconnecting
		return nil
	}
	sendUpdates(w, s.Executions().Watch(r.Context(), execution.ID, lastEventID(r)), func(change executor.Change) update[executor.Change] {
		return update[executor.Change]{id: uint64(change.Revision), data: change}
	})
	return nil
}

func (s server) cancelExecution(w http.ResponseWriter, r *http.Request) error {
	execution, err := s.Executions().Cancel(r.Context(), r.PathValue("id"))
	return writeExecution(w, http.StatusOK, execution, err)
}

func (s server) resolveStep(w http.ResponseWriter, r *http.Request) error {
	resolution, err := readJSON[executor.Resolution](w, r, strict)
	if err != nil {
		return err
	}
	execution, err := s.Executions().Resolve(r.Context(), r.PathValue("id"), r.PathValue("step"), resolution)
	return writeExecution(w, http.StatusOK, execution, err)
}
