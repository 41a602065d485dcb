// Package traceparent carries W3C's traceparent header in a context, so that
// tools can pass a trace on without linking OpenTelemetry.
package traceparent

import "context"

type key struct{}

// With returns a context whose outgoing calls carry this header.
func With(ctx context.Context, header string) context.Context {
	return context.WithValue(ctx, key{}, header)
}

// Of returns the header, or "" outside a trace.
func Of(ctx context.Context) string {
	header, _ := ctx.Value(key{}).(string)
	return header
}
