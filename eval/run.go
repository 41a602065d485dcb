package eval

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deputy/deputy/internal/progress"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service"
)

// Options say how to run cases. The zero value runs each once, in turn, and quietly.
type Options struct {
	// Repeat runs each case that often. It passes only if it does every time.
	Repeat int
	// Parallel is how many turns run at once.
	Parallel int
	// Progress receives a progress bar.
	Progress io.Writer
}

// Report is the outcome of [Run].
type Report struct {
	Passed int           `json:"passed"`
	Failed int           `json:"failed"`
	Repeat int           `json:"repeat"`
	Usage  runtime.Usage `json:"usage"`
	Cases  []Result      `json:"cases"`
}

// Result is the outcome of one case. Its failures and its turn are those of a run that failed, if any did.
type Result struct {
	Name     string   `json:"name"`
	Passed   bool     `json:"passed"`
	Failures []string `json:"failures"`
	Turn
	// Passes counts the runs that passed. Usage and Seconds cover all of them.
	Passes  int           `json:"passes"`
	Usage   runtime.Usage `json:"usage"`
	Seconds float64       `json:"seconds"`
}

// Run puts the cases to the bot that config describes. Its models are real, and nothing else is: see [service.Config.Rehearsal].
// A case that fails is no error, but one that is malformed is, as is a bot that cannot start.
func Run(ctx context.Context, config service.Config, cases []Case, options Options) (Report, error) {
	for _, c := range cases {
		if _, err := c.check(); err != nil {
			return Report{}, fmt.Errorf("case %q: %w", c.Name, err)
		}
	}
	report := Report{Repeat: max(options.Repeat, 1), Cases: make([]Result, len(cases))}
	if options.Progress == nil {
		options.Progress = io.Discard
	}
	bar := progress.New(options.Progress, int64(len(cases)*report.Repeat))
	defer bar.Close()

	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(options.Parallel, 1))
	for n := 0; n < len(cases)*report.Repeat && ctx.Err() == nil; n++ {
		group.Go(func() error {
			r, started := &rehearsal{Case: cases[n/report.Repeat]}, time.Now()
			if err := r.play(ctx, config); err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			report.Cases[n/report.Repeat].add(r, time.Since(started))
			bar.Add(1)
			return nil
		})
	}
	interrupted := context.Cause(ctx)
	if err := group.Wait(); err != nil {
		return Report{}, err
	} else if interrupted != nil {
		return Report{}, interrupted
	}
	for _, result := range report.Cases {
		if report.Usage = report.Usage.Add(result.Usage); result.Passed {
			report.Passed++
		}
	}
	report.Failed = len(cases) - report.Passed
	return report, nil
}

func (result *Result) add(r *rehearsal, took time.Duration) {
	failures := r.Expect.Judge(r.turn)
	if r.failure != nil {
		failures = []string{"the turn failed: " + r.failure.Error()}
	}
	if len(result.Failures) == 0 {
		result.Name, result.Passed, result.Failures, result.Turn = r.Name, len(failures) == 0, failures, r.turn
	}
	if len(failures) == 0 {
		result.Passes++
	}
	result.Usage, result.Seconds = result.Usage.Add(r.usage), result.Seconds+took.Seconds()
}
