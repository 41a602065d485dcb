package main

import (
	"os"
	"testing"

	"github.com/deputy/deputy/internal/want"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

func TestEvalReportsAndExitsByItsCases(t *testing.T) {
	useModel(t, script.Say("Hello."), script.Say("Go \x1b[2Jaway."), script.Say("Go away."))
	cases := write(t, "cases.yaml", "- {name: greets, messages: [{role: user, content: hi}], expect: {contains: [hello]}}")
	deputy(t, "", "eval", cases).prints("1 of 1 cases passed")
	want.In(t, deputy(t, "", "eval", cases).stdout, "FAIL greets", "said: Go [2Jaway.")

	failed := deputy(t, "", "eval", cases, "--json", "--junit", "out.xml")
	want.Equal(t, "status", failed.status, 1)
	want.In(t, failed.stdout, `"failed": 1`, `the reply lacks`)
	junit, err := os.ReadFile("out.xml")
	want.NoError(t, err)
	want.In(t, string(junit), `failures="1"`)

	deputy(t, "", "eval", write(t, "bad.yaml", "\n- title: x")).fails("bad.yaml: line 2")
	deputy(t, "", "eval", cases, "--config", write(t, "zone.yaml", "timezone: Mars/Base")).fails("timezone", "Europe/Berlin")
}
