package main

import (
	"strings"
	"testing"

	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime/runtimetest"
)

func TestARefusedQueryIsReplannedAndItsResultCharted(t *testing.T) {
	pass := runtimetest.Say(`{"reason":"ok","passed":true}`)
	model := runtimetest.New(t,
		runtimetest.Say(`{"steps":[{"id":"s1","description":"Wipe","tool":"query","params":{"sql":"WITH x AS (SELECT 1) DELETE FROM sales"}}]}`),
		runtimetest.Say(`{"steps":[
			{"id":"s2","description":"Total","tool":"query","params":{"sql":"SELECT product, sum(dollars) FROM sales WHERE day = '2025-01-01' GROUP BY 1"}},
			{"id":"s3","description":"Chart","tool":"chart","params":{"table":"${s2}"}}]}`),
		pass, pass, runtimetest.Say("Desks lead."))
	var out strings.Builder
	want.NoError(t, analyze(t.Context(), model, "", "Which product sells best?", &out))
	want.Equal(t, "output", out.String(), "[failed] Wipe\n[completed] Total\n[completed] Chart\nDesks lead.\n")
	want.In(t, model.Requests()[0].System, "CREATE TABLE sales")
	want.In(t, model.Requests()[4].Messages[1].Text, strings.Repeat("█", 30)+" 900")
}
