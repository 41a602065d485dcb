package server

import (
	"errors"
	"iter"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/deputy/deputy/internal/sse"
	"github.com/deputy/deputy/plans"
)

const watchKeepAlive = 15 * time.Second

// update is one event of a watch. An empty name is the default, which browsers deliver as "message".
type update[T any] struct {
	name string
	id   uint64
	data T
}

// lastEventID is where a watch resumes. An id that is not ours starts it afresh.
func lastEventID(r *http.Request) int {
	id, _ := strconv.Atoi(r.Header.Get("Last-Event-ID"))
	return id
}

// sendUpdates streams until the updates end or fail. The client then reconnects, and misses nothing.
func sendUpdates[T, U any](w http.ResponseWriter, changes iter.Seq2[T, error], describe func(T) update[U]) {
	stream := sse.NewWriter(w, watchKeepAlive)
	defer stream.Close()
	// A resumed watch may have nothing to send for a while. A failure shows at the first event.
	_ = http.NewResponseController(w).Flush()
	for change, err := range changes {
		if err != nil {
			return
		}
		next := describe(change)
		data, err := json.Marshal(next.data, lenient, json.Deterministic(true))
		if err != nil || stream.Send(next.name, strconv.FormatUint(next.id, 10), data) != nil {
			return
		}
	}
}

func (s server) watchPlan(w http.ResponseWriter, r *http.Request) error {
	id := r.PathValue("id")
	changes := s.Plans().Watch(r.Context(), id, lastEventID(r))
	_, err := s.Plans().Get(r.Context(), id)
	if errors.Is(err, plans.ErrNotFound) {
		for _, err = range changes { // a watcher that missed the deletion still gets it
			break
		}
	}
	if err != nil {
		return err
	}
	sendUpdates(w, changes, func(change plans.Change) update[plans.Plan] {
		next := update[plans.Plan]{id: uint64(change.Plan.Revision), data: change.Plan}
		if change.Kind == plans.Deleted {
			next.name = "deleted"
		}
		return next
	})
	return nil
}
