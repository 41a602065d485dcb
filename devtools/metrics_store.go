package devtools

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/deputy/deputy/agents/executor"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/plans"
	"github.com/deputy/deputy/service"
)

const scrapeTimeout = 5 * time.Second

// Watch adds the metrics of what a service stores. They cover every process that shares its store,
// and are read at each scrape, so they cost a turn nothing.
func (m *Metrics) Watch(svc *service.Service) {
	s := &storeMetrics{
		log: svc.Bus(), executor: svc.Executions(), since: time.Now(), cursors: map[string]uint64{}, pending: map[journal.Key]uint64{},
		up:         prometheus.NewGauge(prometheus.GaugeOpts{Name: "deputy_store_up", Help: "Whether the store could be read at this scrape."}),
		waiting:    prometheus.NewGauge(prometheus.GaugeOpts{Name: "deputy_approvals_waiting", Help: "Plans and executions that wait for a person's approval."}),
		blocked:    prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "deputy_executions_waiting", Help: "Executions that cannot go on, by what they wait for."}, []string{"reason"}),
		replans:    prometheus.NewCounter(prometheus.CounterOpts{Name: "deputy_replans_total", Help: "Times that an execution was planned again, by any process."}),
		steps:      counters("deputy_steps_total", "Steps of executions that reached a status, in any process.", "status", stepEnds...),
		executions: counters("deputy_executions_total", "Executions that finished, in any process.", "status", executor.Completed, executor.Failed, executor.Cancelled),
		planEvents: counters("deputy_plan_events_total", "Changes to plans, by any process.", "kind", planKinds...),
	}
	s.parts = []prometheus.Collector{s.up, s.waiting, s.blocked, s.planEvents, s.replans, s.steps, s.executions}
	m.registry.MustRegister(s)
	m.CountDrops("traces", svc.Recorder().Dropped)
	m.watchHealth(svc)
}

var (
	planKinds = []string{plans.Created, plans.Updated, plans.Deleted}
	stepEnds  = []executor.StepStatus{executor.StepCompleted, executor.StepFailed, executor.StepUnknown}
)

// counters starts each value of the label at zero, so that its first rise shows in a rate.
func counters[Value ~string](name, help, label string, values ...Value) *prometheus.CounterVec {
	vector := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	for _, value := range values {
		vector.WithLabelValues(string(value))
	}
	return vector
}

type storeMetrics struct {
	log      journal.Log
	executor *executor.Executor
	since    time.Time // older records set the gauges, but are not counted

	up, waiting                   prometheus.Gauge
	blocked                       *prometheus.GaugeVec
	replans                       prometheus.Counter
	planEvents, steps, executions *prometheus.CounterVec
	parts                         []prometheus.Collector

	mu      sync.Mutex
	cursors map[string]uint64
	pending map[journal.Key]uint64 // the newest record of each plan that waits
}

func (s *storeMetrics) Describe(out chan<- *prometheus.Desc) {
	for _, part := range s.parts {
		part.Describe(out)
	}
}

func (s *storeMetrics) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.up.Set(0); s.refresh(ctx) == nil {
		s.up.Set(1)
	}
	for _, part := range s.parts {
		part.Collect(out)
	}
}

func (s *storeMetrics) refresh(ctx context.Context) error {
	if err := s.read(ctx, plans.Stream, s.addPlan); err != nil {
		return err
	}
	if err := s.read(ctx, executor.Stream, s.addExecution); err != nil {
		return err
	}
	backlog, err := s.executor.Backlog(ctx)
	if err != nil {
		return err
	}
	for _, reason := range []executor.Obstacle{executor.ForApproval, executor.ForResolution, executor.ForModel} {
		s.blocked.WithLabelValues(string(reason)).Set(float64(backlog[reason]))
	}
	// An erasure leaves no record, so the plans that wait are looked up again.
	left, err := s.log.Get(ctx, plans.Stream, slices.Collect(maps.Values(s.pending))...)
	if err != nil {
		return err
	}
	clear(s.pending)
	for _, record := range left {
		s.pending[record.Key] = record.Seq
	}
	s.waiting.Set(float64(len(left) + backlog[executor.ForApproval]))
	return nil
}

func (s *storeMetrics) read(ctx context.Context, stream string, add func(journal.Record) error) error {
	for record, err := range s.log.Read(ctx, journal.Key{Stream: stream}, s.cursors[stream]) {
		if err == nil {
			err = add(record)
		}
		if err != nil {
			return err
		}
		s.cursors[stream] = record.Seq
	}
	return nil
}

func (s *storeMetrics) addPlan(record journal.Record) error {
	var plan struct {
		Metadata plans.Metadata `json:"metadata"`
	}
	if err := record.Decode(&plan); err != nil {
		return err
	}
	if delete(s.pending, record.Key); plan.Metadata.Text(plans.ApprovalKey) == plans.Pending {
		s.pending[record.Key] = record.Seq
	}
	if record.Time.After(s.since) && slices.Contains(planKinds, record.Kind) {
		s.planEvents.WithLabelValues(record.Kind).Inc()
	}
	return nil
}

func (s *storeMetrics) addExecution(record journal.Record) error {
	var data struct {
		Status string `json:"status"`
	}
	if !record.Time.After(s.since) || record.Bookkeeping() {
		return nil
	}
	err := record.Decode(&data)
	switch record.Kind {
	case executor.KindReplanned:
		s.replans.Inc()
	case executor.KindFinished:
		s.executions.WithLabelValues(data.Status).Inc()
	case executor.KindTaskUpdated, executor.KindTaskResolved:
		if slices.Contains(stepEnds, executor.StepStatus(data.Status)) {
			s.steps.WithLabelValues(data.Status).Inc()
		}
	}
	return err
}
