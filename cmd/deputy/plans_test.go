package main

import (
	"regexp"
	"testing"

	"github.com/deputy/deputy/internal/want"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func TestErasingAPlanSaysWhereCopiesAreLeft(t *testing.T) {
	useModel(t, script.Call("plan", `{"task":"Plan the move."}`), script.Think("", "1. Export"))
	deputy(t, "Plan our move.\n", "chat", "--conversation", "move").prints("1. Export")
	id := regexp.MustCompile(`[a-z2-7]{48}`).FindString(deputy(t, "", "plans", "list", "--json").prints())

	deputy(t, "", "plans", "delete", "--erase", id).prints("this is left", "move")
	want.NotIn(t, deputy(t, "", "plans", "list", "--json").prints(), id)
}
