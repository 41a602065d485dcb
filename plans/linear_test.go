package plans_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
)

type document struct {
	content string
	version int
}

type request struct {
	content   string // "" for a read
	ifVersion int
}

type response struct {
	document
	conflict bool
}

var documentModel = porcupine.Model{
	Init: func() any { return document{"start", 1} },
	Step: func(state, input, output any) (bool, any) {
		now, in := state.(document), input.(request)
		conflict := in.ifVersion != 0 && in.ifVersion != now.version
		if !conflict && in.content != "" && in.content != now.content {
			now = document{in.content, now.version + 1}
		}
		return output == response{now, conflict}, now
	},
}

func TestConcurrentUpdatesAreLinearizable(t *testing.T) {
	onBoth(t, func(t *testing.T, s *plans.Store, log journal.Log) {
		id := must(s.Create(t.Context(), plans.Draft{Title: "T", Content: "start"})).ID
		histories := make([][]porcupine.Operation, 8)
		var clock atomic.Int64
		var wg sync.WaitGroup
		for client := range histories {
			wg.Go(func() {
				store, random, seen := plans.NewStore(log), rand.New(rand.NewPCG(7, uint64(client))), 1
				for range 50 {
					text := fmt.Sprint(random.IntN(5))
					in := []request{{}, {text, 0}, {text, seen}}[random.IntN(3)]
					call := clock.Add(1)
					out := perform(t, store, id, in)
					histories[client] = append(histories[client], porcupine.Operation{ClientId: client, Input: in, Call: call, Output: out, Return: clock.Add(1)})
					seen = out.version
				}
			})
		}
		wg.Wait()
		if !porcupine.CheckOperations(documentModel, slices.Concat(histories...)) {
			t.Fatal("the history is not linearizable")
		}
	})
}

func perform(t *testing.T, store *plans.Store, id string, in request) response {
	var plan plans.Plan
	var err error
	if in.content == "" {
		plan, err = store.Get(t.Context(), id)
	} else {
		plan, err = store.Update(t.Context(), id, plans.Patch{Content: &in.content, IfVersion: in.ifVersion})
	}
	conflict, refused := errors.AsType[*plans.ConflictError](err)
	if refused {
		plan = conflict.Current
	} else if err != nil {
		t.Error(err)
	}
	return response{document{plan.Content, plan.Version}, refused}
}
