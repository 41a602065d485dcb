package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/deputy/deputy/models/modeltest"
	"github.com/deputy/deputy/runtime"
	script "github.com/deputy/deputy/runtime/runtimetest"
)

const (
	planChunks = 100
	planChunk  = "Export the accounts. "
	newest     = "Please plan my move."
)

var thePlan = strings.Repeat(planChunk, planChunks) + "Done."

// mock plays every agent. With a crowd, its planners write at a model's pace,
// and each waits halfway until all have got there, so that they also finish together.
type mock struct {
	crowd    int64
	arrived  atomic.Int64
	gathered chan struct{}
}

func serveMock(crowd string) (err error) {
	m := &mock{gathered: make(chan struct{})}
	if m.crowd, err = strconv.ParseInt(crowd, 10, 64); err != nil {
		return err
	}
	fmt.Println(modeltest.New(nil, m).URL)
	_, err = io.Copy(io.Discard, os.Stdin) // until the driver ends
	return err
}

func (*mock) Info(context.Context) runtime.ModelInfo { return runtime.ModelInfo{} }

func (m *mock) Generate(ctx context.Context, request *runtime.Request, stream func(string)) (runtime.Reply, error) {
	step := script.Say("Anything else?")
	switch {
	case request.Format != nil && request.Format.Name == "verdict":
		step = script.Say(`{"reason":"It did.","passed":true}`)
	case request.Format != nil:
		if !slices.ContainsFunc(request.Messages, func(m runtime.Message) bool { return strings.Contains(m.Text, newest) }) {
			return runtime.Reply{}, &runtime.ModelError{Kind: runtime.ErrRejected, Message: "the planner did not get the newest message"}
		}
		step = m.plan
	case len(request.Tools) > 0 && strings.Contains(request.Messages[len(request.Messages)-1].Text, newest):
		step = script.Call("plan", `{"task":"Plan the move."}`)
	}
	return step(ctx, request, stream)
}

func (m *mock) plan(ctx context.Context, _ *runtime.Request, stream func(string)) (runtime.Reply, error) {
	stream(`{"reasoning":"` + strings.Repeat("Hmm. ", 100) + `","final_answer":"`)
	for i := range planChunks {
		if stream(planChunk); m.crowd == 0 {
			continue
		}
		if time.Sleep(60 * time.Millisecond); i != planChunks/2 {
			continue
		}
		if m.arrived.Add(1) == m.crowd {
			close(m.gathered)
		}
		select {
		case <-m.gathered:
		case <-ctx.Done():
			return runtime.Reply{}, ctx.Err()
		}
	}
	stream(`Done."}`)
	return runtime.Reply{Usage: runtime.Usage{Input: 100, Output: 400}}, nil
}
