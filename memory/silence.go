package memory

import (
	"context"
	"sync"
	"time"

	"github.com/deputy/deputy/runtime"
)

// silence is a timer that fires when a model has given no sign of life for a while. It does not run while only tools do.
type silence struct {
	patience time.Duration
	timer    *time.Timer

	mu    sync.Mutex
	calls int
	// early is set while the timer runs from before the attempt, which a call must not put off.
	early bool
}

func newSilence(patience time.Duration) *silence {
	s := &silence{patience: patience, timer: time.NewTimer(time.Hour)}
	s.timer.Stop()
	return s
}

// since counts the time of the attempts that failed.
func (s *silence) since(began time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.early = true
	s.timer.Reset(time.Until(began.Add(s.patience)))
}

// again has the timer fire once more, if the silence lasts.
func (s *silence) again() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.early || s.calls > 0 {
		s.timer.Reset(max(s.patience, time.Second))
	}
}

// model is a [runtime.Middleware.Model].
func (s *silence) model(ctx context.Context, request *runtime.Request, stream func(string), next runtime.ModelHandler) (runtime.Reply, error) {
	s.count(+1)
	defer s.count(-1)
	return next(ctx, request, func(text string) {
		s.timer.Reset(s.patience)
		stream(text)
	})
}

func (s *silence) count(calls int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls += calls; s.calls == 0 {
		s.early = false
		s.timer.Stop()
	} else if s.calls == 1 && calls > 0 && !s.early {
		s.timer.Reset(s.patience)
	}
}
