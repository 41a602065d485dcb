package admission

import (
	"fmt"
	"maps"
	"time"
)

// rates is a sliding window for each id that has been busy of late. A token bucket would let twice the rate through in its first minute.
type rates struct {
	setting   string
	perMinute int
	admitted  map[string][]time.Time // oldest first
	sweepAt   int
}

func newRates(setting string, perMinute int) rates {
	return rates{setting: setting, perMinute: perMinute, admitted: map[string][]time.Time{}}
}

// recent returns when id was admitted within the last minute.
func (r *rates) recent(id string) []time.Time {
	times := r.admitted[id]
	for len(times) > 0 && time.Since(times[0]) >= time.Minute {
		times = times[1:]
	}
	return times
}

func (r *rates) check(id, who string) error {
	times := r.recent(id)
	if len(times) < r.perMinute {
		return nil
	}
	refusal := fmt.Errorf("%w %s: the limit is %d a minute (limits.%s)", ErrRateLimited, who, r.perMinute, r.setting)
	return &OverloadError{refusal, time.Until(times[0].Add(time.Minute))}
}

// spend counts a request. The empty id has no limit.
func (r *rates) spend(id string) {
	if id == "" {
		return
	}
	if len(r.admitted) >= r.sweepAt {
		maps.DeleteFunc(r.admitted, func(id string, _ []time.Time) bool { return len(r.recent(id)) == 0 })
		r.sweepAt = 2*len(r.admitted) + 1024
	}
	r.admitted[id] = append(r.recent(id), time.Now())
}
