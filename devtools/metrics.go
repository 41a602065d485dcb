package devtools

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/deputy/deputy/contexts"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service"
	"github.com/deputy/deputy/service/traces"
)

// Metrics counts what this process's agents do. No label names a run, a user or a plan.
type Metrics struct {
	registry prometheus.Registerer
	observer *runtime.Observer

	running                                           prometheus.Gauge
	runs, delegations, modelCalls, toolCalls          *prometheus.CounterVec
	tokens, cost, unreported, contextsCut, historyCut *prometheus.CounterVec
	runTime, firstWord, modelTime, toolTime           *prometheus.HistogramVec
}

// NewMetrics registers the metrics of runs. Like [prometheus.MustRegister], it panics if the registry has them already.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	auto := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	seconds := func(name, help string, labels ...string) *prometheus.HistogramVec {
		return auto.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.01, 2, 16)}, labels)
	}
	m := &Metrics{
		registry:    registry,
		running:     auto.NewGauge(prometheus.GaugeOpts{Name: "deputy_runs_in_flight", Help: "Runs that have started and not ended."}),
		runs:        counter("deputy_runs_total", "Runs that ended, without those of sub-agents.", "agent", "outcome"),
		delegations: counter("deputy_delegations_total", "Runs of sub-agents that ended.", "agent", "outcome"),
		modelCalls:  counter("deputy_model_calls_total", "Model calls that ended.", "agent", "model", "outcome"),
		toolCalls:   counter("deputy_tool_calls_total", "Tool calls that ended.", "agent", "tool", "outcome"),
		tokens:      counter("deputy_tokens_total", "Tokens that providers reported. The types do not overlap.", "agent", "model", "type"),
		cost:        counter("deputy_cost_total", "Cost of model calls, in the currency of the configured prices.", "agent", "model"),
		unreported:  counter("deputy_unreported_usage_total", "Model calls whose tokens and cost are unknown.", "agent", "model"),
		contextsCut: counter("deputy_contexts_dropped_total", "Contexts that a model call did not get in full.", "agent", "outcome"),
		historyCut:  counter("deputy_history_messages_dropped_total", "Messages of history that a model call did not get in full.", "agent", "outcome"),
		runTime:     seconds("deputy_run_duration_seconds", "Time that a run took.", "agent"),
		firstWord:   seconds("deputy_time_to_first_word_seconds", "Time from the start of a run to the first text for the user.", "agent"),
		modelTime:   seconds("deputy_model_call_duration_seconds", "Time that a model call took.", "agent", "model"),
		toolTime:    seconds("deputy_tool_call_duration_seconds", "Time that a tool call took.", "tool"),
	}
	m.observer = &runtime.Observer{Observe: m.observe}
	m.CountDrops("metrics", m.observer.Dropped)
	return m
}

// Observer feeds the metrics. Give it to the agents.
func (m *Metrics) Observer() *runtime.Observer { return m.observer }

// CountDrops reports the events that another observer has missed, under deputy_events_dropped_total.
func (m *Metrics) CountDrops(observer string, dropped func() int64) {
	promauto.With(m.registry).NewCounterFunc(prometheus.CounterOpts{
		Name: "deputy_events_dropped_total", Help: "Events that were dropped so as not to slow a run.",
		ConstLabels: prometheus.Labels{"observer": observer},
	}, func() float64 { return float64(dropped()) })
}

// watchHealth adds a gauge for each part that /readyz reports on.
func (m *Metrics) watchHealth(svc *service.Service) {
	for _, part := range []string{"store", "chatwoot", "mcp"} {
		promauto.With(m.registry).NewGaugeFunc(prometheus.GaugeOpts{
			Name: "deputy_degraded", Help: "Whether a part that this process needs does not work.", ConstLabels: prometheus.Labels{"part": part},
		}, func() float64 {
			ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
			defer cancel()
			if slices.Contains(svc.Degraded(ctx), part) {
				return 1
			}
			return 0
		})
	}
}

func (m *Metrics) observe(_ context.Context, e runtime.Event) {
	switch e.Kind {
	case runtime.RunStart:
		m.running.Inc()
	case runtime.RunEnd:
		m.running.Dec()
		m.runs.WithLabelValues(e.Agent, string(e.Result.Stop)).Inc()
		m.runTime.WithLabelValues(e.Agent).Observe(e.Result.Duration.Seconds())
		if e.Result.FirstText > 0 {
			m.firstWord.WithLabelValues(e.Agent).Observe(e.Result.FirstText.Seconds())
		}
	case runtime.DelegateComplete:
		m.delegations.WithLabelValues(e.Agent, string(e.Result.Stop)).Inc()
	case runtime.ToolEnd:
		m.toolCalls.WithLabelValues(e.Agent, traces.ToolName(e.Tool), traces.Outcome(e.Err)).Inc()
		m.toolTime.WithLabelValues(traces.ToolName(e.Tool)).Observe(e.Tool.Duration.Seconds())
	case runtime.ModelEnd:
		m.observeModel(e.Agent, e.Model, e.Err)
	}
}

func (m *Metrics) observeModel(agent string, call *runtime.ModelCall, err error) {
	model, usage := valid(call.Name), call.Reply.Usage
	m.modelCalls.WithLabelValues(agent, model, traces.Outcome(err)).Inc()
	m.modelTime.WithLabelValues(agent, model).Observe(call.Duration.Seconds())
	m.cost.WithLabelValues(agent, model).Add(max(usage.Cost, 0))
	m.unreported.WithLabelValues(agent, model).Add(float64(usage.Unknown))
	add := func(kind string, tokens int) {
		m.tokens.WithLabelValues(agent, model, kind).Add(float64(max(tokens, 0)))
	}
	add("input", usage.Input-usage.Cached-usage.CacheWrite)
	add("cache_read", usage.Cached)
	add("cache_write", usage.CacheWrite)
	add("output", usage.Output-usage.Reasoning)
	add("reasoning", usage.Reasoning)
	for _, entry := range call.Contexts {
		if entry.Outcome != contexts.Kept {
			m.contextsCut.WithLabelValues(agent, string(entry.Outcome)).Inc()
		}
	}
	for _, cut := range call.Cuts {
		if cut != contexts.Kept {
			m.historyCut.WithLabelValues(agent, string(cut)).Inc()
		}
	}
}
