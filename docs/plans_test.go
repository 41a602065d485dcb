package docs_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func first[T any](items iter.Seq2[T, error]) T {
	for item, err := range items {
		return must(item, err)
	}
	panic("there are no items")
}

func TestAPlanKeepsItsVersions(t *testing.T) {
	ctx, store := plans.WithAuthor(t.Context(), "ann"), plans.NewStore(new(journal.Memory))
	all := must(store.AllChanges(ctx))
	plan := must(store.Create(ctx, plans.Draft{Title: "Rollout", Content: "1. Export"}))
	plan = must(store.Update(ctx, plan.ID, plans.Patch{Content: new("1. Export\n2. Import"), IfVersion: plan.Version}))
	plan = must(store.Update(ctx, plan.ID, plans.Patch{Metadata: plans.Metadata{"status": plans.Text("active")}, IfRevision: plan.Revision}))
	want.Equal(t, "plan", fmt.Sprint(plan.Version, plan.Revision, plan.Author, plan.Metadata.Text("status")), "2 3annactive")

	_, err := store.Update(ctx, plan.ID, plans.Patch{Title: new("Late"), IfVersion: 1})
	conflict, _ := errors.AsType[*plans.ConflictError](err)
	want.Equal(t, "current", conflict.Current.Version, 2)
	want.In(t, must(store.Diff(ctx, plan.ID, 0, 0)).Unified, "+2. Import")
	want.Equal(t, "restored", must(store.Restore(ctx, plan.ID, 1)).Content, "1. Export")
	want.Equal(t, "revisions", len(must(store.Revisions(ctx, plan.ID))), 4)
	want.Equal(t, "listed", len(must(store.List(ctx, plans.Query{Metadata: map[string]string{"status": "active"}})).Plans), 1)
	want.Equal(t, "watched", first(store.Watch(ctx, plan.ID, 1)).Plan.Revision, 2)
	want.Equal(t, "changes", first(store.Changes(ctx, 0)).Kind+first(all).Kind, "plan:createdplan:created")

	want.NoError(t, store.Delete(ctx, plan.ID, 0))
	_, err = store.Get(ctx, plan.ID)
	want.Error(t, err, plans.ErrNotFound)
	_, _, err = store.Upsert(ctx, "Notes", plans.Patch{Content: new("1. Listen")})
	want.NoError(t, err)
	want.Equal(t, "by name", must(store.GetByName(ctx, " notes")).Content, "1. Listen")
	_, err = store.Create(ctx, plans.Draft{Title: "Long", Content: strings.Repeat("x", 1<<20)})
	want.Error(t, err, plans.ErrTooLarge)
}

func TestOnlyAnOperatorDecidesAPlan(t *testing.T) {
	operator, store := as(t, journal.Scope{Operator: true}), plans.NewStore(new(journal.Memory))
	plan := must(store.Create(operator, plans.Draft{Title: "Refund", Content: "1. Pay", Metadata: plans.Metadata{"approval": plans.Text("pending")}}))
	_, err := store.Approve(plans.ForModel(operator), plan.ID, 1, "")
	want.Error(t, err, plans.ErrForbidden)
	want.Equal(t, "approved", must(store.Approve(operator, plan.ID, 1, "Fine")).Approved, true)
	must(store.Update(operator, plan.ID, plans.Patch{Content: new("1. Pay twice")}))
	want.Equal(t, "reason", must(store.Reject(operator, plan.ID, 2, "No")).Metadata.Text("rejectionReason"), "No")
}

func TestAnAgentReadsAndWritesPlans(t *testing.T) {
	store := plans.NewStore(new(journal.Memory))
	handle := store.Handle(must(store.New(t.Context(), plans.Draft{Title: "Rollout", Content: "1. Export"})).ID)
	must(handle.Update(t.Context(), plans.Patch{Content: new("1. Import")}))
	var told string
	create := store.CreateTool(plans.CreateOptions{Template: "Numbered steps", OnCreated: func(_ context.Context, h plans.Handle) { told = h.Title }})
	model := script.New(t, script.Call("updatePlan", `{"content":"1. Rest"}`), script.Call("createPlan", `{"title":"Next","content":"1. Begin"}`), script.Say("Done."))
	agent := must(runtime.New(runtime.Config{
		Model:    model,
		Contexts: []contexts.Context{handle.AsContext(plans.ContextOptions{Render: plans.Reference})},
		Tools:    append(handle.AsTools(), create),
	}))
	ctx, created := plans.Capture(t.Context())
	must(agent.Run(ctx, runtime.User("Go on.")))

	want.In(t, prompt(model.Requests()[0]), "## Plan: Rollout (v2)", handle.GetTool().Name)
	want.Equal(t, handle.UpdateTool().Name, must(handle.Get(ctx)).Content, "1. Rest")
	want.Equal(t, "created", created()[0].Title+told, "NextNext")
}

func TestAConversationHasOneCurrentPlan(t *testing.T) {
	ctx, store := as(t, journal.Scope{Conversation: "c1"}), plans.NewStore(new(journal.Memory))
	must(store.Save(ctx, plans.Origin{UserTurns: []string{"Plan it."}}, 0, "Move", "1. Pack"))
	plan, head, err := store.Current(ctx, plans.Origin{UserTurns: []string{"Plan it.", "Thanks."}})
	want.NoError(t, err)
	want.Equal(t, "plan", fmt.Sprint(plan.Content, head), "1. Pack1")
}
