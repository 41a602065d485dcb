package devtools_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/deputy/deputy/devtools"
	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service"
)

// An app mounts the dashboard and the metrics among its own routes.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	dir, _ := os.MkdirTemp("", "deputy")
	registry := prometheus.NewRegistry()
	metrics := devtools.NewMetrics(registry)
	svc, err := service.Open(ctx, service.Config{Data: dir, Go: service.Extensions{Observers: []*runtime.Observer{metrics.Observer()}}})
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	defer svc.Close()
	defer stop()
	metrics.Watch(svc)

	mux := http.NewServeMux()
	mux.Handle("/deputy/", devtools.NewDashboard(ctx, svc, devtools.Config{Prefix: "/deputy"}))
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	app := httptest.NewServer(mux)
	defer app.Close()

	if page, err := http.Get(app.URL + "/deputy/runs"); err == nil {
		defer page.Body.Close()
		fmt.Println(page.Status, page.Header.Get("Content-Type"))
	}
	// Output: 200 OK text/html; charset=utf-8
}
