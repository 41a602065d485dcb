package plans_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
)

func TestEqualStepsKeepTheirOwnStatuses(t *testing.T) {
	before := plans.Plan{Content: "1. Check\n2. Export\n3. Check"}
	before.Steps = plans.StepsOf(before.Content, plans.Plan{})
	before.Steps[0].Status = plans.Done
	for content, steps := range map[string]string{
		"1. Export\n2. Warn\n3. Check":                      "s2 todo Export|s4 todo Warn|s3 todo Check",
		"1. Check\n2. Check\n3. Export\n4. Check":           "s1 done Check|s4 todo Check|s2 todo Export|s3 todo Check",
		"1. Warn\n2. Check\n3. Export all of it\n4. Check.": "s4 todo Warn|s1 done Check|s5 todo Export all of it|s3 todo Check.",
	} {
		want.Equal(t, content, checklist(plans.StepsOf(content, before)), steps)
	}
}

func TestARestoredStepIsStillDone(t *testing.T) {
	store, ctx := plans.NewStore(new(journal.Memory)), asOperator(t)
	id := must(store.Create(ctx, plans.Draft{Title: "Move", Content: "1. Export\n2. Warn\n3. Import"})).ID
	must(store.SetStep(ctx, id, "1", plans.Done))
	must(store.SetStep(ctx, id, "2", plans.Done))
	must(store.Update(ctx, id, plans.Patch{Content: new("1. Warn\n2. Import")}))
	must(store.SetStep(ctx, id, "1", plans.Todo))
	must(store.Restore(ctx, id, 1))
	want.Equal(t, "steps", checklist(must(store.Get(ctx, id)).Steps), "s1 done Export|s2 todo Warn|s3 todo Import")
}

func TestOnlyAnOperatorWithdrawsARequestForApproval(t *testing.T) {
	store, ann := plans.NewStore(new(journal.Memory)), as(t, "ann", "")
	id := must(store.Create(ann, plans.Draft{Title: "Wipe", Content: "1. Wipe"})).ID
	must(store.Reject(asOperator(t), id, 1, ""))
	withdrawal := plans.Patch{Content: new("1. Wipe."), Metadata: plans.Metadata{"approval": nil}}
	_, err := store.Update(ann, id, withdrawal)
	want.Error(t, err, plans.ErrForbidden)
	want.Equal(t, "approval", must(store.Update(asOperator(t), id, withdrawal)).Metadata.Text("approval"), "")
}

func TestListsThatAreEasilyMisread(t *testing.T) {
	for content, read := range map[string]string{
		"## Constraints\n1. Only 25\n\n## Steps\n1. Export":  "s1 todo Export [Only 25]",
		"Constraints:\n- Only 25\n\n1. Export\n- a note":     "s1 todo Export [Only 25]",
		"1. ```sh\n   1. no\n   ```\n2. Import":              "s1 todo ```sh|s2 todo Import []",
		"1.Export\n2)Import\n3.导出\n\n4.5 million are moved.": "s1 todo Export|s2 todo Import|s3 todo 导出 []",
	} {
		plan := must(plans.NewStore(new(journal.Memory)).Create(t.Context(), plans.Draft{Title: "Move", Content: content}))
		var constraints []string
		for _, constraint := range plan.Constraints {
			constraints = append(constraints, constraint.Text)
		}
		want.Equal(t, content, fmt.Sprint(checklist(plan.Steps), " ", constraints), read)
	}
}

// Reading the heading again for each bullet took minutes.
func TestTheLongestHeadingOverTheLongestList(t *testing.T) {
	content := strings.Repeat("#", plans.MaxContentBytes/2) + "\n" + strings.Repeat("- a\n", plans.MaxContentBytes/8-4) + "1. Go"
	plan := must(plans.NewStore(new(journal.Memory)).Create(t.Context(), plans.Draft{Title: "Move", Content: content}))
	want.Equal(t, "steps", checklist(plan.Steps), "s1 todo Go")
}
