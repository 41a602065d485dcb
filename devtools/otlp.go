package devtools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"

	"github.com/deputy/deputy/runtime"
)

// ExportSpans returns [Spans] that go over OTLP to where the standard OTEL_* variables say, and a function
// that sends the last of them. If those name no endpoint, or turn tracing off, both are nil.
func ExportSpans(ctx context.Context) (_ *runtime.Observer, shutdown func(context.Context) error, err error) {
	is := func(name, value string) bool { return strings.EqualFold(os.Getenv(name), value) }
	otlp := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	if otlp("ENDPOINT") == "" || is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
		return nil, nil, nil
	}
	// The exporters would fall back to localhost on an endpoint that they cannot read.
	if endpoint, err := url.Parse(strings.TrimSpace(otlp("ENDPOINT"))); err != nil || endpoint.Host == "" {
		return nil, nil, errors.New("OTEL_EXPORTER_OTLP_ENDPOINT must be a URL, such as http://localhost:4318")
	}
	var exporter sdktrace.SpanExporter
	switch protocol := otlp("PROTOCOL"); protocol {
	case "", "http/protobuf":
		exporter, err = otlptracehttp.New(ctx)
	case "grpc":
		exporter, err = otlptracegrpc.New(ctx)
	default:
		err = fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q: use http/protobuf or grpc", protocol)
	}
	if err != nil {
		return nil, nil, err
	}
	service, err := resource.New(ctx, resource.WithAttributes(semconv.ServiceName("deputy")), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))
	observer := Spans(provider, SpanConfig{CaptureContent: is("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")})
	return observer, func(ctx context.Context) error {
		observer.Flush()
		return provider.Shutdown(ctx)
	}, nil
}

// Traceparent makes the runs of a request part of the trace that its traceparent header names.
func Traceparent(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
		next.ServeHTTP(w, r.WithContext(withTraceparent(ctx)))
	})
}
