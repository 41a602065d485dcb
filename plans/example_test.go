package plans_test

import (
	"context"
	"fmt"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
)

func Example() {
	ctx := context.Background()
	store := plans.NewStore(new(journal.Memory))

	plan, _ := store.Create(ctx, plans.Draft{Title: "Rollout", Content: "1. Export"})
	plan, _ = store.Update(ctx, plan.ID, plans.Patch{Content: new("1. Export\n2. Import")})
	plan, _ = store.Update(ctx, plan.ID, plans.Patch{Metadata: plans.Metadata{"status": plans.Text("active")}})
	fmt.Println("version", plan.Version, "revision", plan.Revision)

	page, _ := store.List(ctx, plans.Query{Metadata: map[string]string{"status": "active"}})
	fmt.Println(page.Plans[0].Content)
	// Output:
	// version 2 revision 3
	// 1. Export
	// 2. Import
}

func ExampleStore_Current() {
	ctx := journal.WithScope(context.Background(), journal.Scope{User: "ann", Conversation: "chat"})
	store := plans.NewStore(new(journal.Memory))

	first := plans.Origin{Run: "1", UserTurns: []string{"Plan our move."}}
	_, head, _ := store.Current(ctx, first)
	_, _ = store.Save(ctx, first, head, "Move", "1. Pack")

	plan, _, _ := store.Current(ctx, plans.Origin{Run: "2", UserTurns: []string{"Plan our move.", "Shorter."}})
	fmt.Println(plan.Content)
	plan, _, _ = store.Current(ctx, plans.Origin{Run: "3", UserTurns: []string{"Plan our party."}})
	fmt.Println(plan)
	// Output:
	// 1. Pack
	// <nil>
}
