// Turn measures one plan turn in Deputy and in its Go peers, side by side.
// The mock model and each measurement are processes of their own. QUICK=1 shortens the run.
package main

import (
	"bufio"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/go-json-experiment/json"
)

// comparison is one row of the report: a figure of a job, for every contestant.
type comparison struct {
	name, unit string
	target     float64 // 0 for a row that is only reported
	ours       job
	theirs     job
	figure     func(figures) float64
}

func comparisons(effort int) []comparison {
	relay := func(pace string, messages, turns int) job {
		return job{Pace: pace, Messages: messages, Turns: turns * effort}
	}
	direct, rewriting := job{Pace: lifelike, Messages: 4, Turns: 1, Direct: true}, job{Pace: lifelike, Messages: 4, Turns: 1}
	waiting := job{Pace: held, Messages: 100, Turns: 500 * effort}
	both := func(name, unit string, target float64, j job, figure func(figures) float64) comparison {
		return comparison{name, unit, target, j, j, figure}
	}
	cpu := func(f figures) float64 { return f.CPUMicros }
	whole := func(f figures) float64 { return f.WholeMillis }
	return []comparison{
		both("first-word", "ms", 2.5, direct, func(f figures) float64 { return f.FirstWordMillis }),
		{"whole-turn", "ms", 1.6, direct, rewriting, whole},
		both("whole-turn-direct", "ms", 0, direct, whole),
		both("cpu-4", "µs", 2.5, relay(burst, 4, 60), cpu),
		both("cpu-100", "µs", 3, relay(burst, 100, 60), cpu),
		both("cpu-1000", "µs", 5, relay(burst, 1000, 20), cpu),
		both("cpu-paced", "µs", 1.25, relay(trickle, 100, 2), cpu),
		both("allocs", "per turn", 8, relay(burst, 100, 60), func(f figures) float64 { return f.Allocations }),
		both("memory", "KiB", 1.1, waiting, func(f figures) float64 { return f.WaitingKiB }),
	}
}

func main() {
	log.SetFlags(0)
	var err error
	switch {
	case len(os.Args) == 1:
		err = compare()
	case os.Args[1] == "mock":
		err = serveMock()
	default:
		err = measureAndPrint(os.Args[1], os.Args[2], os.Args[3])
	}
	if err != nil {
		log.Fatal(err)
	}
}

func compare() error {
	rounds, effort := 3, 4
	if os.Getenv("QUICK") != "" {
		rounds, effort = 1, 1
	}
	url, stop, err := startMock()
	if err != nil {
		return err
	}
	defer stop()

	names := slices.Sorted(maps.Keys(contestants))
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "\t%s\ttarget\t\n", strings.Join(names, "\t"))
	runs, ratios := map[string][]figures{}, ""
	for _, c := range comparisons(effort) {
		samples := map[string][]float64{}
		// Contestants take turns, so that a busy spell on the machine falls on all of them.
		for round := range rounds {
			for _, name := range names {
				j := c.theirs
				if name == "deputy" || name == floor {
					j = c.ours
				}
				key := fmt.Sprint(name, j)
				if len(runs[key]) <= round {
					measured, err := measureApart(name, url, j)
					if err != nil {
						return fmt.Errorf("%s, %s: %w", c.name, name, err)
					}
					runs[key] = append(runs[key], measured)
				}
				samples[name] = append(samples[name], c.figure(runs[key][round]))
			}
		}
		var peers []float64
		fmt.Fprintf(table, "%s (%s)\t", c.name, c.unit)
		for _, name := range names {
			if fmt.Fprintf(table, "%.0f\t", median(samples[name])); name != "deputy" && name != floor {
				peers = append(peers, median(samples[name]))
			}
		}
		ratio, verdict := slices.Min(peers)/median(samples["deputy"]), "met"
		if ratio < c.target {
			verdict = "MISSED"
		}
		if c.target == 0 {
			fmt.Fprintf(table, "none; it is %.2f\t\n", ratio)
			continue
		}
		fmt.Fprintf(table, "%g %s\t\n", c.target, verdict)
		ratios += fmt.Sprintf("ratio %s %.2f\n", c.name, ratio)
	}
	defer fmt.Print(ratios)
	return table.Flush()
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// startMock runs the model until its standard input is closed.
func startMock() (url string, stop func(), err error) {
	mock := exec.Command(os.Args[0], "mock")
	mock.Stderr = os.Stderr
	leash, err := mock.StdinPipe()
	if err != nil {
		return "", nil, err
	}
	announcements, err := mock.StdoutPipe()
	if err != nil {
		return "", nil, err
	}
	if err := mock.Start(); err != nil {
		return "", nil, err
	}
	url, err = bufio.NewReader(announcements).ReadString('\n')
	return strings.TrimSpace(url), func() { leash.Close() }, err
}

func measureApart(name, url string, j job) (measured figures, err error) {
	encoded, err := json.Marshal(j)
	if err != nil {
		return measured, err
	}
	child := exec.Command(os.Args[0], name, url, string(encoded))
	child.Stderr, child.Env = os.Stderr, []string{"GOMAXPROCS=1"}
	output, err := child.Output()
	if err != nil {
		return measured, err
	}
	err = json.Unmarshal(output, &measured)
	return measured, err
}
