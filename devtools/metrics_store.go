package devtools

import (
	"context"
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
		executor: svc.Executions(), since: time.Now(),
		up:         prometheus.NewGauge(prometheus.GaugeOpts{Name: "deputy_store_up", Help: "Whether the store could be read at this scrape."}),
		waiting:    prometheus.NewGauge(prometheus.GaugeOpts{Name: "deputy_approvals_waiting", Help: "Plans and executions that wait for a person's approval."}),
		blocked:    prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "deputy_executions_waiting", Help: "Executions that cannot go on, by what they wait for."}, []string{"reason"}),
		replans:    prometheus.NewCounter(prometheus.CounterOpts{Name: "deputy_replans_total", Help: "Times that an execution was planned again, by any process."}),
		steps:      counters("deputy_steps_total", "Steps of executions that reached a status, in any process.", "status", stepEnds...),
		executions: counters("deputy_executions_total", "Executions that finished, in any process.", "status", executor.Completed, executor.Failed, executor.Cancelled),
		planEvents: counters("deputy_plan_events_total", "Changes to plans, by any process.", "kind", planKinds...),
	}
	s.pendingPlans = &journal.Index[struct{}]{Log: svc.Bus(), Pattern: journal.Key{Stream: plans.Stream}, Apply: s.addPlan}
	s.executionEvents = &journal.Index[struct{}]{Log: svc.Bus(), Pattern: journal.Key{Stream: executor.Stream}, Apply: s.addExecution}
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
	executor *executor.Executor
	since    time.Time // older records set the gauges, but are not counted

	up, waiting                   prometheus.Gauge
	blocked                       *prometheus.GaugeVec
	replans                       prometheus.Counter
	planEvents, steps, executions *prometheus.CounterVec
	parts                         []prometheus.Collector

	mu sync.Mutex
	// Both count each record as they read it. Only the first keeps anything.
	pendingPlans, executionEvents *journal.Index[struct{}]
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
	pending := 0
	if err := s.pendingPlans.Each(ctx, journal.Key{}, func(journal.Entry[struct{}]) { pending++ }); err != nil {
		return err
	}
	if err := s.executionEvents.Refresh(ctx); err != nil {
		return err
	}
	backlog, err := s.executor.Backlog(ctx)
	if err != nil {
		return err
	}
	for _, reason := range []executor.Obstacle{executor.ForApproval, executor.ForResolution, executor.ForPerson, executor.ForModel} {
		s.blocked.WithLabelValues(string(reason)).Set(float64(backlog[reason]))
	}
	s.waiting.Set(float64(pending + backlog[executor.ForApproval]))
	return nil
}

func (s *storeMetrics) addPlan(_ *journal.Entry[struct{}], record journal.Record) (pending bool, _ error) {
	var plan struct {
		Metadata plans.Metadata `json:"metadata"`
	}
	err := record.Decode(&plan)
	if record.Time.After(s.since) && slices.Contains(planKinds, record.Kind) {
		s.planEvents.WithLabelValues(record.Kind).Inc()
	}
	return plan.Metadata.Text(plans.ApprovalKey) == plans.Pending, err
}

func (s *storeMetrics) addExecution(_ *journal.Entry[struct{}], record journal.Record) (keep bool, _ error) {
	var data struct {
		Status string `json:"status"`
	}
	if !record.Time.After(s.since) || record.Bookkeeping() {
		return false, nil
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
	return false, err
}
