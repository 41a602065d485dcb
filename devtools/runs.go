package devtools

import (
	"fmt"
	"html/template"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/agents/planner"
	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service/traces"
)

const turnsPerPage = 100

type runListPage struct {
	traces.Query
	Runs  []traces.Summary
	Older template.URL
}

func (p runListPage) Filtered() bool { return p.Query != traces.Query{} }

func (d *dashboard) runList(r *http.Request) (runListPage, error) {
	form := r.URL.Query()
	field := func(name string) string { return strings.TrimSpace(form.Get(name)) }
	page := runListPage{Query: traces.Query{
		Conversation: field("conversation"), User: field("user"), Agent: field("agent"), Outcome: field("outcome"),
		Execution: field("execution"), Before: uint64(max(number(r, "before"), 0)),
	}}
	runs, next, err := d.traces.List(r.Context(), page.Query)
	if page.Runs = runs; next != 0 {
		form.Set("before", strconv.FormatUint(next, 10))
		page.Older = template.URL("runs?" + form.Encode())
	}
	return page, err
}

// waterfall is a trace laid out in time.
type waterfall struct {
	*traces.Trace
	Bars     []bar
	Selected *traces.Span
}

// bar places a span. Its measures are percentages of the whole trace, and Waiting ends at the first text.
type bar struct {
	*traces.Span
	Level                int
	Took                 time.Duration
	Left, Width, Waiting string
}

func newWaterfall(trace *traces.Trace) waterfall {
	start, end := trace.Spans[0].Start, trace.Spans[0].End
	for _, span := range trace.Spans {
		end = slices.MaxFunc([]time.Time{end, span.Start, span.End}, time.Time.Compare)
	}
	if trace.Spans[0].Outcome == traces.Running {
		end = time.Now()
	}
	share := func(d time.Duration, least float64) string {
		return fmt.Sprintf("%.1f%%", max(99*float64(d)/float64(max(end.Sub(start), 1)), least))
	}
	w := waterfall{Trace: trace}
	for _, span := range trace.Spans {
		b := bar{Span: span, Level: min(span.Depth, 6), Took: end.Sub(span.Start)}
		if !span.End.IsZero() {
			b.Took = span.End.Sub(span.Start)
		}
		b.Left, b.Width = share(span.Start.Sub(start), 0), share(b.Took, 1)
		if span.Kind == traces.ModelSpan && !span.FirstText.IsZero() {
			b.Waiting = share(span.FirstText.Sub(span.Start), 0)
		}
		w.Bars = append(w.Bars, b)
	}
	return w
}

// Top is the run itself.
func (w waterfall) Top() bar { return w.Bars[0] }

type runPage struct {
	waterfall
	Tab     string
	History historyView
}

// historyView is one page of the turns of a model call, with totals of all of them.
type historyView struct {
	Turns                    []turnView
	Kept, Shortened, Dropped int
	Earlier, Later           int // the first turn of those pages, or 0
}

type turnView struct {
	traces.Turn
	Number int
}

// Pinned reports whether the turn is one that is never left out.
func (t turnView) Pinned() bool { return t.Priority == runtime.PriorityPinned }

func (d *dashboard) run(r *http.Request) (runPage, error) {
	trace, span, err := d.span(r)
	if err != nil {
		return runPage{}, err
	}
	page := runPage{newWaterfall(trace), r.FormValue("tab"), newHistoryView(span.Content.History, number(r, "turn"))}
	page.Selected = span
	return page, nil
}

// span reads the span that the path names. By default that is the planner's last call, which says most about a plan.
func (d *dashboard) span(r *http.Request) (*traces.Trace, *traces.Span, error) {
	trace, err := d.traces.Get(r.Context(), r.PathValue("id"))
	if err != nil {
		return nil, nil, err
	}
	wanted := r.PathValue("span")
	var found *traces.Span
	for _, span := range trace.Spans {
		likelier := found == nil || span.Kind == traces.ModelSpan && (span.Agent == planner.Name || found.Agent != planner.Name)
		if wanted == strconv.Itoa(span.ID) || wanted == "" && likelier {
			found = span
		}
	}
	if found == nil {
		return nil, nil, fmt.Errorf("span %.20q %w", wanted, journal.ErrNotFound)
	}
	return trace, found, d.traces.Fill(r.Context(), trace, found)
}

// newHistoryView shows the turns from the one numbered first or, if that is 0, the newest.
func newHistoryView(history []traces.Turn, first int) (view historyView) {
	if first <= 0 || first > len(history) {
		first = max(len(history)-turnsPerPage+1, 1)
	}
	if first > 1 {
		view.Earlier = max(first-turnsPerPage, 1)
	}
	if first+turnsPerPage <= len(history) {
		view.Later = first + turnsPerPage
	}
	counts := map[contexts.Outcome]int{}
	for _, turn := range history {
		counts[turn.Outcome]++
	}
	for i := first - 1; i < min(first-1+turnsPerPage, len(history)); i++ {
		view.Turns = append(view.Turns, turnView{history[i], i + 1})
	}
	view.Kept, view.Shortened, view.Dropped = counts[contexts.Kept], counts[contexts.Shortened], counts[contexts.Dropped]
	return view
}

func (d *dashboard) exportRun(w http.ResponseWriter, r *http.Request) error {
	trace, err := d.traces.Get(r.Context(), r.PathValue("id"))
	if err == nil {
		err = d.traces.Fill(r.Context(), trace, trace.Spans...)
	}
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Disposition", `attachment; filename="run-`+trace.ID[:16]+`.json"`)
	_ = json.MarshalWrite(w, trace, jsontext.WithIndent("  ")) // the browser may have gone
	return nil
}

func (d *dashboard) exportRequest(w http.ResponseWriter, r *http.Request) error {
	_, span, err := d.span(r)
	if err != nil {
		return err
	}
	if span.Content.Request == "" {
		return fmt.Errorf("the request was %w in this trace", journal.ErrNotFound)
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, span.Content.Request) // the browser may have gone
	return nil
}
