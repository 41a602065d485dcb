package executor_test

import (
	"testing"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/models/modeltest"
	"github.com/deputy/deputy/runtime"
	rt "github.com/deputy/deputy/runtime/runtimetest"
)

func TestProvidersCanEnforceTheGraphAndTheVerdict(t *testing.T) {
	var s shop
	model := script{
		"plan":   {plan(`{"id":"a","description":"Ship","tool":"write","params":"{\"order\":7}","dependsOn":null,"doneWhen":null}`)},
		"verify": {rt.Say(`{"reason":"fine","passed":true,"replan":null}`)},
	}.model(t)
	x := run(t, build(t, executor.Config{Model: model, Tools: []runtime.Tool{s.tool("write", gives("ok"))}}), executor.Request{Goal: "Ship order 7."})
	want.Equal(t, "statuses", statuses(x), "completed: a=completed")
	want.Equal(t, "calls", s.log(), `write{"order":7}`)
	var checked string
	for _, request := range model.Requests() {
		if request.Format != nil {
			want.NoError(t, modeltest.CheckFormat(*request.Format))
			checked += request.Format.Name + " "
		}
	}
	want.Equal(t, "schemas", checked, "plan verdict ")
}
