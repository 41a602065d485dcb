package plans_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/deputy/deputy/bus/embedded"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
)

// checklist reads as "s1 done Export|s2 todo Import".
func checklist(steps []plans.Step) string {
	var lines []string
	for _, step := range steps {
		lines = append(lines, fmt.Sprintf("%s %s %s", step.ID, step.Status, step.Text))
	}
	return strings.Join(lines, "|")
}

func TestListsAsPeopleTypeThem(t *testing.T) {
	const plain = "s1 todo Export|s2 todo Import"
	for content, steps := range map[string]string{
		"1. Export\n2. Import":                                           plain,
		"1) Export\n1) Import\n":                                         plain,
		"\ufeff1. Export\r\n\r\n2. Import\r\n":                           plain,
		"1.\tExport\r2.\u00a0Import":                                     plain,
		"1、Export\n2、Import":                                             plain,
		"Steps:\n    1. Export\n    2. Import\n\nThat is all.":           plain,
		"- a note\n\n## One\n1. Export\n## Two\n2. Import\n**Next:** go": plain,
		"1. Export\n  - a\n  1. b\n\t- [x] c\n\n   more\n2. Import":      plain,
		"```sh\n1. no\n```\n1. Export\n   ~~~\n2. no\n   ~~~\n2. Import": plain,
		"````\n```\n1. no\n````\n> 1. no\n\n    1. no\n\n1. Export":      "s1 todo Export",
		"- [x] Export\n* [ ] Import\n3. [X] Check\n- [link](x)":          "s1 done Export|s2 todo Import|s3 done Check",
		"1. Export all\n   the accounts\n---\n":                          "s1 todo Export all the accounts",
		"We move in\n2027. It costs\n1.5 million.\n- a\n- b\n* * *":      "",
		"": "",
	} {
		want.Equal(t, fmt.Sprintf("steps of %q", content), checklist(plans.StepsOf(content, plans.Plan{})), steps)
	}
}

func TestATickKeepsTheVersionAndItsApproval(t *testing.T) {
	store, ctx := plans.NewStore(new(journal.Memory)), asOperator(t)
	plan := must(store.Create(ctx, plans.Draft{Title: "Move", Content: "1. Export\n2. Import"}))
	approved := must(store.Approve(ctx, plan.ID, 1, ""))
	ticked := must(store.SetStep(ctx, plan.ID, "2", plans.Done))
	want.Equal(t, "after a tick", fmt.Sprint(ticked.Version, ticked.Revision-approved.Revision, ticked.Approved, ticked.Content == plan.Content), "1 1 true true")
	want.Equal(t, "the same tick again", must(store.SetStep(ctx, plan.ID, "s2", plans.Done)).Revision, ticked.Revision)
	for _, step := range []string{"0", "3", "-1", "s9"} {
		_, err := store.SetStep(ctx, plan.ID, step, plans.Done)
		want.Error(t, err, plans.ErrNotFound)
	}
	_, err := store.SetStep(ctx, plan.ID, "1", "finished")
	want.Error(t, err, plans.ErrInvalid)
}

func TestAStatusFollowsItsStepThroughEdits(t *testing.T) {
	store, ctx := plans.NewStore(new(journal.Memory)), asOperator(t)
	id := must(store.Create(ctx, plans.Draft{Title: "Move", Content: "- [ ] Export 25\n- [ ] Import"})).ID
	must(store.SetStep(ctx, id, "1", plans.Done))
	for _, edit := range [][2]string{
		{"- [ ] Warn\n- [ ] Import it\n- [ ] **export** 25.", "s3 todo Warn|s4 todo Import it|s1 done **export** 25."},
		{"- [x] Warn\n- [ ] Export 25", "s3 done Warn|s1 done Export 25"},
		{"1. [ ] Warn\n2. Export 25\n3. Export 25", "s3 todo Warn|s1 done Export 25|s5 todo Export 25"},
		{"1. Export 400", "s6 todo Export 400"},
	} {
		must(store.Update(ctx, id, plans.Patch{Content: &edit[0]}))
		want.Equal(t, edit[0], checklist(must(store.Get(ctx, id)).Steps), edit[1])
	}
}

func FuzzSteps(f *testing.F) {
	f.Add("1. a\n  - b\n```\n- [x] c\r\n2) d")
	f.Fuzz(func(t *testing.T, content string) {
		steps := plans.StepsOf(content, plans.Plan{})
		want.Equal(t, "steps after an edit that changes nothing", checklist(plans.StepsOf(content, plans.Plan{Content: content, Steps: steps})), checklist(steps))
	})
}

func TestAConversationHasSeveralPlansAndARegeneratedOneTakesItsOwnPlace(t *testing.T) {
	store, ctx := plans.NewStore(new(journal.Memory)), journal.WithScope(t.Context(), journal.Scope{User: "ann", Conversation: "c1"})
	write := func(revises int, title string, turns ...string) plans.Plan {
		origin := plans.Origin{UserTurns: turns}
		c, w := must(store.Conversation(ctx, origin)), plans.Writing{Title: title, Content: "1. Go"}
		if revises > 0 {
			w.Revises = must(c.Numbered(revises))
		}
		return must(store.Write(ctx, c, origin, w))
	}
	standing := func(turns ...string) (titles string) {
		c := must(store.Conversation(ctx, plans.Origin{UserTurns: turns}))
		for _, plan := range c.Plans {
			titles += plan.Title + ", "
		}
		return titles + "current " + c.Current.Title
	}
	sso := write(0, "SSO", "a")
	offsite := write(0, "Offsite", "a", "b")
	want.Equal(t, "a regenerated plan", write(0, "Retreat", "a", "b").ID, offsite.ID)
	want.Equal(t, "plans", standing("a", "b", "c"), "SSO, Retreat, current Retreat")
	want.Equal(t, "a revision", write(1, "SSO by May", "a", "b", "c").ID, sso.ID)
	want.Equal(t, "plans", standing("a", "b", "c", "d"), "SSO by May, Retreat, current SSO by May")
	want.NoError(t, store.Erase(ctx, sso.ID))
	want.Equal(t, "plans after an erasure", standing("a", "b", "c", "d"), "Retreat, current Retreat")
}

func BenchmarkLongPlan(b *testing.B) {
	for _, size := range []struct{ steps, revisions int }{{1000, 1}, {30, 1000}} {
		log, ctx := must(embedded.Open(b.Context(), embedded.Config{Dir: b.TempDir()})), b.Context()
		store := plans.NewStore(log)
		var content string
		for i := range size.steps {
			content += fmt.Sprintf("%d. Export batch %[1]d of the accounts, and check that the totals agree.\n", i+1)
		}
		id := must(store.Create(ctx, plans.Draft{Title: "Rollout", Content: content})).ID
		for i := range size.revisions {
			must(store.Update(ctx, id, plans.Patch{Content: new(fmt.Sprint(content, "\nDraft ", i))}))
		}
		name, n := fmt.Sprintf("%d-steps/%d-revisions/", size.steps, size.revisions), 0
		open := func(store *plans.Store) {
			must(store.Get(ctx, id))
			must(store.Diff(ctx, id, 0, 0))
		}
		median(b, name+"first-open", func() { open(plans.NewStore(log)) })
		median(b, name+"open", func() { open(store) })
		median(b, name+"tick", func() {
			n++
			must(store.SetStep(ctx, id, "7", []plans.Status{plans.Done, plans.Todo}[n%2]))
		})
		log.Close()
	}
}
