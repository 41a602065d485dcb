package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/deputy/deputy/devtools"
	"github.com/deputy/deputy/server"
	"github.com/deputy/deputy/service"
)

type dashboardCommand struct {
	flags
	Listen string `default:"127.0.0.1:7879" help:"Address to serve on. Beyond loopback it needs keys."`
}

func (c *dashboardCommand) Run(ctx context.Context, term console) error {
	config, err := c.config(term)
	if err != nil {
		return err
	}
	listener, err := listen(c.Listen, config)
	if err != nil {
		return err
	}
	defer listener.Close()
	viewer := config.StoreOnly()
	viewer.Keys = config.Keys
	return flags{}.withService(ctx, term, viewer, func(svc *service.Service) error {
		fmt.Fprintf(term.err, "The dashboard is on http://%s\n", listener.Addr())
		return server.Serve(ctx, listener, devtools.NewDashboard(ctx, svc, devtools.Config{}))
	})
}

// tooling is the devtools of "deputy serve".
type tooling struct {
	registry  *prometheus.Registry
	metrics   *devtools.Metrics
	stopSpans func(context.Context) error // nil unless spans are exported
}

// newTooling adds its observers to config.
func newTooling(ctx context.Context, config *service.Config) (*tooling, error) {
	spans, stopSpans, err := devtools.ExportSpans(ctx)
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	metrics := devtools.NewMetrics(registry)
	if config.Go.Observers = append(config.Go.Observers, metrics.Observer()); spans != nil {
		config.Go.Observers = append(config.Go.Observers, spans)
		metrics.CountDrops("spans", spans.Dropped)
	}
	return &tooling{registry, metrics, stopSpans}, nil
}

func (t *tooling) handlers(ctx context.Context, svc *service.Service) server.Config {
	t.metrics.Watch(svc)
	return server.Config{
		Dashboard: devtools.NewDashboard(ctx, svc, devtools.Config{}),
		Metrics:   promhttp.HandlerFor(t.registry, promhttp.HandlerOpts{}),
	}
}

func (t *tooling) close() {
	if t.stopSpans == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if err := t.stopSpans(ctx); err != nil {
		slog.Warn("the last spans were not exported", "error", err)
	}
}
