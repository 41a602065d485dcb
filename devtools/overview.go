package devtools

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service/traces"
)

// period is a stretch of time up to now, in the slots that the charts show.
type period struct {
	Name, Start, Middle string
	slot                time.Duration
	slots               int
}

var periods = []period{
	{"1h", "1 h ago", "30 min ago", 2 * time.Minute, 30},
	{"24h", "24 h ago", "12 h ago", time.Hour, 24},
	{"7d", "7 days ago", "3½ days ago", 6 * time.Hour, 28},
}

// tally adds up runs, or model calls.
type tally struct {
	Count, Errors     int
	Usage             runtime.Usage
	times, firstWords []time.Duration
}

func (t *tally) add(took, firstWord time.Duration, failed bool, usage runtime.Usage) {
	if t.Count, t.Usage = t.Count+1, t.Usage.Add(usage); failed {
		t.Errors++
	}
	if took > 0 {
		t.times = append(t.times, took)
	}
	if firstWord > 0 {
		t.firstWords = append(t.firstWords, firstWord)
	}
}

// Latency and FirstWord return a percentile.
func (t *tally) Latency(p int) time.Duration   { return percentile(t.times, p) }
func (t *tally) FirstWord(p int) time.Duration { return percentile(t.firstWords, p) }

func percentile(times []time.Duration, p int) time.Duration {
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return times[int(math.Ceil(float64(p*len(times))/100))-1]
}

type modelRow struct {
	Agent, Model string
	*tally
}

type overviewPage struct {
	Period       period
	Periods      []period
	Agent, Model string

	Total   *tally
	Charts  []chart
	Models  []modelRow
	Waiting waiting
}

func (d *dashboard) overview(r *http.Request) (overviewPage, error) {
	chosen := max(slices.IndexFunc(periods, func(p period) bool { return p.Name == r.FormValue("period") }), 0)
	page := overviewPage{Period: periods[chosen], Periods: periods, Agent: r.FormValue("agent"), Model: r.FormValue("model"), Total: new(tally)}
	slot, slots := page.Period.slot, make([]tally, page.Period.slots)
	since := time.Now().Truncate(slot).Add(-slot * time.Duration(len(slots)-1))
	runs, err := d.traces.Measure(r.Context(), since)
	if err != nil {
		return page, err
	}
	byModel := map[[2]string]*tally{}
	for _, run := range runs {
		if usage, matches := page.addCalls(run, byModel); matches {
			for _, t := range [...]*tally{page.Total, &slots[min(int(run.Started.Sub(since)/slot), len(slots)-1)]} {
				if run.InExecution {
					t.Usage = t.Usage.Add(usage)
				} else {
					t.add(run.Duration, run.FirstText, run.Outcome == string(runtime.StopFailed), usage)
				}
			}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(byModel), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		page.Models = append(page.Models, modelRow{key[0], key[1], byModel[key]})
	}
	page.Charts = charts(slots, since, page.Period)
	page.Waiting, err = d.waiting(r.Context())
	return page, err
}

// addCalls tallies a run's model calls. It returns the usage of those that pass the page's filter, and whether the run does.
func (p overviewPage) addCalls(run traces.Figures, byModel map[[2]string]*tally) (usage runtime.Usage, matches bool) {
	for _, call := range run.Calls {
		key := [2]string{call.Agent, call.Model}
		if byModel[key] == nil {
			byModel[key] = new(tally)
		}
		byModel[key].add(time.Duration(call.Micros)*time.Microsecond, 0, call.Failed, call.Usage)
		if cmp.Or(p.Agent, call.Agent) == call.Agent && cmp.Or(p.Model, call.Model) == call.Model {
			usage, matches = usage.Add(call.Usage), true
		}
	}
	return usage, matches || p.Agent+p.Model == ""
}

func charts(slots []tally, since time.Time, p period) []chart {
	whole := func(v float64) string { return count(int(v)) }
	duration := func(v float64) string { return took(time.Duration(v)) }
	spread := func(of func(*tally, int) time.Duration) []series {
		return []series{
			{"p50", "primary", func(t *tally) float64 { return float64(of(t, 50)) }},
			{"p95", "secondary", func(t *tally) float64 { return float64(of(t, 95)) }},
		}
	}
	all := []chart{
		{Title: "Turns", format: whole, Series: []series{
			{"without error", "primary", func(t *tally) float64 { return float64(t.Count - t.Errors) }},
			{"failed", "failure", func(t *tally) float64 { return float64(t.Errors) }},
		}},
		{Title: "Latency", Lines: true, format: duration, Series: spread((*tally).Latency)},
		{Title: "Time to first word", Lines: true, format: duration, Series: spread((*tally).FirstWord)},
		{Title: "Tokens", format: whole, Series: []series{
			{"input", "primary", func(t *tally) float64 { return float64(t.Usage.Input) }},
			{"output", "secondary", func(t *tally) float64 { return float64(t.Usage.Output) }},
		}},
		{Title: "Cache hits", format: func(v float64) string { return percent(int(math.Round(v)), 100) }, Series: []series{
			{"of input tokens", "primary", func(t *tally) float64 { return 100 * float64(t.Usage.Cached) / float64(max(t.Usage.Input, 1)) }},
		}},
		{Title: "Cost", format: money, Series: []series{
			{"at the configured prices", "primary", func(t *tally) float64 { return t.Usage.Cost }},
		}},
	}
	for i := range all {
		all[i].draw(slots, since, p)
	}
	return all
}
