package admission

import (
	"fmt"
	"maps"
	"time"

	"golang.org/x/time/rate"
)

// rates holds a token bucket for each id that has been busy of late. The empty id has no limit.
type rates struct {
	setting   string
	perMinute int
	buckets   map[string]*rate.Limiter
	sweepAt   int
}

func newRates(setting string, perMinute int) rates {
	return rates{setting: setting, perMinute: perMinute, buckets: map[string]*rate.Limiter{}}
}

func (r *rates) check(id, who string) error {
	if bucket := r.buckets[id]; bucket == nil || bucket.Tokens() >= 1 {
		return nil
	}
	refusal := fmt.Errorf("%w %s: the limit is %d a minute (limits.%s)", ErrRateLimited, who, r.perMinute, r.setting)
	return &OverloadError{refusal, max(time.Minute/time.Duration(r.perMinute), time.Second)}
}

func (r *rates) spend(id string) {
	if id == "" {
		return
	}
	if len(r.buckets) >= r.sweepAt { // a full bucket is as good as none
		maps.DeleteFunc(r.buckets, func(_ string, l *rate.Limiter) bool { return l.Tokens() >= float64(r.perMinute) })
		r.sweepAt = 2*len(r.buckets) + 1024
	}
	if r.buckets[id] == nil {
		r.buckets[id] = rate.NewLimiter(rate.Limit(r.perMinute)/60, r.perMinute)
	}
	r.buckets[id].Allow()
}
