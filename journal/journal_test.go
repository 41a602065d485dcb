package journal_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/journal/journaltest"
)

func TestMemoryConforms(t *testing.T) {
	journaltest.Run(t, func(*testing.T) journal.Queue { return new(journal.Memory) })
}

func TestHashKeepsPartsApart(t *testing.T) {
	if journal.Hash("ab", "c") == journal.Hash("a", "bc") || journal.Hash("a") == journal.Hash("a", "") {
		t.Fatal("different parts gave the same token")
	}
}

func TestAnIDIsFoundOnlyWithinReach(t *testing.T) {
	key := journal.Scope{Tenant: "acme", User: "ann", Conversation: "c"}.Key("things", "a")
	for scope, want := range map[journal.Scope]bool{
		{Tenant: "acme", User: "ann"}:                    true,
		{Tenant: "acme", Operator: true}:                 true,
		{Tenant: "acme", User: "bob", Conversation: "c"}: false,
		{Tenant: "acme", Conversation: "c"}:              false,
		{Tenant: "other", User: "ann"}:                   false,
		{Tenant: "other", Operator: true}:                false,
	} {
		if found, _ := scope.Find("things", key.ID()); (found == key) != want {
			t.Errorf("%+v found the key: %t", scope, !want)
		}
	}
	for _, id := range []string{"", "*", strings.Repeat("*", len(key.ID()))} {
		if _, err := (journal.Scope{Operator: true}).Find("things", id); !errors.Is(err, journal.ErrNotFound) {
			t.Errorf("id %q: %v", id, err)
		}
	}
}

func TestANewerFormatAsksForAnUpgrade(t *testing.T) {
	if _, err := journal.ParseEvent([]byte(`{"format":2}`), 1); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Fatal(err)
	}
}

func ExampleUpdate() {
	log := new(journal.Memory)
	scope := journal.Scope{User: "ann"}
	ctx := journal.WithScope(context.Background(), scope)
	for range 2 {
		record, err := journal.Update(ctx, log, scope.Key("visits", "shop"), func(head journal.Record) (journal.Record, error) {
			return journal.NewRecord("visit:counted", head.Position+1)
		})
		fmt.Println(record.Kind, record.Data, err)
	}
	// Output:
	// visit:counted 1 <nil>
	// visit:counted 2 <nil>
}
