package plans_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
)

func TestAStoreThatHasJustOpenedListsWhatOneThatSawEveryWriteDoes(t *testing.T) {
	ctx, log, random := t.Context(), new(journal.Memory), rand.New(rand.NewPCG(1, 2))
	witness := plans.NewStore(log)
	must(witness.List(ctx, plans.Query{}))
	for i := range 2000 {
		plan, _, err := witness.Upsert(ctx, fmt.Sprint(random.IntN(700)), meta("third", fmt.Sprint(i%3)))
		if want.NoError(t, err); i%7 == 0 {
			want.NoError(t, witness.Delete(ctx, plan.ID, 0))
		}
	}
	walk := func(store *plans.Store, query plans.Query) (listed []string) {
		for more := true; more; more = query.Cursor != "" {
			page := must(store.List(ctx, query))
			for _, plan := range page.Plans {
				listed = append(listed, fmt.Sprint(plan.Name, "@", plan.Revision))
			}
			listed, query.Cursor = append(listed, "next "+page.Next), page.Next
		}
		return listed
	}
	for _, query := range []plans.Query{{Limit: 7}, {Limit: 200}, {Limit: 5, Metadata: map[string]string{"third": "1"}}} {
		if got, all := walk(plans.NewStore(log), query), walk(witness, query); !slices.Equal(got, all) || len(all) < 150 {
			t.Errorf("%+v listed %v, want %v", query, got, all)
		}
	}
}
