package executor_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/internal/corpus"
	"github.com/deputy/deputy/internal/goldplans"
	"github.com/deputy/deputy/internal/want"
	"github.com/deputy/deputy/runtime"
	rt "github.com/deputy/deputy/runtime/runtimetest"
)

func TestGoldPlansAreRefusedByNameOrRunInOrder(t *testing.T) {
	plans, err := goldplans.Read(corpus.Path(t, "plans"))
	want.NoError(t, err)
	var refused, ran int
	for _, gold := range plans {
		t.Run(gold.ID, func(t *testing.T) {
			var mu sync.Mutex
			var done []string
			var catalog []runtime.Tool
			for _, tool := range gold.Tools {
				schema, err := runtime.ParseSchema(tool.Parameters)
				want.NoError(t, err)
				catalog = append(catalog, runtime.Tool{Name: tool.Name, Parameters: schema, Call: func(ctx context.Context, arguments jsontext.Value) (string, error) {
					mu.Lock()
					defer mu.Unlock()
					step := gold.Steps[slices.IndexFunc(gold.Steps, func(s goldplans.Step) bool { return s.ID == executor.OriginOf(ctx).Step })]
					want.Equal(t, step.ID+" is called with its resolved arguments "+string(arguments), gold.Find(tool.Name, string(arguments)) >= 0, true)
					for _, id := range step.DependsOn {
						want.Equal(t, step.ID+" comes after "+id, slices.Contains(done, id), true)
					}
					done = append(done, step.ID)
					return step.Result, nil
				}})
			}
			e := build(t, executor.Config{Model: script{"plan": {rt.Say(gold.Graph())}}.model(t), Tools: catalog, MaxReplans: new(0)})
			x := run(t, e, executor.Request{Goal: gold.Goal})
			if ran += len(done); gold.Valid() {
				want.Equal(t, "status after "+x.Error, x.Status, executor.Completed)
				want.Equal(t, "calls", len(done), len(gold.Steps))
				return
			}
			want.Equal(t, "calls of a refused plan", len(done), 0)
			var graph planner.Graph
			want.NoError(t, json.Unmarshal([]byte(gold.Graph()), &graph))
			flaw := graph.Check(catalog)
			want.Error(t, flaw, planner.ErrInvalidGraph)
			for _, step := range gold.Steps {
				if name := fmt.Sprintf("step %q", step.ID); len(step.SchemaErrors) > 0 {
					refused++
					want.In(t, x.Error, name)
				} else {
					want.NotIn(t, flaw.Error(), name)
				}
			}
		})
	}
	want.Equal(t, "refused steps", refused, 35)
	t.Logf("%d plans: %d steps ran, %d were refused", len(plans), ran, refused)
}

func TestAWorkerCanUseAToolWhoseNameProvidersRefuse(t *testing.T) {
	var s shop
	model := script{"execute": {rt.Call("Buses_FindBus", `{}`), rt.Say("Found.")}}.model(t)
	e := build(t, executor.Config{Model: model, Tools: []runtime.Tool{s.tool("Buses.FindBus", gives(`{"line":7}`))}})
	x := run(t, e, executor.Request{Steps: steps(t, `{"id":"a","tool":"Buses.FindBus"}`)})
	want.Equal(t, "result", string(x.Steps[0].Result), `{"line":7}`)
}
