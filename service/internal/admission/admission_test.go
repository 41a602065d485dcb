package admission_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/service/internal/admission"
)

func TestNoMinuteAdmitsMoreThanTheDefaultRates(t *testing.T) {
	for name, test := range map[string]struct {
		user      func(int) string
		perMinute int
	}{
		"one user":       {func(int) string { return "ann" }, 1200},
		"no user id":     {func(int) string { return "" }, 1200},
		"ever new users": {func(i int) string { return fmt.Sprint(i) }, 60_000},
	} {
		synctest.Test(t, func(t *testing.T) {
			limits, err := admission.New(admission.Limits{})
			want.NoError(t, err)
			ctx, sent := admission.WithClient(t.Context(), "key"), 0
			flood := func() (admitted int) {
				for ; admitted < 100_000; admitted++ {
					if sent++; limits.Check(journal.WithScope(ctx, journal.Scope{User: test.user(sent)})) != nil {
						break
					}
				}
				return admitted
			}
			want.Equal(t, name+", at once", flood(), test.perMinute)
			time.Sleep(58500 * time.Millisecond)
			want.Equal(t, name+", within the minute", flood(), 0)
			refusal, _ := errors.AsType[*admission.OverloadError](limits.Check(journal.WithScope(ctx, journal.Scope{User: test.user(0)})))
			want.Equal(t, "RetryAfter", refusal.RetryAfter, 1500*time.Millisecond)
			time.Sleep(refusal.RetryAfter)
			want.Equal(t, name+", after it", flood(), test.perMinute)
		})
	}
}
