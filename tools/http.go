package tools

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/internal/ledger"
	"github.com/deputy/deputy/internal/traceparent"
	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// Endpoint is where a remote tool lives.
type Endpoint struct {
	URL string
	// HeadersEnv maps a header to the environment variable that holds its whole value.
	HeadersEnv map[string]string
	// Transport replaces the default one.
	Transport http.RoundTripper
}

// HTTP returns tool with a Call that posts the arguments as JSON, along with the
// headers Idempotency-Key, X-Tenant-Id, X-User-Id and X-Conversation-Id.
// A 2xx body is the result and a 4xx is an error. After any other reply, or
// none, a tool that writes fails with [runtime.ErrOutcomeUnknown].
func HTTP(tool runtime.Tool, endpoint Endpoint) (runtime.Tool, error) {
	client, err := endpoint.client(tool.ReadOnly || tool.Idempotent)
	if err != nil {
		return runtime.Tool{}, fmt.Errorf("tool %q: %w", tool.Name, err)
	}
	// In any charset this decodes to more than MaxResult, so that Invoke marks the cut.
	limit := int64(max(4*tool.MaxResult, maxAttachmentBytes)) + 4
	tool.Call = func(ctx context.Context, arguments jsontext.Value) (string, error) {
		if IdempotencyKey(ctx) == "" { // the call is not recorded, so it is an action of its own
			ctx = ledger.WithIdempotencyKey(ctx, rand.Text())
		}
		ctx, connected := traceConnection(ctx)
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint.URL, bytes.NewReader(arguments))
		if err != nil {
			return "", err
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := client.Do(request)
		if err != nil { // it wraps the cause with the URL, which may hold a secret
			return "", doubt(tool, connected.Load() || endpoint.Transport != nil, errors.Unwrap(err))
		}
		defer response.Body.Close()
		body, err := io.ReadAll(io.LimitReader(response.Body, limit))
		_, disposition, _ := mime.ParseMediaType(response.Header.Get("Content-Disposition"))
		text := readContent(ctx, disposition["filename"], response.Header.Get("Content-Type"), body)
		switch class := response.StatusCode / 100; {
		case class == 2 && err == nil:
			return text, nil
		case class == 2:
			return "", doubt(tool, true, fmt.Errorf("read the reply: %w", err))
		default:
			return "", doubt(tool, class != 4, fmt.Errorf("HTTP %d: %.2000s", response.StatusCode, strings.TrimSpace(text)))
		}
	}
	return tool, nil
}

// doubt marks the failure of a tool that may have acted.
func doubt(tool runtime.Tool, mayHaveRun bool, err error) error {
	if mayHaveRun && !tool.ReadOnly {
		return fmt.Errorf("%w; %w", err, runtime.ErrOutcomeUnknown)
	}
	return err
}

// traceConnection notes whether a request got as far as a connection. If not, it was certainly not sent.
func traceConnection(ctx context.Context) (context.Context, *atomic.Bool) {
	connected := new(atomic.Bool)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}), connected
}

var (
	pooled = &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute}
	// On a kept connection that breaks, there is no telling whether the server read the request.
	unpooled = &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
)

func (e Endpoint) client(repeatable bool) (*http.Client, error) {
	if address, err := url.Parse(e.URL); err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("its url must start with http:// or https:// and name a host")
	}
	t := &transport{next: unpooled, headers: http.Header{}, repeatable: repeatable}
	if e.Transport != nil {
		t.next = e.Transport
	} else if repeatable {
		t.next = pooled
	}
	for header, variable := range e.HeadersEnv {
		value := strings.TrimSpace(os.Getenv(variable))
		if value == "" {
			return nil, fmt.Errorf("the environment variable %s is not set: it holds the %s header", variable, header)
		}
		t.headers.Set(header, value)
	}
	// A redirect would carry the credentials elsewhere.
	return &http.Client{Transport: t, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}, nil
}

// transport adds the credentials and says on whose behalf a request is made.
type transport struct {
	next       http.RoundTripper
	headers    http.Header
	repeatable bool
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	for header, value := range callerOf(request.Context()) {
		request.Header.Set(header, value)
	}
	maps.Copy(request.Header, t.headers)
	if !t.repeatable {
		request.GetBody = nil // with it, net/http resends any request that has an Idempotency-Key
	}
	return t.next.RoundTrip(request)
}

func callerOf(ctx context.Context) map[string]string {
	scope := journal.ScopeOf(ctx)
	caller := map[string]string{
		"Idempotency-Key": IdempotencyKey(ctx), "X-Tenant-Id": scope.Tenant, "X-User-Id": scope.User, "X-Conversation-Id": scope.Conversation,
		"Traceparent": traceparent.Of(ctx),
	}
	maps.DeleteFunc(caller, func(_, value string) bool { return value == "" })
	return caller
}
