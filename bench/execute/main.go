// Execute times the corpus's valid gold plans in Deputy's executor and in Eino's
// planexecute. Every model call and every tool call takes the same simulated time,
// and both models know the gold plan. QUICK=1 shortens the run.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/deputy/deputy/internal/goldplans"
)

const (
	finalAnswer = "All done."
	plansAtOnce = 16
)

// trial is one plan in the hands of one contestant.
type trial struct {
	goldplans.Plan
	latency    time.Duration
	modelCalls atomic.Int64

	mu     sync.Mutex
	called []string
	fault  error
}

func (t *trial) think() {
	t.modelCalls.Add(1)
	time.Sleep(t.latency)
}

// call is every tool. It holds the contestant to the gold arguments and their order.
func (t *trial) call(tool, arguments string) (string, error) {
	time.Sleep(t.latency)
	t.mu.Lock()
	defer t.mu.Unlock()
	i := t.Find(tool, arguments)
	if i < 0 || slices.ContainsFunc(t.Steps[i].DependsOn, func(id string) bool { return !slices.Contains(t.called, id) }) {
		t.fault = fmt.Errorf("%s %s is wrong or too early", tool, arguments)
		return "", t.fault
	}
	t.called = append(t.called, t.Steps[i].ID)
	return t.Steps[i].Result, nil
}

// contestant builds an agent for a trial, off the clock, and returns its run.
type contestant func(context.Context, *trial) (run func() (answer string, _ error), _ error)

type score struct {
	took       time.Duration // by all plans together
	modelCalls int64
}

func measure(build contestant, plans []goldplans.Plan, latency time.Duration) (total score, _ error) {
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(plansAtOnce)
	for _, plan := range plans {
		group.Go(func() error {
			t := &trial{Plan: plan, latency: latency}
			run, err := build(context.Background(), t)
			if err != nil {
				return err
			}
			start := time.Now()
			answer, err := run()
			took := time.Since(start)
			if err != nil || t.fault != nil || answer != finalAnswer || len(t.called) != len(plan.Steps) {
				return fmt.Errorf("%s: answered %q after %d of %d steps: %v", plan.ID, answer, len(t.called), len(plan.Steps), []error{err, t.fault})
			}
			mu.Lock()
			defer mu.Unlock()
			total.took, total.modelCalls = total.took+took, total.modelCalls+t.modelCalls.Load()
			return nil
		})
	}
	err := group.Wait()
	return total, err
}

func main() {
	log.SetFlags(0)
	corpus := flag.String("corpus", "../../shared/corpus/plans", "the folder of the gold plans")
	flag.Parse()
	if err := compare(*corpus); err != nil {
		log.Fatal(err)
	}
}

func compare(corpus string) error {
	plans, err := goldplans.Read(corpus)
	if err != nil {
		return err
	}
	plans = slices.DeleteFunc(plans, func(p goldplans.Plan) bool { return !p.Valid() })
	latency := 200 * time.Millisecond
	if os.Getenv("QUICK") != "" {
		latency = 40 * time.Millisecond
	}

	fmt.Printf("%d gold plans, %v for each model call and tool call\n", len(plans), latency)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "contestant\tms per plan\tmodel calls\ttimes sooner\ttarget")
	var peer score
	var ratios strings.Builder
	for _, row := range []struct {
		name, ratio, target string
		build               contestant
	}{
		{"Eino planexecute", "", "", eino},
		{"Deputy, verified", "execute-verified", "2", deputy{verify: true, readOnly: true}.build},
		{"Deputy, unverified", "execute-unverified", "2.5", deputy{readOnly: true}.build},
		{"Deputy, verified, no tool read-only", "", "", deputy{verify: true}.build},
	} {
		s, err := measure(row.build, plans, latency)
		if err != nil {
			return fmt.Errorf("%s: %w", row.name, err)
		}
		if peer.took == 0 {
			peer = s
		}
		ratio := float64(peer.took) / float64(s.took)
		fmt.Fprintf(table, "%s\t%d\t%d\t%.2f\t%s\n", row.name, s.took.Milliseconds()/int64(len(plans)), s.modelCalls, ratio, row.target)
		if row.ratio != "" {
			fmt.Fprintf(&ratios, "ratio %s %.2f\n", row.ratio, ratio)
		}
	}
	err = table.Flush()
	fmt.Print(ratios.String())
	return err
}
