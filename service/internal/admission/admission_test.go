package admission_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/service/internal/admission"
)

func TestTheDefaultRatesAllowABurstAndThenRefill(t *testing.T) {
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
			time.Sleep(time.Second)
			want.Equal(t, name+", a second later", flood(), test.perMinute/60)
		})
	}
}
